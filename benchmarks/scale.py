"""Generated ratings through the real stack, at sizes tenfold apart."""

import subprocess
import sys
import time
from collections.abc import Iterator
from os import environ
from statistics import median

import numpy as np

from benchmarks.figures import Figure, mebibytes, spread
from benchmarks.generated import generated
from benchmarks.latency import percentiles
from benchmarks.rig import Deployment, Rig, cpu_seconds, peak_bytes, timed, until
from benchmarks.traffic import latencies
from freshrec import Producer, Reader
from freshrec_workers.engine.warming import warm_up
from freshrec_workers.evaluation.history import History
from freshrec_workers.files.loading import load_file
from freshrec_workers.store.feed import follow
from freshrec_workers.store.loading import load
from freshrec_workers.store.store import Store
from freshrec_workers.store.waiting import wait

SMALL, MEDIUM, LARGE = 200_000, 2_000_000, 20_000_000


def measure(rig: Rig, count: int) -> Iterator[Figure]:
    history = generated(count)
    size = f"{len(history):,} generated ratings, {len(np.unique(history.users)):,} users"
    with rig.deployment() as deployment:
        sent = len(history) / deployment.load(history)
        worker = deployment.start_worker(until_logged="Loaded")
        before = cpu_seconds(worker)[0]
        stored = len(history) / timed(lambda: deployment.wait_until_stored(worker))
        ingest = cpu_seconds(worker)[0] - before
        yield Figure(
            f"{size}: events a second that `load` sends",
            f"{sent:,.0f}",
            f"the worker stores {stored:,.0f}",
            "no slower",
            sent >= stored,
        )
        refresh = _refresh_cost(deployment, worker)
        yield Figure(
            "… worker CPU for an event; for a list and a neighbourhood, refreshed and stored, µs",
            f"{ingest / len(history) * 1e6:.1f}; {refresh * 1e6:.0f}",
        )
        if count == MEDIUM:
            yield from _under_load(deployment, history, rig.repeats)
        yield from _commands(deployment, history)
        wait(deployment.settings, idle=True)
        memory = peak_bytes(worker)
        worker.stop()
        restart = timed(worker.start)
        memory = max(memory, peak_bytes(worker))
        worker.stop()
        state, lists = _redis_memory(deployment)
        yield Figure(
            "… a worker's peak memory; Redis's without lists; the lists'; seconds until a restart is ready",
            f"{mebibytes(memory)}; {mebibytes(state)}; {mebibytes(lists)}; {restart:.0f}",
        )


def _refresh_cost(deployment: Deployment, worker) -> float:
    """After a backlog, the worker does little but publish the lists that are due."""
    due = sum(
        deployment.redis.hlen(keys.due) for keys in Store(deployment.redis, deployment.settings).shard_keys
    )
    before = cpu_seconds(worker)[0]
    wait(deployment.settings)
    return (cpu_seconds(worker)[0] - before) / due


def _under_load(deployment: Deployment, history: History, repeats: int) -> Iterator[Figure]:
    settings, items = deployment.settings, [history.item_ids[item] for item in history.items[-20_000:]]

    def p99(users: list[str], items: list[str], seed: int) -> float:
        took, order = latencies(deployment, users, items, 1000, 8, lambda: wait(settings), seed)
        return percentiles(took[np.array(order) != "heavy"])[1]

    plain = [p99(history.user_ids, items, seed) for seed in range(repeats)]
    yield Figure("… p99 at 1,000 events a second, ms", spread(plain), "", "under 100", median(plain) < 100)

    with Reader(settings) as reader:
        sample = reader.top_many(history.user_ids[:2000])
    names, counts = np.unique([item for top in sample.values() for item in top.items], return_counts=True)
    with Producer(settings) as producer:
        seconds = timed(
            lambda: (
                producer.item(str(names[counts.argmax()]), hidden=True),
                producer.flush(),
                wait(settings),
            )
        )
    work = f"… hiding the item that stands in {counts.max() / len(sample):.0%} of the lists, s"
    yield Figure(work, f"{seconds:.1f}", "", "within 5", seconds <= 5)

    deployment.load(_extremes(history))
    wait(settings)
    users = history.user_ids[:8900] + ["heavy"] * 100
    extreme = [p99(users, items + ["everyones"] * 2000, repeats + seed) for seed in range(repeats)]
    work = "… others' p99 while a user with 50,000 ratings and an item rated by all get more, ms"
    ratio = median(extreme) / median(plain)
    yield Figure(
        work, spread(extreme), f"without {median(plain):.0f}", f"under double; {ratio:.1f}", ratio < 2
    )


