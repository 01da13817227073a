"""What a worker measures of its own work."""

import os
import socket
import time
from bisect import bisect_left
from collections.abc import Mapping
from contextlib import suppress
from statistics import median

import numpy as np

from freshrec_workers.data.arrays import RATE, SHOWN, TYPE_KINDS
from freshrec_workers.engine.applied import Applied
from freshrec_workers.service.quality import Quality, TakeUp
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.reports import LATENCY_BOUNDS

_TYPES = {RATE: "rating"} | {kind: name for name, kind in TYPE_KINDS.items()}
_MOST_NAMES, _OTHERS = 50, "(others)"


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
        self._take_up = TakeUp()
        self._weighed_at = 0.0

    def applied(self, replica: Replica, applied: Applied) -> list[str]:
        """Count a batch. Return keys to read just before its commit, whose values `committed` gets."""
        facts = applied.facts
        # A fact that a merge brought was counted when the visitor sent it.
        kinds = np.bincount(facts["kind"][facts["origin"] == 0], minlength=SHOWN + 1).tolist()
        self.types = _added(self.types, {name: kinds[kind] for kind, name in _TYPES.items() if kinds[kind]})
        self.shown += kinds[SHOWN]
        self.taken_up += self._take_up.count(replica.data, facts) if self.shown else 0
        if applied.unknown_types:
            self.unknown_types = _added(self.unknown_types, applied.unknown_types)
        if applied.ignored:
            self.ignored = _added(self.ignored, applied.ignored)
        if applied.ahead:
            self.ahead += len(applied.ahead)
            self.ahead_seconds, self.ahead_at = median(applied.ahead), time.time()
        return self.quality.sample(replica, applied.entered)

    def committed(self, replica: Replica, events: int, rejects: int, read: list[bytes | None]) -> None:
        self.events += events
        self.rejects += rejects
        if read:
            # A key that something else has overwritten is no reason to stop the worker.
            with suppress(ValueError, RecursionError):
                self.quality.score(read)
        if (now := time.monotonic()) > self._weighed_at + 1:
            self._weighed_at = now
            self.weights = {name: round(w, 4) for name, w in replica.engine.ranker.weights().items()}

    def listed(self, seconds: float, events: int) -> None:
        """These events reached their users' lists, the oldest this long after it was sent."""
        self.latencies[bisect_left(LATENCY_BOUNDS, seconds)] += events
        self.latency_total += max(seconds, 0.0) * events  # The producer's clock may be ahead.


def _added(counts: dict[str, int], more: Mapping[str, int]) -> dict[str, int]:
    """A new dict, since other threads read the old one. Producers choose the names, so those are limited."""
    counts = dict(counts)
    for name, count in more.items():
        name = name if name in counts or len(counts) < _MOST_NAMES else _OTHERS
        counts[name] = counts.get(name, 0) + count
    return counts
