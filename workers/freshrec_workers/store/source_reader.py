"""A consumer of a topic that is not ours. It joins no group and creates nothing."""

from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher

from freshrec.connections import connect_kafka, kafka_errors
from freshrec.settings import Settings
from freshrec_workers.store.sources import source_topic

_POLL_MS, _SILENT_POLLS = 250, 20


def _contains_abort_marker(_: Any, batch: Any) -> bool:
    record = next(batch, None) if batch.is_control_batch else None
    return bool(record and record.abort)


# Compaction can empty a transaction's marker, and kafka-python's own version then raises at every fetch.
Fetcher.PartitionRecords._contains_abort_marker = _contains_abort_marker


def source_consumer(settings: Settings) -> Any:
    return connect_kafka(
        KafkaConsumer,
        settings,
        allow_auto_create_topics=False,
        auto_offset_reset="none",  # Otherwise it would skip, in silence, what retention has deleted.
        enable_auto_commit=False,
        isolation_level="read_committed",
        max_poll_records=2000,
        metrics_enabled=False,
    )


def newest_records(settings: Settings, name: str, count: int) -> list[Any]:
    """A topic's newest records, oldest first."""
    with source_topic(settings, name) as topic:
        starts, ends = topic.start_offsets(), topic.end_offsets()
    consumer, records = source_consumer(settings), []
    try:
        with kafka_errors(settings):
            left = {TopicPartition(name, at): end for at, end in enumerate(ends) if end > starts[at]}
            consumer.assign(list(left))
            for partition, end in left.items():  # Each transaction's marker takes an offset too.
                consumer.seek(partition, max(starts[partition.partition], end - 2 * count))
            silent = 0
            while silent < _SILENT_POLLS and any(consumer.position(at) < end for at, end in left.items()):
                fetched = consumer.poll(_POLL_MS)
                records += [record for its in fetched.values() for record in its]
                silent += not fetched
    finally:
        consumer.close()
    return sorted(records, key=lambda record: (record.timestamp, record.offset))[-count:]