def _extremes(history: History) -> History:
    users, items = len(history.user_ids), 50_000
    who = np.concatenate([np.arange(users), np.full(items, users)])
    what = np.concatenate([np.full(users, items), np.arange(items)])
    ts = np.random.default_rng(0).uniform(history.ts[0], history.ts[-1], len(who)).round()
    ids = [*history.user_ids, "heavy"], [*(f"i{n}" for n in range(items)), "everyones"]
    return History(who, what, 1.0 + np.arange(len(who)) % 5, ts, *ids)


def _commands(deployment: Deployment, history: History) -> Iterator[Figure]:
    def run(*command: str) -> str:
        line, env = (
            [sys.executable, "-m", "freshrec_workers", *command],
            environ | deployment.settings.environment(),
        )
        seconds = timed(
            lambda: subprocess.run(line, env=env, capture_output=True, check=command != ("status",))
        )
        if command[0] == "erase":
            seconds += timed(lambda: wait(deployment.settings))
        return f"{command[0]} {seconds:.1f}"

    user, export = history.user_ids[history.users[0]], str(deployment.folder / "export.jsonl")
    commands = [("status",), ("get", user), ("user", user), ("erase", user)]
    commands += [("export", export), ("verify",), ("rebuild",)]
    yield Figure("… commands, s", ", ".join(run(*command) for command in commands))


def _redis_memory(deployment: Deployment) -> tuple[float, float]:
    """The state's bytes and the lists', found by deleting the lists."""
    redis, whole = deployment.redis, deployment.redis_bytes()
    for kind in ("top", "similar"):
        keys = list(redis.scan_iter(f"freshrec:{kind}:*", count=50_000))
        for start in range(0, len(keys), 10_000):
            redis.delete(*keys[start : start + 10_000])
    return deployment.redis_bytes(), whole - deployment.redis_bytes()


def second_worker(rig: Rig) -> Iterator[Figure]:
    history, runs = generated(MEDIUM // 4), []
    for count in (1, 2):
        with rig.deployment() as deployment:
            workers = [deployment.start_worker() for _ in range(count)]
            until(lambda: sum(bool(r.partitions) for r in deployment.reports()) == count)  # noqa: B023
            path = deployment.save(history)
            before = cpu_seconds(*workers)
            seconds = timed(lambda: (load_file(deployment.settings, path), wait(deployment.settings)))  # noqa: B023
            runs.append((seconds, (cpu_seconds(*workers) - before).sum()))
    yield Figure(
        f"{len(history):,} generated ratings from `load` to `wait`: seconds; worker CPU-seconds in all",
        "two workers {:.1f}; {:.1f}".format(*runs[1]),
        "one worker {:.1f}; {:.1f}".format(*runs[0]),
    )
    with rig.deployment() as deployment:
        worker = deployment.start_worker()
        store = Store(deployment.redis, deployment.settings)
        warm_up(deployment.settings)
        follower = load(store, deployment.settings)
        deployment.load(history)
        deployment.wait_until_stored(worker)
        seconds = timed(lambda: follow(follower, store.progress()), time.process_time)
    yield Figure(
        "… CPU for following an event that another worker stored, µs", f"{seconds / len(history) * 1e6:.1f}"
    )
