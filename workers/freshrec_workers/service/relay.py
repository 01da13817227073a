"""Converts the records of sources, and sends their events on to `topic`.

A partition's position is stored only once Kafka has its events. After a crash some are sent again, each with
the same time as before, and such copies change nothing.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Any

import redis
from kafka import TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from freshrec.connections import connect_redis
from freshrec.connections.kafka import kafka_failure
from freshrec.connections.redis import redis_failure
from freshrec.errors import FreshrecError, InvalidEventError
from freshrec.event_types import IGNORE
from freshrec.events import date_by_arrival
from freshrec.producer import Producer
from freshrec.settings import Settings
from freshrec.topic import NoTopicError, Topic, shard_of
from freshrec_workers.sources.decoding import record_decoder
from freshrec_workers.store.layout import Reject
from freshrec_workers.store.source_reader import source_consumer
from freshrec_workers.store.sources import Partition, Position, Positions, source_topic
from freshrec_workers.store.store import Store

log = logging.getLogger(__name__)

_POLL_MS = 250
_RETRY_SECONDS = 1.0
_SURVEY_SECONDS = 3.0  # How soon a new topic or partition is noticed.
_KINDS, _REJECTS = 100, 20  # Kept for each partition. Further kinds are counted as "other".


class Relay:
    """A thread beside the worker's. Each partition of a source is read by the holder of one shard."""

    def __init__(self, settings: Settings, held: Callable[[], Collection[int]]) -> None:
        """`held` gives the shards that the worker holds now."""
        self._settings, self._held = settings, held
        self._decoders = {name: record_decoder(settings, name) for name in settings.sources}
        self._stopping = threading.Event()
        self._failure = ""
        self._thread = threading.Thread(target=self._run, name="relay", daemon=True)

    def start(self, store: Store) -> None:
        Positions(store).note_names(list(self._decoders))
        if self._decoders:
            self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(_RETRY_SECONDS)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                with ExitStack() as stack:
                    self._relay(stack)
            except FreshrecError as error:
                self._report(str(error))
            except KafkaError as error:
                self._report(str(kafka_failure(self._settings, error)))
            except redis.RedisError as error:
                self._report(str(redis_failure(self._settings, error)))
            except Exception:
                log.exception("Relaying the sources failed, and will be tried again")
            self._stopping.wait(_RETRY_SECONDS)

    def _relay(self, stack: ExitStack) -> None:
        settings = self._settings
        store = Store(stack.enter_context(connect_redis(settings)), settings)
        topics = {name: stack.enter_context(source_topic(settings, name)) for name in self._decoders}
        with Topic(settings) as own:
            own.info()  # A `Producer` would make a deleted topic anew.
        producer, consumer = stack.enter_context(Producer(settings)), source_consumer(settings)
        stack.callback(consumer.close)
        stored, reading = Positions(store), dict[Partition, int]()
        held, survey_at, mine = set[int](), 0.0, list[Partition]()
        while not self._stopping.is_set():
            if held != (now_held := set(self._held())) or time.monotonic() > survey_at:
                held, survey_at = now_held, time.monotonic() + _SURVEY_SECONDS
                mine = self._survey(topics, stored, held, store.meta.shards)
            positions = stored.read()
            wanted = {partition: positions[partition].offset for partition in mine if partition in positions}
            if wanted != reading:
                consumer.assign([TopicPartition(*partition) for partition in wanted])
                for partition, offset in wanted.items():
                    consumer.seek(TopicPartition(*partition), offset)
                reading = wanted
            if not reading:
                self._stopping.wait(_POLL_MS / 1000)
                continue
            try:
                fetched = consumer.poll(_POLL_MS)
            except OffsetOutOfRangeError:
                survey_at, reading = 0.0, {}
                self._stopping.wait(_RETRY_SECONDS)
                continue
            for partition, records in fetched.items():
                self._send(producer, partition.topic, records, positions[partition])
            producer.flush()
            for partition, offset in reading.items():
                position, at = positions[partition], TopicPartition(*partition)
                position.offset = reading[partition] = consumer.position(at)
                if position.offset != offset:
                    position.read_to = max(position.read_to, position.offset)
                    position.behind = max((consumer.highwater(at) or 0) - position.offset, 0)
                    stored.write(partition, position)

    def _survey(
        self, topics: dict[str, Topic], stored: Positions, held: set[int], shards: int
    ) -> list[Partition]:
        """Find this worker's partitions, and bring their positions within the logs."""
        mine, failures = [], []
        # Read before the ends, or another worker's position could seem to lie past them.
        positions = stored.read()
        for name, topic in topics.items() if held else ():
            try:
                topic_id, starts, ends = (
                    topic.info().id,
                    topic.start_offsets(),
                    topic.end_offsets(committed=False),
                )
            except NoTopicError:
                failures.append(f"Kafka has no topic {name} yet")
                continue
            except FreshrecError as error:  # Such as a missing right, which must not hold up the others.
                failures.append(f"{name}: {error}")
                continue
            for at, (start, end) in enumerate(zip(starts, ends, strict=False)):
                if (shard_of(name, shards) + at) % shards in held:
                    mine.append((name, at))
                    position = positions.get((name, at), Position())
                    if _bring_within(position, topic_id, start, end):
                        stored.write((name, at), position)
        self._report("; ".join(failures))
        return mine

    def _send(self, producer: Producer, source: str, records: list[Any], position: Position) -> None:
        decode, now = self._decoders[source], time.time()
        for record in records:
            is_new = record.offset >= position.read_to
            try:
                for event in decode(record.value):
                    if event.op == IGNORE:
                        _count(position.ignored, str(event.type), is_new)
                    else:
                        date_by_arrival(event, record.timestamp / 1000 if record.timestamp > 0 else now)
                        producer.send(event)
                        position.events += is_new
            except InvalidEventError as error:
                _count(position.rejected, str(error), is_new)
                if is_new:
                    reject = Reject(str(error), record.partition, record.offset, now)
                    position.rejects = [reject, *position.rejects[: _REJECTS - 1]]

    def _report(self, failure: str) -> None:
        if failure and failure != self._failure:
            log.warning("Sources wait: %s", failure)
        self._failure = failure


def _bring_within(position: Position, topic_id: str, start: int, end: int) -> bool:
    """Say whether the position had to move."""
    if position.topic_id != topic_id or position.offset > end:  # Other records have those offsets now.
        position.topic_id, position.offset, position.read_to = topic_id, start, start
    elif position.offset < start:
        position.lost += max(start - position.read_to, 0)
        position.offset, position.read_to = start, max(start, position.read_to)
    else:
        return False
    position.behind = end - start
    return True


def _count(counts: dict[str, int], kind: str, step: int) -> None:
    if step:
        kind = kind if kind in counts or len(counts) < _KINDS else "other"
        counts[kind] = counts.get(kind, 0) + step
