"""Gives items that nobody has tried a chance: one place in a list, for the one that suits its user best."""

from typing import ClassVar

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.impressions import Impressions
from freshrec_workers.data.kernel import bare_helper, bare_kernel
from freshrec_workers.data.rows import line_entries
from freshrec_workers.data.table import Column, Table
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.signals.signal import Signal, shared_column
from freshrec_workers.models.ranking.totals import ENTRIES, LIKES

TRIED = 3  # With this many entries, or with one that is no like, an item stands on its own.
PATIENCE = 20.0  # Its chance is halved once it has been shown to this many users.
_USERS_A_POLISH = 1000


def ignored_column(items: Table) -> Column:
    """The number of users who were shown each item."""
    return shared_column(items, "ignored", np.int32)


class Exploration(Signal):
    """The feature is 1 + the item's chance, until `choice.promote` has picked one and made it its lift."""

    name = "exploration"
    features: ClassVar = {"exploration": 1.0}
    fixed = ("exploration",)

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._ignored = ignored_column(self.data.items)
        self._recount = self.data.items.column("ignored anew", np.int32)
        self._last_user = self.data.items.column("last shown to", np.int32)
        self._recounted = 0  # Users so far.
        self._any = self._stale = False

    def shown(self, impressions: Array) -> None:
        self._any = True
        _count_firsts(self.data.matrix.impressions, impressions, self._ignored.values)

    def forget(self, users: Indices, items: Indices) -> None:
        self._stale |= self._any and len(users) > 0

    def derive(self) -> None:
        self._recounted, self._stale = 0, True
        while self.polish():
            pass

    def polish(self) -> bool:
        """Count anew, a few users at a time, since what forgotten users were shown is no longer known."""
        if not (self._stale or self._recounted):
            return False
        items, start = slice(len(self.data.items)), self._recounted
        if not start:
            self._recount.values[items] = self._last_user.values[items] = self._stale = False
        self._recounted = min(start + _USERS_A_POLISH, len(self.data.users))
        shown = self.data.matrix.impressions
        _count_users(shown, start, self._recounted, self._recount.values, self._last_user.values)
        if self._recounted == len(self.data.users):
            self._ignored.values[items], self._recounted = self._recount.values[items], 0
            self._any = bool(self._ignored.values[items].any())
        return True

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        if self.data.item_descriptions.of:
            _score(candidates, self.stats.totals.sums.values, self._ignored.values, values)


@bare_helper
def chance_of(totals: Array, ignored: Array, item: int) -> float:
    """From 1 for an item that nobody has met, to 0."""
    entries = max(totals[item, ENTRIES], 0.0)
    untried = (entries < TRIED) & (totals[item, LIKES] > entries - 0.5)
    return untried / (1 + entries) ** 2 / (1 + (ignored[item] / PATIENCE) ** 2)


@bare_kernel
def _score(candidates: Candidates, totals: Array, ignored: Array, values: Array) -> None:
    for n in range(len(candidates.users)):
        for at, item in enumerate(candidates.items[n, : candidates.sizes[n]]):
            values[0, n, at] = 1 + chance_of(totals, ignored, item)


@bare_kernel
def _count_firsts(shown: Impressions, facts: Array, ignored: Array) -> None:
    """A user counts once for an item, so that no one account can take its chance away."""
    for fact in facts:
        for impression in line_entries(shown.users[fact["user"]], shown.pool):
            if impression["other"] == fact["item"]:
                ignored[fact["item"]] += impression["ts"] == fact["ts"]
                break


@bare_kernel
def _count_users(shown: Impressions, start: int, stop: int, counts: Array, last_user: Array) -> None:
    for user in range(start, stop):
        for impression in line_entries(shown.users[user], shown.pool):
            counts[impression["other"]] += last_user[impression["other"]] != user + 1
            last_user[impression["other"]] = user + 1
