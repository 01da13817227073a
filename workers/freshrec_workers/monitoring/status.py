"""The health of a deployment at one moment. It is the JSON of `status`; None is what could not be learned."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate, zip_longest
from typing import Literal, Self

from freshrec_workers.store.reports import LATENCY_BOUNDS, Report, Score, ServerReport
from freshrec_workers.store.sources import SourceStatus


@dataclass
class Problem:
    code: str
    message: str
    remedy: str


@dataclass
class Shard:
    """A partition of the topic. One that was added after the store was made holds no users."""

    shard: int
    owner: str | None = None
    offset: int | None = None
    lag: int | None = None
    lag_seconds: float | None = None
    lag_bytes: int | None = None  # An estimate, before compression.
    inbox: int | None = None
    users: int | None = None
    ratings: int | None = None


@dataclass
class Latency:
    """From a record's timestamp to its user's list, in the last minute: bounds in seconds, None past 700."""

    events: int
    p50: float | None
    p99: float | None

    @classmethod
    def of(cls, reports: list[Report]) -> Self | None:
        counts = list(accumulate(_summed([report.latencies for report in reports])))
        if not any(counts):
            return None

        def bound(share: float) -> float | None:
            within = zip(LATENCY_BOUNDS, counts, strict=False)
            return next((bound for bound, count in within if count >= share * counts[-1]), None)

        return cls(counts[-1], bound(0.5), bound(0.99))


@dataclass
class Quality:
    """How the lists that users were shown did on the latest likes, and how the popular one would have."""

    likes: int
    hit_rate: float
    ndcg: float
    popular_hit_rate: float
    popular_ndcg: float

    @classmethod
    def of(cls, reports: list[Report]) -> Self | None:
        places = _summed([report.places for report in reports])
        if not (likes := sum(places)):
            return None
        shown, popular = Score.of(places), Score.of(_summed([report.popular_places for report in reports]))
        return cls(likes, *(total / likes for total in (*shown, *popular)))


@dataclass
class TakeUp:
    """Items that `shown` events named, and those of them that their user then interacted with."""

    shown: int
    taken_up: int
    rate: float

    @classmethod
    def of(cls, reports: list[Report]) -> Self | None:
        shown, taken_up = (sum(getattr(report, name) for report in reports) for name in ("shown", "taken_up"))
        return cls(shown, taken_up, min(taken_up / shown, 1.0)) if shown else None


@dataclass
class DatedAhead:
    """Events whose `ts` was later than their arrival in Kafka."""

    events: int
    seconds: float  # By how much the latest were ahead.
    seconds_ago: float  # When those came.

    @classmethod
    def of(cls, reports: list[Report], now: float) -> Self | None:
        if not (events := sum(report.ahead for report in reports)):
            return None
        latest = max(reports, key=lambda report: report.ahead_at)
        return cls(events, round(latest.ahead_seconds, 3), round(max(now - latest.ahead_at, 0.0), 1))


@dataclass
class Retention:
    """None where there is no limit."""

    seconds: float | None = None
    bytes: int | None = None  # Of one partition.


@dataclass
class Durability:
    """How the topic is replicated. What needs the right to read its configuration may be None."""

    brokers: int
    replicas: int
    min_in_sync: int | None = None
    unclean_elections: bool | None = None
    compacted: bool | None = None


@dataclass
class Source(SourceStatus):
    lag_seconds: float | None = None  # The age of the oldest record that is not relayed yet.


@dataclass
class ListAges:
    """Seconds since lists were written. On a quiet topic they grow old and stay `settled`."""

    settled: bool
    popular: float | None
    sampled: int
    median: float | None
    oldest: float | None


@dataclass
class RedisMemory:
    used: int
    limit: int | None  # maxmemory, or else the memory of Redis's machine.
    policy: str
    bytes_per_second: float | None = None  # Its growth over the last hour, or since a worker began to watch.
    full_in_seconds: float | None = None

    def forecast(self, bytes_per_second: float | None) -> None:
        self.bytes_per_second = bytes_per_second
        if self.limit and bytes_per_second and bytes_per_second > 0:
            self.full_in_seconds = round(max(self.limit - self.used, 0) / bytes_per_second)


@dataclass
class RedisNode:
    """A node of a Redis Cluster."""

    address: str
    role: Literal["primary", "replica"]
    up: bool
    slots: int = 0
    replica_of: str | None = None
    memory: RedisMemory | None = None


@dataclass
class Status:
    prefix: str
    topic: str
    healthy: bool = False
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)  # Worth mending, but lists are fresh and right.
    lag: int | None = None
    lag_seconds: float | None = None
    users: int | None = None
    visitors: int | None = None
    items: int | None = None
    ratings: int | None = None
    interactions: int | None = None
    rejected: int | None = None
    workers: int | None = None
    servers: int | None = None
    events_per_second: float | None = None
    refreshes_per_second: float | None = None
    rejects_per_second: float | None = None
    arrivals_per_second: float | None = None  # Asked of Kafka only when events are late.
    retention: Retention | None = None
    durability: Durability | None = None
    latency: Latency | None = None
    list_ages: ListAges | None = None
    quality: Quality | None = None
    take_up: TakeUp | None = None
    weights: dict[str, float] | None = None
    redis_memory: RedisMemory | None = None
    redis_nodes: list[RedisNode] = field(default_factory=list)
    reject_reasons: dict[str, int] | None = None
    ignored_fields: list[str] | None = None
    types: dict[str, int] | None = None
    unknown_types: dict[str, int] | None = None
    ignored: dict[str, int] | None = None
    dated_ahead: DatedAhead | None = None
    trending: list[str] | None = None
    sources: list[Source] = field(default_factory=list)
    shards: list[Shard] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    server_reports: list[ServerReport] = field(default_factory=list)

    def add_reports(self, reports: list[Report], now: float) -> None:
        """Fill in all that follows from the reports of the workers that are alive."""
        self.reports, self.workers = reports, len(reports)
        for name in ("events", "refreshes", "rejects"):
            setattr(self, f"{name}_per_second", round(sum(r.latest.per_second(name) for r in reports), 1))
        for name in ("types", "unknown_types", "ignored"):
            counts: Counter[str] = sum((Counter(getattr(report, name)) for report in reports), Counter())
            setattr(self, name, dict(counts.most_common()))
        self.latency, self.quality = Latency.of(reports), Quality.of(reports)
        self.take_up, self.dated_ahead = TakeUp.of(reports), DatedAhead.of(reports, now)
        self.weights = next((report.weights for report in reports if 0 in report.partitions), None) or None
        self._forecast({node: rate for report in reports for node, rate in report.redis_growth.items()})

    def memories(self) -> dict[str, RedisMemory]:
        """That of one Redis, or of each primary of a cluster, by how a message names it."""
        if not self.redis_nodes:
            return {"Redis": self.redis_memory} if self.redis_memory else {}
        primaries = (node for node in self.redis_nodes if node.role == "primary")
        return {f"The Redis node {node.address}": node.memory for node in primaries if node.memory}

    def _forecast(self, growth: dict[str, float]) -> None:
        """A cluster is full as soon as one of its primaries is."""
        if not (growth and self.redis_memory):
            return
        self.redis_memory.forecast(sum(growth.values()))
        for node in self.redis_nodes:
            if node.memory:
                node.memory.forecast(growth.get(node.address))
        times = (memory.full_in_seconds for memory in self.memories().values())
        self.redis_memory.full_in_seconds = min((t for t in times if t is not None), default=None)


def _summed(counts: list[list[int]]) -> list[int]:
    return list(map(sum, zip_longest(*counts, fillvalue=0)))
