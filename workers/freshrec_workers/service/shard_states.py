"""Keeps the held shards' states true: their counts, their barriers, and what made their lists and models."""

import time

import numpy as np

from freshrec_workers.data.arrays import Array
from freshrec_workers.data.budget import TimeBudget
from freshrec_workers.data.ids import is_visitor
from freshrec_workers.service.scheduling.scheduler import RefreshScheduler
from freshrec_workers.store import feed
from freshrec_workers.store.commit import Commit, ShardLease
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.writing import Writer

_COUNTING_SHARE = 0.002  # Of the time. Counting reads every user.


def lists_version(replica: Replica) -> str:
    """Stands for the settings and the events that fresh lists follow from."""
    return f"{replica.lists_digest}:{sum(length for length, _ in replica.feeds.values())}"


class ShardStates:
    def __init__(
        self, replica: Replica, lease: ShardLease, writer: Writer, scheduler: RefreshScheduler, owner: str
    ) -> None:
        self._replica, self._writer, self._scheduler = replica, writer, scheduler
        self._states = {shard: lease.states[shard] for shard in lease.shards}
        self._known: dict[str, object] = {}
        self._budget = TimeBudget(time.monotonic, _COUNTING_SHARE, pause=1.0)
        self._counted_tick = -1
        self._numbers, self._visitors = np.zeros(0, np.int64), np.zeros(0, np.bool_)
        self._unsaved = [(queue, queue.mark()) for queue in scheduler.unsaved]
        # The lists of obsolete names are deleted as each user's are read back, and a stranger's written.
        self._unread = [(queue, queue.mark()) for queue in (*scheduler.unread, scheduler.popular)]
        for state in lease.states.values():
            state.owner = owner
        self._names = sorted(replica.engine.settings.named_queries)
        published = {name for state in self._states.values() for name in state.named_lists}
        self.obsolete_names = published.difference(self._names)
        self._set("named_lists", sorted(published.union(self._names)))

    def update(self, commit: Commit) -> None:
        """Bring the states up to what will be true once this commit is written."""
        scheduler, replica = self._scheduler, self._replica
        passed = self._set("barrier", scheduler.barriers.passed)
        passed |= self._set("idle_barrier", scheduler.idle_barriers.passed)
        if passed or self._budget.ready:
            self._tidy(commit)
        if self._unsaved and all(queue.passed(mark) for queue, mark in self._unsaved):
            self._unsaved = []
            self._writer.save_learned(commit)
            self._set("models", replica.models_digest)
        self._set("lists", lists_version(replica) if scheduler.idle else "")

    def _tidy(self, commit: Commit) -> None:
        began, scheduler = time.monotonic(), self._scheduler
        for shard, state in self._states.items():
            feed.trim(self._replica.store, commit, shard, state)
        self._writer.save_learned(commit)
        if self.obsolete_names and all(queue.passed(mark) for queue, mark in self._unread):
            self.obsolete_names.clear()
            self._set("named_lists", self._names)
        if self._counted_tick != scheduler.tick:
            self._counted_tick = scheduler.tick
            self._count()
        self._budget.spend_since(began)

    def _count(self) -> None:
        """Users, visitors and items count if they have an entry or a description."""
        replica, data = self._replica, self._replica.data
        users, items = data.rows.users[: len(data.users)], data.rows.items[: len(data.items)]
        people = (users["size"] > 0) | data.user_descriptions.given.values[: len(users)]
        visitors = self._find_visitors()
        for field, shards, weights in (
            ("users", replica.user_shards, people & ~visitors),
            ("visitors", replica.user_shards, people & visitors),
            ("ratings", replica.user_shards, users["rated"]),
            ("interactions", replica.user_shards, users["size"] - users["rated"]),
            (
                "items",
                replica.item_shards,
                (items["size"] > 0) | data.item_descriptions.given.values[: len(items)],
            ),
        ):
            # Shifted by one, as a retired index has the shard -1.
            counts = np.bincount(shards.values[: len(weights)] + 1, weights, replica.store.meta.shards + 1)
            for shard, state in self._states.items():
                setattr(state, field, int(counts[shard + 1]))

    def _find_visitors(self) -> Array:
        """Whether each index is a visitor's. Ids are slow to read, so only those with a new number are."""
        ids = self._replica.data.users.ids
        numbers, more = self._replica.numbers.values[: len(ids)].copy(), (0, len(ids) - len(self._numbers))
        new = np.flatnonzero(numbers != np.pad(self._numbers, more, constant_values=-1))
        self._numbers, self._visitors = numbers, np.pad(self._visitors, more)
        self._visitors[new] = [is_visitor(ids[user]) for user in new.tolist()]
        return self._visitors

    def _set(self, field: str, value: object) -> bool:
        """Say whether the value is new."""
        if new := self._known.get(field) != value:
            self._known[field] = value
            for state in self._states.values():
                setattr(state, field, value)
        return new
