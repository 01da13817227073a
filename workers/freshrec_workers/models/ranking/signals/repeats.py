"""The user's own newest items, where lists may hold them: those liked rise, and those disliked sink."""

from typing import ClassVar

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.models.ranking.candidates import Candidates, offer_best
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.signals.signal import Signal


class Repeats(Signal):
    """The blend learns from first entries alone, so this weight stays as it is given."""

    name = "repeats"
    features: ClassVar = {"repeats": 1.0}
    quotas = (30,)

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._allowed = not settings.exclude_seen

    def propose(self, candidates: Candidates) -> None:
        if self._allowed:
            _propose(candidates, self.quotas[0])

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        if self._allowed:
            _score(candidates, values, origins)


@bare_kernel
def _propose(candidates: Candidates, quota: int) -> None:
    for n in range(len(candidates.users)):
        offer_best(candidates, n, candidates.own[n, : candidates.own_sizes[n]], quota)


@bare_kernel
def _score(candidates: Candidates, values: Array, origins: Indices) -> None:
    for n in range(len(candidates.users)):
        own = candidates.own[n, : candidates.own_sizes[n]]
        for at, item in enumerate(candidates.items[n, : candidates.sizes[n]]):
            for back in range(len(own)):
                if own[back] == item:
                    values[0, n, at], origins[n, at] = 0.001 + 3 * candidates.strengths[n, back] ** 4, item
