"""Queues of users, items or tags, by index. A key waits at most once in each, so its work coalesces."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import islice
from math import inf
from typing import Protocol

import numpy as np

from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.budget import Clock, TimeBudget

ROUND = 20_000  # Keys that a PriorityQueue serves before it looks at the priorities again.

_NOTHING = indices([])


class Queue(Protocol):
    @property
    def ready_at(self) -> float:
        """From when, by the clock, `take` may give keys. It is infinite if no work is left."""

    def take(self, count: int) -> Indices: ...

    def mark(self) -> float:
        """Stand for the work that is due now."""

    def passed(self, mark: float) -> bool:
        """Whether all that was due at the mark has been taken."""


class FifoQueue:
    """First in, first out. A key that is added again keeps its place.

    The first key waits for `linger` seconds, so that others can share its commit, unless a mark needs it.
    """

    def __init__(self, clock: Clock, linger: float = 0.0) -> None:
        self._clock, self._linger, self._marked = clock, linger, -inf
        self.waiting: OrderedDict[int, float] = OrderedDict()  # Each key, and since when.

    def add(self, keys: Indices) -> None:
        now = self._clock()
        for key in keys.tolist():
            self.waiting.setdefault(key, now)

    def remove(self, keys: Indices) -> Indices:
        for key in keys.tolist() if self.waiting else ():
            self.waiting.pop(key, None)
        return keys

    @property
    def since(self) -> float:
        """When the first key came."""
        return next(iter(self.waiting.values())) if self.waiting else inf

    @property
    def ready_at(self) -> float:
        return since if (since := self.since) <= self._marked else since + self._linger

    def take(self, count: int) -> Indices:
        return self.remove(indices(list(islice(self.waiting, count))))

    def mark(self) -> float:
        self._marked = self._clock()
        return self._marked

    def passed(self, mark: float) -> bool:
        return self.since > mark


class PriorityQueue:
    """Serves the keys of positive priority in rounds, the highest first.

    `priorities` reads a whole table, so it is called only after `outdated` was set, and within `budget`
    unless someone waits at a mark.
    """

    def __init__(self, priorities: Callable[[], Array], clock: Clock, budget: TimeBudget) -> None:
        self._priorities, self._clock, self.budget = priorities, clock, budget
        self.outdated = False
        self._round = _NOTHING
        self._rounds = self._awaited = 0  # How many rounds have begun, and the last that a mark needs.

    @property
    def ready_at(self) -> float:
        if len(self._round) or self._awaited > self._rounds:
            return -inf
        return self.budget.ready_at if self.outdated else inf

    def take(self, count: int) -> Indices:
        if not len(self._round) and self.ready_at <= self._clock():
            self._begin_round()
        keys, self._round = self._round[:count], self._round[count:]
        return keys

    def mark(self) -> float:
        self._awaited = max(self._awaited, self._rounds + self.outdated)
        return self._awaited if self.outdated else self._rounds

    def passed(self, mark: float) -> bool:
        return self._rounds - bool(len(self._round)) >= mark

    def _begin_round(self) -> None:
        began, priorities = self._clock(), self._priorities()
        self._rounds += 1
        due = np.flatnonzero(priorities > 0)
        self.outdated = len(due) > ROUND and self._awaited < self._rounds
        if self.outdated:
            due = due[np.argpartition(priorities[due], -ROUND)[-ROUND:]]
        self._round = indices(due[np.argsort(-priorities[due].astype(float), kind="stable")])
        self.budget.spend_since(began)


class Passes:
    """Stands in a barrier for a job that is done elsewhere, in long passes."""

    ready_at = inf

    def __init__(self) -> None:
        self.reset(outdated=False)

    def reset(self, outdated: bool) -> None:
        self.outdated, self._begun, self._ended = outdated, 0, 0

    @property
    def pending(self) -> bool:
        return self.outdated or self._begun > self._ended

    def begin(self) -> None:
        self.outdated, self._begun = False, self._begun + 1

    def end(self) -> None:
        self._ended = self._begun

    def take(self, count: int) -> Indices:
        return _NOTHING

    def mark(self) -> float:
        return self._begun + self.outdated

    def passed(self, mark: float) -> bool:
        return self._ended >= mark


def chore(clock: Clock, budget: TimeBudget) -> PriorityQueue:
    """A queue for one recurring job, which has the key 0."""
    return PriorityQueue(lambda: np.ones(1), clock, budget)
