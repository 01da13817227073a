"""`Reader` for asyncio."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from freshrec.awaitable import AsyncClient, Result, awaitable
from freshrec.errors import UnreachableError
from freshrec.reader import Reader
from freshrec.settings import Settings

_THREADS = 16


class AsyncReader(AsyncClient):
    """Has the methods of `Reader`, to be awaited. It belongs to no one event loop."""

    def __init__(self, settings: Settings | None = None, *, timeout: float = 2.0, **flags: Any) -> None:
        super().__init__(_THREADS, "freshrec-reader")
        self._reader, self._timeout = Reader(settings, timeout=timeout, **flags), timeout
        self.settings = self._reader.settings

    top = awaitable(Reader.top)
    top_many = awaitable(Reader.top_many)
    named = awaitable(Reader.named)
    similar = awaitable(Reader.similar)
    popular = awaitable(Reader.popular)
    recommend = awaitable(Reader.recommend)
    audience = awaitable(Reader.audience)

    async def close(self) -> None:
        await super().close()
        self._reader.close()

    def _start(self, call: Callable[[Reader], Result]) -> "asyncio.Future[Result]":
        deadline = time.monotonic() + self._timeout

        def run() -> Result:
            if time.monotonic() > deadline:  # Or each call would wait out the time-outs of all before it.
                raise UnreachableError(
                    f"earlier calls got no answer within {self._timeout:g} s; see `freshrec status`"
                )
            return call(self._reader)

        return self._submit(run)
