"""`freshrec serve` over real HTTP: answers for each CPU-second, their latency, and their freshness."""

import asyncio
import json
import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median

import numpy as np
import psutil
import urllib3
import uvloop
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from benchmarks.figures import Figure, mebibytes, spread
from benchmarks.rig import Deployment, Rig, peak_bytes, until
from freshrec import Producer, Reader
from freshrec_workers.api.server import http_server, listen
from freshrec_workers.evaluation.history import History
from freshrec_workers.local.servers import ServerProcess

_KEY = "a-key-for-the-benchmark"
_CONNECTIONS, _REQUESTS, _PACED_REQUESTS, _EVENTS = 32, 10_000, 3000, 100
_TARGET_RATE = 2000
_VISIT = 2000  # Events of all users while one visit lasts.
_GROUPS = 100  # Of items. Each is a tag, and each user mostly keeps to one.


def measure(rig: Rig, users: int = 1_000_000, items: int = 200_000) -> Iterator[Figure]:
    """The server starts once all events are stored. It does not read the lists that the worker still owes."""
    filters = {
        "no filter": lambda n: "",
        "a filter that passes half": lambda n: f"&where=rank%3C{items // 2}",
        "a filter that passes half, and is new each time": lambda n: f"&where=rank%3C{items // 2}.{n}",
        "a filter that passes a hundredth, one of 100": lambda n: f"&tags=group{n % _GROUPS}",
        "a filter that passes ten items": lambda n: "&where=rank%3C10",
    }
    with rig.deployment(api_key=_KEY) as deployment:
        worker = deployment.start_worker()
        _fill(deployment, users, items)
        deployment.wait_until_stored(worker)
        server = ServerProcess(deployment.settings).start()
        try:
            until(lambda: server.require_running() or server.answers())
            fresh = _event_to_answer(deployment, server, users)
            worker.kill()  # The load generator needs the other core.
            yield from _queries(server, users, filters, rig.repeats, f"{users:,} users, {items:,} items")
            yield fresh
            yield Figure("… a server's peak memory", mebibytes(peak_bytes(server)))
        finally:
            server.kill()


