"""The items that carry each tag."""

import numpy as np

from freshrec_workers.data.arrays import Indices, indices
from freshrec_workers.data.data import Data


class TagIndex:
    """Sorted when first asked for after a description has changed."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self.stale = True

    def shown_with(self, tag: int) -> Indices:
        if self.stale:
            self._sort()
        items = self._items[self._starts[tag] : self._starts[tag + 1]]
        return items[~self._data.item_descriptions.hidden.values[items]]

    def _sort(self) -> None:
        descriptions = self._data.item_descriptions
        starts, stops = descriptions.tags.spans[: len(self._data.items)].T
        counts = stops - starts
        items = np.repeat(np.arange(len(counts)), counts)
        tags = descriptions.tags.pool[np.arange(len(items)) + (stops - counts.cumsum())[items]]
        pairs = np.sort(tags.astype(np.int64) << 32 | items)
        self._items = indices(pairs & 0xFFFFFFFF)
        self._starts = np.searchsorted(pairs >> 32, np.arange(len(descriptions.tag_table) + 1))
        self.stale = False
