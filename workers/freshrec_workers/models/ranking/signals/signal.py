"""What the ranker asks of a signal."""

from typing import ClassVar

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.models.model import Model
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats


class Signal(Model):
    """Proposes candidates, and gives each a few positive features, whose logarithms the blend weighs."""

    name: ClassVar[str]
    features: ClassVar[dict[str, float]]  # Each with the weight that it has before anything is learned.
    quotas: ClassVar[tuple[int, ...]] = ()  # It proposes up to max(quota, candidates.wanted) items for each.

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        self.stats, self.data = stats, stats.data

    def prepare(self, candidates: Candidates) -> None:
        """Do the work that `propose` and `score` share. It is called even where nothing is proposed."""

    def propose(self, candidates: Candidates) -> None:
        """Offer items, with `offer`."""

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        """Set `values[feature, n, at]` for candidate `at` of list n; left alone it is 1, which says nothing.
        Where one of the list's own items is behind that, put it in `origins[n, at]`."""
        raise NotImplementedError
