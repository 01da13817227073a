"""Trusted users' newest entries in order of time, and each item's decayed counts of them.

An entry's age is the number of slots after its own, so neither a gap of years nor the order of arrival
changes it. With half-life h it counts weight * 2^(-age / h). The sums hold
2^((position - origin) / h) instead, so that a new entry ages all others without touching them.
"""

import numpy as np

from freshrec_workers.data.arrays import CHANGE, NEVER, Array
from freshrec_workers.data.data import Data
from freshrec_workers.data.entries import is_like
from freshrec_workers.data.kernel import bare_helper, bare_kernel, inline_kernel, kernel
from freshrec_workers.data.ragged import first_at
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.data.table import Column
from freshrec_workers.models.ranking.top_items import TopItems

# A slot has three weights. Attention is any entry, damped when its user makes many at once; a first
# like counts for more the earlier it stands in its user's row. A removed entry leaves a slot with user -1.
ATTENTION, LIKE, FIRST_LIKE = range(3)
SLOT = np.dtype([("ts", "i8"), ("user", "i4"), ("item", "i4"), ("weights", "f4", 3)], align=True)

WEIGHTS = (ATTENTION, ATTENTION, ATTENTION, ATTENTION, ATTENTION, LIKE, LIKE, FIRST_LIKE)
HALF_LIVES = np.array([100, 400, 1600, 6400, 50_000, 2000, 16_000, 16_000], float)
_COUNTS, _WEIGHT_OF = len(WEIGHTS), np.array(WEIGHTS, np.uint8)
_LEADING = (1, 5, 6)

WINDOW = 1 << 18
BURST = 150  # Entries of one user within so many slots are made "at once".
_SLACK = 50_000  # Slots between two moves of the origin: 2^(_SLACK / 100) must fit a float.
_RUN = 4096
_NEAR = 128  # An entry that is late by more slots waits for a merge.
_MERGE_CREDIT = 64  # Slots that each event pays to have merged.
_FINE = 256

# Ages are told apart to a quarter of a doubling.
AGES = (16 * 2 ** (np.arange(64) / 4)).astype(np.int64)


