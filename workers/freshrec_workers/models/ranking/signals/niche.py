"""Whether an item is about as well known as those that the user chooses, so that small tastes count."""

from typing import ClassVar

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.signals.signal import Signal
from freshrec_workers.models.ranking.totals import LIKES

RECENT = 8  # Own items.
SMOOTHING = 2.0  # Likes that every item is taken to have as well.


class Niche(Signal):
    """x = the lesser over the greater of an item's likes and the geometric mean of the own items'."""

    name = "niche"
    features: ClassVar = {"niche": 0.3}

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        _score(candidates, self.stats.totals.sums.values, values)


@bare_kernel
def _score(candidates: Candidates, totals: Array, values: Array) -> None:
    for n in range(len(candidates.users)):
        logs = mass = 0.0
        for back in range(min(candidates.own_sizes[n], RECENT)):
            weight = candidates.strengths[n, back] / (1 + back)
            logs += weight * np.log(totals[candidates.own[n, back], LIKES] + SMOOTHING)
            mass += weight
        usual = np.exp(logs / mass)
        for at, item in enumerate(candidates.items[n, : candidates.sizes[n] if mass else 0]):
            likes = totals[item, LIKES] + SMOOTHING
            values[0, n, at] = min(likes, usual) / max(likes, usual)
