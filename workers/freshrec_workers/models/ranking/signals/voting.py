"""Signals in which slices of other users' rows vote for the items in them."""

from typing import ClassVar, NamedTuple

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_helper, bare_kernel, inline_kernel
from freshrec_workers.data.prefetch import prefetch_entries
from freshrec_workers.data.strength import Grading, grading_of, strength
from freshrec_workers.models.ranking.candidates import BATCH, Candidates, is_barred, offer
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.keys import key_of
from freshrec_workers.models.ranking.signals.signal import Signal, shared_column
from freshrec_workers.models.ranking.totals import ENTRIES
from freshrec_workers.models.rating.top import keep_top, number_of

# `entries[start:stop]` vote, the first with `weight * falloff[offset]` and so on. `origin` is the place in
# the list's own items that led here; slices of one origin must be adjacent.
SLICE = np.dtype([("start", "i8"), ("stop", "i8"), ("weight", "f8"), ("offset", "i4"), ("origin", "i4")])
# `origin` gave an item most votes, and `of_origin` is how many.
VOTE = np.dtype([("item", "i4"), ("origin", "i4"), ("votes", "f4"), ("of_origin", "f4")])
NO_ORIGIN = 127

SHARE_GAIN, LIFT_GAIN = 10, 30
# An own item is named as the reason if about so many rows hold the two side by side, and if that is so many
# times more than chance, or else this share of the rows that were read.
CLEAR_ROWS, CLEAR_LIFT, CLEAR_SHARE = 3.0, 8.0, 0.4

# Votes are counted in whole numbers. `run` is the sum from the latest origin and `best` the largest such
# sum, each with that origin in its low seven bits, so that counting needs no branch.
_CELL = np.dtype([("total", "i4"), ("run", "i4"), ("best", "i4"), ("place", "i4")])
_UNITS = 1 << 23
_SLICES_AHEAD = 3


class VoteBuffer(NamedTuple):
    """For each list of a batch: its row slices, then the items that they voted for. The rest is scratch."""

    slices: Array
    slice_counts: Indices
    votes: Array
    vote_counts: Indices
    keys: Array
    by_origin: Array  # The weight and the number of each origin's slices.


class Voting(Signal):
    """For votes v and entries c, the features are 1 + SHARE_GAIN v / max v and 1 + LIFT_GAIN v / sqrt(1 + c).

    The maximum is over the items that are not the list's own, whether they are candidates or not.
    """

    most_slices: ClassVar[int]
    falloff: ClassVar[Array]  # At most 1, and as long as the longest slice.

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._cells = shared_column(self.data.items, "vote cell", _CELL)
        most = self.most_slices * len(self.falloff) + 1
        counts = np.zeros((2, BATCH), np.int32)
        self.buffer = VoteBuffer(
            np.zeros((BATCH, self.most_slices), SLICE),
            counts[0],
            np.zeros((BATCH, most), VOTE),
            counts[1],
            np.zeros(most, np.int64),
            np.zeros((NO_ORIGIN + 1, 2)),
        )
        self._window = float(self.falloff.sum())
        self._voted = False

    def walk(self, candidates: Candidates, slices: Array, counts: Indices) -> bool:
        """Find each list's slices, and say whether there are any."""
        raise NotImplementedError

    def prepare(self, candidates: Candidates) -> None:
        self._voted = self.walk(candidates, self.buffer.slices, self.buffer.slice_counts)
        if self._voted:
            entries, grading = self.data.rows.entries, grading_of(self.data.scale)
            _tally(len(candidates.users), self.buffer, entries, self.falloff, grading, self._cells.values)

    def propose(self, candidates: Candidates) -> None:
        if self._voted:
            _propose(candidates, self.buffer, self.quotas[0])

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        if self._voted:
            totals, found = self.stats.totals, np.empty(values.shape[2] + 1, np.int32)
            by_chance = self._window / max(totals.overall[0, ENTRIES], 1.0)
            _score(
                candidates,
                self.buffer,
                totals.sums.values,
                by_chance,
                self._cells.values,
                found,
                values,
                origins,
            )
        self._voted = False


@inline_kernel
def set_slice(row_slice: np.void, start: int, stop: int, weight: float, offset: int, origin: int) -> None:
    row_slice["start"], row_slice["stop"], row_slice["weight"] = start, stop, weight
    row_slice["offset"], row_slice["origin"] = offset, origin