class Timeline:
    def __init__(self, data: Data, trust: Column, depth: int) -> None:
        self._data, self._trust = data, trust
        self.sums = data.items.column("trends", np.float64, _COUNTS)
        self.top_items = TopItems(data, self.sums, _LEADING, depth)
        self._slots = np.zeros(WINDOW + _SLACK + 4 * _RUN, SLOT)
        self._late = np.zeros(2 * _RUN, SLOT)
        self._times, self._items = self._slots["ts"], self._slots["item"]
        self._waiting, self._deepest, self._credit = 0, 0, WINDOW
        self._recount(self._slots[:0])

    def decay(self) -> Array:
        """What turns a row of `sums` into the item's counts as of now."""
        return np.exp2((self._origin + 1 - self._size) / HALF_LIVES)

    def milestones(self) -> Array:
        """The time of the entry at each of AGES, for `age_of`."""
        return self._times[np.maximum(self._size - AGES, 0)]

    def learn(self, changes: Array) -> None:
        for start in range(0, len(changes), _RUN):
            run, rows = changes[start : start + _RUN], self._data.rows
            self._size, self._waiting, shifted, deepest = _enter(
                *self._state(),
                self._trust.values,
                self._late,
                self._waiting,
                rows.users,
                rows.entries,
                run,
                self._like_from(),
            )
            self.top_items.note(self._items[shifted : self._size].copy())
            self._deepest = max(self._deepest, deepest)
            self._credit = min(self._credit + _MERGE_CREDIT * len(run), 4 * WINDOW)
            if self._waiting >= _RUN or self._credit >= self._deepest:
                self.settle()
            if self._size - self._origin > _SLACK:
                self._compact()

    def settle(self) -> bool:
        """Merge the late entries that are waiting, and say whether there were any."""
        if not self._waiting:
            return False
        late = self._late[: self._waiting]
        late = late.take(np.argsort(late["ts"], kind="stable"))
        shifted = _merge(*self._state(), late, *self._data.rows[:2], self._like_from())
        self._size += len(late)
        self._credit -= self._size - shifted
        self._waiting = self._deepest = 0
        self.top_items.note(self._items[shifted : self._size].copy())
        return True

    def reweigh(self, user: int, change: float) -> None:
        """This user's trust has risen or fallen, so their entries come in or go out."""
        row = line_entries(self._data.rows.users[user], self._data.rows.entries)
        changes = np.zeros(len(row), CHANGE)
        changes["user"], changes["item"], changes["new"] = user, row["other"], row["rating"]
        changes["old_ts"], changes["ts"] = (NEVER, row["ts"]) if change > 0 else (row["ts"], NEVER)
        self.learn(changes)
        self._vacated += len(row) * (change < 0)

    def close_up(self, idle: bool = False) -> bool:
        """Drop the slots that suspects have left, or a flood of fakes would have aged every honest entry."""
        due = self._vacated >= _NEAR and (idle or self._credit >= self._size)
        if due:
            self._credit -= self._size
            self._compact()
        return due

    def derive(self) -> None:
        rows, trust = self._data.rows, self._trust.values[: len(self._data.users)]
        stride = int(rows.users["size"][: len(trust)].sum()) // (WINDOW // 8) + 1
        sample = np.sort(_newest(rows, trust, NEVER, stride, WINDOW)["ts"])
        cutoff = sample[max(len(sample) - WINDOW * 9 // 8 // stride, 0)] if stride > 9 else NEVER
        slots = _newest(rows, trust, cutoff, 1, 2 * WINDOW)
        slots = slots.take(np.argsort(slots["ts"], kind="stable"))
        _weigh(slots, 0, len(slots), rows.users, rows.entries, self._like_from())
        self._waiting = self._deepest = 0
        self._recount(slots)

    def _compact(self) -> None:
        slots = self._slots[: self._size]
        self._recount(slots.compress(slots["user"] >= 0))

    def _recount(self, slots: Array) -> None:
        self._vacated = 0
        self._size = self._origin = min(len(slots), WINDOW)
        self._slots[: self._size] = slots[-WINDOW:]
        steps = np.concatenate([np.arange(_FINE), np.arange(0, len(self._slots), _FINE) - self._origin])
        exponents = np.minimum(steps[:, None] / HALF_LIVES, 900)
        self._growth = np.where(exponents > -400, np.exp2(np.maximum(exponents, -400)), 0)
        self.sums.values[: len(self._data.items)] = 0
        _count(self._slots, 0, self._size, self.sums.values, self._growth, 1.0)
        self.top_items.reset()

    def _state(self) -> tuple[Array, int, Array, Array]:
        return self._slots, self._size, self.sums.values, self._growth

    def _like_from(self) -> float:
        return float(self._data.scale.like_from)


@bare_helper
def age_of(ts: int, milestones: Array) -> int:
    """About how many entries are newer than this time."""
    passed = 0
    for step in (32, 16, 8, 4, 2, 1):
        passed += step * (ts < milestones[np.uint32(passed + step - 1)])
    return min(AGES[np.uint32(passed)], WINDOW)


@bare_kernel
def _count(slots: Array, start: int, stop: int, sums: Array, growth: Array, sign: float) -> None:
    for position in range(start, stop):
        slot, fine, coarse = (
            slots[position],
            np.uint32(position % _FINE),
            np.uint32(_FINE + position // _FINE),
        )
        if slot["user"] >= 0:
            for count in range(_COUNTS):
                weight = sign * slot["weights"][_WEIGHT_OF[count]]
                sums[np.uint32(slot["item"]), count] += weight * growth[fine, count] * growth[coarse, count]


@bare_helper
def _after(slots: Array, size: int, ts: int) -> int:
    """The position of the first slot that is newer than `ts`."""
    low, high = 0, size
    if not size or slots[size - 1]["ts"] <= ts:
        return size
    while low < high:
        middle = (low + high) // 2
        if slots[middle]["ts"] <= ts:
            low = middle + 1
        else:
            high = middle
    return low


@bare_helper
def _find(slots: Array, size: int, user: int, item: int, ts: int) -> int:
    for position in range(_after(slots, size, ts) - 1, -1, -1):
        if slots[position]["ts"] < ts:
            break
        if slots[position]["item"] == item and slots[position]["user"] == user:
            return position
    return -1


@inline_kernel
def _fill(slot: np.void, user: int, item: int, rating: float, ts: int) -> None:
    """Until it is weighed, a slot holds its rating."""
    slot["ts"], slot["user"], slot["item"], slot["weights"][LIKE] = ts, user, item, rating


@bare_kernel
def _weigh(slots: Array, start: int, stop: int, users: Array, entries: Array, like_from: float) -> None:
    for position in range(start, stop):
        slot = slots[position]
        if slot["user"] >= 0:
            row, weights = users[slot["user"]], slot["weights"]
            end = first_at(row, entries, slot["ts"] + 1)
            at_once = end - first_at(row, entries, slots[max(position - BURST, 0)]["ts"])
            liked = is_like(weights[LIKE], like_from)
            weights[ATTENTION] = 1 / np.sqrt(max(at_once, 1))
            weights[LIKE], weights[FIRST_LIKE] = liked, liked * 3 / (2 + max(end - row["start"], 1))


@bare_kernel
def _enter(
    slots: Array,
    size: int,
    sums: Array,
    growth: Array,
    trust: Array,
    late: Array,
    waiting: int,
    users: Array,
    entries: Array,
    changes: Array,
    like_from: float,
) -> tuple[int, int, int, int]:
    """Return the new `size` and `waiting`, the first slot that moved, and the greatest age of a late one."""
    shifted, deepest = size, 0
    for change in changes:
        user, item, ts = change["user"], change["item"], change["ts"]
        if change["old_ts"] != NEVER:
            position = _find(slots, size, user, item, change["old_ts"])
            if position >= 0:
                _count(slots, position, position + 1, sums, growth, -1.0)
                slots[position]["user"] = -1
            elif size < WINDOW or change["old_ts"] >= slots[0]["ts"]:
                for at in range(waiting):
                    if late[at]["item"] == item and late[at]["user"] == user:
                        late[at]["user"] = -1
        if ts == NEVER or not trust[user] or (size >= WINDOW and ts < slots[0]["ts"]):
            continue
        position = _after(slots, size, ts)
        if size - position > _NEAR:
            _fill(late[waiting], user, item, change["new"], ts)
            waiting, deepest = waiting + 1, max(deepest, size - position)
            continue
        if position < size:
            _count(slots, position, size, sums, growth, -1.0)
            for at in range(size, position, -1):
                slots[at] = slots[at - 1]
        size, shifted = size + 1, min(shifted, position)
        _fill(slots[position], user, item, change["new"], ts)
        _weigh(slots, position, position + 1, users, entries, like_from)
        _count(slots, position, size, sums, growth, 1.0)
    return size, waiting, shifted, deepest


@kernel
def _merge(
    slots: Array,
    size: int,
    sums: Array,
    growth: Array,
    late: Array,
    users: Array,
    entries: Array,
    like_from: float,
) -> int:
    """Put sorted late entries in their places, and return the first position that changed."""
    first, source = _after(slots, size, late[0]["ts"]), size
    _count(slots, first, size, sums, growth, -1.0)
    places: Array = np.empty(len(late), np.int64)
    for at in range(len(late) - 1, -1, -1):
        while source > first and slots[source - 1]["ts"] > late[at]["ts"]:
            source -= 1
            slots[source + at + 1] = slots[source]
        slots[source + at], places[at] = late[at], source + at
    for place in places:
        _weigh(slots, place, place + 1, users, entries, like_from)
    _count(slots, first, size + len(late), sums, growth, 1.0)
    return first


@kernel
def _newest(rows: Rows, trust: Array, cutoff: int, stride: int, most: int) -> Array:
    """Every `stride`th entry after the cutoff, then those at it, as far as there is room."""
    slots, count, passed, entries = np.empty(most, SLOT), 0, 0, rows.entries
    for ties in (False, True):
        for user in range(len(trust)):
            if not trust[user]:
                continue
            row = rows.users[user]
            newer = first_at(row, entries, cutoff + 1)
            start = first_at(row, entries, cutoff) if ties else newer
            for at in range(start, newer if ties else row["start"] + row["size"]):
                passed += 1
                if passed >= stride and count < most:
                    _fill(slots[count], user, entries[at]["other"], entries[at]["rating"], entries[at]["ts"])
                    count, passed = count + 1, 0
    return slots[:count]
