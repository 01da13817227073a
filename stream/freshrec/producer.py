"""Sending events."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from functools import lru_cache, partial
from typing import Any, Self

import msgspec
from kafka import KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError

from freshrec import limits
from freshrec.connections.kafka import REQUEST_MS, connect_kafka, kafka_failure
from freshrec.errors import FreshrecError, InvalidEventError
from freshrec.events import Attribute, Event, check, to_event
from freshrec.settings import Settings
from freshrec.settings.sources import given_or_loaded
from freshrec.topic import ensure_topic, shard_of

Id = str | int
Time = float | str | date | None

# kafka-python buffers without a bound, so a sender may get only about this many events ahead of Kafka.
WINDOW = 20_000

_encode = msgspec.json.Encoder().encode

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())


class Producer:
    """Sends events to Kafka, each checked first, keyed, and written once. Threads may share one.

    Sending returns before Kafka has the event. `flush`, `close` and leaving a `with` block wait for it, and
    raise if anything was not delivered within `timeout` seconds. Keywords are settings.
    """

    def __init__(self, settings: Settings | None = None, *, timeout: float = 15.0, **flags: Any) -> None:
        self.settings = given_or_loaded(settings, flags)
        partitions = ensure_topic(self.settings).partitions
        self._partition_of = lru_cache(1 << 16)(partial(shard_of, shards=partitions))
        self._patience = timeout + 2  # Events that wait for a producer id never expire by themselves.
        self._lock = threading.Lock()
        self._undelivered = 0
        self._cause: BaseException | None = None
        self._in_window = 0
        self._window_start: Any = None
        self._closed = False
        self._kafka = connect_kafka(
            KafkaProducer,
            self.settings,
            enable_idempotence=True,
            acks="all",
            batch_size=256 * 1024,
            allow_auto_create_topics=False,
            metrics_enabled=False,
            max_block_ms=REQUEST_MS,
            request_timeout_ms=min(REQUEST_MS, int(timeout * 500)),
            delivery_timeout_ms=int(timeout * 1000),
        )
        try:
            self._kafka.partitions_for(self.settings.topic)  # Or else the first event would wait for this.
        except KafkaError as error:
            self._disconnect()
            raise kafka_failure(self.settings, error) from None

    def rate(
        self,
        user: Id | None = None,
        item: Id | None = None,
        rating: float | None = None,
        *,
        visitor: Id | None = None,
        items: Sequence[Id] | None = None,
        type: str | None = None,
        ts: Time = None,
    ) -> None:
        """A rating, or an interaction of a `type` such as "view" or "purchase". With neither it is a like."""
        self.send(
            {"user": user, "visitor": visitor, "item": item, "items": items}
            | {"rating": rating, "type": type, "ts": ts}
        )

    def shown(
        self,
        user: Id | None = None,
        items: Sequence[Id] | None = None,
        *,
        visitor: Id | None = None,
        ts: Time = None,
    ) -> None:
        """These recommendations were shown."""
        self.send({"op": "shown", "user": user, "visitor": visitor, "items": items, "ts": ts})

    def merge(self, visitor: Id, user: Id, *, ts: Time = None) -> None:
        """The visitor has logged in as this user."""
        self.send({"op": "merge", "visitor": visitor, "user": user, "ts": ts})

    def dismiss(
        self, user: Id | None = None, item: Id | None = None, *, visitor: Id | None = None, ts: Time = None
    ) -> None:
        """Keep this item out of this user's lists."""
        self.send({"op": "dismiss", "user": user, "visitor": visitor, "item": item, "ts": ts})

    def delete(
        self, user: Id | None = None, item: Id | None = None, *, visitor: Id | None = None, ts: Time = None
    ) -> None:
        """Take back all that this user did with this item."""
        self.send({"op": "delete", "user": user, "visitor": visitor, "item": item, "ts": ts})

    def erase(self, user: Id | None = None, *, visitor: Id | None = None, ts: Time = None) -> None:
        """Forget this user."""
        self.send({"op": "erase", "user": user, "visitor": visitor, "ts": ts})

    def item(
        self,
        item: Id,
        *,
        title: str | None = None,
        tags: Sequence[str] | None = None,
        hidden: bool | None = None,
        attributes: Mapping[str, Attribute | None] | None = None,
        expires: Time | msgspec.UnsetType = msgspec.UNSET,
        vector: Iterable[float] | None = None,
        ts: Time = None,
    ) -> None:
        """Describe, hide or show an item. A field left out keeps its value.

        An attribute that is None is taken away, and so is the date with `expires=None`.
        """
        self.send(
            {"op": "item", "item": item, "title": title, "tags": tags, "hidden": hidden}
            | {"attributes": attributes, "vector": vector, "ts": ts}
            | ({} if expires is msgspec.UNSET else {"expires": expires})
        )

    def remove(self, item: Id, *, ts: Time = None) -> None:
        """The item has left the catalogue, and its events go with it."""
        self.send({"op": "remove", "item": item, "ts": ts})

    def user(
        self,
        user: Id | None = None,
        *,
        visitor: Id | None = None,
        tags: Sequence[str] | None = None,
        ts: Time = None,
    ) -> None:
        """Describe a user, for a first list before any rating."""
        self.send({"op": "user", "user": user, "visitor": visitor, "tags": tags, "ts": ts})

    def send(self, event: Event | Mapping[str, Any]) -> None:
        """Send any event, or raise `InvalidEventError` and send nothing."""
        future = self._write(*to_record(event, self.settings))
        future.add_errback(self._failed)
        self._in_window += 1
        if self._in_window >= WINDOW:
            self._keep_pace(future)

    def deliver(self, events: Iterable[Event | Mapping[str, Any]]) -> None:
        """Send these events and wait until Kafka has them. If one is invalid, none is sent.

        Unlike `flush`, it neither waits for nor reports what other threads have sent.
        """
        self._start_delivery(events)()

    def flush(self) -> None:
        """Wait until Kafka has every event sent so far. Each failure is raised once."""
        try:
            self._kafka.flush(self._patience)
        except KafkaError as error:
            raise self._failure("some events were", error) from None
        self._raise_failures()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            self.flush()
        finally:
            self._disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_delivery(self, events: Iterable[Event | Mapping[str, Any]]) -> Callable[[], None]:
        """Send events, and return the function that waits for them."""
        records = [to_record(event, self.settings) for event in events]
        futures, deadline = [self._write(*record) for record in records], time.monotonic() + self._patience

        def wait() -> None:
            try:
                for future in futures:
                    future.get(max(deadline - time.monotonic(), 0.001))
            except KafkaError as error:
                raise self._failure("some events were", error) from None

        return wait

    def _write(self, event: Event, value: bytes) -> Any:
        if self._closed:
            raise FreshrecError("this Producer is closed; make a new one")
        key = event.key
        try:
            return self._kafka.send(self.settings.topic, value, key.encode(), None, self._partition_of(key))
        except KafkaError as error:
            raise kafka_failure(self.settings, error) from None

    def _keep_pace(self, future: Any) -> None:
        earlier, self._window_start, self._in_window = self._window_start, future, 0
        if earlier is not None:
            try:
                earlier.get(self._patience)
            except KafkaError as error:
                if not earlier.is_done:  # Otherwise `_failed` has it.
                    raise self._failure("some events were", error) from None
        self._raise_failures()

    def _failed(self, error: BaseException) -> None:
        with self._lock:
            self._undelivered += 1
            first, self._cause = self._cause is None, error
        if first:  # An app that never flushes should still hear of it.
            log.error("%s", self._failure("an event was", error))

    def _raise_failures(self) -> None:
        with self._lock:
            count, cause = self._undelivered, self._cause
            self._undelivered, self._cause = 0, None
        if cause is not None:
            raise self._failure("1 event was" if count == 1 else f"{count:,} events were", cause)

    def _failure(self, events: str, cause: BaseException) -> FreshrecError:
        failure = kafka_failure(self.settings, cause)
        return type(failure)(f"{events} not delivered: {failure}")

    def _disconnect(self) -> None:
        try:
            self._kafka.close(timeout=1)
        except KafkaTimeoutError:
            # `close` gives up before it stops its thread, if events are still waiting.
            self._kafka._sender.force_close()


def to_record(given: Event | Mapping[str, Any], settings: Settings) -> tuple[Event, bytes]:
    """A checked event and the value of its record, or `InvalidEventError`."""
    if isinstance(given, Event):
        spelling, event = given.type, check(given, settings.scale, time.time(), settings.event_types)
    else:
        event = to_event(given, settings.scale, settings.event_types)
        spelling = given.get("type")
    if event.type and spelling:
        event.type = str(spelling)  # The workers' `types` setting decides what it means, not this program's.
    value = encode_mapped(msgspec.to_builtins(event), settings.fields) if settings.fields else _encode(event)
    if len(value) > limits.RECORD_BYTES:
        raise InvalidEventError(f"event: larger than {limits.RECORD_BYTES} bytes")
    return event, value


def encode_mapped(event: Mapping[str, Any], fields: Mapping[str, str]) -> bytes:
    """Put each field where `fields` tells the workers to look for it."""
    record: dict[str, Any] = {}
    for name, value in event.items():
        *parents, last = fields.get(name, name).split(".")
        place = record
        for parent in parents:
            place = place.setdefault(parent, {})
        place[last] = value
    return msgspec.json.encode(record)
