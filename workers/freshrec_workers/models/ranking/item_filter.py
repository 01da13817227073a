"""Which items pass a query's tags and conditions."""

import time

import numpy as np

from freshrec.conditions import parse_condition
from freshrec.query import Query
from freshrec_workers.data.arrays import MICROSECONDS, Array, Indices
from freshrec_workers.data.data import Data
from freshrec_workers.models.model import Model
from freshrec_workers.models.ranking.attribute_index import AttributeIndex
from freshrec_workers.models.ranking.selection import Selection
from freshrec_workers.models.ranking.tag_index import TagIndex

# The latest filters' selections are kept until the catalogue changes. Each takes 2 to 6 bytes an item.
_MOST_KEPT, _KEPT_ITEMS = 64, 8_000_000


class ItemFilter(Model):
    def __init__(self, data: Data) -> None:
        self._data = data
        self.tags, self.attributes = TagIndex(data), AttributeIndex(data)
        self._kept: dict[tuple[tuple[str, ...], ...], Selection] = {}  # The most recently used is last.

    def added(self, users: Indices, items: Indices) -> None:
        if len(items):
            self._kept.clear()

    def described(self, users: Indices, items: Indices) -> None:
        if len(items):
            self._kept.clear()
            self.tags.note(items)
            self.attributes.note(items)

    def derive(self) -> None:
        self._kept.clear()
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

    def select(self, query: Query) -> Selection | None:
        """The items that pass, and are neither hidden nor expired. None stands for all but the hidden."""
        descriptions, now = self._data.item_descriptions, int(time.time() * MICROSECONDS)
        if now >= descriptions.next_expiry:  # The engine's owner has yet to hide these.
            blocked = self._blocked(query)
            return Selection(blocked | (descriptions.expires.values[: len(blocked)] <= now))
        if not (query.tags or query.any_tags or query.not_tags or query.where):
            return None
        key = tuple(query.tags), tuple(query.any_tags), tuple(query.not_tags), tuple(query.where)
        selection = self._kept.pop(key) if key in self._kept else Selection(self._blocked(query))
        self._kept[key] = selection
        if len(self._kept) > min(_MOST_KEPT, max(_KEPT_ITEMS // (len(selection.blocked) + 1), 1)):
            del self._kept[next(iter(self._kept))]
        return selection

    def _blocked(self, query: Query) -> Array:
        blocked = ~self.passing(query)
        blocked |= self._data.item_descriptions.hidden.values[: len(blocked)]
        return blocked
