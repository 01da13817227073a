"""All that a request's handler can use."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from freshrec.query import Query
from freshrec.settings import Settings
from freshrec_workers.api.access import Keys
from freshrec_workers.api.batching import ListBatcher
from freshrec_workers.api.engine_queue import EngineQueue
from freshrec_workers.api.follower import Follower
from freshrec_workers.api.metrics import Metrics
from freshrec_workers.api.problems import RequestError
from freshrec_workers.api.reporter import Reporter
from freshrec_workers.api.sender import Sender
from freshrec_workers.data.ids import visitor_id
from freshrec_workers.engine.engine import Engine
from freshrec_workers.monitoring.observer import Observer


class Services:
    def __init__(self, settings: Settings, keys: Keys, address: str, demo: bool) -> None:
        self.settings, self.keys, self.demo = settings, keys, demo
        self.queue = EngineQueue(asyncio.get_running_loop())
        self.follower = Follower(settings, self.queue)
        self._batcher = ListBatcher(self.queue, self._engine, settings.k)
        self.metrics = Metrics(settings.prefix)
        self.reporter = Reporter(settings, self.follower, self.metrics, address)
        self.sender = Sender(settings, self.reporter)
        self.status = SharedCall(Observer(settings).look)
        self.metrics.gauge("age_seconds", "How far answers may be behind the events.", self.reporter.age)
        self.metrics.gauge("ready", "1 once the store is loaded.", lambda: self.follower.engine is not None)

    def ask(self, handler: Callable[[Engine, Any], Any], arguments: Any) -> Awaitable[Any]:
        """The handler's answer, once it has had its turn with the engine."""
        people = _people(arguments) if self.follower.lacks_users() else []
        if not people and isinstance(arguments, Query) and self._batcher.takes(arguments):
            return self._batcher.recommend(arguments)
        fetch = partial(self.follower.fetch, people) if people else None
        return self.queue.submit(lambda: handler(self._engine(), arguments), fetch)

    def _engine(self) -> Engine:
        if (engine := self.follower.engine) is None:
            raise RequestError(503, self.follower.waiting_for or "The server is starting; try again shortly")
        engine.hide_expired()
        return engine


def _people(arguments: Any) -> list[str]:
    """The user and the visitor that a query names, by the engine's ids."""
    user, visitor = getattr(arguments, "user", None), getattr(arguments, "visitor", None)
    return ([] if user is None else [str(user)]) + ([] if visitor is None else [visitor_id(str(visitor))])


class SharedCall:
    """A slow, blocking call that runs on a thread. All who ask at about the same time share one run."""

    def __init__(self, call: Callable[[], Any], seconds: float = 0.5) -> None:
        self._call, self._seconds = call, seconds
        self._run: asyncio.Future[Any] | None = None
        self._began = 0.0

    async def __call__(self) -> Any:
        if self._run is None or (self._run.done() and time.monotonic() > self._began + self._seconds):
            self._run, self._began = asyncio.ensure_future(asyncio.to_thread(self._call)), time.monotonic()
        return await asyncio.shield(self._run)
