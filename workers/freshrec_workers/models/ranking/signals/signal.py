"""What the ranker asks of a signal."""

from typing import ClassVar

from numpy.typing import DTypeLike

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.table import Column, Table
from freshrec_workers.models.model import Model
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats


def shared_column(table: Table, name: str, dtype: DTypeLike, *shape: int) -> Column:
    """A column that is made by the first to ask for it."""
    return table.columns.get(name) or table.column(name, dtype, *shape)


class Signal(Model):
    """Proposes candidates, and gives each a few positive features, whose logarithms are weighed."""

    name: ClassVar[str]
    features: ClassVar[dict[str, float]]  # Each with the weight that it has before anything is learned.
    fixed: ClassVar[tuple[str, ...]] = ()  # Features that enforce a rule, so their weights are not learned.
    positive: ClassVar[tuple[str, ...]] = ()  # Features whose weight for a user is never below 0.
    bounded: ClassVar[bool] = False  # Whether features are clipped to the range on which they were learned.
    only_seen: ClassVar[bool] = False  # Whether it says nothing of items that are new to the user.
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
