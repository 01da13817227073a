"""Keeps the held shards' states true: what is published, what is counted, and what `wait` is waiting for."""

import time
from collections import deque
from dataclasses import dataclass

import numpy as np

from freshrec_workers.engine.due import Due
from freshrec_workers.service.refresher import Refresher
from freshrec_workers.store import feed
from freshrec_workers.store.commit import Commit, ShardLease
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import Progress
from freshrec_workers.store.writing import Writer


@dataclass
class _Barrier:
    """A call of `wait`, and what was outstanding when this worker saw it."""

    number: int
    tick: int
    hides: int


class Bookkeeping:
    def __init__(
        self, replica: Replica, holding: ShardLease, due: Due, writer: Writer, refresher: Refresher
    ) -> None:
        self._replica, self._due, self._writer, self._refresher = replica, due, writer, refresher
        self._states = {shard: holding.states[shard] for shard in holding.shards}
        self._barriers: deque[_Barrier] = deque()
        self._idle_barriers: deque[_Barrier] = deque()
        self._seen = [
            min((state.barrier for state in self._states.values()), default=0),
            min((state.idle_barrier for state in self._states.values()), default=0),
        ]
        self._taken_at = due.tick
        self._rewriting = True
        self._counted_tick, self._chores_at = -1, 0.0
        self._flags: tuple[str, int | None] | None = None

    @property
    def hurry(self) -> bool:
        """Whether someone is waiting for the background work."""
        return bool(self._idle_barriers)

    def note_barriers(self, progress: Progress) -> None:
        """Call once everything that the inboxes and feeds held at this instant is applied."""
        asked = (self._barriers, progress.barrier), (self._idle_barriers, progress.idle_barrier)
        for kind, (waiting, number) in enumerate(asked):
            if number != self._seen[kind]:
                self._seen[kind] = number
                if waiting is self._idle_barriers:
                    self._due.neighbours.unsettle()
                waiting.append(_Barrier(number, self._due.tick, self._refresher.sweep.requests))

    def update(self, commit: Commit) -> None:
        """Bring the states up to what will be true once this commit is written."""
        due, refresher, sweep = self._due, self._refresher, self._refresher.sweep
        waiting = len(self._barriers) + len(self._idle_barriers)
        while self._barriers and self._published(self._barriers[0]):
            self._set("barrier", self._barriers.popleft().number)
        while self._idle_barriers and refresher.settled(self._idle_barriers[0].tick):
            self._set("idle_barrier", self._idle_barriers.popleft().number)
        passed = len(self._barriers) + len(self._idle_barriers) < waiting
        if passed:
            refresher.popular(commit, now=True)
        if passed or time.monotonic() > self._chores_at:
            self._chores(commit)
        if self._rewriting and all(lane.settled(self._taken_at) for lane in refresher.unsaved):
            self._rewriting = False
            self._writer.save_learned(commit)
            self._set("models", self._replica.models_digest)
        lists = self._replica.lists_digest if refresher.settled(due.tick) else ""
        flags = lists, sweep.digest if sweep.clean else None
        if flags != self._flags:
            self._flags = flags
            self._set("lists", flags[0])
            self._set("swept", flags[1])

    def _published(self, barrier: _Barrier) -> bool:
        sweep = self._refresher.sweep
        if barrier.hides > sweep.served:
            barrier.tick = self._due.tick  # A list that patching cannot fill joins the queue.
            return False
        # Neighbourhoods are waited for too, unless later events keep the worker from them.
        regrouped = self._due.tick > barrier.tick or not self._due.regrouping.waiting
        return self._due.own.settled(barrier.tick) and regrouped

    def _chores(self, commit: Commit) -> None:
        began = time.monotonic()
        for shard, state in self._states.items():
            feed.trim(self._replica.store, commit, shard, state)
        self._writer.save_learned(commit)
        if self._counted_tick != self._due.tick:
            self._counted_tick = self._due.tick
            self._count()
        # Counting reads every user, so it may take only a small share of the time.
        self._chores_at = began + max(1.0, 500 * (time.monotonic() - began))

    def _count(self) -> None:
        """Users and items count if they have an entry or a description."""
        replica, data = self._replica, self._replica.data
        tables = (
            ("users", replica.user_shards, data.rows.users, data.user_descriptions, len(data.users)),
            ("items", replica.item_shards, data.rows.items, data.item_descriptions, len(data.items)),
        )
        for name, shard_column, lines, descriptions, size in tables:
            shards = shard_column.values[:size] + 1  # An erased user's is -1.
            counted = {name: (lines["size"][:size] > 0) | descriptions.given.values[:size]}
            if name == "users":
                counted["ratings"] = lines["rated"][:size]
            for field, weights in counted.items():
                counts = np.bincount(shards, weights, replica.store.meta.shards + 1)
                for shard, state in self._states.items():
                    setattr(state, field, int(counts[shard + 1]))

    def _set(self, field: str, value: object) -> None:
        for state in self._states.values():
            setattr(state, field, value)
