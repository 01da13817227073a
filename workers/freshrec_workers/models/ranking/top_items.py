"""The items with the highest values, kept without looking at every item."""

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.kernel import bare_helper, bare_kernel
from freshrec_workers.data.prefetch import prefetch
from freshrec_workers.data.searches import lower_bound
from freshrec_workers.data.table import Column

# Filling the pools anew is cheaper than looking at more moved items than this, plus a share of all items.
_MOST_MOVED, _MOVED_ONE_IN = 2000, 8


class TopItems:
    """For each of some `fields` of a column, the visible items that lead it.

    A pool holds twice the `depth` that is asked for, and no item outside it is above its floor. So only
    items that moved need a look, until so many have left the pool that it must be filled again.
    """

    def __init__(self, data: Data, column: Column, fields: tuple[int, ...], depth: int) -> None:
        self._data, self._column, self._fields, self._depth = data, column, np.array(fields), depth
        self._pools = np.zeros((len(fields), 2 * depth), np.int32)
        self._sizes = np.zeros(len(fields), np.int64)
        self._floors = np.zeros(len(fields))
        self._keys = np.zeros(2 * depth)  # A pool's values, negated so that they rise.
        self._pooled = data.items.column(f"pooled {fields}", np.bool_)
        self._moved: list[Indices] = []
        self.reset()

    def reset(self) -> None:
        """Any value may have changed."""
        self._moved.clear()
        self._allowance = -1

    def note(self, items: Indices) -> None:
        """These items are new, hidden or shown, or their values have changed."""
        self._allowance -= len(items)
        if self._allowance >= 0:
            self._moved.append(items)

    def best(self) -> tuple[Indices, Array]:
        """A row of items for each field, highest first, and how many of each row count."""
        if self._allowance < 0 or (self._moved and not self._update(np.concatenate(self._moved))):
            self._refill()
        self._moved.clear()
        self._allowance = _MOST_MOVED + len(self._data.items) // _MOVED_ONE_IN
        return self._pools, np.minimum(self._sizes, self._depth)

    def _update(self, moved: Indices) -> bool:
        hidden, pooled = self._data.item_descriptions.hidden.values, self._pooled.values
        return _update(
            self._column.values,
            self._fields,
            hidden,
            moved,
            pooled,
            self._pools,
            self._sizes,
            self._floors,
            self._keys,
        )

    def _refill(self) -> None:
        shown = np.flatnonzero(~self._data.item_descriptions.hidden.values[: len(self._data.items)])
        room = self._pools.shape[1]
        for row, field in enumerate(self._fields):
            values = self._column.values[shown, field]
            floor = self._floors[row] = np.partition(values, -room)[-room] if len(shown) > room else -np.inf
            above = np.flatnonzero(values >= floor)
            best = shown[above[np.argsort(-values[above], kind="stable")[:room]]]
            self._pools[row, : len(best)], self._sizes[row] = best, len(best)


@bare_helper
def _place(keys: Array, pool: Indices, size: int, key: float, item: int) -> int:
    """Where an item belongs. Most stay in order, so the end is tried first. A tie goes to the older item."""
    if not size or keys[size - 1] < key or (keys[size - 1] == key and pool[size - 1] < item):
        return size
    first = lower_bound(keys, 0, size, key)
    if keys[first] > key:
        return first
    return lower_bound(pool, first, lower_bound(keys, first, size, np.nextafter(key, np.inf)), item)


@bare_helper
def _shift(values: Array) -> None:
    for at in range(len(values) - 1, 0, -1):
        values[np.uint64(at)] = values[np.uint64(at - 1)]


@bare_kernel
def _update(
    values: Array,
    fields: Array,
    hidden: Array,
    moved: Indices,
    pooled: Array,
    pools: Indices,
    sizes: Array,
    floors: Array,
    keys: Array,
) -> bool:
    """Sort each pool again, with the moved items that belong in it. Say whether all are still deep enough."""
    room = pools.shape[1]
    for row, field in enumerate(fields):
        pool, floor, before, size = pools[row], floors[row], sizes[row], 0
        for item in pool[:before]:
            prefetch(values, item)
        for at in range(before + len(moved)):
            item = pool[at] if at < before else moved[len(moved) + before - 1 - at]
            value = values[item, field]
            if pooled[item] or hidden[item] or value < floor:
                continue
            pooled[item] = True
            if size == room:
                floor = min(value, -keys[room - 1])
                if value == floor:
                    continue
                size -= 1
                pooled[pool[size]] = False
            place = _place(keys, pool, size, -value, item)
            _shift(keys[place : size + 1])
            _shift(pool[place : size + 1])
            keys[place], pool[place] = -value, item
            size += 1
        for item in pool[:size]:
            pooled[item] = False
        for item in moved:
            pooled[item] = False
        sizes[row], floors[row] = size, floor
        if 2 * size < room and floor > -np.inf:
            return False
    return True
