"""The topic of events: its shards, its creation, how it is kept, and how far it reaches."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from kafka import KafkaAdminClient, KafkaConsumer, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.partitioner.default import murmur2

from freshrec.connections.kafka import REQUEST_MS, connect_kafka, kafka_address, kafka_errors
from freshrec.errors import FreshrecError
from freshrec.settings import Settings

PARTITIONS = 12
REPLICAS = 3  # With two of them in sync, one broker can be lost without losing an event or refusing one.
_FETCH_SECONDS = 3.0
_CONFIGS = [
    "cleanup.policy",
    "retention.ms",
    "retention.bytes",
    "min.insync.replicas",
    "unclean.leader.election.enable",
]
_NOT_ALLOWED = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidReplicationFactorError,
)


class NoTopicError(FreshrecError):
    """The topic does not exist."""


class CompactedTopicError(FreshrecError):
    """Compaction keeps one record for each key, and an event's key is its user."""

    def __init__(self, topic: str) -> None:
        super().__init__(
            f"The topic {topic} is compacted, so Kafka deletes all but each user's latest event; "
            "set its cleanup.policy to delete, or read it as one of the sources and name another topic"
        )


def shard_of(id: str, shards: int) -> int:
    """The shard of a user or an item: the partition in which Java clients and kafka-python put that key."""
    return (murmur2(id.encode()) & 0x7FFFFFFF) % shards


@dataclass(frozen=True)
class TopicInfo:
    id: str
    """Changes when the topic is made anew. Empty where the brokers are too old to have one."""
    partitions: int
    replicas: int = 1
    """Of the partition that has fewest."""


@dataclass(frozen=True)
class TopicConfig:
    """What decides whether Kafka keeps an event. A retention of None has no limit."""

    compacted: bool
    retention_seconds: float | None
    retention_bytes: int | None  # Of one partition.
    min_in_sync: int
    unclean_elections: bool


def safe_replication(brokers: int) -> tuple[int, int]:
    """The replicas, and the min.insync.replicas, that are safest while any one broker may still restart."""
    replicas = min(brokers, REPLICAS)
    return replicas, max(replicas - 1, 1)


