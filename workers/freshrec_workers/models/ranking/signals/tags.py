"""Whether an item has the tags that this user likes more than most candidates have them."""

from typing import ClassVar

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.descriptions import Tags
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.models.ranking.candidates import Candidates, offer
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.latest import Latest, has_tag, tags_of
from freshrec_workers.models.ranking.signals.signal import Signal

HALVED_AT = 20.0
SHRINKAGE = 5.0  # Average items that every user is taken to have liked as well.
NEWEST, SEEDS = 8, 3  # It proposes the newest items that share a tag with the user's last few likes.

_TASTE = np.dtype([("liked", "f4"), ("offered", "f4"), ("origin", "i4"), ("list", "i8")])


class ItemTags(Signal):
    name = "tags"
    features: ClassVar = {"tags": 0.8}
    quotas = (16,)

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._descriptions = self.data.item_descriptions
        self._latest = Latest(self._descriptions, NEWEST)
        self._tastes = self._descriptions.tag_table.column("taste", _TASTE)
        self._lists = 0

    def described(self, users: Indices, items: Indices) -> None:
        self._latest.add(items)

    def derive(self) -> None:
        said = self._descriptions.of
        self._latest.replace(indices(sorted(said, key=lambda item: said[item].tags_ts)))

    def propose(self, candidates: Candidates) -> None:
        if len(self._descriptions.tag_table):
            _propose(candidates, self._descriptions.tags, self._latest.members.values, self.quotas[0])

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        if len(self._descriptions.tag_table):
            _score(candidates, self._descriptions.tags, self._tastes.values, self._lists, values, origins)
            self._lists += len(candidates.users)


@bare_kernel
def _propose(candidates: Candidates, tags: Tags, latest: Indices, quota: int) -> None:
    spans, pool = tags
    items, sizes, barred = candidates.items, candidates.sizes, candidates.barred
    for n in range(len(candidates.users)):
        left = max(quota, candidates.wanted)
        for place in range(NEWEST):
            for back in range(min(candidates.own_sizes[n], SEEDS) if left else 0):
                for tag in tags_of(spans, pool, candidates.own[n, back]):
                    item = latest[tag, place]
                    if (
                        left
                        and candidates.strengths[n, back]
                        and item >= 0
                        and has_tag(spans, pool, item, tag)
                    ):
                        left -= offer(items, sizes, barred, n, item)


@bare_kernel
def _score(
    candidates: Candidates, tags: Tags, tastes: Array, first: int, values: Array, origins: Indices
) -> None:
    """x = the mean over an item's tags of (share among own likes) / (share among candidates)."""
    spans, pool = tags
    for n in range(len(candidates.users)):
        own, items = candidates.own[n, : candidates.own_sizes[n]], candidates.items[n, : candidates.sizes[n]]
        if not len(own):
            continue
        mass = SHRINKAGE
        for item in items:
            for tag in tags_of(spans, pool, item):
                taste = tastes[np.uint32(tag)]  # It is stale unless it bears this list's number.
                taste["offered"] = taste["offered"] * (taste["list"] == first + n) + 1
                taste["liked"], taste["list"] = 0, first + n
        for back in range(len(own) - 1, -1, -1):
            weight = candidates.strengths[n, back] ** 2 / (1 + back / HALVED_AT)
            for tag in tags_of(spans, pool, own[back]) if weight else pool[:0]:
                tastes[tag]["liked"] += weight
                tastes[tag]["origin"] = own[back]
            mass += weight * (spans[own[back], 1] > spans[own[back], 0])
        for at, item in enumerate(items):
            total, best, behind, its_tags = 0.0, 0.0, -1, tags_of(spans, pool, item)
            for tag in its_tags:
                taste = tastes[np.uint32(tag)]
                lift, origin = taste["liked"] * (len(items) + 2) / (taste["offered"] + 2), taste["origin"]
                total, best, behind = total + lift, max(best, lift), origin if lift > best else behind
            origins[n, at] = behind
            if len(its_tags):
                values[0, n, at] = (total / len(its_tags) + SHRINKAGE) / mass
