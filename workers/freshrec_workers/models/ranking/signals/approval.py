"""How an item has been received over all time: its likes, their share, and its mean rating.

popular = 1 + likes
like-share = the item's share of likes / the overall share
mean-rating = (1 + (the item's mean - the overall mean) / width of the scale)^4

The share and the mean are Bayesian averages, shrunk towards the overall ones.
"""

from typing import ClassVar

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.strength import Grading, grading_of
from freshrec_workers.models.ranking.candidates import Candidates, offer_top
from freshrec_workers.models.ranking.signals.signal import Signal
from freshrec_workers.models.ranking.totals import ENTRIES, LIKES, RATINGS, TOTAL

SHRINKAGE = 4  # Average entries that every item is taken to have as well.


class Approval(Signal):
    name = "approval"
    features: ClassVar = {"popular": 0.0, "like-share": 0.5, "mean-rating": 0.5}
    quotas = (20,)

    def propose(self, candidates: Candidates) -> None:
        offer_top(candidates, *self.stats.totals.top_items.best(), self.quotas[0])

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        totals, scale = self.stats.totals, self.data.scale
        _score(candidates, totals.sums.values, totals.overall, float(scale.mean), grading_of(scale), values)


@bare_kernel
def _score(
    candidates: Candidates, sums: Array, overall: Array, mean: float, grading: Grading, values: Array
) -> None:
    share = (overall[0, LIKES] + 1) / (overall[0, ENTRIES] + 1)
    for n in range(len(candidates.users)):
        for at, item in enumerate(candidates.items[n, : candidates.sizes[n]]):
            likes, ratings = max(sums[item, LIKES], 0.0), sums[item, RATINGS]
            above = (sums[item, TOTAL] - ratings * mean) / (ratings + SHRINKAGE) * grading.slope
            values[0, n, at] = 1 + likes
            values[1, n, at] = (likes / share + SHRINKAGE) / (sums[item, ENTRIES] + SHRINKAGE)
            values[2, n, at] = (1 + min(max(above, -1.0), 1.0) / 2) ** 4
