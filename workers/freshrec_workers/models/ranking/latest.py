"""The latest few users who carry each tag, and how kernels read tags."""

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.descriptions import Descriptions, Tags
from freshrec_workers.data.kernel import bare_helper, bare_kernel, inline_kernel

MOST_TAGS = 32  # Of one user or item. Ranking reads no more.


class Latest:
    """`members.values[tag]` is newest first, padded with -1. A member may have lost the tag since."""

    def __init__(self, descriptions: Descriptions, count: int) -> None:
        self._descriptions = descriptions
        self.members = descriptions.tag_table.column("latest", np.int32, count, fill=-1)

    def add(self, members: Indices) -> None:
        """These have come, oldest first."""
        _add(self.members.values, self._descriptions.tags, members)

    def replace(self, members: Indices) -> None:
        self.members.values[: len(self._descriptions.tag_table)] = -1
        self.add(members)


@inline_kernel
def tags_of(spans: Array, pool: Indices, index: int) -> Indices:
    return pool[spans[index, 0] : min(spans[index, 1], spans[index, 0] + MOST_TAGS)]


@bare_helper
def has_tag(spans: Array, pool: Indices, index: int, tag: int) -> bool:
    found = False
    for at in range(spans[index, 0], spans[index, 1]):
        found |= pool[at] == tag
    return found


@bare_kernel
def _add(latest: Indices, tags: Tags, members: Indices) -> None:
    for member in members:
        for tag in tags_of(tags.spans, tags.pool, member):
            carried = member
            for at in range(latest.shape[1]):
                latest[tag, at], carried = carried, latest[tag, at]
                if carried == member:
                    break
