"""Makes an item give way once a user has been shown it several times with no response."""

from typing import ClassVar

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.impressions import Impressions
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.ragged import first_at
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.signals.signal import Signal, shared_column

FREE = 2  # Impressions that cost an item nothing.
PENALTY, MOST_PENALTY = 2.0, 40.0  # What each further one takes from its score, and all of them.


class Fatigue(Signal):
    """Impression discounting (Lee et al., 2014). Its weight is fixed, or being shown would be rewarded."""

    name = "fatigue"
    features: ClassVar = {"fatigue": 1.0}
    fixed = ("fatigue",)

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._places = shared_column(self.data.items, "candidate place", np.int32)
        self._any = False

    def shown(self, impressions: Array) -> None:
        self._any = True

    def derive(self) -> None:
        self._any = bool(self.data.matrix.impressions.users["size"][: len(self.data.users)].any())

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        if self._any:
            _score(candidates, self.data.rows, self.data.matrix.impressions, self._places.values, values)


@bare_kernel
def _score(candidates: Candidates, rows: Rows, shown: Impressions, places: Indices, values: Array) -> None:
    for n, user in enumerate(candidates.users):
        if user < 0 or not shown.users[user]["size"]:
            continue
        items, counts = candidates.items[n, : candidates.sizes[n]], values[0, n]
        impressions, row = line_entries(shown.users[user], shown.pool), rows.users[user]
        for at, item in enumerate(items):
            places[item], counts[at] = at + 1, 0
        for impression in impressions:
            if places[impression["other"]]:
                counts[places[impression["other"]] - 1] += 1
        for entry in rows.entries[
            first_at(row, rows.entries, impressions[0]["ts"]) : row["start"] + row["size"]
        ]:
            for impression in impressions[: len(impressions) * (places[entry["other"]] > 0)]:
                answered = impression["other"] == entry["other"] and impression["ts"] <= entry["ts"]
                counts[places[entry["other"]] - 1] -= answered
        for at, item in enumerate(items):
            places[item], counts[at] = 0, np.exp(-min(PENALTY * max(counts[at] - FREE, 0), MOST_PENALTY))
