"""Each item's totals over all time, in which a user counts as far as they are trusted."""

import numpy as np

from freshrec_workers.data.arrays import NEVER, Array
from freshrec_workers.data.data import Data
from freshrec_workers.data.entries import is_like
from freshrec_workers.data.kernel import bare_helper, bare_kernel
from freshrec_workers.data.rows import line_entries
from freshrec_workers.data.table import Column
from freshrec_workers.models.ranking.top_items import TopItems

ENTRIES, LIKES, RATINGS, TOTAL = range(4)


class ItemTotals:
    def __init__(self, data: Data, trust: Column, depth: int) -> None:
        self._data, self._trust = data, trust
        self.sums = data.items.column("totals", np.float64, 4)
        self.overall = np.zeros((1, 4))
        self.top_items = TopItems(data, self.sums, (LIKES,), depth)

    def learn(self, changes: Array) -> None:
        _learn(self.sums.values, self.overall, self._trust.values, changes, float(self._data.scale.like_from))
        self.top_items.note(changes["item"])

    def reweigh(self, user: int, change: float) -> None:
        """This user's trust has changed by so much."""
        self._add_rows(user, np.array([change], np.float32))
        rows = self._data.rows
        self.top_items.note(line_entries(rows.users[user], rows.entries)["other"].copy())

    def derive(self) -> None:
        self.sums.values[: len(self._data.items)] = self.overall[:] = 0
        self._add_rows(0, self._trust.values[: len(self._data.users)])
        self.top_items.reset()

    def _add_rows(self, first: int, weights: Array) -> None:
        users, entries = self._data.rows[:2]
        like_from = float(self._data.scale.like_from)
        _add_rows(self.sums.values, self.overall, users[first:], entries, weights, like_from)


@bare_helper
def _add(sums: Array, at: int, rating: float, weight: float, like_from: float) -> None:
    sums[at, ENTRIES] += weight
    sums[at, LIKES] += weight * is_like(rating, like_from)
    if not np.isnan(rating):
        sums[at, RATINGS] += weight
        sums[at, TOTAL] += weight * rating


@bare_kernel
def _learn(sums: Array, overall: Array, trust: Array, changes: Array, like_from: float) -> None:
    for change in changes:
        for rating, ts, sign in ((change["old"], change["old_ts"], -1.0), (change["new"], change["ts"], 1.0)):
            if ts != NEVER:
                _add(sums, change["item"], rating, sign * trust[change["user"]], like_from)
                _add(overall, 0, rating, sign * trust[change["user"]], like_from)


@bare_kernel
def _add_rows(
    sums: Array, overall: Array, users: Array, entries: Array, weights: Array, like_from: float
) -> None:
    for user, weight in enumerate(weights):
        for entry in line_entries(users[user], entries):
            _add(sums, entry["other"], entry["rating"], weight, like_from)
            _add(overall, 0, entry["rating"], weight, like_from)
