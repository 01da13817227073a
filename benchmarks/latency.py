"""From sending an event to its user's new list being readable, beside a bare hop from Kafka to Redis."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.datasets import read_set
from benchmarks.figures import Figure, spread
from benchmarks.hop import CLIENTS
from benchmarks.rig import Deployment, Rig
from benchmarks.traffic import latencies
from freshrec_workers.evaluation.history import History
from freshrec_workers.store.waiting import wait

RATES = (10, 100, 1000, 2000)
JUDGED = (100, 1000)
TIMES_THE_HOP = (1.5, 2)  # At p50 and at p99.
SECONDS = 4
PLOT = Path(__file__).parents[1] / "docs/images/latency.svg"


def measure(rig: Rig) -> Iterator[Figure]:
    history = read_set("movietweetings-100k", rig.data, described=False)
    with rig.deployment() as deployment:
        deployment.load(history)
        deployment.start_worker()
        wait(deployment.settings, idle=True)
        ours = _curve(deployment, history, rig.repeats, lambda: wait(deployment.settings))
    hops = [_hop(rig, history, client) for client in CLIENTS]
    bare = {rate: min((hop[rate] for hop in hops), key=lambda runs: np.median(runs[:, 0])) for rate in RATES}
    for rate in RATES:
        ratios = np.median(ours[rate], axis=0) / np.median(bare[rate], axis=0)
        yield Figure(
            f"Event to readable list at {rate:,} a second, on MovieTweetings: p50; p99, ms",
            "; ".join(spread(runs, ".1f") for runs in ours[rate].T),
            "bare hop " + "; ".join(spread(runs, ".1f") for runs in bare[rate].T),
            "within {} and {} times; {:.1f} and {:.1f}".format(*TIMES_THE_HOP, *ratios)
            if rate in JUDGED
            else "",
            all(ratios <= TIMES_THE_HOP) if rate in JUDGED else None,
        )
    _plot({"freshrec": ours, "bare hop": bare})


def percentiles(milliseconds: np.ndarray) -> np.ndarray:
    return np.percentile(milliseconds, [50, 99], method="higher")


def _curve(deployment: Deployment, history: History, repeats: int, drained) -> dict[int, np.ndarray]:
    items = [history.item_ids[item] for item in history.items[-20_000:]]
    curve = {}
    for rate in RATES:
        seeds = range(rate, rate + (repeats if rate in JUDGED else 1))
        runs = [
            latencies(deployment, history.user_ids, items, rate, SECONDS, drained, seed) for seed in seeds
        ]
        curve[rate] = np.array([percentiles(milliseconds) for milliseconds, _ in runs])
    return curve


def _hop(rig: Rig, history: History, client: str) -> dict[int, np.ndarray]:
    with rig.deployment() as deployment:
        where = deployment.kafka.address, deployment.settings.topic, deployment.server.url
        with subprocess.Popen([sys.executable, "-m", "benchmarks.hop", client, *where], stdout=-1) as hop:
            try:
                hop.stdout.readline()
                return _curve(deployment, history, rig.repeats, lambda: time.sleep(0.5))
            finally:
                hop.kill()


def _plot(curves: dict[str, dict[int, np.ndarray]]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure as Canvas

    canvas = Canvas(figsize=(6.4, 3.6), layout="constrained")
    axes = canvas.subplots()
    for (name, curve), colour in zip(curves.items(), ("#1668b8", "#808080"), strict=True):
        medians = np.array([np.median(curve[rate], axis=0) for rate in RATES])
        for values, label, style in zip(medians.T, ("p50", "p99"), ("o-", "o--"), strict=True):
            axes.plot(RATES, values, style, color=colour, label=f"{name} {label}")
    axes.set(xscale="log", xlabel="events a second", ylabel="milliseconds until readable", ylim=(0, None))
    axes.set_xticks(RATES, [f"{rate:,}" for rate in RATES])
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "latency"}):
        canvas.savefig(PLOT, metadata={"Date": None, "Creator": None})
