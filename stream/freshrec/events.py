"""Events, and the rules that make one valid."""

import time
from collections.abc import Mapping
from datetime import UTC, date, datetime
from functools import cache
from math import isfinite
from numbers import Integral
from typing import Any

import msgspec

from freshrec import limits
from freshrec.errors import InvalidEventError
from freshrec.event_types import IGNORE, TYPES, USUAL_TYPES, EventTypes

MILLISECONDS_FROM = 1e11
CLOCK_TOLERANCE = 0.001  # Seconds. Kafka's timestamps are whole milliseconds.

# The fields that each op needs, and those it may have. No op means a rating or an interaction.
# `visitor` can stand for a needed `user`, and `items` for a needed `item`, where the op may have them.
OPS: dict[str | None, tuple[tuple[str, ...], tuple[str, ...]]] = {
    None: (("user", "item"), ("visitor", "items", "rating", "type")),
    "shown": (("user", "item"), ("visitor", "items")),
    "dismiss": (("user", "item"), ("visitor", "items")),
    "delete": (("user", "item"), ("visitor", "items")),
    "merge": (("user", "visitor"), ()),
    "erase": (("user",), ("visitor",)),
    "item": (("item",), ("title", "tags", "hidden", "attributes", "expires", "vector")),
    "remove": (("item",), ()),
    "user": (("user",), ("visitor", "tags")),
    IGNORE: ((), ("type",)),
    "erased": (("erasure",), ()),
}
NAMED_OPS = tuple(op for op in OPS if op not in (None, "erased"))
_STAND_INS = {"user": "visitor", "item": "items"}
_LATEST_EXPIRY = MILLISECONDS_FROM - 1  # In the year 5138. A later one would be read back as milliseconds.

Attribute = str | int | float | bool


