"""Debezium's change events, as its JSON converter writes them with or without schemas."""

from typing import Any

from msgspec.structs import replace

from freshrec.errors import InvalidEventError
from freshrec.event_types import IGNORE, TYPES
from freshrec.events import Event
from freshrec_workers.sources.mapping import Mapper, ignored
from freshrec_workers.sources.parsing import value_at

_OTHER_OPS = {"t": "truncate", "m": "message"}
_BY_NAME = ("user", "visitor", "item", "rating")  # Other columns count only where `fields` names them.


def debezium_events(record: dict[str, Any], mapper: Mapper) -> list[Event]:
    change = record.get("payload", record) if "op" not in record else record
    if change is None:
        return [ignored("tombstone")]
    if (op := value_at(change, "op")) not in ("c", "r", "u", "d"):
        if op is None and not {"ts_ms", "status", "ddl"}.intersection(change if type(change) is dict else ()):
            raise InvalidEventError("record: not a Debezium change; do not flatten the records")
        return [ignored(_OTHER_OPS.get(str(op), "no change"))]
    ts = _time_of(change)
    before, after = (_row_event(change.get(side), mapper, ts) for side in ("before", "after"))
    undo = before and _undoing(before, mapper, ts)
    if op == "d":
        if undo is None:
            raise InvalidEventError(
                "before: lacks the deleted row's columns; have the database send whole rows"
            )
        return [undo]
    if after is None:
        raise InvalidEventError("after: missing")
    if before == after:  # Otherwise a change to any other column would count as a repeat.
        return [ignored("unchanged")]
    if undo and undo.op != IGNORE and undo != _undoing(after, mapper, ts):
        return [undo, after]
    return [after]


def _time_of(change: dict[str, Any]) -> float | None:
    """When the database made the change, or else when the connector read it."""
    for path, units in ((("source", "ts_us"), 1e6), (("source", "ts_ms"), 1e3), (("ts_ms",), 1e3)):
        if type(ts := value_at(change, *path)) is int and 0 < ts < 2**63:
            return ts / units
    return None


def _row_event(row: Any, mapper: Mapper, ts: float | None) -> Event | None:
    if type(row) is not dict:
        return None
    named = mapper.by_name(row)
    event = mapper.event(row, {name: named.get(name) for name in _BY_NAME})
    return replace(event, ts=ts) if event.ts is None else event


def _undoing(event: Event, mapper: Mapper, ts: float | None) -> Event | None:
    """What takes a row's event back, or None if the row does not say whom or what it was about."""
    meaning = event.op or (event.type and mapper.types.meaning(event.type)) or "like"
    who: Any = {"user": event.user} if event.user is not None else {"visitor": event.visitor}
    if meaning in (*TYPES, "dismiss"):
        # Of a row that is not sent whole, columns that cannot be null come as 0 or "".
        named = event.item is not None or event.items
        whole = named and None not in who.values() and (event.user or event.visitor or event.item)
        return Event("delete", **who, item=event.item, items=event.items, ts=ts) if whole else None
    if meaning == "item":
        return None if event.item is None else Event("remove", item=event.item, ts=ts)
    if meaning == "user":
        return None if None in who.values() else Event("user", **who, tags=[], ts=ts)
    return event if meaning == IGNORE else ignored("deleted row")
