"""Waits until the workers have dealt with every event sent so far."""

import time
from collections.abc import Callable

from freshrec.connections import connect_redis, redis_errors
from freshrec.errors import FreshrecError
from freshrec.settings import Settings
from freshrec.topic import NoTopicError, Topic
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
    waiter = _Waiter(timeout, on_progress or (lambda left: None))
    with Topic(settings) as topic:
        try:
            # Before any open transaction is not far enough: later records wait behind it.
            ends = topic.end_offsets(committed=False)
        except NoTopicError:
            ends = []
    with redis_errors(settings), connect_redis(settings) as redis:
        while True:
            try:
                return waiter.pass_barriers(Store(redis, settings), ends, idle)
            except OldFormatError:
                waiter.pause("no worker has migrated the store from freshrec 0.1")
            except (NoStoreError, DivergedError):
                waiter.pause("no worker has started")


class _Waiter:
    def __init__(self, timeout: float | None, on_progress: Callable[[int], None]) -> None:
        self._timeout, self._on_progress = timeout, on_progress
        self._began = time.monotonic()

    def pass_barriers(self, store: Store, ends: list[int], idle: bool) -> None:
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
