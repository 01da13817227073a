"""A store that is larger than `worker_memory`: its cost, and the quality of its lists."""

import json
import time
from collections.abc import Iterator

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

_BATCH, _PROBES, _REFRESHING_SECONDS = 4000, 200, 60


def cost(rig: Rig, count: int, bound: str) -> Iterator[Figure]:
    history, runs = generated(count), {}
    for limit in (bound, None):
        with rig.deployment(worker_memory=limit) as deployment:
            runs[limit] = _run(deployment, history)
    (event, whole, peak, restart, cold), free = runs[bound], runs[None]
    size = f"{len(history):,} generated ratings, `worker_memory` {bound}"
    within = peak <= 1.1 * bytes_in(bound)
    yield Figure(
        f"{size}: peak memory", mebibytes(peak), f"unbounded {mebibytes(free[2])}", "within a tenth", within
    )
    yield Figure(
        "… seconds until a restart is ready",
        f"{restart:.0f}",
        f"unbounded {free[3]:.0f}",
        "20",
        restart <= 20,
    )
    yield Figure(
        "… worker CPU for an event until it is stored; for a user until `wait` returns, µs",
        f"{event:.1f}; {whole:.0f}",
        f"unbounded {free[0]:.1f}; {free[1]:.0f}",
        f"a third more; {event / free[0]:.2f} and {whole / free[1]:.2f} times",
        max(event / free[0], whole / free[1]) <= 4 / 3,
    )
    work = "… from the event of a user who is not in memory to their list: p50; p99, ms"
    yield Figure(work, "{:.1f}; {:.1f}".format(*cold), "unbounded {:.1f}; {:.1f}".format(*free[4]))


def memory(rig: Rig, count: int, bound: str) -> Iterator[Figure]:
    """Only the bounded worker, which stores every event and then refreshes lists for a minute."""
    with rig.deployment(worker_memory=bound) as deployment:
        deployment.load(history := generated(count))
        size = f"{len(history):,} generated ratings, {len(np.unique(history.users)):,} users"
        worker = deployment.start_worker(until_logged="Loaded")
        before = cpu_seconds(worker)[0]
        deployment.wait_until_stored(worker)
        event = (cpu_seconds(worker)[0] - before) / len(history) * 1e6
        time.sleep(_REFRESHING_SECONDS)
        peak = peak_bytes(worker)
        worker.stop()
        restart = timed(worker.start)
        peak = max(peak, peak_bytes(worker))
        work = f"{size}, `worker_memory` {bound}: a worker's peak memory"
        yield Figure(work, mebibytes(peak), "", "within a tenth", peak <= 1.1 * bytes_in(bound))
        yield Figure("… seconds until a restart is ready", f"{restart:.0f}", "", "20", restart <= 20)
        spent = f"{event:.1f}; {mebibytes(deployment.redis_bytes())}"
        yield Figure("… worker CPU for an event until it is stored, µs; Redis's memory", spent)


def _run(deployment: Deployment, history: History) -> tuple:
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
    return event, user, max(peak, peak_bytes(worker)), restart, cold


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
