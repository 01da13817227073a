"""A backlog from Kafka to stored rows, lists and rating models, beside River learning in process."""

from collections.abc import Iterator
from statistics import median

import numpy as np

from benchmarks.datasets import read_set
from benchmarks.figures import Figure, mebibytes, spread
from benchmarks.peers.river_mf import river_errors
from benchmarks.rig import Rig, cpu_seconds, peak_bytes
from freshrec_workers.evaluation.history import History
from freshrec_workers.store.waiting import wait

COPIES = 3
TIMES_RIVER = {"ml-latest-small": 2, "movietweetings-100k": 1}
REDIS_MICROSECONDS = 7.5


def measure(rig: Rig) -> Iterator[Figure]:
    for name, target in TIMES_RIVER.items():
        history = repeated(read_set(name, rig.data, described=False))
        runs = [_run(rig, history) for _ in range(rig.repeats)]
        listed, idle, river, worker_bytes, redis_bytes = map(np.array, zip(*runs, strict=True))
        rates, events = (
            len(history) / listed[:, 0],
            f"{len(history):,} events, {len(history.user_ids):,} users",
        )
        ratio = median(rates) / median(river)
        yield Figure(
            f"Backlog of {name}, three times ({events}): events per worker CPU-second until `wait` returns",
            spread(rates),
            f"River {spread(river)}",
            f"{target} times River; {ratio:.2f}",
            ratio >= target,
        )
        redis = listed[:, 1] / len(history) * 1e6
        yield Figure(
            "… Redis's CPU for each event, µs",
            spread(redis, ".1f"),
            "",
            f"{REDIS_MICROSECONDS} at most",
            bool(median(redis) <= REDIS_MICROSECONDS),
        )
        seconds = ", ".join(f"{median(listed[:, at]):.2f}" for at in range(3))
        yield Figure(
            "… CPU-seconds of the worker, Redis and Kafka; the worker's until `wait --idle`; memory",
            f"{seconds}; {median(idle):.2f}; worker {mebibytes(max(worker_bytes))}, "
            f"Redis {mebibytes(max(redis_bytes))}",
        )


def repeated(history: History) -> History:
    """Each event once for each copy of its user."""
    copy = np.tile(np.arange(COPIES, dtype=np.int32), len(history))
    users, items, ratings, ts = (
        np.repeat(column, COPIES) for column in (history.users, history.items, history.ratings, history.ts)
    )
    ids = [f"{user}-{n}" for user in history.user_ids for n in range(COPIES)]
    return History(users * COPIES + copy, items, ratings, ts, ids, history.item_ids)


def _run(rig: Rig, history: History) -> tuple:
    with rig.deployment() as deployment:
        deployment.load(history)
        # From before the worker joins the group, but after its imports and its warm-up.
        worker = deployment.start_worker(until_logged="Loaded")
        processes = worker, deployment.server, deployment.kafka
        before = cpu_seconds(*processes)
        wait(deployment.settings)
        listed = cpu_seconds(*processes) - before
        wait(deployment.settings, idle=True)
        idle = cpu_seconds(worker)[0] - before[0]
        memory = peak_bytes(worker), deployment.redis_bytes()
    return listed, idle, len(history) / river_errors(history)[1], *memory
