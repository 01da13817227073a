"""Events that are dated later than they arrived, as from a producer that omits its zone.

Such an event counts from its arrival. That time is remembered, so that a copy which comes later, even once
the date has passed, gets the same time and so changes nothing.
"""

import hashlib
from typing import Any

import msgspec

from freshrec.events import Event
from freshrec_workers.data.arrays import MICROSECONDS
from freshrec_workers.engine.facts import time_of
from freshrec_workers.engine.state import Key, Shards, StateStore

_HOURS, _ARRIVAL = b"h", b"a"  # How the names of these two kinds of state begin.
_REMEMBERED_HOURS = 30 * 24
_HOUR = 3600


class Arrivals:
    def __init__(self, state: StateStore, shards: Shards, key: bytes) -> None:
        self._state, self._shards, self._key = state, shards, key
        stored = state.get([(shard, _HOURS) for shard in shards.held])
        # The hours that such events were dated in. Only an event of those hours can be a copy of one.
        self._hours: set[int] = {hour for value in stored if value for hour in msgspec.msgpack.decode(value)}

    def correct(self, events: list[Any], early: list[Any]) -> list[float]:
        """Set the time of those that came `early`, and of their copies. Return how early they were."""
        if not (early or self._hours):
            return []
        if new := {int(event.ts // _HOUR) for event in early} - self._hours:
            self._note(new)
        ahead, dated = [], [event for event in events if event.ts // _HOUR in self._hours]
        keys = [self._key_of(event) for event in dated]
        arrivals = dict(zip(keys, self._state.get(keys), strict=True))
        for event, key in zip(dated, keys, strict=True):
            first = msgspec.msgpack.decode(value) if (value := arrivals[key]) else None
            if first is None and event.arrived is not None:
                ahead.append(event.ts - event.arrived)
                first = event.arrived
                arrivals[key] = value = msgspec.msgpack.encode(first)
                self._state.put(key, value, time_of(event) + _REMEMBERED_HOURS * _HOUR * MICROSECONDS)
            event.ts, event.arrived = event.ts if first is None else first, None
        return ahead

    def _note(self, hours: set[int]) -> None:
        newest = max(self._hours | hours)
        self._hours = hours | {hour for hour in self._hours if hour > newest - _REMEMBERED_HOURS}
        value, ts = msgspec.msgpack.encode(sorted(self._hours)), (newest + _REMEMBERED_HOURS) * _HOUR
        for shard in self._shards.held:
            self._state.put((shard, _HOURS), value, ts * MICROSECONDS)

    def _key_of(self, event: Event) -> Key:
        content = msgspec.msgpack.encode(msgspec.structs.replace(event, arrived=None), order="sorted")
        digest = hashlib.blake2b(content, key=self._key, digest_size=12).digest()
        return self._shards.of(event.key) if event.key else self._shards.held[0], _ARRIVAL + digest
