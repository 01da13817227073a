"""Gives a client an asynchronous twin, which runs the client's own methods on threads of its own."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class AsyncClient:
    async def close(self) -> None:
        raise NotImplementedError

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _start(self, call: Callable[[Any], Result]) -> "asyncio.Future[Result]":
        """Have a thread pass the blocking client to `call`."""
        raise NotImplementedError


def awaitable(
    method: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Concatenate[AsyncClient, Arguments], Coroutine[Any, Any, Result]]:
    """The method of an `AsyncClient` that does what this one does."""

    @wraps(method)
    async def twin(self: AsyncClient, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return await self._start(lambda client: method(client, *arguments, **keywords))

    return twin
