"""Tells Redis how this server is, for `status` and `wait`, and learns there whether any worker works."""

import os
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version

import msgspec
import psutil
import redis

from freshrec.connections import connect_redis
from freshrec.event_types import EventTypes
from freshrec.keys import ListKeys
from freshrec.lists import TopList
from freshrec.settings import Settings
from freshrec_workers.api.follower import Follower
from freshrec_workers.api.metrics import Metrics
from freshrec_workers.store.reports import Reports, ServerReport, shaping_settings

_PAUSE_SECONDS = 0.05  # Between two reports, however often the follower moves.


class Reporter:
    """`workers_types` are the `types` settings of the workers that were last seen."""

    def __init__(self, settings: Settings, follower: Follower, metrics: Metrics, address: str) -> None:
        self.workers_types: list[EventTypes] = []
        self._follower, self._metrics = follower, metrics
        self._redis = connect_redis(settings, timeout=2)
        self._prefix = settings.prefix
        name = f"{socket.gethostname()}:{os.getpid()}"
        self._report = ServerReport(
            name, "loading", version("freshrec"), address, settings=shaping_settings(settings)
        )
        self._worked_at, self._working = 0.0, False
        self._counted, self._counted_at = Counter[str](), time.monotonic()
        self._sending = threading.Lock()

    def current_at(self) -> float:
        """The Unix time up to which answers take in all events: now, unless Redis or the workers are away."""
        seen_at = self._follower.seen_at
        return seen_at if self._working or not self._worked_at else min(seen_at, self._worked_at)

    def age(self) -> float:
        return max(time.time() - self.current_at(), 0.0) if self.current_at() else 0.0

    def run(self) -> None:
        while True:
            self._follower.moved.clear()
            with self._sending, suppress(redis.RedisError):  # The follower logs an outage.
                if not self._working or time.monotonic() > self._counted_at + 1:
                    self._look_at_workers()
                self._reports.write_server(self._updated())
            time.sleep(_PAUSE_SECONDS)
            self._follower.moved.wait(1)

    def withdraw(self) -> None:
        """Take the report away, for good."""
        if self._sending.acquire(timeout=1):
            with suppress(redis.RedisError):
                self._reports.remove_server(self._report.name)

    @cached_property
    def _reports(self) -> Reports:
        """Made on first use, since that connects, and a server must start while Redis is away."""
        return Reports(self._redis, self._prefix)

    def _look_at_workers(self) -> None:
        _, workers = self._reports.read()
        if workers:
            self.workers_types = [EventTypes(worker.settings.get("types")) for worker in workers]
        self._working = any(worker.state == "working" for worker in workers)
        if self._working:
            self._worked_at = time.time()
        elif not self._worked_at:  # They left before this server came, and last wrote the popular list.
            with suppress(msgspec.DecodeError, redis.ResponseError):
                popular = self._redis.get(ListKeys(self._prefix).popular()) or b""
                self._worked_at = msgspec.json.decode(popular, type=TopList).updated

    def _updated(self) -> ServerReport:
        report, follower, now = self._report, self._follower, time.monotonic()
        report.state, report.waiting_for = follower.state, follower.waiting_for
        report.position = follower.position
        report.age_seconds = round(time.time() - follower.seen_at, 1) if follower.seen_at else None
        if (seconds := now - self._counted_at) >= 1:
            total = self._metrics.tally.copy()
            new, self._counted, self._counted_at = total - self._counted, total, now
            report.requests_per_second = round(new["requests"] / seconds, 1)
            report.refusals_per_second = round(new["overloads"] / seconds, 1)
            report.errors_per_second = round(new["errors"] / seconds, 1)
            report.memory = psutil.Process().memory_info().rss
        return report
