"""What is being rated and liked now, at several half-lives: x = 1 + count / FLOOR."""

from typing import ClassVar

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.models.ranking.candidates import Candidates, offer_top
from freshrec_workers.models.ranking.signals.signal import Signal

FLOOR = 0.25


class Trending(Signal):
    name = "trending"
    features: ClassVar = {  # In the order of the timeline's sums.
        "attention-100": 0.1,
        "attention-400": 0.15,
        "attention-1600": 0.1,
        "attention-6400": 0.1,
        "attention-50000": 0.1,
        "trending": 0.15,
        "likes-16000": 0.0,
        "first-likes": 0.1,
    }
    quotas = (40, 40, 40)

    def propose(self, candidates: Candidates) -> None:
        offer_top(candidates, *self.stats.timeline.top_items.best(), self.quotas[0])

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        timeline = self.stats.timeline
        _score(candidates, timeline.sums.values, timeline.decay(), values)


@bare_kernel
def _score(candidates: Candidates, sums: Array, decay: Array, values: Array) -> None:
    for n in range(len(candidates.users)):
        for at, item in enumerate(candidates.items[n, : candidates.sizes[n]]):
            for count in range(len(decay)):
                values[count, n, at] = 1 + max(sums[item, count] * decay[count], 0.0) * (1 / FLOOR)
