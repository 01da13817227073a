"""Lets one job at a time use the engine, and refuses queries that would only queue up."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from freshrec_workers.api.problems import OverloadedError

MOST_WAITING = 256  # Queries.
LONGEST_WAIT = 1.0  # Seconds.


class EngineLock:
    """Queries take it with `async with`, and run on the event loop, which spares them a change of thread.
    The follower takes it from its own thread. All are served in their order of arrival."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._lock = loop, asyncio.Lock()
        self._waiting = 0
        self.last_query = 0.0

    async def __aenter__(self) -> None:
        if self._waiting >= MOST_WAITING:
            raise OverloadedError
        self._waiting += 1
        try:
            async with asyncio.timeout(LONGEST_WAIT):
                await self._lock.acquire()
        except TimeoutError:
            raise OverloadedError from None
        finally:
            self._waiting -= 1
        try:
            # Other requests get their turn to arrive, so that they queue here, where they are counted.
            await asyncio.sleep(0)
        except asyncio.CancelledError:
            self._lock.release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self.last_query = time.monotonic()
        self._lock.release()

    @contextmanager
    def from_thread(self) -> Iterator[None]:
        asyncio.run_coroutine_threadsafe(self._lock.acquire(), self._loop).result()
        try:
            yield
        finally:
            self._loop.call_soon_threadsafe(self._lock.release)
