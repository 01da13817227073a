"""Reads a request's arguments, from its query string or its body, within the limits."""

import asyncio
from functools import cache
from typing import Any
from urllib.parse import parse_qs

import msgspec
from msgspec import inspect
from starlette.requests import ClientDisconnect, Request

from freshrec.events import plain_reason
from freshrec_workers.api.problems import RequestError

BODY_BYTES = 1 << 20
BODY_SECONDS = 10.0

_BOOLEANS = {"true": True, "false": False}


async def read_arguments(request: Request, kind: Any) -> Any:
    """A `kind`, which is a Struct or else Any."""
    query = request.scope["query_string"]
    if request.method != "POST":
        given = _from_query(query, kind)
    elif query:
        raise RequestError(422, "A POST takes its arguments in the body; move them there from the URL")
    else:
        given = _from_json(await _body(request) or b"{}")
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise RequestError(422, plain_reason(error).removeprefix("event: ")[:300]) from None


def _from_query(query: bytes, kind: type) -> dict[str, Any]:
    """An array is written as its name again and again, since an id may hold a comma."""
    try:
        texts = parse_qs(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise RequestError(400, "The query string is not UTF-8; percent-encode its values") from None
    given: dict[str, Any] = {}
    for name, values in texts.items():
        types, first = _types(kind).get(name, {inspect.ListType}), values[0]
        if inspect.BoolType in types and len(values) == 1 and first.lower() in _BOOLEANS:
            given[name] = _BOOLEANS[first.lower()]
        elif inspect.ListType in types:
            given[name] = values
        elif len(values) > 1:
            raise RequestError(422, f"{name}: given more than once")
        elif inspect.StrType not in types and first.removeprefix("-").isdecimal() and len(first) < 19:
            given[name] = int(first)
        else:
            given[name] = first
    return given


@cache
def _types(kind: type) -> dict[str, set[type]]:
    """The types that each field of a Struct may have."""

    def members(info: inspect.Type) -> set[type]:
        if isinstance(info, inspect.Metadata):
            return members(info.type)
        return set().union(*map(members, info.types)) if isinstance(info, inspect.UnionType) else {type(info)}

    return {field.name: members(inspect.type_info(field.type)) for field in msgspec.structs.fields(kind)}


async def _body(request: Request) -> bytes:
    too_large = RequestError(413, f"The body is larger than {BODY_BYTES} bytes; send less at a time")
    if int(request.headers.get("content-length", 0)) > BODY_BYTES:
        raise too_large
    body = b""
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                if len(body := body + chunk) > BODY_BYTES:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise RequestError(408, f"The body did not arrive within {BODY_SECONDS:g} s") from None
    return body


def _from_json(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except msgspec.ValidationError as error:
        raise RequestError(422, f"The body holds a wrong value: {str(error)[:200]}") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RequestError(400, f"The body is not valid JSON: {error}") from None
