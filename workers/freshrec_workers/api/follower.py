"""Keeps a server's engine in step with the store, on a thread of its own."""

import gc
import logging
import threading
import time
from contextlib import suppress
from typing import Literal

import psutil

from freshrec.connections import connect_redis, redis_errors
from freshrec.errors import FreshrecError
from freshrec.settings import Settings
from freshrec_workers.api.engine_queue import EngineQueue
from freshrec_workers.data.budget import TimeBudget
from freshrec_workers.engine.compiling import compile_kernels, log_progress
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.warming import warm_up
from freshrec_workers.store.feed import apply_news, await_entries, read_news
from freshrec_workers.store.loading import load
from freshrec_workers.store.memory_limit import memory_limit
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import DivergedError, NoStoreError, OldFormatError, Store
from freshrec_workers.store.user_cache import UserCache

_BATCH_SECONDS = 0.005  # The pause after taking news in, so that busy feeds are read in batches.
_LOOK_SECONDS = 0.2  # Between two looks at a store that is quiet, absent or out of reach.
_IDLE_SECONDS = 0.05  # With no query for so long, the engine may use the time.
_IN_TOUCH_SECONDS = 2.0  # Redis must have answered this lately for a query to wait for it.
_ROOM_FOR_TWO = 0.4  # Of the memory limit. A smaller engine goes on answering while the next one loads.

log = logging.getLogger(__name__)


class Follower:
    """Once it has an engine, it keeps it whatever fails.

    `seen_at` is the Unix time up to which the engine holds all that was stored, and `position` is the
    number of feed entries that this amounts to. `moved` is set whenever that number changes.
    """

    def __init__(self, settings: Settings, queue: EngineQueue) -> None:
        self.state: Literal["loading", "serving", "waiting"] = "loading"
        self.waiting_for: str | None = None
        self.seen_at, self.position = 0.0, 0
        self.moved = threading.Event()
        self._settings, self._queue = settings, queue
        self._redis = connect_redis(settings)
        self._replica: Replica | None = None
        self._empty: Engine | None = None  # Answers until a worker has made the store.
        self._had_store = self._in_step = self._polished = False
        self._polish = TimeBudget(time.monotonic, share=0.2)
        self._expiry = TimeBudget(time.monotonic, share=0.001, pause=10.0)

    @property
    def engine(self) -> Engine | None:
        replica = self._replica
        return replica.engine if replica else self._empty

    def lacks_users(self) -> bool:
        """Whether the store has more users than fit in memory, and Redis can be asked for them."""
        replica = self._replica
        return bool(replica and not replica.has_everyone and time.time() < self.seen_at + _IN_TOUCH_SECONDS)

    def fetch(self, users: list[str]) -> None:
        """Read those of these users who are not in memory. The caller has the engine to itself."""
        with suppress(FreshrecError), redis_errors(self._settings):  # Without them, they count as strangers.
            if replica := self._replica:
                UserCache(replica).fetch(users)

    def run(self) -> None:
        compile_kernels(everything=True, progress=log_progress, memory=memory_limit(self._settings))
        warm_up(self._settings)
        while True:
            try:
                with redis_errors(self._settings):
                    self._step()
            except Exception as error:
                self._note_failure(error)
                time.sleep(_LOOK_SECONDS)

    def _step(self) -> None:
        if not self._in_step:
            self._load()
        replica = self._replica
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

    def _load(self) -> None:
        try:
            store = Store(self._redis, self._settings)
        except NoStoreError as error:
            if self._had_store or isinstance(error, OldFormatError):
                raise
            self._empty = self._empty or Engine(self._settings)
            return
        began, self.state, self.position = time.monotonic(), "loading", 0
        if (
            psutil.Process().memory_info().rss > _ROOM_FOR_TWO * memory_limit(self._settings)
            and self._replica
        ):
            self._replica = None
            _collect()
        replica = load(store, self._settings)
        replica.engine.ranker.filter.attributes.prepare()  # Or the first filter would wait for it.
        self._replica, self._empty, self._had_store, self._in_step = replica, None, True, True
        _collect()
        log.info("Loaded %d users in %.1f s", len(replica.data.users), time.monotonic() - began)

    def _follow(self, replica: Replica) -> None:
        """Redis is read before the engine is taken, so that a frozen one holds up no query."""
        progress = replica.store.progress()
        if progress.meta.rebuilds != replica.store.meta.rebuilds:
            raise DivergedError("A rebuild was asked for")
        if news := read_news(replica, progress):
            self._in_step = False  # After a failure half-way, the store is loaded again.
            with self._queue.exclusive():
                # Where queries fetch users, they change the engine, and so must wait for the end.
                apply_news(replica, news, self._queue.give_way if replica.has_everyone else None)
                replica.engine.dropped_tags.clear()
                UserCache(replica).trim()
            self._in_step, self._polished = True, False

    def _maintain(self, replica: Replica) -> None:
        """Do what a worker does with its spare time."""
        began = time.monotonic()
        if not replica.has_everyone:  # Queries bring users in too.
            with self._queue.exclusive():
                UserCache(replica).trim()
        if self._expiry.ready:
            with self._queue.exclusive():
                replica.expire()
            self._expiry.spend_since(began)
        elif self._polish.ready and not self._polished and began > self._queue.last_query + _IDLE_SECONDS:
            with self._queue.exclusive():
                self._polished = not replica.engine.polish()
            self._polish.spend_since(began)

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, DivergedError):
            log.warning("%s. Loading the store again", str(error).partition(";")[0])
            self._in_step = False
            return
        expected = isinstance(error, FreshrecError)
        reason = str(error) if expected else f"Following the store failed ({type(error).__name__})"
        if reason != self.waiting_for:
            log.warning("%s", reason, exc_info=not expected)
        self.state, self.waiting_for = "waiting", reason


def _collect() -> None:
    """Free an earlier engine, and spare later collections a walk over every id, which would stall queries."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
