"""The user's own items, where lists may hold them: by how recent they are, how often met, and how."""

from typing import ClassVar

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import CART, PURCHASE, RATE, VIEW, Array, Indices
from freshrec_workers.data.entries import repeats_of, type_of
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.data.strength import Grading, grading_of, strength
from freshrec_workers.models.ranking.candidates import Candidates, offer, offer_best
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.signals.signal import Signal, shared_column
from freshrec_workers.models.ranking.timeline import age_of

DEPTH = 1000  # The newest entries of a row that are looked through for favourites.
_DISLIKED = 1e-6


class Repeats(Signal):
    name = "repeats"
    features: ClassVar = {
        "repeats": 1.0,
        "repeats-last": 0.0,
        "repeats-recent": 0.5,
        "repeats-fresh": 0.0,
        "repeats-count": 0.5,
        "repeats-viewed": 0.0,
        "repeats-in-cart": 0.0,
        "repeats-bought": 0.0,
        "repeats-rated": 0.0,
        "repeats-disliked": 1.0,
    }
    fixed = ("repeats-disliked",)
    only_seen = True
    quotas = (30, 40)

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        self._places = shared_column(self.data.items, "candidate place", np.int32)

    def propose(self, candidates: Candidates) -> None:
        _propose(candidates, self.data.rows, *self.quotas)

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        grading, milestones = grading_of(self.data.scale), self.stats.timeline.milestones()
        _score(candidates, self.data.rows, grading, milestones, self._places.values, values, origins)


@bare_kernel
def _propose(candidates: Candidates, rows: Rows, newest: int, favourites: int) -> None:
    """Offer the newest own items, and then the newest of those that were met more than once."""
    for n, user in enumerate(candidates.users):
        offer_best(candidates, n, candidates.own[n, : candidates.own_sizes[n]], newest)
        row, left = line_entries(rows.users[max(user, 0)], rows.entries), favourites
        for back in range(min(len(row), DEPTH) if user >= 0 else 0):
            entry = row[len(row) - 1 - back]
            if left and repeats_of(entry["rating"]) > 1:
                left -= offer(candidates.items, candidates.sizes, candidates.barred, n, entry["other"])


@bare_kernel
def _score(
    candidates: Candidates,
    rows: Rows,
    grading: Grading,
    milestones: Array,
    places: Indices,
    values: Array,
    origins: Indices,
) -> None:
    for n, user in enumerate(candidates.users):
        if user < 0:
            continue
        items, row = candidates.items[n, : candidates.sizes[n]], line_entries(rows.users[user], rows.entries)
        for at, item in enumerate(items):
            places[item] = at + 1
        for back in range(len(row)):
            entry = row[len(row) - 1 - back]
            if not places[entry["other"]]:
                continue
            at, kind = places[entry["other"]] - 1, type_of(entry["rating"])
            liking = strength(entry["rating"], grading)
            if not liking:
                values[9, n, at] = _DISLIKED
                continue
            values[0, n, at], origins[n, at] = np.e, entry["other"]
            values[1, n, at] = 1 + 2 * (back == 0)
            values[2, n, at] = 1 + 30 / (1 + back)
            values[3, n, at] = 1 + 1000 / (30 + age_of(entry["ts"], milestones))
            values[4, n, at] = repeats_of(entry["rating"])
            values[5, n, at] = 1 + 2 * (kind == VIEW)
            values[6, n, at] = 1 + 2 * (kind == CART)
            values[7, n, at] = 1 + 2 * (kind == PURCHASE)
            values[8, n, at] = 1 + 2 * (kind == RATE)
            values[9, n, at] = liking**4 if kind == RATE else 1
        for item in items:
            places[item] = 0
