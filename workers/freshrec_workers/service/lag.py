"""Finds out whether any shard is behind, which expiry must know: it counts back from the newest event."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from freshrec.errors import FreshrecError
from freshrec.settings import Settings
from freshrec.topic import Topic
from freshrec_workers.store.sources import sources_behind
from freshrec_workers.store.store import Progress, Store

_GRACE = 1.0  # Seconds in which workers that keep up store what Kafka held when it was asked.


class LagCheck:
    """Asks Kafka on a thread of its own, so that an outage holds nothing up."""

    def __init__(self, settings: Settings, answered: Callable[[], None]) -> None:
        self._settings, self._answered = settings, answered
        self._thread = ThreadPoolExecutor(1, "lag")
        self._topic: Topic | None = None
        self._ends: Future[list[int] | None] | None = None
        self._deadline = 0.0
        self._drained: set[int] = set()  # The inboxes that were seen empty once the offsets were stored.

    def caught_up(self, store: Store, progress: Progress) -> bool | None:
        """Whether all that had been sent when the check began is stored. None means to call again."""
        if self._ends is None:
            self._ends, self._drained = self._thread.submit(self._ask), set()
            self._ends.add_done_callback(lambda _: self._answered())
        if not self._ends.done():
            return None
        if (ends := self._ends.result()) is not None:
            if all((progress.state(at).offset or 0) >= end for at, end in enumerate(ends)):
                self._drained.update(shard for shard, size in enumerate(progress.inboxes) if not size)
            if len(self._drained) == len(progress.inboxes):
                self._ends = None
                return not sources_behind(store)
            if time.monotonic() < self._deadline:
                return None
        self._ends = None
        return False

    def close(self) -> None:
        self._thread.submit(self._disconnect)
        self._thread.shutdown(wait=False)

    def _ask(self) -> list[int] | None:
        try:
            self._topic = self._topic or Topic(self._settings)
            return self._topic.end_offsets()
        except FreshrecError:
            self._disconnect()
            return None
        finally:
            self._deadline = time.monotonic() + _GRACE

    def _disconnect(self) -> None:
        if self._topic:
            self._topic.close()
        self._topic = None
