"""Starting, idling, and handing shards over."""

import json
import os
import time
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
from kafka import KafkaProducer

from benchmarks.datasets import read_set
from benchmarks.figures import Figure, mebibytes, spread
from benchmarks.latency import percentiles
from benchmarks.rig import Deployment, Rig, cpu_seconds, peak_bytes, timed, until
from freshrec import Producer
from freshrec_workers.evaluation.history import History
from freshrec_workers.store.waiting import wait

_IDLE_SECONDS = 10


def measure(rig: Rig) -> Iterator[Figure]:
    history = read_set("ml-latest-small", rig.data, described=False)
    with rig.deployment() as deployment:
        deployment.load(history)
        worker = deployment.start_worker()
        wait(deployment.settings, idle=True)
        until(lambda: _share_of_a_core(worker, 1) < 0.2)  # Until the factors are polished.
        idle = _share_of_a_core(worker, _IDLE_SECONDS)
        yield Figure("An idle worker's share of a core", f"{idle:.1%}", "", "under 2%", idle < 0.02)

        for keyed in (True, False):
            p50, p99 = percentiles(_quiet_latencies(deployment, history, keyed))
            work = f"A bare producer's event {'with' if keyed else 'without'} a key, until it shows"
            yield Figure(f"{work}: p50; p99, ms", f"{p50:.1f}; {p99:.1f}", "", "under 50", p99 < 50)

        starts = [(worker.stop(), timed(worker.start))[1] for _ in range(rig.repeats)]
        yield Figure(
            "Warm start on ml-latest-small, s", spread(starts, ".1f"), "", "under 5", max(starts) < 5
        )
        for name, most in (("kill", 10), ("stop", 3)):
            seconds = [_handover(deployment, history.user_ids, name) for _ in range(rig.repeats)]
            how = "`kill -9`" if name == "kill" else "SIGTERM"
            work = f"From {how} of one of two workers until its users have fresh lists, s"
            yield Figure(work, spread(seconds, ".1f"), "", f"within {most}", max(seconds) <= most)

        worker.stop()
        with patch.dict(os.environ, NUMBA_CACHE_DIR=str(deployment.folder / "kernels")):
            first = f"{timed(worker.start):.0f}; {mebibytes(peak_bytes(worker))}"
            yield Figure("First start, which compiles the kernels: seconds; the worker's memory", first)


def _quiet_latencies(deployment: Deployment, history: History, keyed: bool) -> np.ndarray:
    """One user after another rates the head of their list, which must then leave it."""
    producer, took = KafkaProducer(bootstrap_servers=deployment.kafka.address), []
    for user in history.user_ids[:205]:
        key = f"freshrec:top:{user}"
        item = json.loads(deployment.redis.get(key))["items"][0]
        event = json.dumps({"user": user, "item": item, "rating": 4}).encode()
        time.sleep(0.03)
        began = time.perf_counter()
        producer.send(deployment.settings.topic, event, user.encode() if keyed else None)
        while item in json.loads(deployment.redis.get(key))["items"]:
            time.sleep(0.0003)
        took.append(time.perf_counter() - began)
    producer.close()
    return np.array(took[5:]) * 1000  # The first few open connections.


def _share_of_a_core(worker, seconds: float) -> float:
    before = cpu_seconds(worker)[0]
    time.sleep(seconds)
    return (cpu_seconds(worker)[0] - before) / seconds


def _handover(deployment: Deployment, users: list[str], how: str) -> float:
    leaving = deployment.start_worker()
    wait(deployment.settings, idle=True)
    with Producer(deployment.settings) as producer:
        began = time.perf_counter()
        leaving.started.process().kill() if how == "kill" else leaving.started.process().terminate()
        time.sleep(0.05)  # So that the one who leaves cannot take these events.
        for user in users[:100]:
            producer.rate(user, "1")
    wait(deployment.settings)
    return time.perf_counter() - began
