"""Looks at the worker from outside its thread, so that a stuck one shows, and tells Redis."""

import contextlib
import threading
import time
from collections import deque
from importlib.metadata import version

import psutil
import redis
from msgspec.structs import astuple

from freshrec.connections import connect_redis
from freshrec.connections.redis import primaries
from freshrec_workers.service.growth import MemoryGrowth
from freshrec_workers.service.worker import Worker
from freshrec_workers.store.reports import (
    RECENT_SECONDS,
    STUCK_SECONDS,
    Counts,
    Report,
    Reports,
    State,
    shaping_settings,
)

_LATEST_SECONDS, _LATENCY_SECONDS = 2, 60
_METERED = (
    "due",
    "weights",
    "types",
    "unknown_types",
    "ignored",
    "shown",
    "taken_up",
    "ahead",
    "ahead_seconds",
    "ahead_at",
)


class Reporter:
    def __init__(self, worker: Worker) -> None:
        self.worker, self._meter = worker, worker.meter
        self.version = version("freshrec")
        self.http = ""
        self._settings = shaping_settings(worker.settings)
        self._redis = connect_redis(worker.settings, timeout=2)
        self._reports, self._growth = Reports(self._redis, worker.settings.prefix), MemoryGrowth()
        self._process = psutil.Process()
        self._began = self._last_not_working = time.monotonic()
        self._history = deque([(self._total(), list(self._meter.latencies))], _LATENCY_SECONDS + 1)
        self._reported: tuple[State, list[int]] | None = None
        self._sending = threading.Lock()

    def turn_seconds(self) -> float:
        """How long the present batch has taken, not counting a load or a wait for Kafka or Redis."""
        now = time.monotonic()
        if not self.worker.ready or self.worker.waiting_for:
            self._last_not_working = now
        return max(now - max(self._meter.last_turn, self._last_not_working), 0.0)

    def state(self) -> State:
        if self.turn_seconds() > STUCK_SECONDS:
            return "stuck"
        if self.worker.waiting_for:
            return "waiting"
        if not self.worker.ready:
            return "loading"
        return "working" if self.worker.partitions else "standby"

    def next_report(self) -> Report | None:
        """A report, once a second and whenever the worker's state or partitions have changed."""
        total, role = self._total(), (self.state(), list(self.worker.partitions))
        if total.seconds - self._history[-1][0].seconds > 0.9:
            self._history.append((total, list(self._meter.latencies)))
        elif role == self._reported:
            return None
        self._reported, due_since = role, self._meter.due_since
        quality, latencies = self._meter.quality, zip(self._meter.latencies, self._history[0][1], strict=True)
        return Report(
            name=self._meter.name,
            state=role[0],
            version=self.version,
            http=self.http,
            waiting_for=self.worker.waiting_for,
            turn_seconds=round(self.turn_seconds(), 1),
            partitions=role[1],
            due_seconds=round(time.monotonic() - due_since, 1) if due_since and self._meter.due else 0.0,
            memory=self._process.memory_info().rss,
            total=total,
            recent=self._since(total, RECENT_SECONDS),
            latest=self._since(total, _LATEST_SECONDS),
            latencies=[now - then for now, then in latencies],
            places=list(quality.shown.latest),
            popular_places=list(quality.popular.latest),
            settings=self._settings,
            redis_growth=self._growth.rates if 0 in role[1] else {},
            **{name: getattr(self._meter, name) for name in _METERED},
        )

    def send(self, report: Report) -> None:
        with self._sending, contextlib.suppress(redis.RedisError):  # The worker's thread logs an outage.
            self._reports.write(report)
            if 0 in report.partitions and (now := time.monotonic()) > self._growth.next_sample_at:
                nodes = primaries(self._redis).items()
                self._growth.note(now, {name: node.info("memory")["used_memory"] for name, node in nodes})

    def withdraw(self) -> None:
        with self._sending, contextlib.suppress(redis.RedisError):
            self._reports.remove(self._meter.name)

    def _total(self) -> Counts:
        meter, seconds = self._meter, round(time.monotonic() - self._began, 3)
        return Counts(seconds, round(time.process_time(), 3), meter.events, meter.rejects, meter.refreshes)

    def _since(self, total: Counts, seconds: int) -> Counts:
        then, _ = self._history[max(len(self._history) - 1 - seconds, 0)]
        return Counts(*(round(a - b, 3) for a, b in zip(astuple(total), astuple(then), strict=True)))
