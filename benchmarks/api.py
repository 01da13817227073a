"""`freshrec serve` over real HTTP: answers for each CPU-second, their latency, and their freshness."""

import asyncio
import json
import multiprocessing
import time
from collections.abc import Iterator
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
from freshrec_workers.store.waiting import wait

_KEY = "a-key-for-the-benchmark"
_CONNECTIONS, _REQUESTS, _EVENTS = 32, 10_000, 200
_TARGET_RATE = 2000
_GROUPS = 100  # Of items. Each is a tag, and each user mostly keeps to one.


def measure(rig: Rig, users: int = 1_000_000, items: int = 200_000) -> Iterator[Figure]:
    filters = {
        "no filter": "",
        "a filter that passes half": f"&where=rank%3C{items // 2}",
        "a filter that passes a hundredth": "&tags=group7",
        "a filter that passes ten items": "&where=rank%3C10",
    }
    with rig.deployment(api_key=_KEY) as deployment:
        _fill(deployment, users, items)
        worker = deployment.start_worker()
        wait(deployment.settings)
        server = ServerProcess(deployment.settings).start()
        try:
            until(lambda: urllib3.request("GET", f"{server.url}/ready").status == 200)
            fresh = _event_to_answer(deployment, server, users)
            worker.stop()  # The load generator needs the other core.
            yield from _queries(server, users, filters, rig.repeats, f"{users:,} users, {items:,} items")
            yield fresh
            yield Figure("… a server's peak memory", mebibytes(peak_bytes(server)))
        finally:
            server.kill()


def _fill(deployment: Deployment, users: int, items: int) -> None:
    """Eight interactions a user on average, and at least one. Popularity has a long tail."""
    chance = np.random.default_rng(0)
    with Producer(deployment.settings) as producer:
        for item, rank in enumerate(chance.permutation(items).tolist()):
            producer.item(f"i{item}", tags=[f"group{item % _GROUPS}"], attributes={"rank": rank})
    who = np.concatenate([np.arange(users), (users * chance.random(7 * users) ** 2).astype(int)])
    who = chance.permutation(who)
    groups = np.where(chance.random(len(who)) < 0.8, who % _GROUPS, chance.integers(_GROUPS, size=len(who)))
    what = (items // _GROUPS * chance.random(len(who)) ** 3).astype(int) * _GROUPS + groups
    ids = [f"u{n}" for n in range(users)], [f"i{n}" for n in range(items)]
    deployment.load(History(who, what, np.full(len(who), 5.0), 1.6e9 + np.arange(len(who)), *ids))


def _queries(server: ServerProcess, users: int, filters: dict, repeats: int, size: str) -> Iterator[Figure]:
    chance, port = np.random.default_rng(1), server.settings.http_port

    def paths(more: str) -> list[str]:
        return [f"/v1/recommend?user=u{user}&k=10{more}" for user in chance.integers(users, size=_REQUESTS)]

    with _empty_server() as (empty_pid, empty_port):
        runs = [
            (_rate(server.started.pid, port, paths("")), _rate(empty_pid, empty_port, paths("")))
            for _ in range(repeats)
        ]
    ours, empty = zip(*runs, strict=True)
    yield Figure(
        f"{size}, generated: personal answers over HTTP for each server CPU-second",
        spread(ours),
        f"an empty handler {spread(empty)}",
        f"at least {_TARGET_RATE:,}",
        median(ours) >= _TARGET_RATE,
    )
    for name, more in filters.items():
        rate = _rate(server.started.pid, port, paths(more))
        took = [uvloop.run(_ask(port, paths(more), _TARGET_RATE / 2)) for _ in range(repeats)]
        p99 = [np.percentile(seconds, 99) * 1000 for seconds in took]
        yield Figure(
            f"… with {name}: answers for each CPU-second; p99 at {_TARGET_RATE // 2:,} a second, ms",
            f"{rate:,.0f}; {spread(p99, '.1f')}",
            target="under 10",
            met=median(p99) < 10,
        )


def _rate(pid: int, port: int, paths: list[str]) -> float:
    before = sum(psutil.Process(pid).cpu_times()[:2])
    uvloop.run(_ask(port, paths, np.inf))
    return len(paths) / (sum(psutil.Process(pid).cpu_times()[:2]) - before)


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
    work = "… from `POST /v1/events` until an answer shows the event: p50; p99, ms"
    return Figure(work, f"{p50:.0f}; {p99:.0f}", target="p50 within 50", met=p50 <= 50)
