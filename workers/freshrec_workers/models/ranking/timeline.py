"""The newest entries in order of time, and each item's exponentially decayed counts of them.

An entry's age is the number of slots after its own, so neither a gap of years nor the order of arrival
changes it. With half-life h it counts weight * 2^(-age / h). By forward decay, the sums hold
weight * 2^((position - origin) / h) instead, so that a new entry ages all others without touching them.
"""

from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import CHANGE, NEVER, Array
from freshrec_workers.data.budget import Budget
from freshrec_workers.data.data import Data
from freshrec_workers.data.entries import is_like
from freshrec_workers.data.kernel import bare_helper, bare_kernel
from freshrec_workers.data.ragged import first_at
from freshrec_workers.data.rows import line_entries
from freshrec_workers.data.searches import lower_bound
from freshrec_workers.data.strength import Grading, grading_of, strength
from freshrec_workers.data.table import Column
from freshrec_workers.models.ranking.reputation import LONG_ROW, SHORT_PAST, probation, reputation
from freshrec_workers.models.ranking.top_items import TopItems

# A slot has three weights. Attention is any entry but a dislike, damped when its user makes many at once. A
# first like counts for more the earlier it stands in its user's row. `reputation` is the user's at that time.
# A removed entry leaves a gap, which is a slot with user -1.
ATTENTION, LIKE, FIRST_LIKE = range(3)
SLOT = np.dtype([("ts", "i8"), ("user", "i4"), ("item", "i4"), ("weights", "f4", 3), ("reputation", "f4")])

# Each count sums one of those weights, at one half-life. An item has all counts over everyone, and then all
# again over established accounts alone.
WEIGHTS = (ATTENTION, ATTENTION, ATTENTION, ATTENTION, ATTENTION, LIKE, LIKE, FIRST_LIKE)
HALF_LIVES = np.array([100, 400, 1600, 6400, 50_000, 2000, 16_000, 16_000], float)
COUNTS, SLOW_LIKES, FIRST_LIKES = len(WEIGHTS), 6, 7
_PROPOSING = (1, 5, SLOW_LIKES)  # The counts whose top items are candidates.

WINDOW = 1 << 18  # The slots that are kept.
BURST = 150  # Entries of one user within this many slots are made "at once".
SURVEYED = 1 << 15  # The newest slots, from which the stream's odds are measured.
_SAMPLED = 3000  # About this many of those are read.
_MOST_ODDS = 1000.0
_SLACK = 50_000  # Slots between two moves of the origin: 2^(_SLACK / 100) must fit a float.
_MOST_SHRINK = 2500  # Closing more gaps than this would magnify the sums' rounding errors until they show.
_RUN = 4096  # Changes that are entered in one call.
_NEAR = 128  # An entry that is late by more slots waits, to be merged with others.
_MERGE_CREDIT = 64  # Each event pays for moving this many slots in such a merge.
_GAP_ONE_IN = 8  # Gaps are closed once they are one in this many of the slots that follow them.
_FINE = 256  # 2^(position / h) is the product of two looked-up factors, for position % _FINE and the rest.

# Ages are told apart to a quarter of a doubling.
AGES = (4 * 2 ** (np.arange(64) / 4)).astype(np.int64)


class _Counter(NamedTuple):
    """All that kernels need to weigh slots and to count them."""

    slots: Array
    sums: Array
    growth: Array
    users: Array
    entries: Array
    wary: bool  # Whether new accounts are told from established ones.


