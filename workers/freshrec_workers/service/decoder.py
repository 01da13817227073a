"""Turns Kafka's records into checked events and rejects. No record can make it fail."""

import re
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from freshrec import limits
from freshrec.errors import InvalidEventError
from freshrec.event_types import USUAL_TYPES, EventTypes
from freshrec.events import OPS, Event, check, convert
from freshrec_workers.engine.skew import TOLERANCE
from freshrec_workers.store.layout import EventBatch, Reject

# The closing quote is optional, or an unclosed string would be searched again from each quote in it.
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_BRACKET = re.compile(rb"[\[\]{}]")
_IGNORED_NAMES = 20
_NAME_CHARACTERS = 64


class Decoder:
    def __init__(
        self, fields: dict[str, str], scale: tuple[float, float] | None, types: EventTypes = USUAL_TYPES
    ) -> None:
        self._scale, self._types = scale, types
        self._paths = {name: tuple(fields.get(name, name).split(".")) for name in Event.__struct_fields__}
        self._used = {path[:end] for path in self._paths.values() for end in range(1, len(path) + 1)}
        self._mapped = bool(fields)
        self._exactly = msgspec.json.Decoder(Event).decode
        # Python's own float takes a number beyond its range, which may stand in a field that is ignored.
        self._anything = msgspec.json.Decoder(float_hook=float).decode
        self.ignored: dict[str, None] = {}  # The names of fields that were ignored, the latest last.

    def decode(self, partition: int, records: list[Any]) -> tuple[EventBatch, list[Reject]]:
        parcel, rejects = EventBatch(partition, [], []), []
        add_offset, add_event = parcel.offsets.append, parcel.events.append
        scale, now, exactly, mapped = self._scale, time.time(), self._exactly, self._mapped
        types, latest = self._types, now + TOLERANCE
        for record in records:
            value = record.value
            try:
                if mapped or value is None or len(value) > limits.RECORD_BYTES:
                    event = self._loosely(value)
                else:
                    try:
                        event = exactly(value)
                    except (ValueError, RecursionError):
                        event = self._loosely(value)
                check(event, scale, now, types)
                stamped = record.timestamp / 1000 if record.timestamp > 0 else now
                ts: Any = event.ts
                if ts is None:
                    ts = event.ts = stamped
                if ts > stamped + TOLERANCE or ts > latest:
                    event.arrived = min(stamped, now)
            except InvalidEventError as error:
                rejects.append(Reject(str(error), partition, record.offset, now))
            else:
                add_offset(record.offset)
                add_event(event)
        return parcel, rejects

    def _loosely(self, value: bytes | None) -> Event:
        """The slower way, for a record that is invalid, has other fields, or has them elsewhere."""
        if value is None:
            raise InvalidEventError("record: has no value")
        if len(value) > limits.RECORD_BYTES:
            raise InvalidEventError(f"record: larger than {limits.RECORD_BYTES // 1024} KiB")
        if value.count(b"{") + value.count(b"[") > limits.NESTING and _too_deep(value):
            raise InvalidEventError(f"record: nested deeper than {limits.NESTING}")
        try:
            found = self._anything(value)
        except (ValueError, RecursionError):
            raise InvalidEventError("record: not JSON in UTF-8") from None
        if type(found) is not dict:
            raise InvalidEventError("record: not a JSON object")
        given = {name: value for name, path in self._paths.items() if (value := _at(found, path)) is not None}
        op = given.get("op")
        needed, optional = OPS.get(op, ((), ())) if op is None or type(op) is str else ((), ())
        # An erase with an item is kept whole, to be refused as the mistake that it is.
        meant = {"op", "ts", *needed, *optional, *(["item"] if op == "erase" else [])}
        for name in (*self._unused(found, ()), *(given.keys() - meant if needed else ())):
            if name not in self.ignored:
                self.ignored[name] = None
                if len(self.ignored) > _IGNORED_NAMES:
                    del self.ignored[next(iter(self.ignored))]
        return convert({name: value for name, value in given.items() if name in meant})

    def _unused(self, found: dict[str, Any], parent: tuple[str, ...]) -> Iterator[str]:
        for name, value in found.items():
            if (path := (*parent, name)) not in self._used:
                yield ".".join(path)[:_NAME_CHARACTERS]
            elif type(value) is dict and path not in self._paths.values():
                yield from self._unused(value, path)


def _at(found: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        found = found.get(name) if type(found) is dict else None
    return found


def _too_deep(value: bytes) -> bool:
    depth = 0
    for bracket in _BRACKET.findall(_STRING.sub(b"", value)):
        depth += 1 if bracket in b"[{" else -1
        if depth > limits.NESTING:
            return True
    return False
