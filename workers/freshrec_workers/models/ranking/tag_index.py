"""The items that carry each tag."""

import numpy as np

from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.descriptions import Tags
from freshrec_workers.data.kernel import bare_kernel

MOST_CHANGED = 4096  # Descriptions that may change before the postings are sorted again.


class TagIndex:
    """Postings by tag, as they were when last sorted, and a list of the items that have changed since."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self._changed = np.zeros(MOST_CHANGED, np.int32)
        self.reset()

    def reset(self) -> None:
        self._changes = MOST_CHANGED + 1

    def note(self, items: Indices) -> None:
        start, self._changes = self._changes, self._changes + len(items)
        if self._changes <= MOST_CHANGED:
            self._changed[start : self._changes] = items

    def carrying(self, tags: list[str]) -> Array:
        """By item, whether it has any of these tags."""
        if self._changes > MOST_CHANGED:
            self._sort()
        descriptions, found = self._data.item_descriptions, np.zeros(len(self._data.items), np.bool_)
        known = indices([descriptions.tag_table.index[t] for t in tags if t in descriptions.tag_table.index])
        _mark(found, known, self._items, self._starts, self._changed[: self._changes], descriptions.tags)
        return found

    def _sort(self) -> None:
        descriptions = self._data.item_descriptions
        starts, stops = descriptions.tags.spans[: len(self._data.items)].T
        counts = stops - starts
        items = np.repeat(np.arange(len(counts)), counts)
        tags = descriptions.tags.pool[np.arange(len(items)) + (stops - counts.cumsum())[items]]
        pairs = np.sort(tags.astype(np.int64) << 32 | items)
        self._items = indices(pairs & 0xFFFFFFFF)
        self._starts = np.searchsorted(pairs >> 32, np.arange(len(descriptions.tag_table) + 1))
        self._changes = 0


@bare_kernel
def _mark(found: Array, wanted: Indices, items: Indices, starts: Array, changed: Indices, tags: Tags) -> None:
    for tag in wanted:
        if tag + 1 < len(starts):  # A newer tag is only on items that have changed.
            for item in items[starts[tag] : starts[tag + 1]]:
                found[np.uint32(item)] = True
    for item in changed:
        found[item] = False
        for its_tag in tags.pool[tags.spans[item, 0] : tags.spans[item, 1]]:
            for tag in wanted:
                found[item] |= its_tag == tag
