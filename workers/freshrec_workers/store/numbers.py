"""Users' numbers, which stand for them in feeds and neighbourhoods.

A number's low half is a slot, and its slot modulo the number of shards is the user's shard. Slots are reused,
so that an array can map them to users. The high half counts the numbers that the shard has given out, so that
a slot's next user is never taken for its last one.
"""

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.table import Table
from freshrec_workers.store.layout import ShardState

NO_SHARD = -1
SLOT_BITS = 32
SLOT_MASK = (1 << SLOT_BITS) - 1
_SERIALS = 1 << 31


class Numbers:
    """Each user's number and shard, and the user of each number."""

    def __init__(self, users: Table, shards: int) -> None:
        self._shards = shards
        self.shards = users.column("shard", np.int16, fill=NO_SHARD)
        self.numbers = users.column("number", np.int64, fill=-1)
        self.numbers.outlives = True  # The commit that tells of an erase needs it.
        self._by_slot = np.zeros(1024, np.int32)

    def assign(self, users: Indices, numbers: Array) -> None:
        slots = numbers & SLOT_MASK
        if len(slots) and slots.max() >= len(self._by_slot):
            self._by_slot = np.pad(self._by_slot, (0, 2 * int(slots.max()) - len(self._by_slot) + 1))
        self.numbers.values[users], self._by_slot[slots] = numbers, users
        self.shards.values[users] = slots % self._shards

    def displaced(self, numbers: Array) -> Indices:
        """The users who have the slots of these numbers, but other numbers."""
        users = self._by_slot.take(numbers & SLOT_MASK, mode="clip")
        theirs = self.numbers.values[users]
        same_slot = (theirs & SLOT_MASK == numbers & SLOT_MASK) & (self.shards.values[users] != NO_SHARD)
        return users[same_slot & (theirs != numbers)]

    def users(self, numbers: Array) -> Indices:
        """Indices for numbers, with -1 for one that is unknown or forgotten."""
        users = self._by_slot.take(numbers & SLOT_MASK, mode="clip")
        known = (self.numbers.values[users] == numbers) & (self.shards.values[users] != NO_SHARD)
        return np.where(known, users, np.int32(-1))


class Slots:
    """Gives out one shard's numbers."""

    def __init__(self, shard: int, shards: int, taken: Array | None, state: ShardState) -> None:
        """`taken` are the numbers that its users have now, or None if not all of them are known."""
        self._step, self._state, self._free = shards, state, list[int]()
        if taken is None:
            self._next = state.slots or state.serial * shards + shard
        else:
            self._next = int((taken & SLOT_MASK).max(initial=shard - shards)) + shards
            self._free = np.setdiff1d(np.arange(shard, self._next, shards), taken & SLOT_MASK).tolist()

    def take(self) -> int:
        if not self._free:
            self._free.append(self._next)
            self._next += self._step
        self._state.serial, self._state.slots = self._state.serial + 1, self._next
        return self._state.serial % _SERIALS << SLOT_BITS | self._free.pop()

    def release(self, number: int) -> None:
        self._free.append(number & SLOT_MASK)
