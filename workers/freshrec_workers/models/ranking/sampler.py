"""Picks the coming likes that the blend learns from, at a bounded cost."""

from typing import Any

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.descriptions import Tags
from freshrec_workers.data.entries import is_like
from freshrec_workers.data.kernel import kernel
from freshrec_workers.models.ranking.candidates import BATCH, Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.linear import LinearRanker, gates_of
from freshrec_workers.models.ranking.pipeline import CandidatePipeline
from freshrec_workers.models.ranking.timeline import age_of

# An event earns RATE * HORIZON / (HORIZON + backlog) of a lesson: a backlog costs its logarithm.
RATE, HORIZON = 0.05, 5000
UNTAUGHT, HURRY = 500, 4  # Until it has so many samples, a blend near the present earns this much faster.
MOST_CREDIT = 50
SPAN = 100  # A lesson is what one user likes within a stretch of so many coming entries.
_SHORTEST_RUN, _LONGEST_RUN = 100, 4096
FRESH = 500  # Features say little of an event that is further than this from the newest one known.


class TrainingSampler:
    def __init__(
        self, stats: ItemStats, pipeline: CandidatePipeline, linear: LinearRanker, exclude_seen: Any = True
    ) -> None:
        self._stats, self._pipeline, self._linear = stats, pipeline, linear
        self._exclude_seen = exclude_seen
        self._credit = 0.0

    def run_length(self, remaining: int) -> int:
        """How many of the `remaining` events the engine may merge before it calls `teach` again. Far from the
        present, long runs spread the cost of calling each model."""
        return min(max(remaining // 100, _SHORTEST_RUN), _LONGEST_RUN)

    def teach(self, run: Array, upcoming: Array, backlog: int) -> None:
        hurry = HURRY if backlog < HORIZON and self._linear.samples[0] < UNTAUGHT else 1
        earned = hurry * len(upcoming) * RATE * HORIZON / (HORIZON + backlog)
        self._credit = min(self._credit + earned, MOST_CREDIT)
        if self._credit < 1 or not len(upcoming):
            return
        data, milestones = self._stats.data, self._stats.timeline.milestones()
        facts, trust, like_from = upcoming[:FRESH], self._stats.trust.values, float(data.scale.like_from)
        pupils, firsts = _pupils(facts, trust, milestones, like_from, int(self._credit))
        self._credit -= len(pupils)
        for start in range(0, len(pupils), BATCH):
            batch = slice(start, start + BATCH)
            matrix = self._pipeline.for_users(pupils[batch], self._exclude_seen)
            known = data.rows.items, data.item_descriptions.tags
            liked, counts = _mark(matrix.candidates, facts, firsts[batch], like_from, *known)
            self._linear.learn(
                matrix, gates_of(pupils[batch], *data.rows[:2], milestones), liked, counts, facts["ts"].max()
            )


@kernel
def _pupils(
    facts: Array, trust: Array, milestones: Array, like_from: float, most: int
) -> tuple[Indices, Indices]:
    """The first trusted users to like something, and where each first does."""
    users, firsts, count = np.empty(most, np.int32), np.empty(most, np.int32), 0
    for at in range(len(facts)):
        fact = facts[at]
        if count < most and is_like(fact["rating"], like_from) and trust[fact["user"]]:
            new = age_of(fact["ts"], milestones) <= FRESH
            for user in users[:count]:
                new &= user != fact["user"]
            users[count], firsts[count] = fact["user"], at
            count += new
    return users[:count], firsts[:count]


@kernel
def _mark(
    candidates: Candidates, facts: Array, firsts: Indices, like_from: float, columns: Array, tags: Tags
) -> tuple[Array, Array]:
    liked, counts = (
        np.zeros((len(firsts), candidates.items.shape[1]), np.int8),
        np.zeros(len(firsts), np.int64),
    )
    for n, user in enumerate(candidates.users):
        items = candidates.items[n, : candidates.sizes[n]]
        for fact in facts[firsts[n] : firsts[n] // SPAN * SPAN + SPAN]:
            if fact["user"] == user and is_like(fact["rating"], like_from):
                counts[n] += 1
                for at in range(len(items)):
                    liked[n, at] |= items[at] == fact["item"]
        for at, item in enumerate(items):
            # Such an item may be known only because it is about to be rated.
            if not columns[item]["size"] and tags.spans[item, 0] == tags.spans[item, 1]:
                liked[n, at] = -1
    return liked, counts
