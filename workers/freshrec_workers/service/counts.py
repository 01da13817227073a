"""Counts the held shards' users, ratings and items, whether or not they are in memory."""

import numpy as np

from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.data import Data
from freshrec_workers.models.model import Model
from freshrec_workers.store.numbers import NO_SHARD, SLOT_MASK
from freshrec_workers.store.replica import Replica

# What one user adds to their shard's counts. Users and visitors count if they have an entry or a description.
_COUNTS = np.dtype([("users", "?"), ("visitors", "?"), ("ratings", "i4"), ("interactions", "i4")])

MENTIONED, ENTERED = 1, 2  # Whether some fact, and whether some entry, is about an item.


class Counts(Model):
    """Keeps each user's counts by their slot, where they stay when the user is evicted.

    `cold_items` says what the rows that are not in memory hold of each item. Both are `known` from the start
    in a replica that has everyone, and otherwise once a sweep has read those rows.
    """

    def __init__(self, replica: Replica) -> None:
        self._replica, self._data = replica, replica.data
        self._by_slot = np.zeros(0, _COUNTS)
        self.cold_items = self._data.items.column("in cold rows", np.uint8)
        self._swept_items = self._data.items.column("in swept rows", np.uint8)
        self.known, self.evicting = True, False
        replica.engine.subscribe(self)

    def take_over(self) -> None:
        """Other holders may have changed any user who is not in memory."""
        self._by_slot[:] = 0
        self.known = self._replica.has_everyone
        self.cold_items.values[: len(self._data.items)] = 0 if self.known else MENTIONED

    def added(self, users: Indices, items: Indices) -> None:
        """Rows that are not in memory may hold these items, until a later sweep shows that none does."""
        if not self._replica.has_everyone:
            self.cold_items.values[items] = self._swept_items.values[items] = MENTIONED

    def forget(self, users: Indices, items: Indices) -> None:
        if self.evicting:
            return
        slots = self._replica.numbers.values[users] & SLOT_MASK
        self._by_slot[slots[slots < len(self._by_slot)]] = 0

    def note_cold(self, data: Data, users: Indices, numbers: Array, described: Array, items: Indices) -> None:
        """These users of some `data` are not whole in memory. `items` maps its items to the replica's."""
        self._note(data, users, numbers, described)
        mentioned, entered = data.matrix.items_of(users)
        for found, flag in ((items[mentioned], MENTIONED), (items[entered], ENTERED | MENTIONED)):
            for column in (self.cold_items, self._swept_items):
                column.values[found[found >= 0]] |= flag

    def begin_sweep(self) -> None:
        self._swept_items.values[: len(self._data.items)] = 0

    def end_sweep(self) -> None:
        size, self.known = len(self._data.items), True
        self.cold_items.values[:size] = self._swept_items.values[:size]

    def by_shard(self) -> dict[str, Array]:
        """Each count, for each shard. It is right for those that are held."""
        replica, data, shards = self._replica, self._data, self._replica.store.meta.shards
        size = len(data.users)
        whole = (replica.user_shards.values[:size] != NO_SHARD) & ~data.partial.values[:size]
        users = indices(np.flatnonzero(whole))
        self._note(data, users, replica.numbers.values[users], data.user_descriptions.given.values[users])
        counts = {name: self._by_slot[name].reshape(-1, shards).sum(axis=0) for name in _COUNTS.names or ()}
        size = len(data.items)
        counted = (data.rows.items["size"][:size] > 0) | data.item_descriptions.given.values[:size]
        counted |= self.cold_items.values[:size] & ENTERED > 0
        return counts | {"items": np.bincount(replica.item_shards.values[:size][counted], minlength=shards)}

    def _note(self, data: Data, users: Indices, numbers: Array, described: Array) -> None:
        slots, shards = numbers & SLOT_MASK, self._replica.store.meta.shards
        if (needed := int(slots.max(initial=0)) + 1) > len(self._by_slot):
            spare = np.zeros(needed * 5 // 4 // shards * shards + shards - len(self._by_slot), _COUNTS)
            self._by_slot = np.concatenate([self._by_slot, spare])
        rows, counts, visitors = (
            data.rows.users[users],
            np.empty(len(users), _COUNTS),
            data.visitors.values[users],
        )
        present = (rows["size"] > 0) | described
        counts["users"], counts["visitors"] = present & ~visitors, present & visitors
        counts["ratings"], counts["interactions"] = rows["rated"], rows["size"] - rows["rated"]
        self._by_slot[slots] = counts
