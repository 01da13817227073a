"""What is being rated and liked now, at several half-lives: x = 1 + support * count / FLOOR.

New accounts count as far as established ones confirm them (see `reputation`). Where they rush to an item,
they count only as far as they would on any other. `support` is below 1 for an item with very few likes, since
one account makes no trend.
"""

from typing import ClassVar

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_helper, bare_kernel
from freshrec_workers.models.ranking.candidates import Candidates, offer
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.reputation import EXCESS, credited, unconfirmed
from freshrec_workers.models.ranking.signals.signal import Signal
from freshrec_workers.models.ranking.timeline import COUNTS, FIRST_LIKES, SLOW_LIKES
from freshrec_workers.models.ranking.totals import LIKES

FLOOR = 0.25  # Counts well under this are all alike.
FULL_SUPPORT = 2  # Likes.
BY_CHANCE = 3.0  # New accounts that any item may draw at about the same time.
CROWD = 30.0  # And this many more on a site of one-visit users, where that is how every trend begins.
_RUSH = 2  # The count, attention-1600, in which a rush of new accounts is looked for.
_LATELY, _UNCREDITED = 1, 0.5  # So much uncredited attention-400 keeps new accounts' likes from training.
FIRST_LIKE_EXCESS = 30.0  # First likes may be this many times as common on an item as they are in the stream.


class Trending(Signal):
    name = "trending"
    features: ClassVar = {  # In the order of the timeline's counts.
        "attention-100": 0.1,
        "attention-400": 0.15,
        "attention-1600": 0.1,
        "attention-6400": 0.1,
        "attention-50000": 0.1,
        "trending": 0.15,
        "likes-16000": 0.0,
        "first-likes": 0.1,
    }
    positive = ("attention-100", "attention-400")  # Or the first hit in a quiet store would be marked down.
    bounded = True
    quotas = (25, 25, 25)

    def propose(self, candidates: Candidates) -> None:
        totals = self.stats.totals.sums.values
        offer_liked(candidates, *self.stats.timeline.top_items.best(), totals, self.quotas[0])

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        timeline, totals = self.stats.timeline, self.stats.totals.sums.values
        _score(
            candidates,
            timeline.sums.values,
            timeline.decay(),
            totals,
            timeline.odds,
            timeline.first_like_weight,
            values,
        )


def ignore_rushes(candidates: Candidates, stats: ItemStats, labels: Array) -> None:
    """Leave out, with a label of -1, the likes of new accounts for an item that already has more of them than
    are credited. A few would teach the ranker that strangers want such an item."""
    timeline = stats.timeline
    _ignore_rushes(
        candidates, stats.trust.values, timeline.sums.values, timeline.decay(), timeline.odds, labels
    )


@bare_kernel
def _ignore_rushes(
    candidates: Candidates, trust: Array, sums: Array, decay: Array, odds: float, labels: Array
) -> None:
    for n, user in enumerate(candidates.users):
        new = trust[user] < 1 or not candidates.own_sizes[n]
        for at in range(candidates.sizes[n] if new else 0):
            if labels[n, at] > 0:
                own = sums[candidates.items[n, at]]
                everyone, established = own[_LATELY] * decay[_LATELY], own[COUNTS + _LATELY] * decay[_LATELY]
                if credited(established, everyone, odds) < everyone - _UNCREDITED:
                    labels[n, at] = -1


@bare_kernel
def offer_liked(candidates: Candidates, ranked: Indices, depths: Array, totals: Array, quota: int) -> None:
    """As `offer_top`, but pass over items that have less than one trusted like."""
    items, sizes, barred = candidates.items, candidates.sizes, candidates.barred
    for n in range(len(candidates.users)):
        for row, depth in enumerate(depths):
            left = max(quota, candidates.wanted)
            for item in ranked[row, :depth]:
                if not left:
                    break
                left -= totals[item, LIKES] >= 1 and offer(items, sizes, barred, n, item)


@bare_helper
def support(likes: float) -> float:
    return min(max(likes, 0.0) / FULL_SUPPORT, 1.0)


@bare_helper
def _plausibility(sums: Array, decay: Array, odds: float) -> float:
    """1, unless far more new accounts have lately come to an item than its established ones would explain.
    Then it falls so fast that each further account lowers what they gain together."""
    established = max(sums[COUNTS + _RUSH] * decay[_RUSH], 0.0)
    plausible = EXCESS * odds * established + CROWD * unconfirmed(odds) + BY_CHANCE
    return (plausible / max(sums[_RUSH] * decay[_RUSH] - established, plausible)) ** 3


@bare_kernel
def _score(
    candidates: Candidates,
    sums: Array,
    decay: Array,
    totals: Array,
    odds: float,
    first_like_weight: float,
    values: Array,
) -> None:
    for n in range(len(candidates.users)):
        for at, item in enumerate(candidates.items[n, : candidates.sizes[n]]):
            own, gain, likes = sums[item], support(totals[item, LIKES]) / FLOOR, 0.0
            share = _plausibility(own, decay, odds)
            for count in range(FIRST_LIKES):
                established = own[COUNTS + count] * decay[count]
                value = credited(established, own[count] * decay[count], odds)
                value -= (1 - share) * max(value - max(established, 0.0) * (1 + odds), 0.0)
                values[count, n, at], likes = 1 + gain * value, value if count == SLOW_LIKES else likes
            # First likes come from new accounts by their nature, so the item's other likes confirm them.
            most = first_like_weight * likes * (1 + share * (FIRST_LIKE_EXCESS - 1))
            values[FIRST_LIKES, n, at] = 1 + gain * min(max(own[FIRST_LIKES] * decay[FIRST_LIKES], 0.0), most)
