"""Each item's totals over all time, in which a user counts as far as they are trusted."""

import numpy as np

from freshrec_workers.data.arrays import NEVER, Array, Indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.entries import is_like
from freshrec_workers.data.kernel import bare_helper, bare_kernel
from freshrec_workers.data.rows import line_entries
from freshrec_workers.data.table import Column
from freshrec_workers.models.ranking.top_items import TopItems

ENTRIES, LIKES, RATINGS, TOTAL = range(4)  # TOTAL is the sum of the ratings.


class ItemTotals:
    def __init__(self, data: Data, trust: Column, depth: int) -> None:
        self._data, self._trust = data, trust
        self.sums = data.items.column("totals", np.float64, 4)
        self.overall = np.zeros((1, 4))
        self.top_items = TopItems(data, self.sums, (LIKES,), depth)

    def learn(self, changes: Array) -> None:
        _learn(self.sums.values, self.overall, self._trust.values, changes, float(self._data.scale.like_from))
        self.top_items.note(changes["item"])

    def reweigh(self, users: Indices, changes: Array) -> None:
        """These users' trust has changed by so much."""
        items = np.empty(self._data.rows.users["size"][users].sum(), np.int32)
        self._add_rows(users, changes, items)
        self.top_items.note(items)

    def derive(self) -> None:
        self.sums.values[: len(self._data.items)] = self.overall[:] = 0
        users = np.arange(len(self._data.users), dtype=np.int32)
        self._add_rows(users, self._trust.values, users[:0])
        self.top_items.reset()

    def _add_rows(self, users: Indices, weights: Array, items: Indices) -> None:
        like_from = float(self._data.scale.like_from)
        _add_rows(self.sums.values, self.overall, *self._data.rows[:2], users, weights, like_from, items)


@bare_helper
def _add(sums: Array, overall: Array, item: int, rating: float, weight: float, like_from: float) -> None:
    rated = not np.isnan(rating)
    parts = 1.0, np.float64(is_like(rating, like_from)), np.float64(rated), np.float64(rating if rated else 0)
    for field, part in enumerate(parts):
        sums[item, field] += weight * part
        overall[0, field] += weight * part


@bare_kernel
def _learn(sums: Array, overall: Array, trust: Array, changes: Array, like_from: float) -> None:
    for change in changes:
        for rating, ts, sign in ((change["old"], change["old_ts"], -1.0), (change["new"], change["ts"], 1.0)):
            if ts != NEVER:
                _add(sums, overall, change["item"], rating, sign * trust[change["user"]], like_from)


@bare_kernel
def _add_rows(
    sums: Array,
    overall: Array,
    lines: Array,
    entries: Array,
    users: Indices,
    weights: Array,
    like_from: float,
    items: Indices,
) -> None:
    """Add each user's row with its weight, and note its items in `items` as far as there is room."""
    count = 0
    for at, user in enumerate(users):
        for entry in line_entries(lines[user], entries):
            _add(sums, overall, entry["other"], entry["rating"], np.float64(weights[at]), like_from)
            if count < len(items):
                items[count] = entry["other"]
                count += 1
