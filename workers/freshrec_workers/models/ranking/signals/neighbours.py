"""The newest entries of the users who share most of this user's recent items.

similarity(v) = trust(v) / (5 + entries of v)^0.625 * sum over shared items of recency * agreement
"""

from typing import ClassVar

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.prefetch import prefetch, prefetch_entries
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.data.strength import Grading, grading_of, strength
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.signals.voting import NO_ORIGIN, Voting, lay
from freshrec_workers.models.rating.top import keep_top, number_of

RECENT = 40  # Own items that are followed,
POSTINGS, MOST_POSTINGS = 5000, 200  # through so many of their newest postings in all, and each.
VOTERS, ENTRIES = 200, 70

# All that a walk needs of a user is in one place, since each is a miss of the cache in a large store.
_MEETING = np.dtype([("shared", "f4"), ("damping", "f4")])
_DAMPING = ((5.0 + np.arange(4096)) ** -0.625).astype(np.float32)
_DAMPING[:2] = 0  # A row of one item has nothing more to offer.


class NeighbourVotes(Voting):
    name = "neighbours"
    features: ClassVar = {"neighbours": 0.4, "neighbours-lift": 0.3}
    quotas = (70,)
    most_trails = VOTERS
    falloff = np.linspace(0.6, 1, ENTRIES, dtype=np.float32)

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._meetings = self.data.users.column("meeting", _MEETING)
        self._space = np.zeros((POSTINGS + 1, 2), np.int32), np.zeros(POSTINGS, np.int64)

    def learn(self, changes: Array) -> None:
        _damp(self._meetings.values, self.data.rows.users, changes)

    def derive(self) -> None:
        sizes = self.data.rows.users["size"][: len(self.data.users)]
        self._meetings.values["damping"][: len(sizes)] = _DAMPING.take(sizes, mode="clip")

    def walk(self, candidates: Candidates, trails: Array, counts: Indices) -> bool:
        trust, grading = self.stats.trust.values, grading_of(self.data.scale)
        return _walk(
            candidates, self.data.rows, trust, grading, self._meetings.values, *self._space, trails, counts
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
    trails: Array,
    counts: Indices,
) -> bool:
    users, items, postings = rows.users, rows.items, rows.postings
    any_laid = False
    for n, user in enumerate(candidates.users):
        followed, count, left = min(candidates.own_sizes[n], RECENT), 0, POSTINGS
        for back in range(followed):
            liking, column = (
                candidates.strengths[n, back],
                line_entries(items[candidates.own[n, back]], postings),
            )
            newest = column[max(len(column) - min(left // (followed - back), MOST_POSTINGS), 0) :]
            weight, origin = (0.3 + 0.7 * liking) / (1 + back / 50) ** 2, back if liking else NO_ORIGIN
            left -= len(newest)
            coming = items[candidates.own[n, min(back + 1, followed - 1)]]
            stop = coming["start"] + coming["size"]
            prefetch_entries(postings, stop - min(coming["size"], len(newest)), stop)
            for posting in newest:
                prefetch(meetings, posting["other"])
                prefetch(trust, posting["other"])
            for posting in newest:
                other = np.uint32(posting["other"])
                met[np.uint32(count), 0], met[np.uint32(count), 1] = other, origin
                count += meetings[other]["shared"] == 0
                meetings[other]["shared"] += weight * (
                    1.0001 - abs(liking - strength(posting["rating"], grading))
                )
        similar = 0
        for at in range(count):
            other = np.uint32(met[at, 0])
            weight = meetings[other]["shared"] * trust[other] * meetings[other]["damping"]
            keys[similar] = np.int64(np.float32(weight).view(np.int32)) << 32 | at
            similar += (meetings[other]["shared"] > 0.01) & (weight > 0) & (other != user)
            meetings[other]["shared"] = 0
        chosen, mass = keep_top(keys, similar, VOTERS), 0.0
        counts[n], best = chosen, keys[:chosen]
        for key in best:
            prefetch(users, met[number_of(key), 0])
        for key in best:
            place = 0  # In the order of meeting, which keeps each origin's trails together.
            for at in range(chosen):
                place += number_of(best[at]) < number_of(key)
            other, origin = met[number_of(key), 0], met[number_of(key), 1]
            stop, length = users[other]["start"] + users[other]["size"], min(users[other]["size"], ENTRIES)
            weight = np.float64(np.int32(key >> 32).view(np.float32)) ** 2
            lay(trails[n, place], stop - length, stop, weight, ENTRIES - length, origin)
            mass += weight
        for at in range(chosen):
            trails[n, at]["weight"] /= mass
        any_laid |= chosen > 0
    return any_laid
