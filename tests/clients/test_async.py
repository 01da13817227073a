import asyncio
import inspect
import json
import socket

import pytest
from fastapi import FastAPI

from freshrec import AsyncProducer, AsyncReader, InvalidEventError, Producer, Reader, UnreachableError
from freshrec.errors import FreshrecError
from tests.live import records


@pytest.mark.parametrize(("client", "twin"), [(Reader, AsyncReader), (Producer, AsyncProducer)])
def test_a_twin_has_the_same_methods(client, twin):
    for name in [name for name in vars(client) if not name.startswith("_")]:
        assert inspect.iscoroutinefunction(getattr(twin, name))
        assert inspect.signature(getattr(twin, name)) == inspect.signature(getattr(client, name))


def test_events_keep_the_order_of_the_calls(settings):
    async def send():
        async with AsyncProducer(settings) as producer:
            await asyncio.gather(*(producer.rate("a", n) for n in range(300)))
            with pytest.raises(InvalidEventError):
                await producer.deliver([{"user": "a", "item": "lost"}, {"user": "a"}])

    asyncio.run(send())
    assert [json.loads(record.value)["item"] for record in records(settings)] == list(map(str, range(300)))


def test_a_fastapi_route_returns_a_list_as_it_is(settings, redis_client):
    redis_client.set(f"{settings.prefix}:top:42", '{"items":["x"],"scores":[1.5]}')
    app, reader, sent = FastAPI(), AsyncReader(settings), []

    @app.get("/")
    async def home():
        return await reader.top("42")

    async def note(message):
        sent.append(message)

    asyncio.run(
        app({"type": "http", "method": "GET", "path": "/", "query_string": b"", "headers": []}, None, note)
    )
    assert json.loads(sent[-1]["body"])["items"] == ["x"]


def test_calls_do_not_queue_up_behind_a_silent_redis():
    async def ask(port):
        async with AsyncReader(redis=f"redis://127.0.0.1:{port}/0", timeout=0.2) as reader:
            return await asyncio.gather(*(reader.top(n) for n in range(200)), return_exceptions=True)

    with socket.create_server(("127.0.0.1", 0)) as silent:
        failures = asyncio.run(ask(silent.getsockname()[1]))
    assert all(isinstance(failure, UnreachableError) for failure in failures)
    assert sum("earlier calls" in str(failure) for failure in failures) > 100


@pytest.mark.parametrize(("kind", "method"), [(AsyncReader, "top"), (AsyncProducer, "erase")])
def test_a_closed_client_says_so(settings, kind, method):
    async def use_after_closing():
        async with kind(settings) as client:
            pass
        await getattr(client, method)("42")

    with pytest.raises(FreshrecError, match=f"this {kind.__name__} is closed; make a new one"):
        asyncio.run(use_after_closing())
