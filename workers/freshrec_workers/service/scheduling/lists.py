"""What a worker remembers of the lists that it publishes: how stale each is, and which items it holds."""

from collections.abc import Callable, Sequence
from itertools import chain, repeat

import numpy as np

from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.kernel import kernel
from freshrec_workers.data.table import Table

FEW = 500  # With up to this many lists of a kind, any event makes all of them stale.
LONG_AGO = 0

Ids = Sequence[str]
Mine = Callable[[Indices | slice], Array]  # Whether each key's lists are this worker's to publish.


class Contents:
    """The items in one list of each key, so that those which hold an item are found without reading Redis."""

    def __init__(self, table: Table, items: Table, name: str, length: int) -> None:
        self._table, self._items, self.length = table, items, length
        self._held = table.column(f"items in {name}", np.int32, length, fill=-1)
        self.withdrawn: set[int] = set()  # Items that must leave these lists, and are yet to be sought.

    def record(self, keys: Indices, lists: Sequence[Ids]) -> Indices:
        """Return the lists as indices, padded with -1. An unknown id is -1 too."""
        length = self.length
        padded = [ids if len(ids) == length else [*ids, *[""] * length][:length] for ids in lists]
        found = map(self._items.index.get, chain.from_iterable(padded), repeat(-1))
        held = np.fromiter(found, np.int32, len(keys) * length).reshape(len(keys), length)
        self._held.values[keys] = held
        return held

    def holders(self) -> Indices:
        """The keys whose list holds a withdrawn item. The next call looks only for newly withdrawn ones."""
        return take_holders(self._held.values[: len(self._table)], self.withdrawn, len(self._items))


class PublishedLists:
    """The lists of all users, of all items or of all tags.

    Time is counted in ticks, about one for each event. `refreshed` is when a key's lists were last ranked,
    and `active` when the key last had an event. What the lists of an `unread` key hold is not known.
    """

    def __init__(self, table: Table, mine: Mine, contents: list[Contents], silence: int) -> None:
        """A list may miss one more event for each `silence` events that its key has been inactive for."""
        self.table, self.mine, self.contents, self._silence = table, mine, contents, silence
        self.refreshed = table.column("refreshed", np.int64)
        self.active = table.column("active", np.int64)
        self.unread = table.column("unread", np.bool_)

    def if_mine(self, values: Array) -> Array:
        """A column's values, with 0 for the keys that are not this worker's."""
        everyone = slice(len(self.table))
        return values[everyone] * self.mine(everyone)

    def staleness(self, tick: int) -> Array:
        """The events that each list has missed, as a multiple of what it may; 0 until it reaches that.

        The allowance grows with silence, so an event costs a bounded number of refreshes in any store.
        """
        size = len(self.table)
        silence = np.minimum(tick - self.active.values[:size], max(size - FEW, 0))
        missed = (tick - self.refreshed.values[:size]) / (1 + silence // self._silence)
        return self.if_mine(np.where(missed >= 1, missed, 0))

    def most_active_first(self, keys: Indices) -> Indices:
        keys = keys[self.mine(keys)]
        return keys[np.argsort(-self.active.values[keys], kind="stable")]


def take_holders(rows: Indices, sought: set[int], limit: int) -> Indices:
    """The rows that hold any of `sought`, which is emptied. All values are from -1 up to `limit`."""
    if not sought:
        return indices([])
    flags = np.zeros(limit + 1, np.bool_)  # Shifted by one, for the padding.
    flags[indices(list(sought)) + 1] = True
    sought.clear()
    return indices(np.flatnonzero(holding_any(rows, flags)))


@kernel
def holding_any(rows: Indices, flags: Array) -> Array:
    """`flags[rows + 1].any(axis=1)`, with no array as large as `rows` in between."""
    holding = np.zeros(len(rows), np.bool_)
    for at in range(len(rows)):
        for place in range(rows.shape[1]):
            holding[at] |= flags[rows[at, place] + 1]
    return holding
