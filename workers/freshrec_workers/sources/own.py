"""The records of `topic`, freshrec's own log: one event each, with its fields where `fields` says."""

from collections.abc import Iterator
from typing import Any

import msgspec

from freshrec import limits
from freshrec.event_types import EventTypes
from freshrec.events import Event, convert, fields_of
from freshrec_workers.sources.parsing import parse_object, value_at

_IGNORED_NAMES = 20
_NAME_CHARACTERS = 64

_exactly = msgspec.json.Decoder(Event).decode


class OwnRecords:
    def __init__(self, fields: dict[str, str], types: EventTypes) -> None:
        self._types, self._mapped = types, bool(fields)
        self._paths = {name: tuple(fields.get(name, name).split(".")) for name in Event.__struct_fields__}
        for name in self._paths.keys() - fields.keys():
            # A name that is mapped to another field does not also stand for itself.
            if any(path.partition(".")[0] == name for path in fields.values()) and name not in ("op", "ts"):
                del self._paths[name]
        self._used = {path[:end] for path in self._paths.values() for end in range(1, len(path) + 1)}
        self.ignored: dict[str, None] = {}  # The names of fields that were ignored, the latest last.

    def event(self, value: bytes | None) -> Event:
        """The record's event, not checked yet."""
        if not (self._mapped or value is None or len(value) > limits.RECORD_BYTES):
            try:
                return _exactly(value)
            except (ValueError, RecursionError):
                pass
        return self._loosely(parse_object(value))

    def _loosely(self, found: dict[str, Any]) -> Event:
        """The slower way, for a record that is invalid, has other fields, or has them elsewhere."""
        given = {
            name: value for name, path in self._paths.items() if (value := value_at(found, *path)) is not None
        }
        if (path := self._paths.get("expires")) and type(parent := value_at(found, *path[:-1])) is dict:
            given |= (
                {"expires": parent[path[-1]]} if path[-1] in parent else {}
            )  # Even a null means something.
        meant = fields_of(given.get("op"), given.get("type"), self._types)
        for name in (*self._unused(found, ()), *given.keys() - meant):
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
