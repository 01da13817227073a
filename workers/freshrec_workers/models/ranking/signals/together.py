"""Co-occurrence: what stands near this user's newest items in other users' rows.

It is counted afresh from the rows for each list, so there is no table of pairs to keep, age or erase from.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.prefetch import prefetch
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.data.searches import SEARCH, TO_THE_END, aim, narrow
from freshrec_workers.data.strength import Grading, grading_of, strength
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.signals.voting import Voting, set_slice

_MOST_TIES = 48  # Among more entries of one time than this, the order says too little to be looked for.
ITEM_DAMPING = 0.6  # An own item's votes are divided by the number of its rows to this power.


class Reach(NamedTuple):
    own: int  # Own items that are followed.
    memory: float  # The one this many places back weighs half.
    postings: int  # The newest postings of the newest own item. Each place back halves their number,
    fewest: int  # down to this.
    before: int  # Entries on either side of it in each of those rows.
    after: int


def falloff_of(reach: Reach, halved_at: float, earlier: float = 1.0) -> Array:
    """A vote by its distance from the shared item. One from before that item counts `earlier` times."""
    distances = np.arange(-reach.before, reach.after + 1, dtype=np.float32)
    sides = np.interp(distances, [-1, 0, 1], [earlier, 0, 1])
    return (sides / (1 + np.maximum(np.abs(distances) - 1, 0) / halved_at)).astype(np.float32)


class CoOccurrence(Voting):
    name = "together"
    features: ClassVar = {"together": 0.15, "together-lift": 0.3}
    quotas = (40,)
    reach = Reach(own=16, memory=8.0, postings=14, fewest=14, before=12, after=16)
    most_slices = reach.own * reach.postings
    falloff = falloff_of(reach, 8)

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._searches = np.zeros(self.most_slices, SEARCH)

    def walk(self, candidates: Candidates, slices: Array, counts: Indices) -> bool:
        trust, grading = self.stats.trust.values, grading_of(self.data.scale)
        return _walk(candidates, self.data.rows, trust, grading, self.reach, self._searches, slices, counts)


class Transitions(CoOccurrence):
    """What many others took straight after, or before, the last few items: a Markov chain with skips."""

    name = "transitions"
    features: ClassVar = {"transitions": 0.2, "transitions-lift": 0.3}
    quotas = (30,)
    reach = Reach(own=4, memory=0.6, postings=100, fewest=12, before=5, after=6)
    most_slices = reach.own * reach.postings
    falloff = falloff_of(reach, 1, earlier=0.6)


class ItemCoOccurrence(CoOccurrence):
    """A deeper look around one item, for its page."""

    name = "alongside"
    features: ClassVar = {"alongside": 0.6, "alongside-lift": 1.0}
    quotas = (100,)
    reach = Reach(own=1, memory=1.0, postings=120, fewest=120, before=20, after=20)
    most_slices = reach.postings
    falloff = falloff_of(reach, 12)


@bare_kernel
def _walk(
    candidates: Candidates,
    rows: Rows,
    trust: Array,
    grading: Grading,
    reach: Reach,
    searches: Array,
    slices: Array,
    counts: Indices,
) -> bool:
    users, entries, items, postings = rows.users, rows.entries, rows.items, rows.postings
    found = False
    for n, user in enumerate(candidates.users):
        followed, count, mass = candidates.own[n, : min(candidates.own_sizes[n], reach.own)], 0, 0.0
        for back, item in enumerate(followed):
            for posting in line_entries(items[item], postings)[-max(reach.postings >> back, reach.fewest) :]:
                prefetch(users, posting["other"])
                prefetch(trust, posting["other"])
        for back, item in enumerate(followed):
            newest = line_entries(items[item], postings)[-max(reach.postings >> back, reach.fewest) :]
            recency = 1 / (1 + back / reach.memory)
            pull = recency * candidates.strengths[n, back] / (len(newest) + 2) ** ITEM_DAMPING
            mass += recency
            for posting in newest:
                other, row = posting["other"], users[posting["other"]]
                weight = pull * trust[other] * np.sqrt(strength(posting["rating"], grading))
                if weight and other != user and row["size"] > 1:
                    weight /= np.sqrt(np.sqrt(5.0 + row["size"]))
                    set_slice(slices[n, count], row["start"], row["start"] + row["size"], weight, 0, back)
                    aim(searches[count], row, posting["ts"])
                    count += 1
        narrow(searches[:count], entries, TO_THE_END)
        for at, row_slice in enumerate(slices[n, :count]):
            centre, item = searches[at]["start"], followed[row_slice["origin"]]
            last = centre + _MOST_TIES
            while entries[centre]["other"] != item and centre < last:
                centre += 1
            start = max(centre - reach.before, row_slice["start"])
            stop = min(centre + reach.after + 1, row_slice["stop"])
            set_slice(
                row_slice,
                start,
                stop,
                row_slice["weight"] / mass,
                start - centre + reach.before,
                row_slice["origin"],
            )
        counts[n] = count
        found |= count > 0
    return found
