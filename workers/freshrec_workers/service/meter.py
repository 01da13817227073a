"""What a worker measures of its own work."""

import os
import socket
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress

from msgspec import DecodeError

from freshrec_workers.engine.applied import Applied
from freshrec_workers.service.quality import Quality
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.reports import LATENCY_BOUNDS


class Meter:
    """Called from the worker's thread, on the way of every event, so each call must be cheap."""

    def __init__(self) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.events = self.rejects = self.refreshes = 0
        self.latencies = [0] * (len(LATENCY_BOUNDS) + 1)
        self.latency_total = 0.0
        self.quality = Quality()
        self.due = 0  # Users whose list is behind their own events,
        self.due_since: float | None = None  # and since when, by `time.monotonic`, the first of them is.
        self.weights: dict[str, float] = {}  # The learned ranker's.
        self.types: dict[str, int] = {}  # Ratings and interactions stored, by type.
        self.unknown_types: dict[str, int] = {}  # Events that were counted as views, by their spelling.
        self.ignored: dict[str, int] = {}  # Records that are no concern of ours, by kind.
        self.ahead = 0  # Events that were dated later than they arrived,
        self.ahead_seconds = self.ahead_at = 0.0  # by how much the latest were, and when, in Unix seconds.
        self.shown = self.taken_up = 0  # Impressions, and those that an interaction followed.
        self.last_turn = time.monotonic()
        self.errand: Callable[[], None] | None = None  # Another thread's, to be run once on this one.

    def lists_to_score(self, replica: Replica, applied: Applied) -> list[str]:
        """Keys to read just before the commit of these events. `committed` gets their values."""
        return self.quality.sample(replica, applied.entered)

    def committed(self, events: int, rejects: int, refreshes: int, read: list[bytes | None]) -> None:
        self.events += events
        self.rejects += rejects
        self.refreshes += refreshes
        if read:
            # A key that something else has overwritten is no reason to stop the worker.
            with suppress(DecodeError):
                self.quality.score(read)
        if errand := self.errand:
            self.errand = None
            errand()

    def listed(self, seconds: float, events: int) -> None:
        """These events reached their users' lists, the oldest this long after it was sent."""
        self.latencies[bisect_left(LATENCY_BOUNDS, seconds)] += events
        self.latency_total += max(seconds, 0.0) * events  # The producer's clock may be ahead.