class Erasure(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An erased user as an export carries them: a hash of the id and the key it was made with, in hex."""

    key: str
    hash: str


class Event(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """One event. After `check`, ids are strings and times are Unix seconds. `type` is then one of TYPES,
    unless its spelling is unknown, and an event has `item` or `items` but not both."""

    op: str | None = None
    user: str | int | None = None
    item: str | int | None = None
    rating: float | None = None
    ts: float | str | None = None
    title: str | None = None
    tags: list[str] | None = None
    hidden: bool | None = None
    erasure: Erasure | None = None
    visitor: str | int | None = None
    items: list[str | int] | None = None
    type: str | None = None
    attributes: dict[str, Attribute | None] | None = None
    expires: float | str | msgspec.UnsetType | None = msgspec.UNSET  # A null takes the date away.
    vector: list[float] | None = None
    arrived: float | None = None  # Set by a worker, where `ts` is later than the event reached Kafka.

    @property
    def key(self) -> str:
        """The id by which the event's record is keyed, and its shard is found."""
        return str(self.user or self.visitor or self.item or "")


_BLANK = Event()
FIELDS = tuple(name for name in Event.__struct_fields__ if name not in ("erasure", "arrived"))


def fields_of(op: object, spelling: object, types: EventTypes) -> set[str]:
    """The fields that an event with this `op` and `type` may have."""
    if op is None and isinstance(spelling, str) and len(spelling) <= limits.TYPE_BYTES:
        op = meaning if (meaning := types.meaning(spelling)) in NAMED_OPS else None
    needed, optional = OPS.get(op, ((), ())) if op is None or isinstance(op, str) else ((), ())
    # An erase with an item is kept whole, to be refused as the mistake that it is.
    return {"op", "type", "ts", "arrived", *needed, *optional, *(("item", "items") if op == "erase" else ())}


def to_event(
    fields: Mapping[str, Any], scale: tuple[float, float] | None = None, types: EventTypes = USUAL_TYPES
) -> Event:
    """Make a checked event from its fields, or raise `InvalidEventError`."""
    try:
        event = msgspec.convert(fields, Event)
    except msgspec.ValidationError:
        if isinstance(fields, Mapping):
            fields = _plain(fields)
        event = convert(fields)
    return check(event, scale, time.time(), types)


def convert(fields: Mapping[str, Any]) -> Event:
    """An event whose fields have the right types, but are not checked yet."""
    try:
        return msgspec.convert(fields, Event)
    except msgspec.ValidationError as error:
        raise InvalidEventError(plain_reason(error)) from None


def _plain(value: Any) -> Any:
    """A datetime or a NumPy value as the JSON value that it means."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def plain_reason(error: msgspec.ValidationError) -> str:
    """Turn "Expected `float`, got `str` - at `$.rating`" into "rating: expected float, got str"."""
    message, _, path = str(error).replace("`", "").partition(" - at $.")
    if path.startswith("erasure"):
        message = "expected a key and a hash"  # Its own message could quote anything.
    return f"{path.partition('[')[0] or 'event'}: {message[0].lower()}{message[1:]}"


def check(
    event: Event, scale: tuple[float, float] | None, now: float, types: EventTypes = USUAL_TYPES
) -> Event:
    """Validate an event and bring its ids, type and times into one form, in place."""
    if event.type is not None and event.op is None:
        _resolve_type(event, event.type, types)
    if event.op is not None or event.user is None or event.item is None or event.items is not None:
        _check_op(event)
    if event.visitor is not None:
        event.visitor = to_id(event.visitor, "visitor")
    # Most ids are short and plain, and this runs for every record.
    user, item, rating, ts = event.user, event.item, event.rating, event.ts
    if user is not None and not (type(user) is str and 0 < len(user) <= limits.ID_BYTES and user.isascii()):
        event.user = to_id(user, "user")
    if item is not None and not (type(item) is str and 0 < len(item) <= limits.ID_BYTES and item.isascii()):
        event.item = to_id(item, "item")
    if rating is not None:
        if not -limits.RATING <= rating <= limits.RATING:
            raise InvalidEventError(f"rating: not a number within ±{limits.RATING:.0e}")
        if scale is not None and not scale[0] <= rating <= scale[1]:
            raise InvalidEventError(f"rating: outside the scale {scale[0]:g} to {scale[1]:g}")
    if ts is not None and not (type(ts) is float and 0 <= ts <= now):
        event.ts = to_seconds(ts, now)
    if event.arrived is not None and not limits.EARLIEST_SECONDS <= event.arrived < (event.ts or 0):  # type: ignore[operator]
        event.arrived = None
    return event


def date_by_arrival(event: Any, arrived: float) -> None:
    """Give a checked event the time of its arrival if it has none, or note that its own is later."""
    if event.ts is None:
        event.ts = arrived
    elif event.ts > arrived + CLOCK_TOLERANCE:
        event.arrived = arrived if event.arrived is None else min(arrived, event.arrived)


def to_id(value: str | int, field: str = "id") -> str:
    """An id as the string that it means."""
    if isinstance(value, bool) or not isinstance(value, (str, Integral)):
        raise InvalidEventError(f"{field}: expected a string or an integer, got {type(value).__name__}")
    return _checked_text(str(value), field, limits.ID_BYTES)


def to_seconds(ts: float | str, now: float) -> float:
    """Unix seconds from seconds, milliseconds or ISO 8601 text."""
    seconds = _seconds(ts, "ts")
    if seconds > now + limits.SECONDS_AHEAD:
        raise InvalidEventError("ts: more than a day ahead")
    return seconds


def _seconds(value: float | str, field: str) -> float:
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            raise InvalidEventError(f"{field}: text that is not an ISO 8601 time") from None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    else:
        seconds = value / 1000 if value >= MILLISECONDS_FROM else float(value)
    if not seconds >= limits.EARLIEST_SECONDS:
        raise InvalidEventError(f"{field}: not a time since 1900")
    return seconds


def _resolve_type(event: Event, spelling: str, types: EventTypes) -> None:
    if len(spelling) > limits.TYPE_BYTES or not (meaning := types.meaning(spelling)):
        event.type = _checked_text(spelling, "type", limits.TYPE_BYTES) if spelling else None
    elif meaning in TYPES:
        event.type = meaning
    else:
        event.op = meaning


def _check_op(event: Event) -> None:
    if event.op not in OPS:
        raise InvalidEventError(f"op: unknown; use {', '.join(NAMED_OPS)}, or leave it out")
    needed, optional = OPS[event.op]
    for field in needed:
        other = _STAND_INS.get(field)
        if getattr(event, field) is None and (other not in optional or getattr(event, other) is None):
            raise InvalidEventError(f"{field}: missing")
    if event.op == "erase" and (event.item is not None or event.items is not None):
        raise InvalidEventError("item: an erase forgets the whole user; use delete for one item")
    for field in _unused_by(event.op):
        setattr(event, field, getattr(_BLANK, field))
    if event.items is not None:
        _check_items(event, event.items)
    if event.op is not None:
        _check_description(event)


@cache
def _unused_by(op: str | None) -> set[str]:
    return set(Event.__struct_fields__).difference(("op", "ts", "arrived"), *OPS[op])


def _check_items(event: Event, items: list[str | int]) -> None:
    items = items if event.item is None else [event.item, *items]
    if not 0 < len(items) <= limits.ITEMS_PER_EVENT:
        raise InvalidEventError(f"items: {f'more than {limits.ITEMS_PER_EVENT}' if items else 'empty'}")
    event.item, event.items = None, list(dict.fromkeys([to_id(item, "items") for item in items]))


def _check_description(event: Event) -> None:
    if event.attributes is not None:
        _check_attributes(event.attributes)
    if isinstance(event.expires, float | int | str):
        event.expires = min(_seconds(event.expires, "expires"), _LATEST_EXPIRY)
    if event.vector is not None:
        if len(event.vector) > limits.VECTOR_LENGTH:
            raise InvalidEventError(f"vector: more than {limits.VECTOR_LENGTH} numbers")
        if not all(abs(number) <= limits.RATING for number in event.vector):
            raise InvalidEventError(f"vector: not all numbers within ±{limits.RATING:.0e}")
    if event.title is not None:
        if len(event.title) > limits.TITLE_CHARACTERS:
            raise InvalidEventError(f"title: longer than {limits.TITLE_CHARACTERS} characters")
        _utf8(event.title, "title")
    if event.tags is not None:
        if len(event.tags) > limits.TAGS:
            raise InvalidEventError(f"tags: more than {limits.TAGS}")
        event.tags = list(dict.fromkeys(_checked_text(tag, "tags", limits.TAG_BYTES) for tag in event.tags))
    if event.erasure is not None:
        for text in (event.erasure.key, event.erasure.hash):
            if len(text) != 32 or text.strip("0123456789abcdef"):
                raise InvalidEventError("erasure: key and hash are 32 hex digits each")


def _check_attributes(attributes: dict[str, Attribute | None]) -> None:
    if len(attributes) > limits.ATTRIBUTES:
        raise InvalidEventError(f"attributes: more than {limits.ATTRIBUTES}")
    for name, value in attributes.items():
        _checked_text(name, "attribute name", limits.ATTRIBUTE_NAME_BYTES)
        if isinstance(value, str):
            if len(value) > limits.ATTRIBUTE_CHARACTERS:
                raise InvalidEventError(f"attributes: longer than {limits.ATTRIBUTE_CHARACTERS} characters")
            _utf8(value, "attributes")
        elif value is not None and not (isfinite(value) if type(value) is float else abs(value) < 2**63):
            raise InvalidEventError("attributes: a number that is not finite, or too large")


def _checked_text(text: str, field: str, most_bytes: int) -> str:
    if not text:
        raise InvalidEventError(f"{field}: empty")
    if len(_utf8(text, field)) > most_bytes:
        raise InvalidEventError(f"{field}: longer than {most_bytes} bytes")
    return text


def _utf8(text: str, field: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InvalidEventError(f"{field}: not valid Unicode") from None
