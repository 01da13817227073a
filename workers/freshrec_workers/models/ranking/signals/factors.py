"""Factors for ranking: items that are taken after the same items get vectors that point the same way.

Each new entry moves its item's unit vector v towards the context c, the unit sum of the vectors before it in
the row: v <- unit(v + rate * (c - m - 5 C v)). m and C are the contexts' running mean and covariance, and
subtracting them keeps the vectors from all falling onto one line. It is an online power iteration
(Oja, 1982).
"""

from typing import ClassVar

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import NEVER, Array, Indices
from freshrec_workers.data.kernel import bare_helper, bare_kernel, kernel
from freshrec_workers.data.ragged import first_at
from freshrec_workers.data.rows import Rows
from freshrec_workers.data.strength import Grading, grading_of, strength
from freshrec_workers.models.ranking.candidates import OWN, Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.signals.signal import Signal
from freshrec_workers.models.ranking.totals import ENTRIES

LENGTH = 32
CONTEXT = 12  # Entries before an item that it learns from.
SPREAD = 5.0  # How hard the covariance pushes vectors apart.
MEMORY = 0.0005  # The share of each context in the running mean and covariance.
SLOWEST = 0.02  # The least learning rate, which a well-known item has.
# The weight of each own item, newest first, for each feature.
RECENCY = np.array([(1 + np.arange(OWN) / 2) ** -2, 1 / (1 + np.arange(OWN) / 30)])
SETTLED = 3.0  # The entries with which an item's vector counts half.


class ItemEmbeddings(Signal):
    name = "factors"
    features: ClassVar = {"factors-recent": 0.2, "factors": 0.6}

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self.vectors = self.data.items.column("ranking_factors", np.float32, LENGTH, stored=True)
        self._moments = self.data.keep("ranking_factor_moments", np.zeros((LENGTH + 1, LENGTH), np.float32))
        self._space = np.zeros((2, LENGTH), np.float32)

    def added(self, users: Indices, items: Indices) -> None:
        if len(items):
            _seed(self.vectors.values, self.data.item_keys.values, items)

    def learn(self, changes: Array) -> None:
        trust, grading = self.stats.trust.values, grading_of(self.data.scale)
        _learn(self.vectors.values, self._moments, self.data.rows, trust, grading, changes, self._space)

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        _score(
            candidates,
            self.vectors.values,
            self._moments,
            self.stats.totals.sums.values,
            values,
            self._space,
        )


@kernel
def _seed(vectors: Array, keys: Array, items: Indices) -> None:
    """Each item starts at a corner of the cube, chosen by its id."""
    for item in items:
        for f in range(LENGTH):
            vectors[item, f] = (2 * (np.int64(keys[item]) >> f & 1) - 1) / np.sqrt(LENGTH)


@bare_helper
def dot(one: Array, other: Array) -> np.float32:
    total = np.float32(0)
    for f in range(len(one)):
        total += one[f] * other[f]
    return total


@bare_helper
def mix(into: Array, kept: float, other: Array, taken: float) -> None:
    """into <- kept * into + taken * other. A loop of constant length would not be vectorised."""
    for f in range(len(into)):
        into[f] = np.float32(kept) * into[f] + np.float32(taken) * other[f]


@bare_helper
def normalise(vector: Array) -> None:
    length = np.sqrt(dot(vector, vector) + np.float32(1e-12))
    for f in range(len(vector)):
        vector[f] /= length


@bare_kernel
def _learn(
    vectors: Array, moments: Array, rows: Rows, trust: Array, grading: Grading, changes: Array, space: Array
) -> None:
    """`moments` is C, with m as one more row."""
    users, entries, items = rows.users, rows.entries, rows.items
    context, step, mean = space[0], space[1], moments[LENGTH]
    for change in changes:
        row, item = users[change["user"]], np.uint32(change["item"])
        rate = trust[change["user"]] * strength(change["new"], grading)
        if change["ts"] == NEVER or change["old_ts"] != NEVER or not rate or row["size"] < 2:
            continue
        stop = first_at(row, entries, change["ts"] + 1)
        mass = 0.0
        for entry in entries[max(stop - CONTEXT - 1, row["start"]) : stop]:
            weight = (entry["other"] != item) * strength(entry["rating"], grading)
            mix(context, mass > 0, vectors[np.uint32(entry["other"])], weight)
            mass += weight
        if not mass:
            continue
        normalise(context)
        vector = vectors[item]
        for f in range(len(context)):
            step[f] = context[f] - mean[f] - SPREAD * dot(moments[f], vector)
            mix(moments[f], 1 - MEMORY, context, MEMORY * context[f])
        mix(mean, 1 - MEMORY, context, MEMORY)
        mix(vector, 1.0, step, rate * max(1 / np.sqrt(items[item]["size"] + 3), SLOWEST))
        normalise(vector)


@bare_kernel
def _score(
    candidates: Candidates, vectors: Array, moments: Array, totals: Array, values: Array, tastes: Array
) -> None:
    """x = (1 + taste . v / 4)^8, about exp(2 taste . v), where taste is a mean of the own items' v - m."""
    own, strengths = candidates.own, candidates.strengths
    for n in range(len(candidates.users)):
        for feature in range(len(RECENCY) if candidates.own_sizes[n] else 0):
            mass, taste = 0.0, tastes[feature]
            for back in range(candidates.own_sizes[n]):
                weight = strengths[n, back] * RECENCY[feature, back]
                mix(taste, back > 0, vectors[np.uint32(own[n, back])], weight)
                mass += weight
            mix(taste, 1 / (4 + 4 * mass), moments[LENGTH], -mass / (4 + 4 * mass))
            for at, item in enumerate(candidates.items[n, : candidates.sizes[n]]):
                entries = np.float32(totals[np.uint32(item), ENTRIES])
                value = 1 + dot(taste, vectors[np.uint32(item)]) * entries / (entries + SETTLED)
                values[feature, n, at] = value**8
