"""Settings for sources: other people's topics, which workers only read."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from freshrec.event_types import USUAL_TYPES
from freshrec.events import FIELDS, NAMED_OPS
from freshrec.settings.base import Group
from freshrec.settings.connection import Name
from freshrec.settings.events import check_meanings

FORMATS = ("json", "segment", "debezium")


def _check_sources(sources: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    for name, source in sources.items():
        try:
            _check_source(source)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return sources


def _check_source(source: dict[str, Any]) -> None:
    for key in source.keys() - {"format", "fields", "types"}:
        raise ValueError(
            f"{key!r} is not format, fields or types; put a topic's name in quotes if it has dots"
        )
    if source.get("format", "json") not in FORMATS:
        raise ValueError(f"format should be one of {', '.join(FORMATS)}")
    for key in ("fields", "types"):
        table = source.get(key, {})
        if not (isinstance(table, dict) and all(isinstance(value, str) for value in table.values())):
            raise ValueError(f"{key} should be a table of texts")
    check_meanings(source.get("types", {}))
    for field, path in source.get("fields", {}).items():
        if field not in FIELDS:
            raise ValueError(f"an event has no field {field!r}; use {', '.join(FIELDS)}")
        if (field == "type" and USUAL_TYPES.meaning(path) == path) or (field == "op" and path in NAMED_OPS):
            raise ValueError(f"""fields.{field} would look for a field named {path}; write "'{path}'" """)
        _check_path(field, path)


def _check_path(field: str, path: str) -> None:
    import jmespath
    from jmespath import exceptions, functions

    try:
        # The library finds a wrong function only once a record reaches it, so each is tried here.
        for call in _calls(jmespath.compile(path).parsed):
            try:
                functions.Functions().call_function(call["value"], [None] * len(call["children"]))
            except exceptions.JMESPathTypeError:
                continue
    except exceptions.JMESPathError as error:
        raise ValueError(
            f"fields.{field} is not JMESPath ({str(error).splitlines()[0].rstrip(':')})"
        ) from None


def _calls(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        if node["type"] == "function_expression":
            yield node
        for child in node["children"]:
            yield from _calls(child)


class SourceSettings(Group):
    sources: Annotated[dict[Name, dict[str, Any]], AfterValidator(_check_sources)] = Field(
        default_factory=dict
    )
    """Existing topics to read as well, by name. Each may have a `format`, `fields` and `types`."""