def _fill(deployment: Deployment, users: int, items: int) -> None:
    """Eight interactions a user on average, and at least one, in one visit. Popularity has a long tail."""
    chance = np.random.default_rng(0)
    with Producer(deployment.settings) as producer:
        for item, rank in enumerate(chance.permutation(items).tolist()):
            producer.item(f"i{item}", tags=[f"group{item % _GROUPS}"], attributes={"rank": rank})
    who = np.concatenate([np.arange(users), (users * chance.random(7 * users) ** 2).astype(int)])
    who = who[np.argsort(len(who) * chance.random(users)[who] + _VISIT * chance.random(len(who)))]
    groups = np.where(chance.random(len(who)) < 0.8, who % _GROUPS, chance.integers(_GROUPS, size=len(who)))
    what = (items // _GROUPS * chance.random(len(who)) ** 3).astype(int) * _GROUPS + groups
    ids = [f"u{n}" for n in range(users)], [f"i{n}" for n in range(items)]
    deployment.load(History(who, what, np.full(len(who), 5.0), 1.6e9 + np.arange(len(who)), *ids))


def _queries(server: ServerProcess, users: int, filters: dict, repeats: int, size: str) -> Iterator[Figure]:
    chance, pid, port = np.random.default_rng(1), server.started.pid, server.settings.http_port

    def paths(more: Callable[[int], str] = lambda n: "", count: int = _REQUESTS) -> list[str]:
        drawn = enumerate(chance.integers(users, size=count))
        return [f"/v1/recommend?user=u{user}&k=10{more(n)}" for n, user in drawn]

    with _empty_server() as (empty_pid, empty_port):
        runs = [
            (_run(pid, port, paths())[0], _run(empty_pid, empty_port, paths())[0]) for _ in range(repeats)
        ]
    ours, empty = zip(*runs, strict=True)
    yield Figure(
        f"{size}, generated: personal answers over HTTP for each server CPU-second, at full load "
        f"from {_CONNECTIONS} connections",
        spread(ours),
        f"an empty handler {spread(empty)}",
        f"at least {_TARGET_RATE:,}",
        median(ours) >= _TARGET_RATE,
    )
    for name, more in filters.items():
        full, _ = _run(pid, port, paths(more, _PACED_REQUESTS))
        paced = [_run(pid, port, paths(more, _PACED_REQUESTS), _TARGET_RATE / 2) for _ in range(repeats)]
        rates, p99 = zip(*paced, strict=True)
        yield Figure(
            f"… with {name}: answers for each CPU-second at full load; "
            f"the same at {_TARGET_RATE // 2:,} a second; p99 there, ms",
            f"{full:,.0f}; {median(rates):,.0f}; {spread(p99, '.1f')}",
            target="p99 under 10",
            met=median(p99) < 10,
        )


def _run(pid: int, port: int, paths: list[str], rate: float = np.inf) -> tuple[float, float]:
    """The answers for each of the server's CPU-seconds, and their p99 in milliseconds."""
    before = sum(psutil.Process(pid).cpu_times()[:2])
    took = uvloop.run(_ask(port, paths, rate))
    spent = sum(psutil.Process(pid).cpu_times()[:2]) - before
    return len(paths) / spent, np.percentile(took, 99) * 1000


async def _ask(port: int, paths: list[str], rate: float) -> list[float]:
    """Each answer's seconds, counted from when its request was due, so that a stall cannot hide."""
    connections = [await asyncio.open_connection("127.0.0.1", port) for _ in range(_CONNECTIONS)]
    gaps = np.random.default_rng(2).exponential(1 / rate, len(paths))
    requests, took = zip(paths, (time.perf_counter() + gaps.cumsum()).tolist(), strict=True), []

    async def client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        for path, due in requests:
            if (early := due - time.perf_counter()) > 0:
                await asyncio.sleep(early)
            began = min(due, time.perf_counter())
            writer.write(f"GET {path} HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer {_KEY}\r\n\r\n".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
            took.append(time.perf_counter() - began)
            if not head.startswith(b"HTTP/1.1 200") or (body and not json.loads(body)["items"]):
                raise RuntimeError(f"{path} was answered with {body!r}")
        writer.close()

    await asyncio.gather(*(client(*connection) for connection in connections))
    return took


@contextmanager
def _empty_server() -> Iterator[tuple[int, int]]:
    """The same framework and server, with a handler that does nothing. Gives its pid and port."""
    with listen("127.0.0.1", 0) as listening:
        process = multiprocessing.get_context("spawn").Process(target=_serve_nothing, args=[listening])
        process.start()
        try:
            port = listening.getsockname()[1]
            uvloop.run(_ask(port, ["/v1/recommend"] * 100, np.inf))
            yield process.pid, port
        finally:
            process.kill()


def _serve_nothing(listening) -> None:
    async def nothing(request) -> Response:
        return Response()

    uvloop.run(http_server(Starlette(routes=[Route("/v1/recommend", nothing)])).serve([listening]))


def _event_to_answer(deployment: Deployment, server: ServerProcess, users: int) -> Figure:
    """A user takes the first item of their list, and the clock runs until the list no longer has it."""
    took, headers = [], {"Authorization": f"Bearer {_KEY}"}
    with Reader(deployment.settings, api=server.url) as reader:
        for number in np.random.default_rng(3).choice(users, _EVENTS + 1, replace=False):
            event = {"user": f"u{number}", "item": reader.recommend(f"u{number}").items[0]}
            began = time.perf_counter()
            if urllib3.request("POST", f"{server.url}/v1/events", json=event, headers=headers).status != 202:
                raise RuntimeError("An event was refused")
            while reader.recommend(event["user"], among=[event["item"]], exclude_seen=True).items:
                time.sleep(0.001)
            took.append(time.perf_counter() - began)
            time.sleep(0.05)
    p50, p99 = np.percentile(took[1:], [50, 99]) * 1000  # The first one waits for a connection to Kafka.
    work = "… from `POST /v1/events` until an answer shows it, with the worker busy: p50; p99, ms"
    return Figure(work, f"{p50:.0f}; {p99:.0f}", target="p50 within 50", met=p50 <= 50)
