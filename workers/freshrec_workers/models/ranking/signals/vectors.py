"""How close an item's supplied vector is to those of the user's own items.

Vectors are cut down to LENGTH numbers by a random projection, and centred on the catalogue's mean. Candidates
come from locality-sensitive hashing (Charikar, 2002): the signs of a few of a vector's numbers make one term.
"""

from functools import lru_cache
from typing import ClassVar

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.descriptions import Description
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.signals.content import (
    GAIN,
    MOST_MET,
    PROFILED,
    RECENCY,
    SEEDS,
    Content,
    Scratch,
    clear_profile,
    fill_profile,
    match,
    offer_matches,
)
from freshrec_workers.models.ranking.signals.factors import dot, mix, normalise
from freshrec_workers.models.ranking.signals.signal import shared_column
from freshrec_workers.models.ranking.term_index import Terms

LENGTH = 128
HASHES, MOST_BITS = 24, 14  # An item has this many terms, each of up to this many signs.
POSTINGS = MOST_MET // HASHES
_HASHED = np.random.default_rng(0).permuted(np.tile(np.arange(LENGTH), (HASHES, 1)), axis=1)
RELATED = 0.6  # From this cosine on, an own item is fit to be named as the reason.
_SHRINKAGE = 5  # Zero vectors that count towards the mean, so that a few items are not centred away.
_MEAN_OF = 5000  # Items, at most.


class Vectors(Content):
    """x = 1 + GAIN * cosine^3, with the mean of the own items' vectors by each row of RECENCY."""

    name = "vectors"
    features: ClassVar = {"vectors-recent": 0.3, "vectors": 0.4}

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._given = self.data.items.column("has a vector", np.bool_)
        self._mean, self._taste = np.zeros((2, LENGTH), np.float32)
        self._bits = 1
        self._until_recentred = 0

    def described(self, users: Indices, items: Indices) -> None:
        """The mean and the hashing are set anew each time that as many vectors have come as there were."""
        metadata = self.data.item_descriptions.of
        given = [item in metadata and bool(metadata[item].vector) for item in items.tolist()]
        affected = items[self._given.values[items] | np.array(given, bool)]
        self._given.values[items] = given
        self._until_recentred -= sum(given)
        if self._until_recentred < 0:
            every = indices(np.flatnonzero(self._given.values[: len(self.data.items)]))
            sample = _projected([metadata[item] for item in every[:: len(every) // _MEAN_OF + 1].tolist()])
            self._mean = sample.sum(axis=0) / np.float32(len(sample) + _SHRINKAGE)
            self._bits = int(np.clip(np.ceil(np.log2(len(every) / POSTINGS)), 1, MOST_BITS))
            self._until_recentred, affected = len(every), np.union1d(every, affected)
        super().described(users, affected)
        self._indexed.values[items] = True

    def enter(self, items: Indices, descriptions: list[Description]) -> None:
        projected = _projected(descriptions)
        usable: Array = np.count_nonzero(projected, axis=1) > 0
        vectors = self._vectors()[items] = _unit(projected - self._mean) * usable[:, None]
        signs = (vectors > 0)[:, _HASHED[:, : self._bits]]
        hashes = (signs << np.arange(self._bits)).sum(axis=2) * HASHES + np.arange(HASHES)
        rows = zip(hashes.astype(str).tolist(), usable.tolist(), strict=True)
        self.index.put(items, [terms if used else [] for terms, used in rows])

    def propose(self, candidates: Candidates) -> None:
        if self.index.items:
            counts = self.stats.totals.sums.values, self._ignored.values
            _propose(
                candidates,
                self.index.arrays,
                self.scratch(),
                self._vectors(),
                self._taste,
                *counts,
                self.quotas,
            )

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        if self.index.items:
            _score(candidates, self._vectors(), self._taste, values, origins)

    def _vectors(self) -> Array:
        """Made when first needed, so that a store with no vectors keeps no room for them."""
        return shared_column(self.data.items, "supplied vectors", np.float32, LENGTH).values


def _projected(descriptions: list[Description]) -> Array:
    """Unit vectors of LENGTH, or zeros for an item with none."""
    vectors = np.zeros((len(descriptions), LENGTH))
    for row, metadata in zip(vectors, descriptions, strict=True):
        if metadata.vector:
            given = np.frombuffer(metadata.vector, "<f4")
            row[:] = given / (np.abs(given).max() or 1) @ _projection(len(given))
    return _unit(vectors).astype(np.float32)


def _unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-20)


@lru_cache(8)
def _projection(length: int) -> Array:
    """Orthonormal, so a vector of up to LENGTH numbers loses nothing. Each length has one of its own."""
    normal = np.random.default_rng(length).normal(size=(max(length, LENGTH), LENGTH))
    return np.linalg.qr(normal)[0][:length].astype(np.float32)


@bare_kernel
def _fill_taste(candidates: Candidates, n: int, vectors: Array, recency: Array, taste: Array) -> None:
    for back in range(min(candidates.own_sizes[n], PROFILED)):
        weight = candidates.strengths[n, back] ** 2 * recency[back]
        mix(taste, back > 0, vectors[candidates.own[n, back]], weight)
    normalise(taste)


@bare_kernel
def _propose(
    candidates: Candidates,
    index: Terms,
    scratch: Scratch,
    vectors: Array,
    taste: Array,
    totals: Array,
    ignored: Array,
    quotas: tuple[int, ...],
) -> None:
    """Of the items that share a hash with the newest own ones, offer those that are truly closest."""
    for n in range(len(candidates.users)):
        terms = fill_profile(candidates, n, SEEDS, index, scratch)
        met = scratch.met[: match(index, scratch, terms, HASHES, POSTINGS)]
        clear_profile(scratch, terms)
        _fill_taste(candidates, n, vectors, RECENCY[0], taste)
        for item in met:
            scratch.matches[item] = dot(taste, vectors[item])
        offer_matches(candidates, n, scratch, met, totals, ignored, quotas)


@bare_kernel
def _score(candidates: Candidates, vectors: Array, taste: Array, values: Array, origins: Indices) -> None:
    for n in range(len(candidates.users)):
        own, likings = candidates.own[n, : min(candidates.own_sizes[n], PROFILED)], candidates.strengths[n]
        items = candidates.items[n, : candidates.sizes[n] if len(own) else 0]
        for feature in range(len(RECENCY)):
            _fill_taste(candidates, n, vectors, RECENCY[feature], taste)
            for at, item in enumerate(items):
                values[feature, n, at] = 1 + GAIN * max(float(dot(taste, vectors[item])), 0.0) ** 3
        for at, item in enumerate(items):
            if max(values[0, n, at], values[1, n, at]) < 1 + GAIN * (RELATED / 2) ** 3:
                continue
            for back, other in enumerate(own):
                if likings[back] > 0.5 and dot(vectors[item], vectors[other]) >= RELATED:
                    origins[n, at] = other
                    break
