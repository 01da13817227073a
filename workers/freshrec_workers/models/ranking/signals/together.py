"""Recent co-occurrence: what stands near this user's newest items in other users' rows."""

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
from freshrec_workers.models.ranking.signals.voting import Voting, lay

_MOST_TIES = 48  # Among more entries of one time than this, the order says too little to be looked for.


class Reach(NamedTuple):
    own: int  # Own items that are followed. The one `memory` places back weighs half.
    memory: float
    postings: int  # The newest postings of each.
    before: int  # Entries on either side of it in each of those rows.
    after: int


def falloff_of(reach: Reach, halved_at: float) -> Array:
    distances = np.arange(-reach.before, reach.after + 1, dtype=np.float32)
    return (distances != 0) / (1 + np.abs(distances) / halved_at)


class CoOccurrence(Voting):
    name = "together"
    features: ClassVar = {"together": 0.15, "together-lift": 0.3}
    quotas = (50,)
    reach = Reach(own=16, memory=8.0, postings=14, before=12, after=16)
    most_trails = reach.own * reach.postings
    falloff = falloff_of(reach, 8)

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._searches = np.zeros(self.most_trails, SEARCH)

    def walk(self, candidates: Candidates, trails: Array, counts: Indices) -> bool:
        trust, grading = self.stats.trust.values, grading_of(self.data.scale)
        return _walk(candidates, self.data.rows, trust, grading, self.reach, self._searches, trails, counts)


class ItemCoOccurrence(CoOccurrence):
    """A deeper look around one item, for its page."""

    name = "alongside"
    features: ClassVar = {"alongside": 0.3, "alongside-lift": 1.0}
    quotas = (100,)
    reach = Reach(own=1, memory=1.0, postings=120, before=20, after=20)
    most_trails = reach.postings
    falloff = falloff_of(reach, 12)


@bare_kernel
def _walk(
    candidates: Candidates,
    rows: Rows,
    trust: Array,
    grading: Grading,
    reach: Reach,
    searches: Array,
    trails: Array,
    counts: Indices,
) -> bool:
    users, entries, items, postings = rows.users, rows.entries, rows.items, rows.postings
    any_laid = False
    for n, user in enumerate(candidates.users):
        followed, count, mass = candidates.own[n, : min(candidates.own_sizes[n], reach.own)], 0, 0.0
        for item in followed:
            for posting in line_entries(items[item], postings)[-reach.postings :]:
                prefetch(users, posting["other"])
                prefetch(trust, posting["other"])
        for back, item in enumerate(followed):
            newest = line_entries(items[item], postings)[-reach.postings :]
            recency = 1 / (1 + back / reach.memory)
            pull = recency * candidates.strengths[n, back] / (len(newest) + 2) ** 0.6
            mass += recency
            for posting in newest:
                other, row = posting["other"], users[posting["other"]]
                weight = pull * trust[other] * (0.3 + 0.7 * strength(posting["rating"], grading))
                if weight and other != user and row["size"] > 1:
                    weight /= np.sqrt(np.sqrt(5.0 + row["size"]))
                    lay(trails[n, count], row["start"], row["start"] + row["size"], weight, 0, back)
                    aim(searches[count], row, posting["ts"])
                    count += 1
        narrow(searches[:count], entries, TO_THE_END)
        for at, trail in enumerate(trails[n, :count]):
            centre, item = searches[at]["start"], followed[trail["origin"]]
            last = centre + _MOST_TIES
            while entries[centre]["other"] != item and centre < last:
                centre += 1
            start = max(centre - reach.before, trail["start"])
            stop = min(centre + reach.after + 1, trail["stop"])
            lay(trail, start, stop, trail["weight"] / mass, start - centre + reach.before, trail["origin"])
        counts[n] = count
        any_laid |= count > 0
    return any_laid
