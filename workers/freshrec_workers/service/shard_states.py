"""Keeps the held shards' states true: their counts, their barriers, and what made their lists and models."""

import time

from freshrec_workers.data.budget import TimeBudget
from freshrec_workers.service.counts import Counts
from freshrec_workers.service.scheduling.queues import Queue
from freshrec_workers.service.scheduling.scheduler import RefreshScheduler
from freshrec_workers.store import feed
from freshrec_workers.store.commit import Commit, ShardLease
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.writing import Writer

_COUNTING_SHARE = 0.002  # Of the time. Counting reads every user.
_RECENT_SECONDS = 30.0  # Between two notes of who was active last.


def lists_version(replica: Replica) -> str:
    """Stands for the settings and the events that fresh lists follow from."""
    return f"{replica.lists_digest}:{sum(length for length, _ in replica.feeds.values())}"


class ShardStates:
    def __init__(
        self,
        replica: Replica,
        lease: ShardLease,
        writer: Writer,
        scheduler: RefreshScheduler,
        counts: Counts,
        owner: str,
    ) -> None:
        self._replica, self._writer, self._scheduler = replica, writer, scheduler
        self._states = {shard: lease.states[shard] for shard in lease.shards}
        self._known: dict[str, object] = {}
        self._budget = TimeBudget(time.monotonic, _COUNTING_SHARE, pause=1.0)
        self._counts, self._counted_tick = counts, -1
        self._recent = TimeBudget(time.monotonic, _COUNTING_SHARE, pause=_RECENT_SECONDS)
        self._unsaved = [(queue, queue.mark()) for queue in scheduler.unsaved]
        # The lists of obsolete names are deleted as each user's are read back, and a stranger's written.
        read_back: list[Queue] = [*scheduler.unread, scheduler.popular, scheduler.cold_sweep]
        self._unread = [(queue, queue.mark()) for queue in read_back]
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
            self._tidy(commit, waited=passed)
        if self._unsaved and all(queue.passed(mark) for queue, mark in self._unsaved):
            self._unsaved = []
            self._writer.save_learned(commit)
            self._set("models", replica.models_digest)
        self._set("lists", lists_version(replica) if scheduler.idle else "")

    def _tidy(self, commit: Commit, waited: bool) -> None:
        began, scheduler = time.monotonic(), self._scheduler
        for shard, state in self._states.items():
            feed.trim(self._replica.store, commit, shard, state)
        self._writer.save_learned(commit)
        if self.obsolete_names and all(queue.passed(mark) for queue, mark in self._unread):
            self.obsolete_names.clear()
            self._set("named_lists", self._names)
        if self._counted_tick != scheduler.tick and self._counts.known:
            self._counted_tick = scheduler.tick
            self._count()
            if self._recent.ready or waited:
                self._writer.save_recent(commit)
                self._recent.spend_since(began)
        self._budget.spend_since(began)

    def _count(self) -> None:
        for field, counts in self._counts.by_shard().items():
            for shard, state in self._states.items():
                setattr(state, field, int(counts[shard]))

    def _set(self, field: str, value: object) -> bool:
        """Say whether the value is new."""
        if new := self._known.get(field) != value:
            self._known[field] = value
            for state in self._states.values():
                setattr(state, field, value)
        return new
