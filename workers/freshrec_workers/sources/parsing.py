"""Reads a record as a JSON object, within the limits."""

import re
from typing import Any

import msgspec

from freshrec import limits
from freshrec.errors import InvalidEventError

# The closing quote is optional, or an unclosed string would be searched again from each quote in it.
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_BRACKET = re.compile(rb"[\[\]{}]")

# Python's own float takes a number beyond its range, which may stand in a field that is ignored.
_decode = msgspec.json.Decoder(float_hook=float).decode


def parse_object(value: bytes | None) -> dict[str, Any]:
    if value is None:
        raise InvalidEventError("record: has no value")
    if len(value) > limits.RECORD_BYTES:
        raise InvalidEventError(f"record: larger than {limits.RECORD_BYTES // 1024} KiB")
    if value.count(b"{") + value.count(b"[") > limits.NESTING and _too_deep(value):
        raise InvalidEventError(f"record: nested deeper than {limits.NESTING}")
    try:
        found = _decode(value)
    except (ValueError, RecursionError):
        raise InvalidEventError("record: not JSON in UTF-8") from None
    if type(found) is not dict:
        raise InvalidEventError("record: not a JSON object")
    return found


def value_at(found: Any, *path: str) -> Any:
    """What lies at a path of names, or None."""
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
