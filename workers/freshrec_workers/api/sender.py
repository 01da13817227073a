"""Takes the events of a request to Kafka: all of them, or none if one is invalid or not allowed."""

from typing import Any

from freshrec.async_producer import AsyncProducer
from freshrec.errors import FreshrecError, InvalidEventError
from freshrec.event_types import TYPES
from freshrec.events import Event
from freshrec.producer import to_record
from freshrec.settings import Settings
from freshrec_workers.api.access import APP_OPS, Role
from freshrec_workers.api.problems import RequestError
from freshrec_workers.api.reporter import Reporter

MOST_EVENTS = 1000  # In one request.
MOST_PENDING = 256  # Requests that wait for Kafka.
DELIVERY_SECONDS = 5.0


class Sender:
    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self._settings, self._reporter = settings, reporter
        self._producer = AsyncProducer(settings, timeout=DELIVERY_SECONDS)
        self._pending = 0

    async def send(self, given: Any, role: Role) -> int:
        """Return the number of events, once Kafka has them."""
        many = given if isinstance(given, list) else [given]
        if len(many) > MOST_EVENTS:
            raise RequestError(422, f"A request holds more than {MOST_EVENTS} events; send fewer at a time")
        events = [self._checked(fields, at, role) for at, fields in enumerate(many)]
        if self._pending >= MOST_PENDING:
            raise RequestError(503, "Too many events are waiting for Kafka; try again")
        self._pending += 1
        try:
            await self._producer.deliver(events)
        except FreshrecError as error:
            raise RequestError(503, str(error)) from None
        finally:
            self._pending -= 1
        return len(events)

    def _checked(self, fields: Any, at: int, role: Role) -> Event:
        try:
            event, _ = to_record(fields, self._settings)
        except InvalidEventError as error:
            raise RequestError(422, f"Event {at} is invalid, so none was sent: {str(error)[:300]}") from None
        except RecursionError:
            raise RequestError(422, f"Event {at} is nested too deeply, so none was sent") from None
        if role < Role.ADMIN and not self._ops(event) <= APP_OPS:
            raise RequestError(
                403, f"Event {at} erases or changes the catalogue, which needs admin_key, so none was sent"
            )
        return event

    def _ops(self, event: Event) -> set[str | None]:
        """The ops that an event may stand for. A worker's `types` could differ from this server's."""
        mappings = self._reporter.workers_types
        meanings = {types.meaning(event.type) for types in mappings} if event.type else set()
        return {event.op, *meanings.difference(TYPES)}
