"""What every route of the API does: check the key, read the arguments, answer, and count."""

import inspect
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_type_hints

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from freshrec.errors import FreshrecError, InvalidEventError, UnreachableError
from freshrec.lists import Audience, TopList
from freshrec.query import InvalidQueryError
from freshrec_workers.api.access import Role
from freshrec_workers.api.arguments import read_arguments
from freshrec_workers.api.problems import OverloadedError, RequestError
from freshrec_workers.api.services import Services

AGE_HEADER = "Freshrec-Age"

log = logging.getLogger(__name__)

_encode = msgspec.json.Encoder().encode


class Arguments(msgspec.Struct, forbid_unknown_fields=True):
    """None, unless a subclass adds some."""


@dataclass(frozen=True)
class Endpoint:
    """A route. Its handler's annotations and docstring are its part of the OpenAPI document.

    A plain handler takes the engine and the arguments, and waits in the engine's queue. A coroutine takes
    the `Services`, the arguments and the caller's role.
    """

    path: str
    role: Role
    handler: Callable[..., Any]
    methods: tuple[str, ...] = ("GET",)
    status: int = 200
    refusal: int = 404  # The status for a question that the engine cannot answer.
    body: Any = None  # The type that describes the body, where the handler checks it for itself.

    @property
    def arguments(self) -> Any:
        return list(get_type_hints(self.handler).values())[1]

    @property
    def answer(self) -> Any:
        return get_type_hints(self.handler)["return"]

    @property
    def uses_engine(self) -> bool:
        return not inspect.iscoroutinefunction(self.handler)


def route(endpoint: Endpoint, services: Services) -> Route:
    kind, uses_engine = endpoint.arguments, endpoint.uses_engine

    async def answer(request: Request) -> Response:
        role = endpoint.role and services.keys.require(
            endpoint.role, request.headers.get("authorization", "")
        )
        arguments, headers = await read_arguments(request, kind), {"Cache-Control": "no-store"}
        if uses_engine:
            found = await services.ask(endpoint.handler, arguments)
            headers[AGE_HEADER] = f"{services.reporter.age():.3f}"
            if isinstance(found, TopList | Audience):
                found.updated = round(services.reporter.current_at(), 3)
        else:
            found = await endpoint.handler(services, arguments, role)
        if isinstance(found, Response):
            return found
        return Response(_encode(found), endpoint.status, headers, "application/json")

    async def respond(request: Request) -> Response:
        began = time.perf_counter()
        try:
            response = await answer(request)
        except Exception as error:
            response = _refusal(error, endpoint).response()
            services.metrics.tally["overloads"] += isinstance(error, OverloadedError)
            services.metrics.tally["errors"] += response.status_code == 500
        services.metrics.answered(endpoint.path, response.status_code, time.perf_counter() - began)
        return response

    return Route(endpoint.path, respond, methods=list(endpoint.methods))


def _refusal(error: Exception, endpoint: Endpoint) -> RequestError:
    match error:
        case RequestError():
            return error
        case InvalidQueryError() | InvalidEventError():
            return RequestError(422, str(error))
        case UnreachableError():
            return RequestError(503, str(error))
        case FreshrecError():
            return RequestError(endpoint.refusal, str(error))
    log.error("%s failed", endpoint.path, exc_info=error)
    return RequestError(500, "The server failed; its log says why")
