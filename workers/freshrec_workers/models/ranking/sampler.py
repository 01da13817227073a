"""Picks the coming likes that the learned ranker is trained on, at a bounded cost."""

from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import ENTRY_KINDS, Array, Indices
from freshrec_workers.data.budget import Budget
from freshrec_workers.data.entries import MOST_REPEATS, is_entry, is_like, rating_of, repeats_of
from freshrec_workers.data.kernel import bare_kernel, kernel
from freshrec_workers.data.rows import Rows, find
from freshrec_workers.models.ranking.candidates import BATCH, Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.linear import LinearRanker
from freshrec_workers.models.ranking.pipeline import CandidatePipeline
from freshrec_workers.models.ranking.signals.trending import ignore_rushes
from freshrec_workers.models.ranking.timeline import age_of
from freshrec_workers.models.ranking.visibility import ExcludeSeen

# An event earns RATE * HORIZON / (HORIZON + backlog) of a sample: a backlog costs its logarithm.
RATE, HORIZON = 0.1, 2000
UNTRAINED, WARM_UP = 500, 2  # Until it has this many samples, a live ranker samples this many times as often.
MOST_CREDIT = 50
SPAN = 100  # A sample is what one user likes within this many coming events.
DECAY = 1.0  # The k-th of those likes weighs k^-DECAY, so the very next counts most and later ones count too.
FRESH = 500  # Features say little of an event that is further than this from the newest one known.
_SHORTEST_RUN, _LONGEST_RUN = 100, 4096


class _Rules(NamedTuple):
    like_from: float
    repeats: bool  # Whether lists may hold items that their user has met.


class TrainingSampler:
    def __init__(
        self, stats: ItemStats, pipeline: CandidatePipeline, linear: LinearRanker, exclude_seen: ExcludeSeen
    ) -> None:
        self._stats, self._pipeline, self._linear = stats, pipeline, linear
        self._exclude_seen = exclude_seen
        # Whether to learn from seen items. In a stream with no repeats, it would learn never to list them.
        self._repeats = False
        self._budget = Budget(MOST_CREDIT)

    def run_length(self, remaining: int) -> int:
        """How many of the `remaining` events the engine may merge before it calls `teach` again. Far from the
        present, long runs spread the cost of calling each model."""
        return min(max(remaining // 100, _SHORTEST_RUN), _LONGEST_RUN)

    def teach(self, run: Array, upcoming: Array, backlog: int) -> None:
        """Learn from the first users of a run, whose next likes it holds, before it is merged."""
        if self._exclude_seen is not True and not self._repeats:
            self._repeats = int(np.count_nonzero(ENTRY_KINDS >> run["kind"] & 1)) > len(upcoming)
        repeats, stats, data = self._repeats, self._stats, self._stats.data
        facts = run if repeats else upcoming
        factor = WARM_UP if backlog < HORIZON and self._linear.samples[0] < UNTRAINED else 1
        self._budget.earn(factor * len(facts) * RATE * HORIZON / (HORIZON + backlog))
        if self._budget.balance < 1 or not len(facts):
            return
        facts, rules = facts[:FRESH], _Rules(float(data.scale.like_from), repeats)
        known = data.rows, stats.trust.values, stats.timeline.milestones()
        users, firsts = _choose(facts, *known, rules, int(self._budget.balance))
        self._budget.spend(len(users))
        for start in range(0, len(users), BATCH):
            batch = slice(start, start + BATCH)
            matrix = self._pipeline.for_users(users[batch], self._exclude_seen if repeats else True)
            labels = np.zeros(matrix.features.shape[1:], np.float32)
            described = data.item_descriptions.given.values
            _label(matrix.candidates, facts, firsts[batch], data.rows, described, rules, labels)
            ignore_rushes(matrix.candidates, stats, labels)
            self._linear.learn(matrix, stats, labels, facts["ts"].max())


@bare_kernel
def _is_hit(fact: np.void, rows: Rows, rules: _Rules) -> bool:
    """A like that is news: no copy, and no repeat beyond those that are counted, such as a loop makes."""
    if not (is_entry(fact["kind"]) and is_like(rating_of(fact), rules.like_from)):  # type: ignore[arg-type]
        return False
    users, entries, items, postings = rows.users, rows.entries, rows.items, rows.postings
    at = find(users, entries, items, postings, fact["user"], fact["item"]) if rules.repeats else -1
    if at < 0:
        return True
    old = entries[at]
    return old["ts"] < fact["ts"] and np.isnan(old["rating"]) and repeats_of(old["rating"]) < MOST_REPEATS


@kernel
def _choose(
    facts: Array, rows: Rows, trust: Array, milestones: Array, rules: _Rules, most: int
) -> tuple[Indices, Indices]:
    """The first users with a hit who are no suspects, and where each first has one."""
    users, firsts, count = np.empty(most, np.int32), np.empty(most, np.int32), 0
    for at in range(len(facts)):
        fact = facts[at]
        wanted = count < most and trust[fact["user"]] > 0 and age_of(fact["ts"], milestones) <= FRESH
        for user in users[:count]:
            wanted &= user != fact["user"]
        if wanted and _is_hit(fact, rows, rules):
            users[count], firsts[count] = fact["user"], at
            count += 1
    return users[:count], firsts[:count]


@bare_kernel
def _label(
    candidates: Candidates,
    facts: Array,
    firsts: Indices,
    rows: Rows,
    described: Array,
    rules: _Rules,
    labels: Array,
) -> None:
    for n, user in enumerate(candidates.users):
        items, hits, total = candidates.items[n, : candidates.sizes[n]], 0, 0.0
        for fact in facts[firsts[n] : firsts[n] + SPAN]:
            if fact["user"] == user and _is_hit(fact, rows, rules):
                hits += 1
                weight = float(hits) ** -DECAY
                total += weight
                for at in range(len(items)):
                    labels[n, at] = max(labels[n, at], weight * (items[at] == fact["item"]))
        for at, item in enumerate(items):
            # An item with no entry or description may be known only because it is about to be rated.
            known = rows.items[item]["size"] > 0 or described[item]
            labels[n, at] = labels[n, at] / np.sqrt(total) if known else -1
