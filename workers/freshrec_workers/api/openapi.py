"""The OpenAPI document, made from the handlers' types and docstrings."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.responses import Response

from freshrec_workers.api.access import Role
from freshrec_workers.api.problems import MEDIA_TYPE, Problem
from freshrec_workers.api.routing import AGE_HEADER, Endpoint

_ABOUT = """Recommendations from a model that is milliseconds old.

Send `Authorization: Bearer KEY`. `api_key` is for an app's own servers, and `admin_key` may do everything.
In a query string, write an array by repeating its name: `tags=garden&tags=sale`."""

_TAGS = {Role.ANYONE: "No key", Role.APP: "api_key or admin_key", Role.ADMIN: "admin_key"}
_AGE = {
    "description": "Seconds since the answer's data was known to be current.",
    "schema": {"type": "number"},
}


def document(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    types = {Problem, *(one.body or one.arguments for one in endpoints), *(one.answer for one in endpoints)}
    ordered = sorted(types - {Response}, key=str)
    found, components = msgspec.json.schema_components(ordered, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(ordered, found, strict=True))
    return {
        "openapi": "3.1.0",
        "info": {"title": "freshrec", "version": version("freshrec"), "description": _ABOUT},
        "paths": {
            one.path: {method.lower(): _operation(one, method, schemas, components) for method in one.methods}
            for one in endpoints
        },
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(
    endpoint: Endpoint, method: str, schemas: dict[Any, Any], components: dict[str, Any]
) -> dict[str, Any]:
    summary, _, description = (inspect.getdoc(endpoint.handler) or "").partition("\n\n")
    given = schemas[endpoint.body or endpoint.arguments]
    answer = {"description": "The answer.", "content": {"text/plain": {}}} | (
        {"headers": {AGE_HEADER: _AGE}} if endpoint.uses_engine else {}
    )
    if endpoint.answer is not Response:
        answer["content"] = {"application/json": {"schema": schemas[endpoint.answer]}}
    refusal = {"content": {MEDIA_TYPE: {"schema": schemas[Problem]}}}
    operation: dict[str, Any] = {
        "operationId": f"{method.lower()}_{endpoint.handler.__name__}",
        "tags": [_TAGS[endpoint.role]],
        "summary": summary,
        "description": description,
        "security": [{"key": []}] if endpoint.role else [],
        "responses": {
            str(endpoint.status): answer,
            "4XX": {"description": "The request is refused, and `detail` says why."} | refusal,
            "503": {"description": "The server is starting or overloaded, or Kafka is away."} | refusal,
        },
    }
    if method == "POST":
        return operation | {"requestBody": {"content": {"application/json": {"schema": given}}}}
    struct = components[given["$ref"].rpartition("/")[2]]
    fields = struct["properties"].items()
    return operation | {"parameters": [_parameter(name, one, struct["required"]) for name, one in fields]}


def _parameter(name: str, schema: dict[str, Any], required: list[str]) -> dict[str, Any]:
    about = {"description": schema["description"]} if "description" in schema else {}
    return {"name": name, "in": "query", "required": name in required, "schema": _as_text(schema)} | about


def _as_text(schema: dict[str, Any]) -> dict[str, Any]:
    """A query string has no null, and in it an id is always a string."""
    options = [_as_text(one) for one in schema.get("anyOf", ()) if one.get("type") != "null"]
    options = [one for one in options if one.get("type") == "string"] or options
    schema = {key: value for key, value in schema.items() if key != "anyOf" and value not in (None, [])}
    if "items" in schema:
        schema["items"] = _as_text(schema["items"])
    return schema | ({"anyOf": options} if len(options) > 1 else options[0] if options else {})
