"""Signals in which stretches of other users' rows vote for the items in them."""

from typing import ClassVar, NamedTuple

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_kernel, inline_kernel
from freshrec_workers.data.prefetch import prefetch_entries
from freshrec_workers.data.strength import Grading, grading_of
from freshrec_workers.models.ranking.candidates import BATCH, Candidates, is_barred, offer
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.signals.signal import Signal
from freshrec_workers.models.ranking.totals import ENTRIES
from freshrec_workers.models.rating.top import keep_top, number_of

# `entries[start:stop]` vote, the first with `weight * falloff[offset]` and so on. `origin` is the place in
# the list's own items that led here; trails of one origin must be adjacent.
TRAIL = np.dtype([("start", "i8"), ("stop", "i8"), ("weight", "f8"), ("offset", "i4"), ("origin", "i4")])
VOTE = np.dtype([("item", "i4"), ("origin", "i4"), ("votes", "f4")])
NO_ORIGIN = 127

# Votes are counted in whole numbers. `run` is the sum from the latest origin and `best` the largest such
# sum, each with that origin in its low seven bits, so that counting needs no branch.
_CELL = np.dtype([("total", "i4"), ("run", "i4"), ("best", "i4"), ("place", "i4")])
_UNITS = 1 << 23
_TRAILS_AHEAD = 3


class VoteBuffer(NamedTuple):
    """For each list of a batch: its trails, then the items that they voted for."""

    trails: Array
    trail_counts: Indices
    votes: Array
    vote_counts: Indices
    keys: Array


class Voting(Signal):
    """For votes v and entries c, the features are 1 + 10 v / max v and 1 + 30 v / sqrt(1 + c)."""

    most_trails: ClassVar[int]
    falloff: ClassVar[Array]  # At most 1, and as long as the longest trail.

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._cells = self.data.items.columns.get("vote cell") or self.data.items.column("vote cell", _CELL)
        most = self.most_trails * len(self.falloff) + 1
        counts = np.zeros((2, BATCH), np.int32)
        self._ballot = VoteBuffer(
            np.zeros((BATCH, self.most_trails), TRAIL),
            counts[0],
            np.zeros((BATCH, most), VOTE),
            counts[1],
            np.zeros(most, np.int64),
        )
        self._voted = False

    def walk(self, candidates: Candidates, trails: Array, counts: Indices) -> bool:
        """Lay each list's trails, and say whether there are any."""
        raise NotImplementedError

    def prepare(self, candidates: Candidates) -> None:
        self._voted = self.walk(candidates, self._ballot.trails, self._ballot.trail_counts)
        if self._voted:
            entries, grading = self.data.rows.entries, grading_of(self.data.scale)
            _tally(len(candidates.users), self._ballot, entries, self.falloff, grading, self._cells.values)

    def propose(self, candidates: Candidates) -> None:
        if self._voted:
            _propose(candidates, self._ballot, self.quotas[0])

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        if self._voted:
            totals, found = self.stats.totals.sums.values, np.empty(values.shape[2] + 1, np.int32)
            _score(candidates, self._ballot, totals, self._cells.values, found, values, origins)
        self._voted = False


@inline_kernel
def lay(trail: np.void, start: int, stop: int, weight: float, offset: int, origin: int) -> None:
    trail["start"], trail["stop"], trail["weight"] = start, stop, weight
    trail["offset"], trail["origin"] = offset, origin


@bare_kernel
def _count(
    trails: Array, entries: Array, falloff: Array, grading: Grading, cells: Array, votes: Array
) -> int:
    """Fill `votes` from the trails, and count the items. An entry gives 0.1 + 0.9 * strength of its vote."""
    mass, count = 1e-30, 0
    for trail in trails:
        mass += trail["weight"]
    like_from, slope = np.float32(grading.like_from), np.float32(0.9 * grading.slope)
    for place, trail in enumerate(trails):
        coming = trails[min(place + _TRAILS_AHEAD, len(trails) - 1)]
        prefetch_entries(entries, coming["start"], coming["stop"])
        voters, shape = entries[trail["start"] : trail["stop"]], falloff[trail["offset"] :]
        weight, origin = np.float32(trail["weight"] / mass * _UNITS), trail["origin"]
        for at in range(len(voters)):
            item, short = np.uint32(voters[at]["other"]), (like_from - voters[at]["rating"]) * slope
            kept = np.float32(1) - min(short if short > 0 else np.float32(0), np.float32(0.9))
            cell, amount = cells[item], 1 + np.int32(weight * shape[at] * kept)
            total, run = cell["total"], cell["run"]
            run = (run * (run & NO_ORIGIN == origin) | origin) + (amount << 7)
            cell["total"], cell["run"], cell["best"] = total + amount, run, max(cell["best"], run)
            votes[np.uint32(count)]["item"] = item
            count += total == 0
    for vote in votes[:count]:
        cell = cells[np.uint32(vote["item"])]
        vote["votes"], vote["origin"] = cell["total"] * (mass / _UNITS), cell["best"] & NO_ORIGIN
        cell["total"] = cell["run"] = cell["best"] = 0
    return count


@bare_kernel
def _tally(
    lists: int, ballot: VoteBuffer, entries: Array, falloff: Array, grading: Grading, cells: Array
) -> None:
    for n in range(lists):
        trails = ballot.trails[n, : ballot.trail_counts[n]]
        ballot.vote_counts[n] = _count(trails, entries, falloff, grading, cells, ballot.votes[n])


@bare_kernel
def _propose(candidates: Candidates, ballot: VoteBuffer, quota: int) -> None:
    """Offer the items with most votes."""
    items, sizes, barred = candidates.items, candidates.sizes, candidates.barred
    for n in range(len(candidates.users)):
        votes, count = ballot.votes[n], ballot.vote_counts[n]
        keys, free = ballot.keys, 0
        for at in range(count):
            # The bits of positive floats are in the same order as their values.
            keys[free] = np.int64(np.float32(votes[at]["votes"]).view(np.int32)) << 32 | votes[at]["item"]
            free += not is_barred(barred, n, votes[at]["item"])
        for key in keys[: keep_top(keys, free, max(quota, candidates.wanted))]:
            offer(items, sizes, barred, n, number_of(key))


@bare_kernel
def _score(
    candidates: Candidates,
    ballot: VoteBuffer,
    totals: Array,
    cells: Array,
    found: Indices,
    values: Array,
    origins: Indices,
) -> None:
    own = candidates.own
    for n in range(len(candidates.users)):
        items, votes = candidates.items[n, : candidates.sizes[n]], ballot.votes[n, : ballot.vote_counts[n]]
        most = 0.0
        for at, item in enumerate(items):
            cells[item]["place"], found[at + 1] = at + 1, -1
        for at in range(len(votes)):
            found[np.uint32(cells[np.uint32(votes[at]["item"])]["place"])] = at
        for at, item in enumerate(items):
            cells[item]["place"] = 0
            if found[at + 1] >= 0:
                most = max(most, votes[found[at + 1]]["votes"])
        for at, item in enumerate(items):
            if found[at + 1] >= 0:
                vote = votes[found[at + 1]]
                values[0, n, at] = 1 + 10 * vote["votes"] / most
                values[1, n, at] = 1 + 30 * vote["votes"] / np.sqrt(1 + totals[item, ENTRIES])
                origins[n, at] = own[n, vote["origin"]] if vote["origin"] != NO_ORIGIN else -1
