"""The newest entries of the users who share most of this user's recent items.

similarity(v) = trust(v) / (5 + entries of v)^0.625 * sum over shared items of recency * agreement

This is user-based kNN, sampled from the newest postings as in VS-kNN (Ludewig and Jannach, 2018).
"""

from typing import ClassVar

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.prefetch import prefetch, prefetch_entries
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.data.strength import Grading, grading_of, strength
from freshrec_workers.models.ranking.candidates import BATCH, Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.keys import key_of, weight_in
from freshrec_workers.models.ranking.signals.voting import NO_ORIGIN, Voting, set_slice
from freshrec_workers.models.rating.top import keep_top, number_of

RECENT = 40  # Own items that are followed,
POSTINGS, MOST_POSTINGS = 3000, 200  # through this many of their newest postings in all, and each.
VOTERS, ENTRIES = 100, 70  # The most similar users vote, each with this many of their newest entries.
HALVED_AT = 20  # An own item about this many places back weighs half.
LEAST_SHARED = 0.01  # Less is left by users who disagree on all that they share.

# All that a walk needs of a user is in one place, since each is a miss of the cache in a large store.
_MEETING = np.dtype([("shared", "f4"), ("damping", "f4")])
_DAMPING = ((5.0 + np.arange(4096)) ** -0.625).astype(np.float32)
_DAMPING[:2] = 0  # A row of one item has nothing more to offer.


class NeighbourVotes(Voting):
    name = "neighbours"
    features: ClassVar = {"neighbours": 0.4, "neighbours-lift": 0.3}
    quotas = (50,)
    most_slices = VOTERS
    falloff = np.linspace(0.6, 1, ENTRIES, dtype=np.float32)

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._meetings = self.data.users.column("meeting", _MEETING)
        self._voters = np.zeros((BATCH, VOTERS), np.int32)
        self._space = np.zeros(POSTINGS + 1, np.int32), np.zeros(POSTINGS, np.int64), self._voters

    def learn(self, changes: Array) -> None:
        _damp(self._meetings.values, self.data.rows.users, changes)

    def derive(self) -> None:
        sizes = self.data.rows.users["size"][: len(self.data.users)]
        self._meetings.values["damping"][: len(sizes)] = _DAMPING.take(sizes, mode="clip")

    def voters(self, lists: int) -> tuple[Indices, Array]:
        """The users who voted for the last batch's first `lists`, and their shares of each list's vote."""
        voted = np.arange(VOTERS) < self.buffer.slice_counts[:lists, None]
        return self._voters[:lists][voted], self.buffer.slices["weight"][:lists][voted].astype(np.float32)

    def walk(self, candidates: Candidates, slices: Array, counts: Indices) -> bool:
        trust, grading = self.stats.trust.values, grading_of(self.data.scale)
        return _walk(
            candidates, self.data.rows, trust, grading, self._meetings.values, *self._space, slices, counts
        )


@bare_kernel
def _damp(meetings: Array, users: Array, changes: Array) -> None:
    for change in changes:
        meetings[change["user"]]["damping"] = _DAMPING[min(users[change["user"]]["size"], len(_DAMPING) - 1)]


@bare_kernel
def _walk(
    candidates: Candidates,
    rows: Rows,
    trust: Array,
    grading: Grading,
    meetings: Array,
    met: Indices,
    keys: Array,
    voters: Indices,
    slices: Array,
    counts: Indices,
) -> bool:
    users, items, postings = rows.users, rows.items, rows.postings
    found = False
    for n, user in enumerate(candidates.users):
        followed, count, left = min(candidates.own_sizes[n], RECENT), 0, POSTINGS
        for back in range(followed):
            liking, column = (
                candidates.strengths[n, back],
                line_entries(items[candidates.own[n, back]], postings),
            )
            newest = column[max(len(column) - min(left // (followed - back), MOST_POSTINGS), 0) :]
            weight = (0.3 + 0.7 * liking) / (1 + back / (2.5 * HALVED_AT)) ** 2
            left -= len(newest)
            coming = items[candidates.own[n, min(back + 1, followed - 1)]]
            stop = coming["start"] + coming["size"]
            prefetch_entries(postings, stop - min(coming["size"], len(newest)), stop)
            for posting in newest:
                prefetch(meetings, posting["other"])
                prefetch(trust, posting["other"])
            for posting in newest:
                other = np.uint32(posting["other"])
                met[np.uint32(count)] = other
                count += meetings[other]["shared"] == 0
                meetings[other]["shared"] += weight * (
                    1.0001 - abs(liking - strength(posting["rating"], grading))
                )
        similar = 0
        for at in range(count):
            other = np.uint32(met[at])
            weight = meetings[other]["shared"] * trust[other] * meetings[other]["damping"]
            keys[similar] = key_of(weight, met[at])
            similar += (meetings[other]["shared"] > LEAST_SHARED) & (weight > 0) & (other != user)
            meetings[other]["shared"] = 0
        chosen, mass = keep_top(keys, similar, VOTERS), 0.0
        counts[n], best = chosen, keys[:chosen]
        for key in best:
            prefetch(users, number_of(key))
        for place, key in enumerate(best):
            voters[n, place], row = number_of(key), users[number_of(key)]
            stop, length = row["start"] + row["size"], min(row["size"], ENTRIES)
            weight = weight_in(key) ** 2
            set_slice(slices[n, place], stop - length, stop, weight, ENTRIES - length, NO_ORIGIN)
            mass += weight
        for at in range(chosen):
            slices[n, at]["weight"] /= mass
        found |= chosen > 0
    return found
