"""The items that a filter lets through, in the forms that ranking needs."""

from functools import cached_property

import numpy as np

from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.kernel import kernel
from freshrec_workers.data.prefetch import prefetch
from freshrec_workers.models.ranking.candidates import ALL
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.timeline import COUNTS
from freshrec_workers.models.ranking.totals import LIKES

_LIKES_IN_HEAT = 1e-3  # Small, so that all-time likes order only the items that have no recent entries.
_AHEAD = 8  # Items whose counts are fetched before their turn.
_LAST_INDEX = 2**31 - 1


class Selection:
    """`blocked` says by item whether it is hidden or fails the filter. `barred` is the same for a pipeline,
    which leaves it as it was found."""

    def __init__(self, blocked: Array) -> None:
        self.blocked, self.barred = blocked, blocked.view(np.uint8) * np.uint8(ALL)
        self.size = len(blocked) - np.count_nonzero(blocked)

    @cached_property
    def items(self) -> Indices:
        return indices(np.flatnonzero(~self.blocked))

    def most_active(self, stats: ItemStats, count: int) -> Indices:
        """A cheap, rough order of the best: by their decayed counts, then by their likes, then by age."""
        timeline = stats.timeline
        keys = _heat_keys(self.items, timeline.sums.values, timeline.decay(), stats.totals.sums.values)
        if len(keys) > count:
            keys.partition(-count)
        return indices(_LAST_INDEX - (np.sort(keys[-count:])[::-1] & _LAST_INDEX))


@kernel
def _heat_keys(items: Indices, trends: Array, decay: Array, totals: Array) -> Array:
    """The bits of each item's heat, which sort as it does, and below them its index, counted backwards."""
    heats = np.empty(len(items), np.float32)
    for at, item in enumerate(items):
        later = items[min(at + _AHEAD, len(items) - 1)]
        prefetch(trends, later)
        prefetch(totals, later)
        heat = np.float32(_LIKES_IN_HEAT * max(totals[item, LIKES], 0.0))
        for field in range(COUNTS):
            heat += np.sqrt(np.float32(max(trends[item, field] * decay[field], 0.0)))
        heats[at] = heat
    bits, keys = heats.view(np.int32), np.empty(len(items), np.int64)
    for at, item in enumerate(items):
        keys[at] = np.int64(bits[at]) << 32 | _LAST_INDEX - item
    return keys
