"""How far the workers are behind the topic and the sources, in records and in time."""

from dataclasses import dataclass
from typing import Any, Self

from freshrec.settings import Settings
from freshrec.topic import Topic
from freshrec_workers.monitoring.status import Shard, Source, Status
from freshrec_workers.store.reports import RECENT_SECONDS
from freshrec_workers.store.sources import Positions, source_ends, source_statuses, source_topic
from freshrec_workers.store.store import Store

_RECORD_OVERHEAD = 10  # About how many bytes Kafka adds to a key and a value.
_LATE_SECONDS = 2.0  # With less lag than this, the rate of arrivals does not matter and is not asked for.


@dataclass
class LogOffsets:
    """By partition, where the topic's log starts and where its committed records end."""

    topic_id: str
    starts: list[int]
    ends: list[int]

    @classmethod
    def of(cls, topic: Topic, topic_id: str) -> Self:
        return cls(topic_id, topic.start_offsets(), topic.end_offsets())


def read_lag(status: Status, topic: Topic, log: LogOffsets, now: float) -> None:
    """Fill in the lag of the status and of its shards, whose stored offsets are known."""
    bounds = zip(status.shards, log.starts, log.ends, strict=False)
    unread = {shard.shard: range(max(shard.offset or 0, start), end) for shard, start, end in bounds}
    firsts = topic.first_records(unread)
    for shard in status.shards:
        shard.lag, shard.lag_seconds, shard.lag_bytes = 0, 0.0, 0
        if shard.shard in firsts:
            _measure(shard, unread[shard.shard], firsts[shard.shard], now)
    status.lag = sum(shard.lag or 0 for shard in status.shards)
    ages = [shard.lag_seconds for shard in status.shards if shard.lag and shard.lag_seconds is not None]
    status.lag_seconds = max(ages, default=None if status.lag else 0.0)
    if (status.lag_seconds or 0) > _LATE_SECONDS:
        earlier = topic.offsets_at(now - RECENT_SECONDS)
        arrived = sum(max(end - offset, 0) for end, offset in zip(log.ends, earlier, strict=False))
        status.arrivals_per_second = arrived / RECENT_SECONDS


def read_sources(settings: Settings, store: Store, now: float) -> list[Source]:
    ends = source_ends(settings, store)
    sources = [Source(**vars(found)) for found in source_statuses(store, ends)]
    for source in sources:
        if source.lag and (end := ends[source.name]):
            stored = Positions(store).read().items()
            offsets = {
                at: p.offset for (name, at), p in stored if (name, p.topic_id) == (source.name, end[0])
            }
            with source_topic(settings, source.name) as topic:
                firsts = topic.first_records(
                    {at: range(offsets.get(at, 0), n) for at, n in enumerate(end[1])}
                )
            ages = [_age(first, now) for first in firsts.values() if first]
            source.lag_seconds = max((age for age in ages if age is not None), default=None)
        elif source.lag == 0:
            source.lag_seconds = 0.0
    return sources


def _age(record: Any, now: float) -> float | None:
    return round(max(now - record.timestamp / 1000, 0.0), 3) if record.timestamp > 0 else None


def _measure(shard: Shard, unread: range, first: Any, now: float) -> None:
    if first is None:  # Kafka did not serve it in time.
        shard.lag, shard.lag_seconds = len(unread), None
        return
    shard.lag = unread.stop - first.offset
    shard.lag_seconds = _age(first, now)
    shard.lag_bytes = shard.lag * (len(first.key or b"") + len(first.value or b"") + _RECORD_OVERHEAD)
