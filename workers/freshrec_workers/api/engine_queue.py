"""Lets one job at a time use the engine, and refuses queries that would only queue up."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

from freshrec_workers.api.problems import OverloadedError

MOST_WAITING = 256  # Queries, of which a batch of lists is one.
LONGEST_WAIT = 1.0  # Seconds.

_SHORTEST_BATCH, _LONGEST_BATCH = 0.001, 0.25  # Seconds.


class _Job(NamedTuple):
    query: Callable[[], Any]
    prepare: Callable[[], None] | None
    answer: "asyncio.Future[Any]"
    deadline: float


class EngineQueue:
    """Queries run in order on the event loop, which spares them a change of thread. Between batches of them,
    the loop reads new requests, and the follower gets its turn."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._lock = loop, asyncio.Lock()
        self._jobs: deque[_Job] = deque()
        self._runner: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1)  # The loop's own may all be waiting for Kafka.
        self.last_query = 0.0

    def submit(
        self, query: Callable[[], Any], prepare: Callable[[], None] | None = None
    ) -> "asyncio.Future[Any]":
        """The query's answer. `prepare` runs just before it, on a thread, and so may wait for Redis."""
        if len(self._jobs) >= MOST_WAITING:
            raise OverloadedError
        self._jobs.append(_Job(query, prepare, self._loop.create_future(), time.monotonic() + LONGEST_WAIT))
        self._runner = self._runner or self._loop.create_task(self._run())
        return self._jobs[-1].answer

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """The engine, for another thread."""
        asyncio.run_coroutine_threadsafe(self._lock.acquire(), self._loop).result()
        try:
            yield
        finally:
            self._loop.call_soon_threadsafe(self._lock.release)

    def give_way(self) -> None:
        """Within `exclusive`, let the queries that are waiting have a batch."""

        async def queue_again() -> None:
            self._lock.release()
            await self._lock.acquire()

        asyncio.run_coroutine_threadsafe(queue_again(), self._loop).result()

    async def _run(self) -> None:
        """A batch may last as long as the loop has just spent on other work. Otherwise a flood of requests
        would have the server spend all its time on refusing them."""
        paused_at = time.monotonic()
        while self._jobs:
            async with self._lock:
                now = time.monotonic()
                until = now + min(max(now - paused_at, _SHORTEST_BATCH), _LONGEST_BATCH)
                while self._jobs and time.monotonic() < until:
                    await self._answer(self._jobs.popleft())
            self.last_query = paused_at = time.monotonic()
            if self._jobs:
                await asyncio.sleep(0)
        self._runner = None

    async def _answer(self, job: _Job) -> None:
        try:
            if time.monotonic() > job.deadline:
                raise OverloadedError
            if job.prepare:
                await self._loop.run_in_executor(self._thread, job.prepare)
            job.answer.set_result(job.query())
        except Exception as error:
            if not job.answer.done():  # A request is cancelled when the server stops.
                job.answer.set_exception(error)
