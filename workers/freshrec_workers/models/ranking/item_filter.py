"""Which items pass a query's tags and conditions."""

import time

import numpy as np

from freshrec.conditions import parse_condition
from freshrec.query import Query
from freshrec_workers.data.arrays import MICROSECONDS, Array, Indices
from freshrec_workers.data.data import Data
from freshrec_workers.models.model import Model
from freshrec_workers.models.ranking.attribute_index import AttributeIndex
from freshrec_workers.models.ranking.tag_index import TagIndex


class ItemFilter(Model):
    def __init__(self, data: Data) -> None:
        self._data = data
        self.tags, self.attributes = TagIndex(data), AttributeIndex(data)

    def described(self, users: Indices, items: Indices) -> None:
        if len(items):
            self.tags.note(items)
            self.attributes.note(items)

    def derive(self) -> None:
        self.tags.reset()
        self.attributes.reset()

    def passing(self, query: Query) -> Array:
        """By item, whether it passes the filter, hidden or not."""
        passing = np.ones(len(self._data.items), np.bool_)
        for tag in query.tags:
            passing &= self.tags.carrying([tag])
        if query.any_tags:
            passing &= self.tags.carrying(query.any_tags)
        if query.not_tags:
            passing &= ~self.tags.carrying(query.not_tags)
        for condition in query.where:
            self.attributes.narrow(passing, parse_condition(condition))
        return passing

    def blocked(self, query: Query) -> Array | None:
        """By item, whether it is hidden, has expired or fails the filter. None stands for the hidden ones."""
        descriptions, now = self._data.item_descriptions, int(time.time() * MICROSECONDS)
        expiring = now >= descriptions.next_expiry  # The engine's owner has yet to hide these.
        if not (query.tags or query.any_tags or query.not_tags or query.where or expiring):
            return None
        blocked = ~self.passing(query)
        blocked |= descriptions.hidden.values[: len(blocked)]
        if expiring:
            blocked |= descriptions.expires.values[: len(blocked)] <= now
        return blocked
