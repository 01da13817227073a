"""Each user's most similar users, by the `similarity` setting."""

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.kernel import kernel
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.models.rating.candidates import rescore_candidates
from freshrec_workers.models.rating.frame import Scratch, Space, limit
from freshrec_workers.models.rating.overlap import walk, walk_steps, weigh
from freshrec_workers.models.rating.similarities.registry import Similarity, similarity_named
from freshrec_workers.models.rating.sketches.sketch import Sketch, View
from freshrec_workers.models.rating.top import number_of, sort_top, weight_of


class Neighbours:
    def __init__(self, data: Data, settings: EngineSettings, scratch: Scratch, sketch: Sketch) -> None:
        self._data, self._scratch, self._sketch = data, scratch, sketch
        self._similarity = similarity_named(settings.similarity)
        self._budget = limit(settings.neighbour_budget)
        # What each user's last refresh found. Where a full walk is too dear, the next starts from these.
        self.previous = data.users.column("neighbours", np.int32, settings.neighbours, fill=-1)

    def refresh(self, users: Indices) -> tuple[Indices, Array, Indices]:
        """Each user's neighbours, most similar first, their weights, all positive, and how many there are."""
        similarity, sketch, space = self._similarity(self._data.scale), self._sketch.view, self._scratch.space
        return _refresh(self._data.rows, similarity, users, self._budget, sketch, space, self.previous.values)


@kernel
def _refresh(
    rows: Rows,
    similarity: Similarity,
    users: Indices,
    budget: int,
    sketch: View,
    space: Space,
    previous: Indices,
) -> tuple[Indices, Array, Indices]:
    shape = len(users), previous.shape[1]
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
            count = rescore_candidates(rows, similarity, user, previous[user], budget, sketch, space)
        sizes[n] = sort_top(space.keys, count, shape[1])
        for at in range(shape[1]):
            found[n, at] = previous[user, at] = number_of(space.keys[at]) if at < sizes[n] else -1
            weights[n, at] = weight_of(space.keys[at]) if at < sizes[n] else 0.0
    return found, weights, sizes
