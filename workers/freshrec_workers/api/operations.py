"""The handlers that need no engine: events, health, metrics and the probes."""

import asyncio
from importlib.metadata import version
from typing import Annotated, Any

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import PlainTextResponse, Response

from freshrec import events as event_rules
from freshrec.settings import Settings
from freshrec_workers.api.access import Role
from freshrec_workers.api.problems import RequestError
from freshrec_workers.api.routing import Arguments
from freshrec_workers.api.sender import MOST_EVENTS
from freshrec_workers.api.services import Services
from freshrec_workers.monitoring.status import Status
from freshrec_workers.store.layout import Reject
from freshrec_workers.store.reading import open_store
from freshrec_workers.store.rejects import latest_rejects, reject_counts
from freshrec_workers.store.store import NoStoreError

_VERSION = version("freshrec")

# For the OpenAPI document: an event without the fields that only freshrec itself writes.
Event: Any = msgspec.defstruct(
    "Event",
    [
        (field.name, field.type, field.default)
        for field in msgspec.structs.fields(event_rules.Event)
        if field.name not in ("erasure", "arrived")
    ],
    forbid_unknown_fields=True,
)
EVENTS_BODY = Event | Annotated[list[Event], msgspec.Meta(max_length=MOST_EVENTS)]


class Accepted(msgspec.Struct):
    accepted: int


class Rejects(msgspec.Struct):
    rejected: int
    reasons: dict[str, int]
    records: list[Reject]


class Server(msgspec.Struct):
    version: str
    prefix: str
    demo: bool


async def events(services: Services, given: Any, role: Role) -> Accepted:
    """Send an event, or an array of them. The answer comes once Kafka has them all.

    If one is invalid, none is sent. Only `admin_key` may erase, or change the catalogue.
    """
    return Accepted(await services.sender.send(given, role))


async def status(services: Services, _: Arguments, role: Role) -> Status:
    """The health of the whole deployment, with a remedy for each problem."""
    return await services.status()


async def rejects(services: Services, _: Arguments, role: Role) -> Rejects:
    """The records that were not valid events: their number by reason, and where the latest lie in Kafka."""
    return await asyncio.to_thread(_read_rejects, services.settings)


def _read_rejects(settings: Settings) -> Rejects:
    try:
        with open_store(settings) as store:
            counts, latest = reject_counts(store), latest_rejects(store)
    except NoStoreError:
        counts, latest = {}, []
    return Rejects(sum(counts.values()), counts, latest)


async def server(services: Services, _: Arguments, role: Role) -> Server:
    """Which deployment this server belongs to. With `demo`, its traffic is made up."""
    return Server(_VERSION, services.settings.prefix, services.demo)


async def metrics(services: Services, _: Arguments, role: Role) -> Response:
    """This server's metrics, for Prometheus."""
    return Response(generate_latest(services.metrics.registry), media_type=CONTENT_TYPE_LATEST)


async def live(services: Services, _: Arguments, role: Role) -> Response:
    """Answers for as long as the process does."""
    return PlainTextResponse(f"{services.follower.state}\n")


async def ready(services: Services, _: Arguments, role: Role) -> Response:
    """Succeeds once the store is loaded, and goes on doing so while Redis, Kafka or the workers are away."""
    if services.follower.engine is None:
        raise RequestError(503, f"The server is {services.follower.state}")
    return await live(services, _, role)
