"""How new an item is: to everyone, and to a user who has been away."""

from typing import ClassVar

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.prefetch import prefetch
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.data.searches import SEARCH, aim, narrow
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.signals.signal import Signal
from freshrec_workers.models.ranking.timeline import WINDOW, age_of
from freshrec_workers.models.ranking.totals import ENTRIES

YOUNG = 200  # Ages well under this are all alike.
HALVINGS = 5  # How many raters a user knew of is estimated in a long line, to spare cache misses.


class Novelty(Signal):
    name = "novelty"
    features: ClassVar = {"novelty": 0.25, "missed": 0.2}

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        milestones = self.stats.timeline.milestones()
        searches = np.empty(values.shape[2], SEARCH)
        _score(candidates, self.data.rows, self.stats.totals.sums.values, milestones, searches, values)


@bare_kernel
def _score(
    candidates: Candidates, rows: Rows, totals: Array, milestones: Array, searches: Array, values: Array
) -> None:
    users, entries, lines, postings = rows.users, rows.entries, rows.items, rows.postings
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
            line, trusted, search = lines[np.uint32(item)], totals[np.uint32(item), ENTRIES], searches[at]
            if trusted > 0:
                first, last = np.uint64(line["start"]), np.uint64(line["start"] + line["size"] - 1)
                values[0, n, at] = (YOUNG + WINDOW) / (YOUNG + age_of(postings[first]["ts"], milestones))
                known = search["start"] - line["start"] + (search["size"] - 1) / 2
                known = line["size"] if postings[last]["ts"] <= last_seen else known
                values[1, n, at] = (trusted + 2) / (min(known, trusted) + 2) if has_row else 1
