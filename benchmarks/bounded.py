"""A store that is larger than `worker_memory`: its cost, and the quality of its lists."""

import json
import time
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import read_set
from benchmarks.figures import Figure, mebibytes
from benchmarks.generated import generated
from benchmarks.latency import percentiles
from benchmarks.rig import Deployment, Rig, cpu_seconds, peak_bytes, timed
from freshrec import Producer
from freshrec.events import to_event
from freshrec.query import Query
from freshrec.settings.worker import bytes_in
from freshrec.topic import ensure_topic
from freshrec_workers.engine import queries
from freshrec_workers.engine.intake import Intake
from freshrec_workers.engine.state import Shards
from freshrec_workers.evaluation.history import History
from freshrec_workers.evaluation.replay import System, replay
from freshrec_workers.evaluation.systems import RecommenderSystem
from freshrec_workers.store.commit import Commit, ShardLease
from freshrec_workers.store.loading import load, load_erasures
from freshrec_workers.store.store import Store
from freshrec_workers.store.user_cache import UserCache
from freshrec_workers.store.waiting import wait
from freshrec_workers.store.writing import Writer

_BATCH, _PROBES = 4000, 200


class _Run(NamedTuple):
    event: float  # Microseconds of the worker's CPU until an event is stored,
    user: float  # and from then on for each user, until `wait` returns.
    cold: np.ndarray
    peak: int
    restart: float
    redis: int


def cost(rig: Rig, count: int, bound: str) -> Iterator[Figure]:
    history = generated(count)
    bounded, free = (_run(rig, history, limit) for limit in (bound, None))

    def row(work: str, show: Callable[[_Run], str], target: str = "", met: bool | None = None) -> Figure:
        return Figure(work, show(bounded), f"unbounded {show(free)}", target, met)

    size = f"{len(history):,} generated ratings, {len(np.unique(history.users)):,} users"
    work, within = f"{size}, `worker_memory` {bound}: peak memory", bounded.peak <= 1.1 * bytes_in(bound)
    yield row(work, lambda run: mebibytes(run.peak), "within a tenth", within)
    work = "… seconds until a restart is ready"
    yield row(work, lambda run: f"{run.restart:.0f}", "20", bounded.restart <= 20)
    for work, spent in (
        ("… worker CPU for an event until it is stored, µs", attrgetter("event")),
        ("… worker CPU for a user's list and neighbourhood, refreshed and stored, µs", attrgetter("user")),
    ):
        ratio = spent(bounded) / spent(free)
        shown = f"{spent(bounded):.1f}", f"unbounded {spent(free):.1f}"
        yield Figure(work, *shown, f"1.33 times; {ratio:.2f}", ratio <= 4 / 3)
    work = "… from an event of one of the least recent users to their list: p50; p99, ms"
    yield row(work, lambda run: "{:.1f}; {:.1f}".format(*run.cold))
    yield row("… Redis's memory, with the lists", lambda run: mebibytes(run.redis))


def _run(rig: Rig, history: History, limit: str | None) -> _Run:
    with rig.deployment(worker_memory=limit) as deployment:
        deployment.load(history)
        worker = deployment.start_worker(until_logged="Loaded")
        spent = [cpu_seconds(worker)[0]]
        for step in (lambda: deployment.wait_until_stored(worker), lambda: wait(deployment.settings)):
            step()
            spent.append(cpu_seconds(worker)[0])
        event, user = np.diff(spent) * 1e6 / [len(history), len(np.unique(history.users))]
        cold, peak = percentiles(_latencies_of_the_least_recent(deployment, history)), peak_bytes(worker)
        worker.stop()
        restart = timed(worker.start)
        return _Run(event, user, cold, max(peak, peak_bytes(worker)), restart, deployment.redis_bytes())


def _latencies_of_the_least_recent(deployment: Deployment, history: History) -> np.ndarray:
    last, took = np.full(len(history.user_ids), np.inf), []
    last[history.users] = history.ts
    with Producer(deployment.settings) as producer:
        for user in (history.user_ids[user] for user in np.argsort(last)[:_PROBES]):
            key = f"freshrec:top:{user}"
            item = json.loads(deployment.redis.get(key))["items"][0]
            time.sleep(0.02)
            began = time.perf_counter()
            producer.rate(user, item, 4)
            while item in json.loads(deployment.redis.get(key))["items"]:
                time.sleep(0.0003)
            took.append(time.perf_counter() - began)
    return np.array(took) * 1000


class Cached(System):
    """A worker's engine and cache over a real Redis, in this process, with room for a share of a history."""

    def __init__(self, deployment: Deployment, history: History, share: float) -> None:
        settings = deployment.settings
        store = Store.create(deployment.redis, settings, ensure_topic(settings))
        self._replica = replica = load(store, settings)
        room = int(share * replica.memory.cost(len(history.user_ids), len(history)))
        replica.memory.room = lambda cost=0: room
        self._cache, self._lease = UserCache(replica), ShardLease(store, range(store.meta.shards))
        self._writer, shards = Writer(replica, self._lease), Shards(replica.shard_of, self._lease.shards)
        self._intake = Intake(replica.engine, load_erasures(store), self._writer.state, shards, self._cache)

    def apply(self, prepared: list[dict]) -> None:
        for start in range(0, len(prepared), _BATCH):
            commit, events = Commit(), list(map(to_event, prepared[start : start + _BATCH]))
            self._writer.write(commit, self._intake.apply(events, max(len(prepared) - start - _BATCH, 0)))
            self._lease.send(commit)
            self._cache.trim()

    def lists(self, users: list[str], model: str) -> list[list[str]]:
        self._cache.fetch(users)
        return [queries.recommend(self._replica.engine, Query(user=user)).items for user in users]


def quality(rig: Rig) -> Iterator[Figure]:
    history = read_set("globo", rig.data)
    with rig.deployment() as deployment:
        bounded, whole = (
            next(iter(replay(history, system, protocol="next").scores.values())).ndcg().value
            for system in (Cached(deployment, history, 0.25), RecommenderSystem())
        )
    work, change = "`next` nDCG@10 on globo, with room for a quarter of the events", bounded / whole - 1
    yield Figure(
        work, f"{bounded:.4f}", f"unbounded {whole:.4f}", f"within 3%; {change:+.1%}", change >= -0.03
    )
