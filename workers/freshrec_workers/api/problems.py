"""Refusals, as `application/problem+json` (RFC 9457)."""

from http import HTTPStatus

import msgspec
from starlette.responses import Response

MEDIA_TYPE = "application/problem+json"

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    503: {"Retry-After": "1"},
}


class Problem(msgspec.Struct):
    """`detail` is one line with the cause and the remedy."""

    type: str
    title: str
    status: int
    detail: str


class RequestError(Exception):
    """Ends a request with this status."""

    def __init__(self, status: int, detail: str) -> None:
        self.status, self.detail = status, detail

    def response(self) -> Response:
        problem = Problem("about:blank", HTTPStatus(self.status).phrase, self.status, self.detail)
        return Response(msgspec.json.encode(problem), self.status, _HEADERS.get(self.status), MEDIA_TYPE)


class OverloadedError(RequestError):
    def __init__(self) -> None:
        super().__init__(503, "The server is overloaded; try again, or run more servers")
