"""How new an item is: to everyone, and to a user who has been away.

novelty = (YOUNG + age of the oldest entry) / (YOUNG + age of the item's first entry)
missed = 1 + share of likes * entries since the user was last seen / (entries until then + KNOWN)

Anyone can make an item new by naming it, so it is taken to be no younger than LONE_AGE / likes^3.
"""

from typing import ClassVar

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.prefetch import prefetch
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.data.searches import SEARCH, aim, narrow
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.signals.signal import Signal
from freshrec_workers.models.ranking.timeline import age_of
from freshrec_workers.models.ranking.totals import ENTRIES, LIKES

YOUNG = 200  # Ages well under this are all alike.
LONE_AGE = 2000  # An item with one like is taken to be at least so old.
KNOWN = 2  # Entries that every item is taken to have had before.
HALVINGS = 5  # Steps of the search for a user's last visit among an item's postings. Each may miss the cache.


class Novelty(Signal):
    name = "novelty"
    features: ClassVar = {"novelty": 0.25, "missed": 0.2}
    bounded = True

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        milestones = self.stats.timeline.milestones()
        searches = np.empty(values.shape[2], SEARCH)
        _score(candidates, self.data.rows, self.stats.totals.sums.values, milestones, searches, values)


@bare_kernel
def _score(
    candidates: Candidates, rows: Rows, totals: Array, milestones: Array, searches: Array, values: Array
) -> None:
    users, entries, lines, postings = rows.users, rows.entries, rows.items, rows.postings
    oldest = age_of(milestones[-1], milestones)
    for n, user in enumerate(candidates.users):
        items = candidates.items[n, : candidates.sizes[n]]
        has_row = user >= 0 and users[user]["size"] > 0
        last_seen = line_entries(users[user], entries)[-1]["ts"] if has_row else 0
        for at, item in enumerate(items):
            line = lines[np.uint32(item)]
            aim(searches[at], line, last_seen + 1)
            prefetch(postings, line["start"])
            prefetch(postings, line["start"] + line["size"] - 1)
        narrow(searches[: len(items)], postings, HALVINGS * has_row)
        for at, item in enumerate(items):
            line, search = lines[np.uint32(item)], searches[at]
            trusted, likes = totals[np.uint32(item), ENTRIES], totals[np.uint32(item), LIKES]
            if likes > 0 and line["size"]:
                first, last = np.uint64(line["start"]), np.uint64(line["start"] + line["size"] - 1)
                age = max(age_of(postings[first]["ts"], milestones), min(LONE_AGE / likes**3, oldest))
                values[0, n, at] = (YOUNG + oldest) / (YOUNG + age)
                if has_row and postings[last]["ts"] > last_seen:
                    known = min(search["start"] - line["start"] + (search["size"] - 1) / 2, trusted)
                    values[1, n, at] = 1 + likes / trusted * (trusted - known) / (known + KNOWN)
