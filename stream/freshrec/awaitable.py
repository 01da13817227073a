"""Gives a client an asynchronous twin, which runs the client's own methods on threads of its own."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from freshrec.errors import FreshrecError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class AsyncClient:
    def __init__(self, threads: int, thread_name: str) -> None:
        self._threads = ThreadPoolExecutor(threads, thread_name)

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _start(self, call: Callable[[Any], Result]) -> "asyncio.Future[Result]":
        """Have a thread pass the blocking client to `call`."""
        raise NotImplementedError

    def _submit(self, work: Callable[[], Result]) -> "asyncio.Future[Result]":
        try:
            return asyncio.wrap_future(self._threads.submit(work))
        except RuntimeError:
            raise FreshrecError(f"this {type(self).__name__} is closed; make a new one") from None


def awaitable(
    method: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Concatenate[AsyncClient, Arguments], Coroutine[Any, Any, Result]]:
    """The method of an `AsyncClient` that does what this one does."""

    @wraps(method)
    async def twin(self: AsyncClient, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return await self._start(lambda client: method(client, *arguments, **keywords))

    return twin