class Topic:
    """A connection for questions about the topic. Only creating it takes more than the right to read it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.admin = connect_kafka(KafkaAdminClient, settings)
        self._open = ExitStack()
        self._open.callback(self.admin.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._open.close()

    def info(self) -> TopicInfo:
        """The topic's id and size, or `NoTopicError`."""
        name = self.settings.topic
        with kafka_errors(self.settings):
            [topic] = self.admin.describe_topics([name])
            error = errors.for_code(topic["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                raise NoTopicError(
                    f"Kafka at {kafka_address(self.settings)} has no topic {name}; "
                    "create it or let a worker do so, or correct the topic setting"
                )
            if error is not errors.NoError:
                raise error
        replicas = [len(partition["replica_nodes"]) for partition in topic["partitions"]]
        return TopicInfo(str(topic.get("topic_id") or ""), len(replicas), min(replicas, default=0))

    def config(self) -> TopicConfig | None:
        """None if this user may not read the topic's configuration."""
        name = self.settings.topic
        with kafka_errors(self.settings):
            try:
                found = self.admin.describe_configs([ConfigResource("topic", name, _CONFIGS)], False, "all")
            except errors.AuthorizationError:
                return None
        values = {key: config["value"] for key, config in found["topic"].get(name, {}).items()}
        if not values:
            return None
        millis, size = (int(values.get(key) or -1) for key in ("retention.ms", "retention.bytes"))
        policy = values.get("cleanup.policy") or "delete"
        return TopicConfig(
            compacted="compact" in policy,
            retention_seconds=millis / 1000 if millis >= 0 and "delete" in policy else None,
            retention_bytes=size if size >= 0 and "delete" in policy else None,
            min_in_sync=int(values.get("min.insync.replicas") or 1),
            unclean_elections=values.get("unclean.leader.election.enable") == "true",
        )

    def brokers(self) -> int:
        with kafka_errors(self.settings):
            return len(self.admin.describe_cluster()["brokers"])

    def ensure(self) -> TopicInfo:
        """Like `info`, but first creates a missing topic if this user may, and refuses a compacted one."""
        try:
            info = self.info()
        except NoTopicError as missing:
            with kafka_errors(self.settings):
                try:
                    self._create()
                except errors.TopicAlreadyExistsError:
                    pass
                except errors.AuthorizationError:
                    raise missing from None
                self.admin.wait_for_topics([self.settings.topic])
            self.end_offsets()  # Returns once every partition's leader serves it.
            info = self.info()
        if (config := self.config()) and config.compacted:
            raise CompactedTopicError(self.settings.topic)
        return info

    def _create(self) -> None:
        """Ask for all that keeps events safe, and then for less and less while the cluster refuses."""
        replicas, in_sync = safe_replication(self.brokers())
        whole = {"cleanup.policy": "delete"}
        replicated = whole | {"min.insync.replicas": str(in_sync)}
        endless = {"retention.ms": "-1", "retention.bytes": "-1"}
        clean = {"unclean.leader.election.enable": "false"}
        attempts: list[dict[str, Any]] = [
            {"replication_factor": replicas, "configs": replicated | endless | clean},
            {"replication_factor": replicas, "configs": replicated | endless},
            {"replication_factor": replicas, "configs": replicated},
            {"configs": whole | endless},
            {"configs": whole},
        ]
        for options in attempts:
            try:
                self.admin.create_topics({self.settings.topic: {"num_partitions": PARTITIONS, **options}})
                return
            except _NOT_ALLOWED:
                if options is attempts[-1]:
                    raise

    def start_offsets(self) -> list[int]:
        """By partition, the offset of the oldest record that Kafka still has."""
        return self._offsets(OffsetSpec.EARLIEST, committed=False)

    def end_offsets(self, committed: bool = True) -> list[int]:
        """By partition, the offset after the last record; if `committed`, before any open transaction."""
        return self._offsets(OffsetSpec.LATEST, committed)

    def offsets_at(self, seconds: float) -> list[int]:
        """By partition, the first record that Kafka stamped at or after this Unix time, or else the end."""
        ends = self.end_offsets()
        found = self._offsets(max(0, int(seconds * 1000)), committed=True)
        return [end if offset < 0 else offset for offset, end in zip(found, ends, strict=False)]

    def first_records(self, spans: dict[int, range]) -> dict[int, Any]:
        """By partition, the first committed record within its span of offsets. It joins no group.

        A span of only markers and aborted records is left out. One that Kafka is slow to serve has None.
        """
        found: dict[int, Any] = {}
        left = {TopicPartition(self.settings.topic, at): span for at, span in spans.items() if span}
        if not left:
            return found
        consumer, deadline = self._consumer, time.monotonic() + _FETCH_SECONDS
        with kafka_errors(self.settings):
            consumer.assign(list(left))
            for at, span in left.items():
                consumer.seek(at, span.start)
                consumer.resume(at)
            while left and time.monotonic() < deadline:
                polled = consumer.poll(timeout_ms=5)
                for at, span in list(left.items()):
                    if at in polled and (record := polled[at][0]).offset in span:
                        found[at.partition] = record
                    if at in polled or consumer.position(at) >= span.stop:
                        consumer.pause(at)
                        del left[at]
            consumer.pause(*left)
        return found | {at.partition: None for at in left}

    @cached_property
    def _consumer(self) -> Any:
        consumer = connect_kafka(
            KafkaConsumer,
            self.settings,
            enable_auto_commit=False,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=10,
            max_partition_fetch_bytes=16 << 10,
            max_poll_records=1,
        )
        self._open.callback(consumer.close)
        return consumer

    def _offsets(self, position: Any, committed: bool) -> list[int]:
        partitions = [TopicPartition(self.settings.topic, n) for n in range(self.info().partitions)]
        isolation = "read_committed" if committed else "read_uncommitted"
        deadline = time.monotonic() + REQUEST_MS / 1000
        with kafka_errors(self.settings):
            while True:
                try:
                    found = self.admin.list_partition_offsets(dict.fromkeys(partitions, position), isolation)
                    return [found[partition].offset for partition in partitions]
                except (errors.BrokerResponseError, errors.UnknownBrokerIdError) as error:
                    # A partition that is new, or between leaders, is served again in a moment.
                    if isinstance(error, errors.AuthorizationError):
                        raise
                    if time.monotonic() > deadline:
                        raise errors.LeaderNotAvailableError from None
                    time.sleep(0.05)


def ensure_topic(settings: Settings) -> TopicInfo:
    """The topic's id and size, after creating it with 12 partitions if it is missing and this user may."""
    with Topic(settings) as topic:
        return topic.ensure()
