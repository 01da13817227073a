"""The routes, and who may use each."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from freshrec_workers.api import browsing, operations, queries
from freshrec_workers.api.access import Role
from freshrec_workers.api.openapi import document
from freshrec_workers.api.pages import page_routes
from freshrec_workers.api.problems import RequestError
from freshrec_workers.api.routing import Endpoint, route
from freshrec_workers.api.services import Services

ENDPOINTS = [
    Endpoint("/v1/recommend", Role.APP, queries.recommend, ("GET", "POST")),
    Endpoint("/v1/events", Role.APP, operations.events, ("POST",), 202, body=operations.EVENTS_BODY),
    Endpoint("/v1/predict", Role.APP, queries.predict, refusal=409),
    Endpoint("/metrics", Role.APP, operations.metrics),
    Endpoint("/v1/audience", Role.ADMIN, queries.audience),
    Endpoint("/v1/explain", Role.ADMIN, queries.explain),
    Endpoint("/v1/weights", Role.ADMIN, queries.weights),
    Endpoint("/v1/suspects", Role.ADMIN, queries.suspects),
    Endpoint("/v1/status", Role.ADMIN, operations.status, refusal=503),
    Endpoint("/v1/rejects", Role.ADMIN, operations.rejects, refusal=503),
    Endpoint("/v1/server", Role.ADMIN, operations.server),
    Endpoint("/v1/users", Role.ADMIN, browsing.users),
    Endpoint("/v1/user", Role.ADMIN, browsing.user),
    Endpoint("/v1/items", Role.ADMIN, browsing.items, ("GET", "POST")),
    Endpoint("/v1/item", Role.ADMIN, browsing.item),
    Endpoint("/live", Role.ANYONE, operations.live),
    Endpoint("/ready", Role.ANYONE, operations.ready),
]


def make_app(services: Services) -> Starlette:
    routes = [*(route(endpoint, services) for endpoint in ENDPOINTS), *page_routes(document(ENDPOINTS))]
    app = Starlette(routes=routes, exception_handlers={HTTPException: _no_route})
    app.router.redirect_slashes = False
    return app


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    response = RequestError(
        error.status_code, "No route has this path and method; /docs lists them"
    ).response()
    response.headers.update(error.headers or {})
    return response
