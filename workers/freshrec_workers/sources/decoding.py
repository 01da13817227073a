"""The one way from a record to its events, for workers, `load`, `evaluate` and `preview` alike."""

import time
from collections.abc import Callable
from typing import Any

from freshrec.errors import InvalidEventError, SettingsError
from freshrec.event_types import IGNORE, EventTypes
from freshrec.events import Event, check
from freshrec.settings import Settings
from freshrec_workers.sources import segment
from freshrec_workers.sources.debezium import debezium_events
from freshrec_workers.sources.mapping import Mapper, ignored
from freshrec_workers.sources.own import OwnRecords
from freshrec_workers.sources.parsing import parse_object

RecordDecoder = Callable[[bytes | None], list[Event]]


def record_decoder(settings: Settings, source: str | None = None) -> RecordDecoder:
    """For the records of a source, or else of `topic`.

    It gives a record's checked events, or raises `InvalidEventError`. A record that is no concern of ours
    gives an event with the op "ignore", whose `type` is its kind. An event's `ts` may still be None.
    """
    if source is None:
        own, types = OwnRecords(settings.fields, settings.event_types), settings.event_types
        return lambda value: [check(own.event(value), settings.scale, time.time(), types)]
    if source not in settings.sources:
        known = f"use {', '.join(settings.sources)}" if settings.sources else "add it to freshrec.toml"
        raise SettingsError(f"The settings have no source named {source}; {known}")
    spec = settings.sources[source]
    events_of, usual = _FORMATS[spec.get("format", "json")]
    mapper = Mapper(spec.get("fields", {}), EventTypes(usual | settings.types | spec.get("types", {})))

    def decode(value: bytes | None) -> list[Event]:
        if value is None:
            return [ignored("tombstone")]
        now, events = time.time(), events_of(parse_object(value), mapper)
        for event in events:
            if event.op == "erased":
                raise InvalidEventError("op: erased is only for exports")
            if event.op != IGNORE:
                check(event, settings.scale, now, mapper.types)
        return events

    return decode


def _json_events(record: dict[str, Any], mapper: Mapper) -> list[Event]:
    return [mapper.event(record, mapper.by_name(record))]


_FORMATS: dict[str, tuple[Callable[[dict[str, Any], Mapper], list[Event]], dict[str, str]]] = {
    "json": (_json_events, {}),
    "segment": (segment.segment_events, segment.TYPES),
    "debezium": (debezium_events, {}),
}
