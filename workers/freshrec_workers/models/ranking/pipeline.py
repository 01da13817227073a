"""Runs signals over a batch of lists: gathers their candidates, then their features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import ENTRY_KINDS, Array, Indices, indices
from freshrec_workers.data.strength import grading_of
from freshrec_workers.data.table import Column
from freshrec_workers.models.ranking.candidates import BATCH, OWN, Candidates, fill, offer_best
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.selection import Selection
from freshrec_workers.models.ranking.signals.signal import Signal
from freshrec_workers.models.ranking.signals.voting import Voting
from freshrec_workers.models.ranking.visibility import NO_ITEMS, ExcludeSeen, Request, begin, end, seen_mask

_ALL_PASSING = 400  # If a filter passes no more items than this, all of them are candidates.
_NARROW = 1 / 8  # Signals propose too few of a filter's items if it passes less than this share,
_ENOUGH = 100  # or if a list gets fewer candidates than this. The filter's most active items then join them.


class FeatureMatrix(NamedTuple):
    """Good until the pipeline is used again."""

    candidates: Candidates
    features: Array  # Logarithms, by feature, list and candidate.
    origins: Indices  # By signal, list and candidate: the own item behind it, or -1.
    owners: Indices  # Each feature's signal.

    def items_of(self, n: int) -> Indices:
        return self.candidates.items[n, : self.candidates.sizes[n]].copy()


class CandidatePipeline:
    """Makes feature matrices for up to BATCH lists of `wanted` items. `barred` is ALL for hidden items and
    0 for the others, except while it runs. Without `history`, the signals start from the context alone."""

    def __init__(
        self, stats: ItemStats, barred: Column, signals: Sequence[Signal], wanted: int, history: bool = True
    ) -> None:
        self._stats, self._data, self._barred, self._history = stats, stats.data, barred, history
        self.signals, self.wanted = signals, wanted
        self._room = max(_ALL_PASSING, 2 * wanted)
        self.width = sum(max(quota, wanted) for signal in signals for quota in signal.quotas) + self._room
        self.features = [feature for signal in signals for feature in signal.features]
        counts = [len(signal.features) for signal in signals]
        self._owners = np.repeat(np.arange(len(signals), dtype=np.int32), counts)
        stops = np.cumsum(counts).tolist()
        self._all = [(s, n, slice(stops[n] - counts[n], stops[n])) for n, s in enumerate(signals)]
        self._for_unseen = [step for step in self._all if not step[0].only_seen]
        self._own = np.zeros((BATCH, OWN), np.int32), np.zeros((BATCH, OWN), np.float32)
        self._own_sizes, self._sizes = np.zeros((2, BATCH), np.int32)
        self._items = np.zeros((BATCH, self.width), np.int32)
        self._values = np.empty(len(self._owners) * self._items.size, np.float32)
        self._origins = np.empty(len(signals) * self._items.size, np.int32)

    def for_users(self, users: Indices, exclude_seen: ExcludeSeen) -> FeatureMatrix:
        return self.run(users, Request(seen_mask(exclude_seen)))

    def run(
        self,
        users: Indices,
        request: Request,
        given: Indices = NO_ITEMS,
        propose: bool = True,
        by_index: bool = False,
    ) -> FeatureMatrix:
        """The first list's candidates include those of `given` that it may hold. `by_index` sorts them, so
        that two items with equal scores come in one order however they were found."""
        steps = self._for_unseen if request.seen == ENTRY_KINDS else self._all
        candidates = self._begin(users, request)
        try:
            for signal, _, _ in steps:
                signal.prepare(candidates)
            if propose:
                self._propose(candidates, [signal for signal, _, _ in steps], request.selection)
            if len(given):
                offer_best(candidates, 0, given, len(given))
        finally:
            width = self._end(candidates, request)
        if by_index:
            self._items[0, : self._sizes[0]].sort()
        values = self._values[: len(self._owners) * len(users) * width]
        values = values.reshape(len(self._owners), len(users), width)
        origins = self._origins[: len(self.signals) * len(users) * width]
        origins = origins.reshape(len(self.signals), len(users), width)
        values.fill(1)
        origins.fill(-1)
        for signal, number, part in steps:
            signal.score(candidates, values[part], origins[number])
        return FeatureMatrix(candidates, np.log(values, out=values), origins, self._owners)

    def walk(self, users: Indices, signal: Voting) -> None:
        """Have one signal do its walk for these users, and nothing more."""
        candidates = self._begin(users, request := Request(seen=0))
        self._end(candidates, request)
        signal.walk(candidates, signal.buffer.slices, signal.buffer.slice_counts)

    def allowed(self, user: int, request: Request) -> Array:
        """By item, whether this user's list may hold it."""
        candidates = self._begin(indices([user]), request)
        allowed = candidates.barred[: len(self._data.items)] == 0
        self._end(candidates, request)
        return allowed

    def _begin(self, users: Indices, request: Request) -> Candidates:
        seen, context, excluded, selection, visitor = request
        barred = selection.barred if selection else self._barred.values
        candidates = Candidates(
            users, *self._own, self._own_sizes, self._items, self._sizes, barred, self.wanted
        )
        grading = grading_of(self._data.scale)
        begin(candidates, self._data.rows, grading, seen, context, excluded, visitor, self._history)
        return candidates

    def _end(self, candidates: Candidates, request: Request) -> int:
        _, context, excluded, selection, visitor = request
        blocked = selection.blocked if selection else self._data.item_descriptions.hidden.values
        return end(candidates, self._data.rows, blocked, context, excluded, visitor)

    def _propose(self, candidates: Candidates, signals: list[Signal], selection: Selection | None) -> None:
        catalogue, lists = len(self._data.items), range(len(candidates.users))
        if selection and selection.size <= self._room:
            for n in lists:
                offer_best(candidates, n, selection.items, len(selection.items))
            return
        for signal in signals:
            signal.propose(candidates)
        if selection:
            narrow, enough = selection.size < _NARROW * catalogue, max(_ENOUGH, self.wanted)
            if short := [n for n in lists if narrow or self._sizes[n] < enough]:
                items = selection.most_active(self._stats, self._room)
                for n in short:
                    offer_best(candidates, n, items, self._room // 2)
        fill(candidates, catalogue)
