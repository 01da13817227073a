"""Makes an event from a source's record, by its `fields` and `types`."""

from collections.abc import Mapping
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from freshrec.errors import InvalidEventError
from freshrec.event_types import IGNORE, EventTypes
from freshrec.events import FIELDS, NAMED_OPS, Event, convert, fields_of

_KIND_CHARACTERS = 64


def ignored(kind: object) -> Event:
    """Stands for a record that is no concern of ours."""
    return Event(IGNORE, type=str(kind)[:_KIND_CHARACTERS].encode(errors="replace").decode())


class Mapper:
    def __init__(self, fields: Mapping[str, str], types: EventTypes) -> None:
        self.types, self.mapped = types, fields.keys()
        self._paths = {name: jmespath.compile(path) for name, path in fields.items()}
        taken = {*fields, *fields.values(), *(("item", "items") if fields.keys() & {"item", "items"} else ())}
        self._unmapped = [name for name in FIELDS if name not in taken]

    def by_name(self, record: dict[str, Any]) -> dict[str, Any]:
        """The record's fields that are named like an event's, and that `fields` says nothing about."""
        found = {name: record[name] for name in self._unmapped if name in record}
        if found.get("op") not in NAMED_OPS:
            found.pop("op", None)  # Many formats have an `op` of their own.
        return found

    def event(self, record: dict[str, Any], defaults: dict[str, Any]) -> Event:
        """An event that is not checked yet. What `fields` maps takes the place of the format's `defaults`."""
        given = dict(defaults)
        if "item" in self.mapped or "items" in self.mapped:
            given["item"] = given["items"] = None
        for name, path in self._paths.items():
            try:
                given[name] = path.search(record)
            except (JMESPathError, TypeError, ValueError, OverflowError):
                raise InvalidEventError(f"{name}: its path does not suit the values in this record") from None
        op, spelling = given.get("op"), given.get("type")
        if op == "remove" and "op" not in self.mapped and (given.get("user") or given.get("visitor")):
            # Most likely from a cart or a wishlist.
            raise InvalidEventError("op: remove takes an item from everyone, but names a user; map `op`")
        if op is None and spelling is not None:
            given["type"] = spelling = str(spelling).lower() if type(spelling) is bool else str(spelling)
            meaning = self.types.meaning(spelling[: 2 * _KIND_CHARACTERS])
            if meaning == IGNORE or (meaning is None and given.get("rating") is None):
                return ignored(spelling)
            given["type"] = spelling if meaning else None
        meant = fields_of(op, spelling, self.types)
        for name, value in list(given.items()):
            if (
                name not in meant
                or (value is None and name != "expires")
                or (value == "" and name != "title")
            ):
                del given[name]
        if type(rating := given.get("rating")) is str:
            try:
                given["rating"] = float(rating)
            except ValueError:
                raise InvalidEventError("rating: text that is not a number") from None
        for name in ("items", "tags"):
            if type(given.get(name)) in (str, int):
                given[name] = [given[name]]
        return convert(given)
