"""`Producer` for asyncio."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from freshrec.awaitable import AsyncClient, Result, awaitable
from freshrec.errors import FreshrecError
from freshrec.events import Event
from freshrec.producer import Producer
from freshrec.settings import Settings
from freshrec.settings.sources import given_or_loaded

_RETRY_SECONDS = 1.0  # For so long after a failure to connect, calls fail with it rather than queue up.


class AsyncProducer(AsyncClient):
    """Has the methods of `Producer`, to be awaited. It connects on first use.

    One thread sends, so events keep the order of the calls. Waiting for Kafka happens on other threads.
    """

    def __init__(self, settings: Settings | None = None, *, timeout: float = 15.0, **flags: Any) -> None:
        super().__init__(1, "freshrec-producer")
        self.settings = given_or_loaded(settings, flags)
        self._timeout = timeout
        self._producer: Producer | None = None
        self._failure: FreshrecError | None = None
        self._failed_at = 0.0

    rate = awaitable(Producer.rate)
    shown = awaitable(Producer.shown)
    merge = awaitable(Producer.merge)
    dismiss = awaitable(Producer.dismiss)
    delete = awaitable(Producer.delete)
    erase = awaitable(Producer.erase)
    item = awaitable(Producer.item)
    remove = awaitable(Producer.remove)
    user = awaitable(Producer.user)
    send = awaitable(Producer.send)

    async def deliver(self, events: Iterable[Event | Mapping[str, Any]]) -> None:
        """Send these events and wait until Kafka has them. If one is invalid, none is sent."""
        await asyncio.to_thread(await self._start(lambda producer: producer._start_delivery(events)))

    async def flush(self) -> None:
        """Wait until Kafka has every event sent so far. Each failure is raised once."""
        await asyncio.to_thread(await self._start(lambda producer: producer.flush))

    async def close(self) -> None:
        await super().close()
        if self._producer:
            await asyncio.to_thread(self._producer.close)

    def _start(self, call: Callable[[Producer], Result]) -> "asyncio.Future[Result]":
        return self._submit(lambda: call(self._connected()))

    def _connected(self) -> Producer:
        if self._producer is None:
            if self._failure and time.monotonic() < self._failed_at + _RETRY_SECONDS:
                raise type(self._failure)(*self._failure.args)
            try:
                self._producer = Producer(self.settings, timeout=self._timeout)
            except FreshrecError as error:
                self._failure, self._failed_at = error, time.monotonic()
                raise
        return self._producer
