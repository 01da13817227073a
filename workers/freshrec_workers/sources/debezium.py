"""Debezium's change events, as its JSON converter writes them with or without schemas."""

from math import inf
from typing import Any

from msgspec.structs import replace

from freshrec.errors import InvalidEventError
from freshrec.event_types import IGNORE, TYPES
from freshrec.events import MILLISECONDS_FROM, Event
from freshrec_workers.sources.mapping import Mapper, ignored
from freshrec_workers.sources.parsing import value_at

_OTHER_OPS = {"t": "truncate", "m": "message"}
_BY_NAME = ("user", "visitor", "item", "rating")  # Other columns count only where `fields` names them.

# A date or timestamp column is a count since 1970 of days, or of milli-, micro- or nanoseconds. Each pair
# has the count that a time before the year 10000 stays under, and how many of that unit make a second.
_TIME_UNITS = (3e6, 1 / 86_400), (MILLISECONDS_FROM, 1), (3e14, 1e3), (3e17, 1e6), (inf, 1e9)


def debezium_events(record: dict[str, Any], mapper: Mapper) -> list[Event]:
    change = record.get("payload", record) if "op" not in record else record
    if change is None:
        return [ignored("tombstone")]
    if (op := value_at(change, "op")) not in ("c", "r", "u", "d"):
        if op is None and not {"ts_ms", "status", "ddl"}.intersection(change if type(change) is dict else ()):
            raise InvalidEventError("record: not a Debezium change; do not flatten the records")
        return [ignored(_OTHER_OPS.get(str(op), "no change"))]
    ts = _time_of(change)
    if op == "d":
        before = _row_event(change.get("before"), mapper, ts)
        if not (undo := before and _undoing(before, mapper, ts)):
            raise InvalidEventError(
                "before: lacks the deleted row's columns; have the database send whole rows"
            )
        return [undo]
    if (after := _row_event(change.get("after"), mapper, ts)) is None:
        raise InvalidEventError("after: missing")
    try:
        before = _row_event(change.get("before"), mapper, ts)
    except InvalidEventError:  # That row was rejected, and this update may be its correction.
        before = None
    if before == after:  # Otherwise a change to any other column would count as a repeat.
        return [ignored("unchanged")]
    if undo := before and _outdated(before, after, mapper, ts):
        return [undo, replace(after, ts=ts)]  # With an older time of its own, it could be undone as well.
    return [after]


def _outdated(before: Event, after: Event, mapper: Mapper, ts: float | None) -> Event | None:
    """What takes back the part of an updated row that the new row does not replace."""
    undo, same = _undoing(before, mapper, ts), _undoing(after, mapper, ts)
    if undo is None or undo.op == IGNORE:
        return None
    if before.rating is not None and after.rating is None:
        return undo
    if same and undo.items and same.items and replace(undo, items=same.items) == same:
        staying = set(same.items)
        gone = [item for item in undo.items if item not in staying]
        return replace(undo, items=gone) if gone else None
    return None if undo == same else undo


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
    event.ts, event.expires = ts if event.ts is None else _seconds(event.ts), _seconds(event.expires)
    # A row is whole, so a null takes the old value away.
    if event.op in ("item", "user") and event.tags is None and "tags" in mapper.mapped:
        event.tags = []
    if event.op == "item" and event.title is None and "title" in mapper.mapped:
        event.title = ""
    return event


def _seconds(time: Any) -> Any:
    if type(time) is not float or not abs(time) < inf:
        return time
    units = next(units for most, units in _TIME_UNITS if abs(time) < most)
    return min(time / units, MILLISECONDS_FROM - 1)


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
