"""Runs signals over a batch of lists: gathers their candidates, then their features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.strength import grading_of
from freshrec_workers.data.table import Column
from freshrec_workers.models.ranking.candidates import BATCH, OWN, Candidates, begin, end, fill, offer_best
from freshrec_workers.models.ranking.signals.signal import Signal


class FeatureMatrix(NamedTuple):
    """Good until the pipeline is used again."""

    candidates: Candidates
    features: Array  # Logarithms, by feature, list and candidate.
    origins: Indices  # By signal, list and candidate: the own item behind it, or -1.
    owners: Indices  # Each feature's signal.

    def items_of(self, n: int) -> Indices:
        return self.candidates.items[n, : self.candidates.sizes[n]].copy()


class CandidatePipeline:
    """Makes feature matrices for up to BATCH lists of `wanted` items."""

    def __init__(self, data: Data, barred: Column, signals: Sequence[Signal], wanted: int) -> None:
        self._data, self._barred, self.signals, self.wanted = data, barred, signals, wanted
        self.width = sum(max(quota, wanted) for signal in signals for quota in signal.quotas) + wanted
        self.features = [feature for signal in signals for feature in signal.features]
        counts = [len(signal.features) for signal in signals]
        self._owners = np.repeat(np.arange(len(signals), dtype=np.int32), counts)
        self._parts = [
            slice(stop - count, stop) for stop, count in zip(np.cumsum(counts).tolist(), counts, strict=True)
        ]
        self._own, self._strengths = np.zeros((BATCH, OWN), np.int32), np.zeros((BATCH, OWN), np.float32)
        self._own_sizes, self._sizes = np.zeros((2, BATCH), np.int32)
        self._items = np.zeros((BATCH, self.width), np.int32)
        self._values = np.empty(len(self._owners) * self._items.size, np.float32)
        self._origins = np.empty(len(signals) * self._items.size, np.int32)

    def for_users(self, users: Indices, exclude_seen: bool) -> FeatureMatrix:
        candidates = self._begin(users, exclude_seen)
        self._propose(candidates)
        return self._score(candidates)

    def for_items(self, items: Indices) -> FeatureMatrix:
        """As for users who have each liked one item and nothing else."""
        candidates, lists = self._begin(np.full_like(items, -1), True), slice(len(items))
        self._own[lists, 0], self._strengths[lists, 0], self._own_sizes[lists] = items, 1, 1
        before = candidates.barred[items]
        for n, item in enumerate(items):
            candidates.barred[item] |= 1 << n
        self._propose(candidates)
        matrix = self._score(candidates)
        candidates.barred[items] = before
        return matrix

    def among(self, user: int, items: Indices, exclude_seen: bool, propose: bool) -> FeatureMatrix:
        """For one list with given candidates, and those of the signals if they may `propose`."""
        candidates = self._begin(np.array([user], np.int32), exclude_seen)
        if propose:
            self._propose(candidates)
        else:
            self._prepare(candidates)
        offer_best(candidates, 0, items, len(items))
        return self._score(candidates)

    def _begin(self, users: Indices, exclude_seen: bool) -> Candidates:
        own = self._own, self._strengths, self._own_sizes
        candidates = Candidates(users, *own, self._items, self._sizes, self._barred.values, self.wanted)
        begin(candidates, self._data.rows, grading_of(self._data.scale), exclude_seen)
        return candidates

    def _prepare(self, candidates: Candidates) -> None:
        for signal in self.signals:
            signal.prepare(candidates)

    def _propose(self, candidates: Candidates) -> None:
        self._prepare(candidates)
        for signal in self.signals:
            signal.propose(candidates)
        fill(candidates, len(self._data.items))

    def _score(self, candidates: Candidates) -> FeatureMatrix:
        lists = len(candidates.users)
        width = end(candidates, self._data.rows, self._data.item_descriptions.hidden.values)
        values = self._values[: len(self._owners) * lists * width].reshape(len(self._owners), lists, width)
        origins = self._origins[: len(self.signals) * lists * width].reshape(len(self.signals), lists, width)
        values.fill(1)
        origins.fill(-1)
        for signal, part, its_origins in zip(self.signals, self._parts, origins, strict=True):
            signal.score(candidates, values[part], its_origins)
        return FeatureMatrix(candidates, np.log(values, out=values), origins, self._owners)
