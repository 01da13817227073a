"""Waits until the workers have dealt with every event sent so far."""

import time
from collections.abc import Callable

from freshrec.connections import connect_redis, redis_errors
from freshrec.errors import FreshrecError
from freshrec.settings import Settings
from freshrec.topic import NoTopicError, Topic
from freshrec_workers.store.reports import Reports
from freshrec_workers.store.sources import source_ends, source_statuses
from freshrec_workers.store.store import DivergedError, NoStoreError, OldFormatError, Progress, Store


class WaitTimeoutError(FreshrecError, TimeoutError):
    pass


def wait(
    settings: Settings,
    idle: bool = False,
    timeout: float | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> None:
    """Return once all events sent before are stored, their users' lists are out, and hidden items are in
    no list; with `idle`, once every other due list is out too. `on_progress` is told the events left."""
    waiter = _Waiter(settings, timeout, on_progress or (lambda left: None))
    with redis_errors(settings), connect_redis(settings) as redis:
        while True:
            try:
                return waiter.pass_barriers(Store(redis, settings), idle)
            except OldFormatError:
                waiter.pause("no worker has migrated the store from freshrec 0.1")
            except NoStoreError:
                waiter.pause("no worker has started")
            except DivergedError:
                waiter.pause("the workers are loading the store again")


class _Waiter:
    def __init__(self, settings: Settings, timeout: float | None, on_progress: Callable[[int], None]) -> None:
        self._settings, self._timeout, self._on_progress = settings, timeout, on_progress
        self._began = time.monotonic()
        self._ends = self._end_offsets()

    def pass_barriers(self, store: Store, idle: bool) -> None:
        if sources := source_ends(self._settings, store):
            while left := sum(source.lag or 0 for source in source_statuses(store, sources)):
                self._on_progress(left)
                self.pause(f"{left:,} records of sources are not read yet")
            self._ends = self._end_offsets()  # The topic has their events by now.
        ends = self._ends
        while left := _events_left(store.progress(), ends):
            self._on_progress(left)
            self.pause(f"{left:,} events are not stored yet")
        self._on_progress(0)
        # The first barrier empties the inboxes, and the second has every worker act on what that brought.
        for _ in range(2):
            progress = self._pass(store, "lists", ends)
        # A merge goes on to the visitor's shard, whose answer comes back to the user's.
        for _ in range(2 if any(state.messages for state in progress.states.values()) else 0):
            self._pass(store, "lists", ends)
        # The lists of one idle round can make other workers' lists due.
        for _ in range(2 if idle else 0):
            self._pass(store, "idle", ends)
        if store.meta.recovering or store.has_failed_over():
            raise DivergedError("A primary of the Redis Cluster has been replaced")
        position = sum(state.feed_length for state in store.progress().states.values())
        servers = Reports(store.redis, self._settings.prefix).read_servers
        while any(server.state != "waiting" and server.position < position for server in servers()):
            self.pause("the lists are out, but a server has not caught up")

    def _end_offsets(self) -> list[int]:
        with Topic(self._settings) as topic:
            try:
                # The committed offset stops at an open transaction, and would miss the records behind it.
                return topic.end_offsets(committed=False)
            except NoTopicError:
                return []

    def _pass(self, store: Store, kind: str, ends: list[int]) -> Progress:
        field = "barrier" if kind == "lists" else "idle_barrier"
        barrier = store.redis.hincrby(store.keys.barriers, kind)
        store.wake_workers()
        while True:
            progress = store.progress()
            if getattr(progress, field) < barrier or _events_left(progress, ends):
                raise DivergedError("Redis went back in time")
            if all(getattr(progress.state(shard), field) >= barrier for shard in range(store.meta.shards)):
                return progress
            self.pause("the events are stored, but some lists are not out yet")

    def pause(self, situation: str) -> None:
        waited = time.monotonic() - self._began
        if self._timeout is not None and waited > self._timeout:
            raise WaitTimeoutError(f"After {self._timeout:g} s, {situation}; see `freshrec status`")
        time.sleep(min(0.002 + waited / 20, 0.1))


def _events_left(progress: Progress, ends: list[int]) -> int:
    return sum(max(end - (progress.state(partition).offset or 0), 0) for partition, end in enumerate(ends))
