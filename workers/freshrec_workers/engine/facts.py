"""Turns checked events into facts and descriptions."""

import struct
from math import nan
from typing import Any

import numpy as np

from freshrec.events import Event
from freshrec_workers.data import arrays
from freshrec_workers.data.arrays import FACT, MICROSECONDS, RATE, TYPE_KINDS, VIEW, Array
from freshrec_workers.data.descriptions import Description
from freshrec_workers.data.kernel import kernel

OP_KINDS = {"dismiss": arrays.DISMISS, "delete": arrays.DELETE, "shown": arrays.SHOWN}
KNOWN_TYPES: dict[str | None, int] = {None: arrays.LIKE}
KNOWN_TYPES.update(TYPE_KINDS)

Row = tuple[str, int, str, int, float | None, int]  # User, time, item, kind, rating and origin.


def time_of(event: Any) -> int:
    return round(event.ts * MICROSECONDS)


def items_of(event: Any) -> list[str]:
    return event.items or [event.item]


def kind_of(event: Event) -> int:
    if event.op:
        return OP_KINDS[event.op]
    return RATE if event.rating is not None else KNOWN_TYPES.get(event.type, VIEW)


def facts_of_events(events: list[Event], users: list[int], items: list[int], plain: bool) -> Array:
    """Each event has one item. `plain` ones have neither an op nor a type, which spares looking."""
    numbers: list[Any] = users + items
    numbers += [nan if event.rating is None else event.rating for event in events]
    numbers += [event.ts for event in events]
    facts = _to_facts(np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers)))
    if not plain:
        facts["kind"] = list(map(kind_of, events))
    return facts


def facts_of_rows(rows: list[Row], users: list[int], items: list[int]) -> Array:
    return np.array(
        [
            (user, item, kind, nan if rating is None else rating, ts, origin)
            for user, item, (_, ts, _, kind, rating, origin) in zip(users, items, rows, strict=True)
        ],
        FACT,
    )


def description_of(event: Event) -> Description:
    ts = time_of(event)
    if event.op == "remove":
        return Description(removed_ts=ts)
    given: dict[str, Any] = {"title": event.title, "hidden": event.hidden}
    given["tags"] = None if event.tags is None else tuple(event.tags)
    given["vector"] = None if event.vector is None else np.array(event.vector, "<f4").tobytes()
    given = {name: value for name, value in given.items() if value is not None}
    if event.expires is None or isinstance(event.expires, float):
        given["expires"] = None if event.expires is None else round(event.expires * MICROSECONDS)
    attributes = {name: (value, ts) for name, value in (event.attributes or {}).items()}
    return Description(**given, **{f"{name}_ts": ts for name in given}, timed_attributes=attributes)  # type: ignore[arg-type]


@kernel
def _to_facts(numbers: Array) -> Array:
    """`numbers` holds every user, then every item, rating and time in seconds."""
    facts = np.empty(len(numbers) // 4, FACT)
    for at in range(len(facts)):
        fact, own = facts[at], numbers[at :: len(facts)]
        fact["user"], fact["item"], fact["rating"], fact["origin"] = own[0], own[1], own[2], 0
        fact["kind"] = arrays.LIKE if np.isnan(own[2]) else RATE
        fact["ts"] = np.rint(own[3] * MICROSECONDS)
    return facts
