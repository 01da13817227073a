"""How an item has been received over all time: its likes, their share, and its mean rating.

popular = 1 + likes
like-share = the item's share of likes / the overall share
mean-rating = (1 + (the item's mean - the overall mean) / width of the scale)^4

The share and the mean are Bayesian averages, shrunk towards the overall ones. `proven` is below 1
for an item with few likes, in a list that has no own items to go by. So whatever weights have been learned,
such an item stands below well-liked ones in the popular lists.
"""

from typing import ClassVar

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.strength import Grading, grading_of
from freshrec_workers.models.ranking.candidates import Candidates, offer_best
from freshrec_workers.models.ranking.signals.signal import Signal
from freshrec_workers.models.ranking.signals.trending import offer_liked
from freshrec_workers.models.ranking.totals import ENTRIES, LIKES, RATINGS, TOTAL

SHRINKAGE = 4  # Average entries that every item is taken to have as well.
PROVEN, _HEAD_START = 3, 0.25  # The likes that prove an item, and those that every item is given.


class Approval(Signal):
    name = "approval"
    features: ClassVar = {"popular": 0.0, "like-share": 0.5, "mean-rating": 0.5, "proven": 8.0}
    fixed = ("proven",)
    positive = ("like-share", "mean-rating")  # Or dislikes could help an item.
    quotas = (12,)

    def propose(self, candidates: Candidates) -> None:
        totals = self.stats.totals
        _propose(candidates, *totals.top_items.best(), totals.sums.values, self.quotas[0])

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        totals, scale = self.stats.totals, self.data.scale
        _score(candidates, totals.sums.values, totals.overall, float(scale.mean), grading_of(scale), values)


@bare_kernel
def _propose(candidates: Candidates, ranked: Indices, depths: Array, sums: Array, quota: int) -> None:
    """Items with no trusted like are offered only to a list that would otherwise be short."""
    offer_liked(candidates, ranked, depths, sums, quota)
    for n in range(len(candidates.users)):
        if candidates.sizes[n] < candidates.wanted:
            offer_best(candidates, n, ranked[0, : depths[0]], candidates.wanted)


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
            if not candidates.own_sizes[n]:
                values[3, n, at] = (min(likes, PROVEN) + _HEAD_START) / (PROVEN + _HEAD_START)