class Timeline:
    """Suspects' entries are left out. As of the last `survey`, new accounts make `odds` entries for each of
    an established account, and a like weighs `first_like_weight` as a first like on average."""

    def __init__(self, data: Data, trust: Column, depth: int, wary: bool) -> None:
        self._data, self._trust, self._wary = data, trust, wary
        self.sums = data.items.column("trends", np.float64, 2 * COUNTS)
        self.top_items = TopItems(data, self.sums, _PROPOSING, depth)
        self.odds, self.first_like_weight = _MOST_ODDS, 1.0
        self._slots = np.zeros(WINDOW + _SLACK + 4 * _RUN, SLOT)
        self._late = np.zeros(2 * _RUN, SLOT)
        self._gaps = np.zeros(32, np.int64)  # By the number of bits in their age.
        self._times, self._items = self._slots["ts"], self._slots["item"]
        self._waiting = self._deepest = 0  # The late entries, and the greatest age among them.
        self._budget = Budget(most=4 * WINDOW, balance=WINDOW)
        self.size = self._origin = self._peak = 0
        self._recount(self._slots[:0])

    @property
    def slots(self) -> Array:
        """Oldest first."""
        return self._slots[: self.size]

    def decay(self) -> Array:
        """What turns an item's `sums` into its counts as of now."""
        return np.exp2((self._origin + 1 - self.size) / HALF_LIVES)

    def milestones(self) -> Array:
        """The time of the entry at each of AGES, for `age_of`."""
        return self._times[np.maximum(self.size - AGES, 0)]

    def learn(self, changes: Array) -> None:
        grading, trust = grading_of(self._data.scale), self._trust.values
        for start in range(0, len(changes), _RUN):
            run = changes[start : start + _RUN]
            self.size, self._waiting, moved, deepest = _enter(
                self._counter(), self.size, self._gaps, self._late, self._waiting, run, trust, grading
            )
            self.top_items.note(self._items[moved : self.size].copy())
            self._deepest = max(self._deepest, deepest)
            self._budget.earn(_MERGE_CREDIT * len(run))
            if self._waiting >= _RUN or self._budget.balance >= self._deepest:
                self.merge_late()
            self._peak = max(self._peak, self.size)
            if self.size - self._origin > _SLACK or self._peak - self.size > _MOST_SHRINK:
                self._recount(self.slots.compress(self.slots["user"] >= 0))

    def merge_late(self) -> bool:
        """Merge the late entries that are waiting, and say whether there were any."""
        if not self._waiting:
            return False
        late = self._late[: self._waiting]
        late = late.take(np.argsort(late["ts"], kind="stable"))
        places = np.empty(len(late), np.int64)
        moved = _merge(self._counter(), self.size, late, places, grading_of(self._data.scale))
        self.size += len(late)
        self._budget.spend(self.size - moved)
        self._waiting = self._deepest = 0
        self.top_items.note(self._items[moved : self.size].copy())
        return True

    def reweigh(self, user: int, change: float) -> None:
        """This user was cleared (a change above 0) or flagged, so their entries come in or go out."""
        row = line_entries(self._data.rows.users[user], self._data.rows.entries)
        changes = np.zeros(len(row), CHANGE)
        changes["user"], changes["item"], changes["new"] = user, row["other"], row["rating"]
        changes["old_ts"], changes["ts"] = (NEVER, row["ts"]) if change > 0 else (row["ts"], NEVER)
        self.learn(changes)

    def survey(self) -> None:
        self.odds, self.first_like_weight = _survey(self.slots[-SURVEYED:])

    def derive(self) -> None:
        lines, trust = self._data.rows[:2], self._trust.values[: len(self._data.users)]
        slots = np.empty(2 * WINDOW, SLOT)
        # In a large store, a sample of the times gives one that has a little over WINDOW entries after it.
        stride = int(lines[0]["size"][: len(trust)].sum()) // (WINDOW // 8) + 1
        sample = np.sort(slots["ts"][: _gather(*lines, trust, NEVER, stride, slots)])
        cutoff = sample[max(len(sample) - WINDOW * 9 // 8 // stride, 0)] if stride > 9 else NEVER
        slots = slots[: _gather(*lines, trust, cutoff, 1, slots)]
        slots = slots.take(np.argsort(slots["ts"], kind="stable"))
        _weigh(self._counter()._replace(slots=slots), 0, len(slots), grading_of(self._data.scale))
        self._waiting = self._deepest = 0
        self._recount(slots)

    def _recount(self, slots: Array) -> None:
        self.size = self._origin = self._peak = min(len(slots), WINDOW)
        self._slots[: self.size] = slots[-WINDOW:]
        steps = np.concatenate([np.arange(_FINE), np.arange(0, len(self._slots), _FINE) - self._origin])
        # Cut off, to keep clear of infinities and of subnormal numbers, which are slow.
        exponents = np.minimum(steps[:, None] / HALF_LIVES, 900)
        self._growth = np.where(exponents > -900, np.exp2(np.maximum(exponents, -900)), 0)
        self.sums.values[: len(self._data.items)] = self._gaps[:] = 0
        _count(self._counter(), 0, self.size, 1.0)
        self.top_items.reset()

    def _counter(self) -> _Counter:
        rows = self._data.rows
        return _Counter(self._slots, self.sums.values, self._growth, rows.users, rows.entries, self._wary)


@bare_helper
def age_of(ts: int, milestones: Array) -> int:
    """About how many entries are newer than this time."""
    passed = 0
    for step in (32, 16, 8, 4, 2, 1):  # A search with no branches, since it runs for every candidate.
        passed += step * (ts < milestones[np.uint32(passed + step - 1)])
    return AGES[np.uint32(passed)]


@bare_helper
def probation_served(slots: Array, size: int, joined: int) -> float:
    """The share of its probation that an account with this first time has served, after `size` slots."""
    length = probation(size)
    if size < length or slots[size - length]["ts"] > joined:
        return 1.0
    return (size - lower_bound(slots["ts"], size - length, size, joined + 1)) / length


@bare_kernel
def _count(counter: _Counter, start: int, stop: int, sign: float) -> None:
    """Add these slots to their items' sums, or take them out."""
    slots, sums, growth = counter.slots, counter.sums, counter.growth
    for position in range(start, stop):
        slot = slots[position]
        if slot["user"] >= 0:
            item, established, weights = np.uint32(slot["item"]), slot["reputation"], slot["weights"]
            fine, coarse = np.uint32(position % _FINE), np.uint32(_FINE + position // _FINE)
            for count in range(COUNTS):
                weight = sign * weights[WEIGHTS[count]] * growth[fine, count] * growth[coarse, count]
                sums[item, count] += weight
                sums[item, COUNTS + count] += weight * established


@bare_kernel
def _weigh(counter: _Counter, start: int, stop: int, grading: Grading) -> None:
    """Give weights to slots that hold their rating, as `_fill` left them."""
    slots, entries = counter.slots, counter.entries
    for position in range(start, stop):
        slot = slots[position]
        if slot["user"] < 0:
            continue
        row, weights, rating = counter.users[slot["user"]], slot["weights"], slot["weights"][LIKE]
        first, end = row["start"], first_at(row, entries, slot["ts"] + 1)
        burst = lower_bound(entries["ts"], first, end, slots[max(position - BURST, 0)]["ts"])
        liked = is_like(rating, grading.like_from)
        weights[ATTENTION] = (1.0 if liked else strength(rating, grading)) / np.sqrt(max(end - burst, 1))
        weights[LIKE], weights[FIRST_LIKE] = liked, liked * 3 / (2 + max(end - first, 1))
        # Entries of the same time, such as one event's items, are no past for each other.
        tied = end - burst > 1 and entries[end - 2]["ts"] == slot["ts"]
        past = (lower_bound(entries["ts"], burst, end, slot["ts"]) if tied else end - 1) - first
        served = probation_served(slots, position, entries[first]["ts"]) if 0 < past < LONG_ROW else 0.0
        slot["reputation"] = reputation(served * min(past / SHORT_PAST, 1.0), past) if counter.wary else 1.0


@bare_helper
def _fill(slot: np.void, user: int, item: int, rating: float, ts: int) -> None:
    slot["ts"], slot["user"], slot["item"], slot["weights"][LIKE] = ts, user, item, rating


@bare_kernel
def _after(slots: Array, size: int, ts: int) -> int:
    """The position of the first slot that is newer than `ts`."""
    return size if not size or slots[size - 1]["ts"] <= ts else lower_bound(slots["ts"], 0, size, ts + 1)


@bare_kernel
def _remove(counter: _Counter, size: int, gaps: Array, position: int) -> tuple[int, int]:
    """Leave a gap, and close the gaps of about its age if they are many: else repeats, or a flood of fakes,
    would age every other entry. Return the new size, and the first position that changed."""
    slots, bits = counter.slots, 0
    _count(counter, position, position + 1, -1.0)
    slots[position]["user"] = -1
    while size - position >> bits:
        bits += 1
    gaps[bits] += 1
    if gaps[bits] * _GAP_ONE_IN < size - position:
        return size, size
    for younger in range(bits + 1):
        gaps[younger] = 0
    first = max(size - (2 << bits), 0)
    while slots[first]["user"] >= 0:
        first += 1
    _count(counter, first, size, -1.0)
    kept = first
    for at in range(first, size):
        slots[kept] = slots[at]
        kept += slots[at]["user"] >= 0
    _count(counter, first, kept, 1.0)
    return kept, first


@bare_kernel
def _enter(
    counter: _Counter,
    size: int,
    gaps: Array,
    late: Array,
    waiting: int,
    changes: Array,
    trust: Array,
    grading: Grading,
) -> tuple[int, int, int, int]:
    """Return the new `size` and `waiting`, the first slot that moved, and the greatest age of a late one."""
    slots, moved, deepest = counter.slots, size, 0
    for change in changes:
        user, item, old_ts, ts = change["user"], change["item"], change["old_ts"], change["ts"]
        if old_ts != NEVER and (size < WINDOW or old_ts >= slots[0]["ts"]):
            position = _after(slots, size, old_ts) - 1
            while position >= 0 and slots[position]["ts"] == old_ts:
                if slots[position]["item"] == item and slots[position]["user"] == user:
                    size, first = _remove(counter, size, gaps, position)
                    moved = min(moved, first)
                    break
                position -= 1
            else:
                for at in range(waiting - 1, -1, -1):
                    if late[at]["item"] == item and late[at]["user"] == user:
                        waiting -= 1
                        for later in range(at, waiting):
                            late[later] = late[later + 1]
                        break
        if ts == NEVER or not trust[user] or (size >= WINDOW and ts < slots[0]["ts"]):
            continue
        position = _after(slots, size, ts)
        if size - position > _NEAR:
            _fill(late[waiting], user, item, change["new"], ts)
            waiting, deepest = waiting + 1, max(deepest, size - position)
            continue
        if position < size:
            _count(counter, position, size, -1.0)
            for at in range(size, position, -1):
                slots[at] = slots[at - 1]
        size, moved = size + 1, min(moved, position)
        _fill(slots[position], user, item, change["new"], ts)
        _weigh(counter, position, position + 1, grading)
        _count(counter, position, size, 1.0)
    return size, waiting, moved, deepest


@bare_kernel
def _merge(counter: _Counter, size: int, late: Array, places: Array, grading: Grading) -> int:
    """Put sorted late entries in their places, and return the first position that changed."""
    slots = counter.slots
    first, source = _after(slots, size, late[0]["ts"]), size
    _count(counter, first, size, -1.0)
    for at in range(len(late) - 1, -1, -1):
        while source > first and slots[source - 1]["ts"] > late[at]["ts"]:
            source -= 1
            slots[source + at + 1] = slots[source]
        slots[source + at], places[at] = late[at], source + at
    for place in places:
        _weigh(counter, place, place + 1, grading)
    _count(counter, first, size + len(late), 1.0)
    return first


@bare_kernel
def _survey(slots: Array) -> tuple[float, float]:
    """The timeline's `odds` and `first_like_weight`."""
    entries, established, likes, first_likes = 1.0, 0.0, 1.0, 1.0
    for slot in slots[:: len(slots) // _SAMPLED | 1]:
        if slot["user"] >= 0:
            entries, established = entries + 1, established + slot["reputation"]
            likes, first_likes = likes + slot["weights"][LIKE], first_likes + slot["weights"][FIRST_LIKE]
    return (entries - established) / max(established, entries / _MOST_ODDS), first_likes / likes


@bare_kernel
def _gather(users: Array, entries: Array, trust: Array, cutoff: int, stride: int, slots: Array) -> int:
    """Fill slots with every `stride`th entry after the cutoff, then with those at it, and count them."""
    count, passed = 0, 0
    for ties in (False, True):
        for user in range(len(trust)):
            if not trust[user]:
                continue
            row = users[user]
            newer = first_at(row, entries, cutoff + 1)
            start = first_at(row, entries, cutoff) if ties else newer
            for at in range(start, newer if ties else row["start"] + row["size"]):
                passed += 1
                if passed >= stride and count < len(slots):
                    _fill(slots[count], user, entries[at]["other"], entries[at]["rating"], entries[at]["ts"])
                    count, passed = count + 1, 0
    return count
