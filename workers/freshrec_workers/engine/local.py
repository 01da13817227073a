"""Does for an engine with no services what Kafka and a worker would: gives events a time, and expires."""

import secrets
import time
import warnings
from typing import Any

import numpy as np

from freshrec.errors import InvalidEventError
from freshrec.events import CLOCK_TOLERANCE
from freshrec.settings.events import seconds_in
from freshrec_workers.data.arrays import MICROSECONDS, NEVER, Array
from freshrec_workers.data.budget import Budget
from freshrec_workers.data.erasures import KEY_BYTES, Erasures
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.intake import TOO_MANY_ITEMS, Intake
from freshrec_workers.engine.state import MemoryState

# Expiry reads every user and item. It runs when the events since the last have paid for that, at this many
# each, or when the stream has moved on by this share of the shorter retention.
_READS_PER_EVENT, _SHARE_OF_RETENTION = 100, 0.01


class LocalIntake:
    def __init__(self, engine: Engine) -> None:
        self.state = MemoryState()
        self.intake = Intake(engine, Erasures(secrets.token_bytes(KEY_BYTES)), self.state)
        self._engine, settings = engine, engine.settings
        retentions = [seconds_in(text) for text in (settings.retention, settings.visitor_retention) if text]
        self._expiry_step = min(retentions) * MICROSECONDS * _SHARE_OF_RETENTION
        self._expired_at, self._budget, self._last_stamp = NEVER, Budget(), 0.0

    def apply(self, events: list[Any]) -> None:
        """Apply checked events."""
        latest = max(time.time(), self._last_stamp) + CLOCK_TOLERANCE
        for event in events:
            if event.ts is None:
                event.ts = self._stamp()
            elif event.ts > latest:
                event.arrived = self._stamp()
        applied = self.intake.apply(events)
        self.expire(len(events))
        if applied.unknown_types:
            names = sorted(applied.unknown_types)[:20]
            warnings.warn(f"These types count as views, until `types` maps them: {names}", stacklevel=3)
        if refused := applied.refused:
            raise InvalidEventError(f"{len(refused)} events were left out: {refused[0][1]}")

    def apply_facts(self, users: list[str], items: list[str], facts: Array) -> None:
        """Apply users' FACTs that index these ids. Those whose time is NEVER get one, in their order."""
        if count := np.count_nonzero(untimed := facts["ts"] == NEVER):
            first = round(self._stamp() * MICROSECONDS)
            facts["ts"][untimed] = first + np.arange(count)
            self._last_stamp = (first + count) / MICROSECONDS
        refused = self.intake.apply_facts(users, items, facts)
        self.expire(len(facts))
        if refused:
            raise InvalidEventError(f"{refused} events were left out: {TOO_MANY_ITEMS}")

    def expire(self, events: int) -> None:
        """Call it after this many events were learned."""
        engine = self._engine
        engine.dropped_tags.clear()
        if not (engine.settings.retention or self.state.values):
            return
        self._budget.earn(_READS_PER_EVENT * events)
        reads = len(engine.data.users) + len(engine.data.items) + len(self.state.values)
        if self._budget.balance >= reads or engine.newest - self._expired_at > self._expiry_step:
            self._expired_at, self._budget = engine.newest, Budget()
            self.intake.expire()

    def _stamp(self) -> float:
        # Never the same time twice, so that events with none keep their order.
        self._last_stamp = max(time.time(), self._last_stamp + 2e-6)
        return self._last_stamp
