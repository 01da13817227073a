"""A ragged array: many short lists, called lines, in one pool. It is the storage behind rows and postings."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from freshrec_workers.data.arrays import Array
from freshrec_workers.data.kernel import inline_kernel, kernel
from freshrec_workers.data.pages import mapped_zeros, release
from freshrec_workers.data.searches import lower_bound
from freshrec_workers.data.table import Table

# `other` is the item in a user's row, and the user in an item's postings.
ENTRY = np.dtype([("other", "i4"), ("rating", "f4"), ("ts", "i8")])

# A fact that an entry does not tell in full. It is not `in_force` while a fact of another origin outdates it.
MARK = np.dtype([*ENTRY.descr, ("origin", "u4"), ("kind", "u1"), ("in_force", "?")], align=True)

# A line's entries are pool[start : start + size], oldest first. `rated` of them have a rating, and
# `total` is their sum. For a user, `spread` is the sum of their squared deviations from the mean.
LINE = np.dtype(
    [("start", "i8"), ("size", "i4"), ("room", "i4"), ("rated", "i8"), ("total", "f8"), ("spread", "f8")]
)

_ENTRIES_A_MOVE = 1 << 20
_DOUBLES_UP_TO = 1 << 20  # A pool of more entries grows by this many or by a quarter, to save memory.


class RaggedArray:
    """A line for each index of a table. Python grows the pool; kernels never do."""

    def __init__(self, table: Table, name: str, dtype: np.dtype, used: Array, number: int) -> None:
        """`used[number]` counts the places of the pool that are taken."""
        self.table = table
        self.lines = table.column(name, LINE)
        self.pool = mapped_zeros((1024,), dtype)
        self._used, self._number = used, number

    @property
    def arrays(self) -> tuple[Array, Array]:
        return self.lines.values, self.pool

    def others(self, indices: Array) -> Array:
        """The `other` of every entry of these lines."""
        starts, sizes = self.lines.values["start"][indices], self.lines.values["size"][indices]
        return self.pool["other"][np.arange(sizes.sum()) + (starts + sizes - sizes.cumsum()).repeat(sizes)]

    def make_room(self, line: int) -> None:
        """See to it that this line can outgrow its place."""
        needed = grown(self.lines.values[line]["room"])
        if self._used[self._number] + needed > len(self.pool):
            self.compact(needed)

    def compact(self, spare: int = 0) -> None:
        """Close the gaps, and take from each line the room that it is unlikely to need."""
        lines = self.lines.values[: len(self.table)]
        self.repack(np.minimum(lines["room"], 2 * lines["size"] + 4), spare)

    def repack(self, rooms: Array, spare: int = 0) -> None:
        """Move to a new pool, with the given room for each line and without the gaps left by growth."""
        self._used[self._number] = used = int(rooms.sum())
        size = used + max(min(used, _DOUBLES_UP_TO), used // 4) + spare + 1024
        old, self.pool = self.pool, mapped_zeros((size,), self.pool.dtype)
        lines, rooms, filled = self.lines.values, rooms.astype(np.int32), 0
        # In the old order and in parts, so that the two pools never take memory at once.
        order = np.argsort(lines["start"][: len(rooms)], kind="stable")
        edges = np.arange(0, len(old), _ENTRIES_A_MOVE)
        parts = np.split(order, np.searchsorted(lines["start"][order], edges[1:]))
        for edge, part in zip(edges.tolist(), parts, strict=True):
            release(old, 0, edge)
            filled = _repack(lines, part, old, self.pool, rooms, filled)


@kernel
def _repack(lines: Array, moving: Array, old: Array, new: Array, rooms: Array, start: int) -> int:
    for index in moving:
        line = lines[index]
        for at in range(line["size"]):
            new[start + at] = old[line["start"] + at]
        if line["start"] or line["room"] or rooms[index]:  # A write would take back a page that was released.
            line["start"], line["room"] = start, rooms[index]
        start += rooms[index]
    return start


@inline_kernel
def grown(room: int) -> int:
    return room + room // 2 + 4


@inline_kernel
def has_room(line: np.void, pool: Array, used: Array) -> bool:
    """Whether the pool could take this line if it had to move."""
    return used[0] + grown(line["room"]) <= len(pool)


@inline_kernel
def make_space(line: np.void, pool: Array, used: Array, more: int) -> None:
    """Move a line that has no room for up to four more entries. The pool must have `grown(room)` free."""
    if line["size"] + more > line["room"]:
        _move(pool, used[0], line["start"], line["size"])
        line["start"], line["room"] = used[0], grown(line["room"])
        used[0] += line["room"]


@inline_kernel
def shift(line: np.void, pool: Array, position: int, by: int) -> None:
    """Open or close a gap before this position."""
    if by and position < line["start"] + line["size"]:
        _move(pool, position + by, position, line["start"] + line["size"] - position)
    line["size"] += by


@intrinsic
def _move(typing: Any, pool: Any, to: Any, source: Any, count: Any) -> Any:
    """C's memmove, which is many times faster than a loop that copies records."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(pool)(context, builder, arguments[0]).data
        places = (builder.gep(data, [at]) for at in arguments[1:3])
        cgutils.raw_memmove(builder, *places, arguments[3], pool.dtype.size)
        return context.get_dummy_value()

    return types.none(pool, types.intp, types.intp, types.intp), generate


@inline_kernel
def insert(line: np.void, pool: Array, used: Array, other: int, rating: Any, ts: int) -> None:
    """Put an entry after all that are no newer."""
    make_space(line, pool, used, 1)
    at = line["start"] + line["size"]
    if line["size"] and pool[at - 1]["ts"] > ts:
        at = first_at(line, pool, ts + 1)
    shift(line, pool, at, 1)
    pool[at]["other"], pool[at]["rating"], pool[at]["ts"] = other, rating, ts


@inline_kernel
def remove(line: np.void, pool: Array, position: int) -> None:
    """Close the gap from the nearer end, so that expiry, which takes the oldest, moves nothing."""
    before = position - line["start"]
    if before < line["size"] // 2:
        _move(pool, line["start"] + 1, line["start"], before)
        line["start"], line["room"], line["size"] = line["start"] + 1, line["room"] - 1, line["size"] - 1
    else:
        shift(line, pool, position + 1, -1)


@inline_kernel
def scan(line: np.void, pool: Array, other: int) -> int:
    """The position in the pool of the line's entry for `other`, or -1."""
    at = line["start"] + line["size"] - 1
    while at >= line["start"] and pool[at]["other"] != other:
        at -= 1
    return at if at >= line["start"] else -1


@inline_kernel
def first_at(line: np.void, pool: Array, ts: int) -> int:
    """The position in the pool of the line's first entry that is not older than `ts`."""
    return lower_bound(pool["ts"], line["start"], line["start"] + line["size"], ts)


@inline_kernel
def locate(line: np.void, pool: Array, other: int, ts: int) -> int:
    """The position in the pool of an entry that the line is known to hold."""
    at = first_at(line, pool, ts)
    while pool[at]["other"] != other:
        at += 1
    return at
