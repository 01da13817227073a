"""Whether an item has the tags that this user likes more than the items in fashion have them."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.descriptions import Description
from freshrec_workers.data.kernel import bare_helper, bare_kernel
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.signals.content import RECENCY, Content
from freshrec_workers.models.ranking.term_index import Terms, idf_of, places_of, term_count

SHRINKAGE = 1.0, 5.0  # Average items that every user is taken to have liked as well, by feature.
REMEMBERED = 60  # Own items.
IN_FASHION = 80  # The items of each trend among which a tag's usual share is counted.
# An own item is named as the reason if it has all of an item's tags, and these are rare: their IDFs add up
# to CLEAR, or one has no more than FEW items.
CLEAR, FEW = 3.0, 10

_TASTE = np.dtype([("recent", "f4"), ("lasting", "f4"), ("usual", "f4"), ("origin", "i4")])


class ItemTags(Content):
    """x = the mean over an item's tags of (share among own likes) / (share among trending items)."""

    name = "tags"
    features: ClassVar = {"tags-recent": 0.2, "tags": 0.7}
    quotas = (10, 3)

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._tastes = self.index.vocabulary.column("taste", _TASTE)

    def terms_of(self, metadata: Description) -> Sequence[str]:
        return list(dict.fromkeys(metadata.tags))

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        if self.index.items:
            trending = self.stats.timeline.top_items.best()
            _score(candidates, self.index.arrays, *trending, self._tastes.values, values, origins)


@bare_kernel
def _count_usual(index: Terms, trending: Indices, depths: Array, tastes: Array, step: float) -> int:
    count = 0
    for row, depth in enumerate(depths):
        for item in trending[row, : min(depth, IN_FASHION)]:
            count += 1
            for place in places_of(index, item):
                tastes[np.uint32(index.pool[place]["term"])]["usual"] += step
    return count


@bare_helper
def _origin_of(index: Terms, item: int, tastes: Array) -> int:
    origin, rarity = tastes[index.pool[index.spans[item, 0]]["term"]]["origin"], 0.0
    for place in places_of(index, item):
        tag = index.pool[place]["term"]
        if tastes[np.uint32(tag)]["origin"] != origin:
            return -1
        rarity += CLEAR if index.terms[tag]["carriers"] <= FEW else float(idf_of(index, tag))
    return origin - 1 if rarity >= CLEAR else -1


@bare_kernel
def _score(
    candidates: Candidates,
    index: Terms,
    trending: Indices,
    depths: Array,
    tastes: Array,
    values: Array,
    origins: Indices,
) -> None:
    usual = np.float32(_count_usual(index, trending, depths, tastes, 1.0) + 2)
    for n in range(len(candidates.users)):
        own, (recent_mass, lasting_mass) = (
            candidates.own[n, : min(candidates.own_sizes[n], REMEMBERED)],
            SHRINKAGE,
        )
        for back in range(len(own) - 1, -1, -1):
            liking = candidates.strengths[n, back] ** 2 * np.float32(term_count(index, own[back]) > 0)
            recent, lasting = liking * RECENCY[0, back], liking * RECENCY[1, back]
            recent_mass, lasting_mass = recent_mass + recent, lasting_mass + lasting
            if not liking:
                continue
            for place in places_of(index, own[back]):
                taste = tastes[np.uint32(index.pool[place]["term"])]
                lift = usual / (taste["usual"] + np.float32(2))
                taste["recent"] += recent * lift
                taste["lasting"] += lasting * lift
                taste["origin"] = own[back] + 1
        for at, item in enumerate(candidates.items[n, : candidates.sizes[n] if len(own) else 0]):
            tags = np.float32(term_count(index, item))
            recent = lasting = np.float32(0)
            for place in places_of(index, item):
                taste = tastes[np.uint32(index.pool[place]["term"])]
                recent, lasting = recent + taste["recent"], lasting + taste["lasting"]
            if tags:
                values[0, n, at] = (recent / tags + SHRINKAGE[0]) / recent_mass
                values[1, n, at] = (lasting / tags + SHRINKAGE[1]) / lasting_mass
            if values[1, n, at] > 1:
                origins[n, at] = _origin_of(index, item, tastes)
        for item in own:
            for place in places_of(index, item):
                taste = tastes[np.uint32(index.pool[place]["term"])]
                taste["recent"] = taste["lasting"] = taste["origin"] = 0
    _count_usual(index, trending, depths, tastes, -1.0)
