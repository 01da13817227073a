"""A shop's stream: Segment's records through a source, and memory under endless visitors and items."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from benchmarks.datasets import read_set
from benchmarks.figures import Figure, mebibytes
from benchmarks.rig import Rig, cpu_seconds, timed
from freshrec_workers.files.sender import send
from freshrec_workers.store.waiting import wait

PLOT = Path(__file__).parents[1] / "docs/images/retention.svg"
RETENTION_DAYS, SPANS = 4, 5
VISITORS_A_DAY, ITEMS_A_DAY, VIEWS_A_VISIT = 5000, 300, 3

_DAY, _START = 86_400, 1_600_000_000
_NAMES = ("Product Viewed",) * 8 + ("Product Added", "Order Completed")


def _send(settings, records: list[tuple[str, dict]]) -> None:
    encoded = [(key.encode(), json.dumps(record).encode()) for key, record in records]
    send(settings, (encoded[at : at + 20_000] for at in range(0, len(encoded), 20_000)), lambda _: None)


def segment_rate(rig: Rig) -> Iterator[Figure]:
    """Each call names a user and a device, as those of a logged-in customer do, so each is a merge too."""
    history, chance, calls = read_set("ml-latest-small", rig.data, described=False), random.Random(0), []
    for event in history.events():
        name, product = chance.choice(_NAMES), {"product_id": event["item"], "price": 9.5, "currency": "EUR"}
        call = {"type": "track", "event": name, "userId": event["user"], "anonymousId": f"d{event['user']}"}
        call |= {"properties": {"products": [product]} if name == _NAMES[-1] else product}
        call |= {"context": {"page": {"path": "/"}, "locale": "en-GB"}, "timestamp": event["ts"]}
        calls.append((event["user"], call))
    with rig.deployment(sources={"tracking": {"format": "segment"}}) as deployment:
        _send(deployment.settings.replace(topic="tracking", sources={}), calls)
        worker = deployment.start_worker(until_logged="Loaded")
        before = cpu_seconds(worker)[0]
        seconds = timed(lambda: wait(deployment.settings))
        spent = cpu_seconds(worker)[0] - before
    work = f"{len(calls):,} Segment calls from a source until `wait` returns: a second; a worker CPU-second"
    yield Figure(work, f"{len(calls) / seconds:,.0f}; {len(calls) / spent:,.0f}")


def _day(day: int, chance: random.Random) -> list[tuple[str, dict]]:
    start, items = _START + day * _DAY, [f"item-{day}-{n}" for n in range(ITEMS_A_DAY)]
    described = {"op": "item", "expires": start + _DAY, "ts": start}
    events = [(item, described | {"item": item, "title": item, "tags": [f"tag-{item}"]}) for item in items]
    for n in range(VISITORS_A_DAY):
        visitor, ts = f"visitor-{day}-{n}", start + n * _DAY / VISITORS_A_DAY
        for at, item in enumerate(chance.sample(items, VIEWS_A_VISIT)):
            events.append((visitor, {"visitor": visitor, "item": item, "type": "view", "ts": ts + at}))
    return events


def levelling(rig: Rig) -> Iterator[Figure]:
    retention, chance, sizes = f"{RETENTION_DAYS}d", random.Random(0), []
    with rig.deployment(retention=retention, visitor_retention=retention) as deployment:
        process = psutil.Process(deployment.start_worker().started.pid)
        for day in range(SPANS * RETENTION_DAYS):
            _send(deployment.settings, _day(day, chance))
            wait(deployment.settings, idle=True)
            # The feed is bounded by time, which this run is too short to reach.
            feeds = deployment.redis.scan_iter(count=50_000, _type="stream")
            feed_bytes = sum(deployment.redis.memory_usage(key, samples=0) for key in feeds)
            sizes.append((process.memory_info().rss, deployment.redis_bytes() - feed_bytes))
    curves = dict(zip(("worker", "Redis"), np.array(sizes).T, strict=True))
    for name, curve in curves.items():
        early, late = curve[2 * RETENTION_DAYS - 1], curve[-1]
        work = f"{VISITORS_A_DAY:,} one-visit visitors and {ITEMS_A_DAY} new items a day: {name} memory"
        ours = f"{mebibytes(early)}; {mebibytes(late)}"
        yield Figure(f"{work} after 2 and {SPANS} retentions", ours, "", "within 5%", late <= 1.05 * early)
    _plot(curves)


def _plot(curves: dict[str, np.ndarray]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure as Canvas

    canvas = Canvas(figsize=(6.4, 2.8), layout="constrained")
    for axes, (name, curve) in zip(canvas.subplots(1, 2), curves.items(), strict=True):
        axes.plot(np.arange(1, len(curve) + 1) / RETENTION_DAYS, curve / 2**20, color="#1668b8")
        axes.set(title=name, xlabel="time, in retentions", ylabel="MiB", ylim=(0, 1.2 * curve.max() / 2**20))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "retention"}):
        canvas.savefig(PLOT, metadata={"Date": None, "Creator": None})
