"""The shortest trends: what was taken in the last few events, as on a news site.

The `attention` features are as in `trending`. `recency` is 1 + the greatest, over the item's entries, of
weight * RECENT / (LAG + age). All are read from the newest slots when a list is made, so an event pays
nothing for them.
"""

from typing import ClassVar

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.reputation import credited, unconfirmed
from freshrec_workers.models.ranking.signals.signal import Signal
from freshrec_workers.models.ranking.signals.trending import FLOOR, offer_liked, support
from freshrec_workers.models.ranking.timeline import ATTENTION
from freshrec_workers.models.ranking.totals import LIKES

RECENT = 256  # The slots that are read.
LAG = 4  # Ages well under this are all alike.
HALF_LIVES = (3, 10, 30)

# By age: the decay at each half-life, and the weight for `recency`.
_AGES = np.arange(RECENT)
_DECAYS = np.stack([*(0.5 ** (_AGES / life) for life in HALF_LIVES), RECENT / (LAG + _AGES)], axis=1)
_COUNTS = len(HALF_LIVES)
_SCRATCH = np.dtype([("everyone", "f4", _COUNTS), ("established", "f4", _COUNTS), ("recency", "f4")])
_LEAST_PROPOSED = 0.25  # An entry of less weight does not make its item a candidate.


class Recency(Signal):
    name = "recency"
    features: ClassVar = {"attention-3": 0.0, "attention-10": 0.0, "attention-30": 0.0, "recency": 0.0}
    bounded = True
    quotas = (12,)

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._scratch = self.data.items.column("recency", _SCRATCH)  # All zero between calls.
        self._latest, self._depths = np.zeros((1, RECENT), np.int32), np.zeros(1, np.int64)

    def propose(self, candidates: Candidates) -> None:
        timeline = self.stats.timeline
        self._depths[0] = _latest(timeline.slots[-RECENT:], timeline.odds, self._latest[0])
        offer_liked(candidates, self._latest, self._depths, self.stats.totals.sums.values, self.quotas[0])

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        timeline, totals = self.stats.timeline, self.stats.totals.sums.values
        _score(candidates, timeline.slots[-RECENT:], timeline.odds, totals, self._scratch.values, values)


@bare_kernel
def _weight(slot: np.void, odds: float) -> float:
    return slot["weights"][ATTENTION] * max(slot["reputation"], min(unconfirmed(odds), 1.0))


@bare_kernel
def _latest(slots: Array, odds: float, items: Indices) -> int:
    """Fill `items`, newest first, and count them."""
    count = 0
    for slot in slots[::-1]:
        items[count] = slot["item"]
        count += slot["user"] >= 0 and _weight(slot, odds) >= _LEAST_PROPOSED
    return count


@bare_kernel
def _score(
    candidates: Candidates, slots: Array, odds: float, totals: Array, scratch: Array, values: Array
) -> None:
    for age, slot in enumerate(slots[::-1]):
        if slot["user"] >= 0:
            own, weight = scratch[slot["item"]], slot["weights"][ATTENTION]
            for count in range(_COUNTS):
                own["everyone"][count] += weight * _DECAYS[age, count]
                own["established"][count] += weight * _DECAYS[age, count] * slot["reputation"]
            own["recency"] = max(own["recency"], _weight(slot, odds) * _DECAYS[age, _COUNTS])
    for n in range(len(candidates.users)):
        for at, item in enumerate(candidates.items[n, : candidates.sizes[n]]):
            own = scratch[item]
            if own["recency"]:
                gain = support(totals[item, LIKES])
                for count in range(_COUNTS):
                    value = credited(own["established"][count], own["everyone"][count], odds)
                    values[count, n, at] = 1 + gain * value / FLOOR
                values[_COUNTS, n, at] = 1 + gain * own["recency"]
    for slot in slots:
        own = scratch[slot["item"]]
        own["recency"] = 0
        for count in range(_COUNTS):
            own["everyone"][count] = own["established"][count] = 0
