"""Keeps a server's engine in step with the store, on a thread of its own."""

import gc
import logging
import threading
import time
from typing import Literal

from freshrec.connections import connect_redis, redis_errors
from freshrec.errors import FreshrecError
from freshrec.settings import Settings
from freshrec_workers.api.engine_lock import EngineLock
from freshrec_workers.data.budget import TimeBudget
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.warming import warm_up
from freshrec_workers.store.feed import apply_news, await_entries, read_news
from freshrec_workers.store.loading import load
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import DivergedError, NoStoreError, OldFormatError, Store

_BATCH_SECONDS = 0.005  # The pause after taking news in, so that busy feeds are read in batches.
_LOOK_SECONDS = 0.2  # Between two looks at a store that is quiet, absent or out of reach.
_IDLE_SECONDS = 0.05  # With no query for so long, the engine may use the time.

log = logging.getLogger(__name__)


class Follower:
    """`engine` is None until the first load. Whatever fails after that, it stays as it was.

    `seen_at` is the Unix time up to which the engine holds all that was stored, and `position` is the
    number of feed entries that this amounts to. `moved` is set whenever that number changes.
    """

    def __init__(self, settings: Settings, lock: EngineLock) -> None:
        self.engine: Engine | None = None
        self.state: Literal["loading", "serving", "waiting"] = "loading"
        self.waiting_for: str | None = None
        self.seen_at, self.position = 0.0, 0
        self.moved = threading.Event()
        self._settings, self._lock = settings, lock
        self._redis = connect_redis(settings)
        self._replica: Replica | None = None
        self._had_store, self._polished = False, False
        self._polish = TimeBudget(time.monotonic, share=0.2)
        self._expiry = TimeBudget(time.monotonic, share=0.001, pause=10.0)

    def run(self) -> None:
        warm_up(self._settings)
        while True:
            try:
                with redis_errors(self._settings):
                    self._step()
            except Exception as error:
                self._note_failure(error)
                time.sleep(_LOOK_SECONDS)

    def _step(self) -> None:
        replica = self._replica or self._load()
        began, position = time.time(), self.position
        if replica:
            self._follow(replica)
            position = sum(length for length, _ in replica.feeds.values())
        self.seen_at = began
        if (self.state, self.position) != ("serving", position):
            self.state, self.position, self.waiting_for = "serving", position, None
            self.moved.set()
        time.sleep(_BATCH_SECONDS if replica else _LOOK_SECONDS)
        if replica:
            self._maintain(replica)
            await_entries(replica, _LOOK_SECONDS if self._polished else _IDLE_SECONDS)

    def _load(self) -> Replica | None:
        try:
            store = Store(self._redis, self._settings)
        except NoStoreError as error:
            if self._had_store or isinstance(error, OldFormatError):
                raise
            self.engine = self.engine or Engine(self._settings)
            return None
        began, self.state, self.position = time.monotonic(), "loading", 0
        self._replica = load(store, self._settings)
        self._replica.engine.ranker.filter.attributes.prepare()  # Or the first filter would wait for it.
        self.engine, self._had_store = self._replica.engine, True
        gc.unfreeze()
        gc.collect()  # The engine before this one.
        gc.freeze()  # Or each full collection would walk every id, and stall the queries.
        log.info("Loaded %d users in %.1f s", len(self.engine.data.users), time.monotonic() - began)
        return self._replica

    def _follow(self, replica: Replica) -> None:
        """Redis is read before the lock is taken, so that a frozen one holds up no query."""
        progress = replica.store.progress()
        if progress.meta.rebuilds != replica.store.meta.rebuilds:
            raise DivergedError("A rebuild was asked for")
        if news := read_news(replica, progress):
            self._replica = None  # After a failure half-way, the store is loaded again.
            with self._lock.from_thread():
                apply_news(replica, news)
                replica.engine.dropped_tags.clear()
            self._replica, self._polished = replica, False

    def _maintain(self, replica: Replica) -> None:
        """Do what a worker does with its spare time."""
        began = time.monotonic()
        if self._expiry.ready:
            with self._lock.from_thread():
                replica.expire()
            self._expiry.spend_since(began)
        elif self._polish.ready and not self._polished and began > self._lock.last_query + _IDLE_SECONDS:
            with self._lock.from_thread():
                self._polished = not replica.engine.polish()
            self._polish.spend_since(began)

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, DivergedError):
            log.warning("%s. Loading the store again", str(error).partition(";")[0])
            self._replica = None
            return
        expected = isinstance(error, FreshrecError)
        reason = str(error) if expected else f"Following the store failed ({type(error).__name__})"
        if reason != self.waiting_for:
            log.warning("%s", reason, exc_info=not expected)
        self.state, self.waiting_for = "waiting", reason