@bare_kernel
def _count(
    slices: Array, entries: Array, falloff: Array, grading: Grading, cells: Array, votes: Array
) -> int:
    """Fill `votes` from the slices, and count the items. An entry's vote is scaled by its strength."""
    mass, count = 1e-30, 0
    for row_slice in slices:
        mass += row_slice["weight"]
    for place, row_slice in enumerate(slices):
        coming = slices[min(place + _SLICES_AHEAD, len(slices) - 1)]
        prefetch_entries(entries, coming["start"], coming["stop"])
        voters, shape = entries[row_slice["start"] : row_slice["stop"]], falloff[row_slice["offset"] :]
        weight, origin = np.float32(row_slice["weight"] / mass * _UNITS), row_slice["origin"]
        for at in range(len(voters)):
            item, liking = np.uint32(voters[at]["other"]), np.float32(strength(voters[at]["rating"], grading))
            cell, amount = cells[item], 1 + np.int32(weight * shape[at] * liking)
            total, run = cell["total"], cell["run"]
            run = (run * (run & NO_ORIGIN == origin) | origin) + (amount << 7)
            cell["total"], cell["run"], cell["best"] = total + amount, run, max(cell["best"], run)
            votes[np.uint32(count)]["item"] = item
            count += total == 0
    kept = 0
    for at in range(count):
        item, vote = votes[at]["item"], votes[np.uint32(kept)]
        cell = cells[np.uint32(item)]
        vote["item"], vote["origin"] = item, cell["best"] & NO_ORIGIN
        vote["votes"], vote["of_origin"] = (
            cell["total"] * (mass / _UNITS),
            (cell["best"] >> 7) * (mass / _UNITS),
        )
        kept += cell["total"] > len(slices)  # Less is what dislikes alone can leave.
        cell["total"] = cell["run"] = cell["best"] = 0
    return kept


@bare_kernel
def _tally(
    lists: int, buffer: VoteBuffer, entries: Array, falloff: Array, grading: Grading, cells: Array
) -> None:
    for n in range(lists):
        slices = buffer.slices[n, : buffer.slice_counts[n]]
        buffer.vote_counts[n] = _count(slices, entries, falloff, grading, cells, buffer.votes[n])


@bare_kernel
def _propose(candidates: Candidates, buffer: VoteBuffer, quota: int) -> None:
    """Offer the items with most votes."""
    items, sizes, barred = candidates.items, candidates.sizes, candidates.barred
    for n in range(len(candidates.users)):
        votes, keys, free = buffer.votes[n], buffer.keys, 0
        for at in range(buffer.vote_counts[n]):
            keys[free] = key_of(votes[at]["votes"], votes[at]["item"])
            free += not is_barred(barred, n, votes[at]["item"])
        for key in keys[: keep_top(keys, free, max(quota, candidates.wanted))]:
            offer(items, sizes, barred, n, number_of(key))


@bare_helper
def _is_clear(vote: np.void, by_origin: Array, by_chance: float) -> bool:
    share, rows = vote["of_origin"] / by_origin[vote["origin"], 0], by_origin[vote["origin"], 1]
    supported = share * rows >= min(CLEAR_ROWS, CLEAR_SHARE * (rows + 1))
    return (vote["origin"] != NO_ORIGIN) & supported & (share >= min(CLEAR_LIFT * by_chance, CLEAR_SHARE))


@bare_kernel
def _score(
    candidates: Candidates,
    buffer: VoteBuffer,
    totals: Array,
    by_chance: float,
    cells: Array,
    found: Indices,
    values: Array,
    origins: Indices,
) -> None:
    """`by_chance` times an item's entries is the share of an origin's votes that it would get by chance."""
    by_origin = buffer.by_origin
    for n in range(len(candidates.users)):
        items, votes = candidates.items[n, : candidates.sizes[n]], buffer.votes[n, : buffer.vote_counts[n]]
        own, most = candidates.own[n, : candidates.own_sizes[n]], np.float32(0)
        for back, item in enumerate(own):
            cells[item]["run"], by_origin[back, 0], by_origin[back, 1] = 1, 0, 0
        for row_slice in buffer.slices[n, : buffer.slice_counts[n]]:
            by_origin[row_slice["origin"], 0] += row_slice["weight"]
            by_origin[row_slice["origin"], 1] += 1
        for at, item in enumerate(items):
            cells[item]["place"], found[at + 1] = at + 1, -1
        for at in range(len(votes)):
            cell = cells[np.uint32(votes[at]["item"])]
            found[np.uint32(cell["place"])] = at
            most = max(most, votes[at]["votes"] * np.float32(1 - cell["run"]))
        for item in own:
            cells[item]["run"] = 0
        for at, item in enumerate(items):
            cells[item]["place"] = 0
            if found[at + 1] >= 0:
                vote, entries = votes[found[at + 1]], max(totals[item, ENTRIES], 0.0)
                values[0, n, at] = 1 + SHARE_GAIN * vote["votes"] / max(most, vote["votes"])
                values[1, n, at] = 1 + LIFT_GAIN * vote["votes"] / np.sqrt(1 + entries)
                if _is_clear(vote, by_origin, by_chance * entries):
                    origins[n, at] = own[vote["origin"]]
