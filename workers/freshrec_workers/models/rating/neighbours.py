"""Each user's most similar users, and whose neighbourhoods a user's event disturbs."""

from typing import NamedTuple

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.kernel import bare_kernel, kernel
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.models.rating.candidates import rescore_candidates
from freshrec_workers.models.rating.frame import Scratch, Space, limit
from freshrec_workers.models.rating.overlap import walk, walk_steps, weigh
from freshrec_workers.models.rating.similarities.registry import Similarity, similarity_named
from freshrec_workers.models.rating.sketches.sketch import Sketch, View
from freshrec_workers.models.rating.top import number_of, sort_top, weight_of

# A neighbourhood's total weight, its greatest, and the weight that it takes to enter it.
_WEIGHTS = np.dtype([("total", "f4"), ("best", "f4"), ("entry", "f4")])


class _Kept(NamedTuple):
    """What each user's last refresh found."""

    users: Array
    levels: Array  # Their weights, in 255ths of the best, rounded up.
    summaries: Array


class Neighbours:
    def __init__(self, data: Data, settings: EngineSettings, scratch: Scratch, sketch: Sketch) -> None:
        self._data, self._scratch, self._sketch = data, scratch, sketch
        self._similarity = similarity_named(settings.similarity)
        self._budget = limit(settings.neighbour_budget)
        self.previous = data.users.column("neighbours", np.int32, settings.neighbours, fill=-1)
        self.pressure = data.users.column("pressure", np.float32)
        self._levels = data.users.column("neighbour_levels", np.uint8, settings.neighbours)
        self._summaries = data.users.column("neighbour_weights", _WEIGHTS)

    def refresh(self, users: Indices) -> tuple[Indices, Array, Indices]:
        """Each user's neighbours, most similar first, their weights, all positive, and how many there are."""
        similarity, sketch, space = self._similarity(self._data.scale), self._sketch.view, self._scratch.space
        return _refresh(self._data.rows, similarity, users, self._budget, sketch, space, self._kept())

    def press(self, users: Indices) -> None:
        """Add to others' `pressure` the share that these just refreshed users have in their neighbourhoods.

        Weights are symmetric, so those others are sought among these users' own neighbours.
        """
        _press(users, self._kept(), self.pressure.values)

    def _kept(self) -> _Kept:
        return _Kept(self.previous.values, self._levels.values, self._summaries.values)


@kernel
def _refresh(
    rows: Rows, similarity: Similarity, users: Indices, budget: int, sketch: View, space: Space, kept: _Kept
) -> tuple[Indices, Array, Indices]:
    shape = len(users), kept.users.shape[1]
    found, weights, sizes = (
        np.empty(shape, np.int32),
        np.empty(shape, np.float32),
        np.empty(shape[0], np.int32),
    )
    for n, user in enumerate(users):
        if walk_steps(rows, user, len(space.keys), budget) <= budget:
            own = line_entries(rows.users[user], rows.entries)
            count = weigh(rows, similarity, user, walk(rows, similarity, user, own, budget, space), space)
        else:
            count = rescore_candidates(rows, similarity, user, kept.users[user], budget, sketch, space)
        sizes[n] = sort_top(space.keys, count, shape[1])
        total = 0.0
        for at in range(shape[1]):
            found[n, at] = kept.users[user, at] = number_of(space.keys[at]) if at < sizes[n] else -1
            weights[n, at] = weight_of(space.keys[at]) if at < sizes[n] else 0.0
            kept.levels[user, at] = np.ceil(255 * (weights[n, at] / weights[n, 0])) if at < sizes[n] else 0
            total += weights[n, at]
        summary = kept.summaries[user]
        summary["total"], summary["best"], summary["entry"] = total, weights[n, 0], weights[n, -1]
    return found, weights, sizes


@bare_kernel
def _press(users: Indices, kept: _Kept, pressure: Array) -> None:
    for user in users:
        mine = kept.summaries[user]
        for at in range(kept.users.shape[1]):
            other, value = kept.users[user, at], kept.levels[user, at] / 255 * mine["best"]
            if other >= 0 and value > 0 and value >= kept.summaries[other]["entry"]:
                # Where the other's total is not known, as after a load, it is taken to be like this user's.
                pressure[other] += min(value / (kept.summaries[other]["total"] or mine["total"]), 1.0)
