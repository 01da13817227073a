"""Reads a deployment's status from Kafka and Redis themselves, in a fixed number of requests."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median
from typing import Any, Self

import msgspec
from redis import ResponseError

from freshrec.connections import connect_redis, redis_errors
from freshrec.connections.address import local_stack
from freshrec.connections.redis import OLDEST_REDIS, is_cluster, redis_failure, redis_too_old
from freshrec.errors import FreshrecError, SettingsError
from freshrec.lists import TopList
from freshrec.settings import Settings
from freshrec.topic import NoTopicError, Topic
from freshrec_workers.monitoring.lag import LogOffsets, read_lag, read_sources
from freshrec_workers.monitoring.nodes import memory_of, read_nodes, total_memory
from freshrec_workers.monitoring.problems import NO_SERVER, diagnose, from_error
from freshrec_workers.monitoring.status import Durability, ListAges, Retention, Shard, Status
from freshrec_workers.monitoring.warnings import find_warnings
from freshrec_workers.store.layout import ShardState
from freshrec_workers.store.offsets import GapError, check_last_records, check_offsets, check_topic
from freshrec_workers.store.reading import sample_users, titles
from freshrec_workers.store.rejects import reject_counts
from freshrec_workers.store.reports import Reports
from freshrec_workers.store.store import (
    REPLAY,
    DivergedError,
    NoStoreError,
    OldFormatError,
    Progress,
    Store,
    lost_state,
)

_SAMPLED_LISTS = 100
_TRENDING = 10
_COUNTS = ("users", "visitors", "items", "ratings", "interactions")


def read_status(settings: Settings) -> Status:
    with Observer(settings) as observer:
        return observer.look()


def watch(settings: Settings) -> Iterator[Status]:
    """A status every second, for ever."""
    with Observer(settings) as observer:
        while True:
            began = time.monotonic()
            yield observer.look()
            time.sleep(max(began + 1 - time.monotonic(), 0.1))


@dataclass
class _Stored:
    now: float
    store: Store | None
    states: dict[int, ShardState]


class Observer:
    """Keeps its connections between looks, and makes them anew after a failure."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._topic: Topic | None = None
        self._redis: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_kafka()
        self._close_redis()

    def look(self) -> Status:
        """Kafka is asked first, so that what arrives in between is not taken for lag."""
        status, log, stored = Status(self._settings.prefix, self._settings.topic), None, None
        with self._asking_kafka(status):
            self._topic = self._topic or Topic(self._settings)
            log = _read_topic(status, self._topic)
        try:
            stored = self._read_redis(status)
        except SettingsError:
            raise
        except FreshrecError as error:
            status.problems.append(from_error("redis_unreachable", error))
            self._close_redis()
        if self._topic and log and stored:
            with self._asking_kafka(status):
                _compare_offsets(status, self._topic, log, stored)
                if stored.store:
                    with redis_errors(self._settings):
                        status.sources = read_sources(self._settings, stored.store, stored.now)
        status.problems += diagnose(status)
        if status.servers == 0 and self._expects_a_server():
            status.problems.append(NO_SERVER)
        status.warnings = list(find_warnings(status))
        status.healthy = not status.problems
        return status

    @contextmanager
    def _asking_kafka(self, status: Status) -> Iterator[None]:
        try:
            yield
        except SettingsError:
            raise
        except NoTopicError as error:
            status.problems.append(from_error("no_topic", error))
        except FreshrecError as error:
            status.problems.append(from_error("kafka_unreachable", error))
            self._close_kafka()

    def _read_redis(self, status: Status) -> _Stored | None:
        settings = self._settings
        self._redis = redis = self._redis or connect_redis(settings, timeout=3)
        with redis_errors(settings):
            if is_cluster(redis):
                status.redis_nodes, infos = read_nodes(redis)
                status.redis_memory = total_memory(status.redis_nodes)
            else:
                infos = [redis.info()]
                status.redis_memory = memory_of(infos[0])
            if any(int(str(info["redis_version"]).partition(".")[0]) < OLDEST_REDIS for info in infos):
                status.problems.append(from_error("redis_too_old", redis_too_old(settings)))
                return None
            now = self._read_reports(status)
            try:
                store = Store(redis, settings)
                progress = store.progress()
                _read_store(status, store, progress)
                _read_lists(status, store, progress, now)
                if losses := store.losses():
                    status.problems.append(from_error("state_lost", lost_state(losses)))
                return _Stored(now, store, progress.states)
            except FreshrecError as error:
                if code := _store_problem(error):
                    status.problems.append(from_error(code, error))
                    return None
        for name in (*_COUNTS, "rejected"):
            setattr(status, name, 0)
        return _Stored(now, None, {})

    def _read_reports(self, status: Status) -> float:
        """Return the time by Redis's clock."""
        source = Reports(self._redis, self._settings.prefix)
        now, reports = source.read()
        if not reports:
            try:
                source.check_writable()
            except ResponseError as error:
                # Workers and servers may well be running, but cannot say so.
                status.problems.append(from_error("redis_read_only", redis_failure(self._settings, error)))
                return now
        status.add_reports(reports, now)
        status.server_reports = source.read_servers()
        status.servers = len(status.server_reports)
        return now

    def _expects_a_server(self) -> bool:
        stack = local_stack("redis", self._settings)
        its_own = stack and "api" in stack.processes and stack.prefix == self._settings.prefix
        return bool(self._settings.api or its_own)

    def _close_kafka(self) -> None:
        if self._topic:
            self._topic.close()
        self._topic = None

    def _close_redis(self) -> None:
        if self._redis:
            self._redis.close()
        self._redis = None


def _store_problem(error: FreshrecError) -> str | None:
    """The code for a store that cannot be opened, or None if there simply is no store yet."""
    if REPLAY in str(error):
        return "state_lost"
    absent = isinstance(error, NoStoreError | DivergedError) and not isinstance(error, OldFormatError)
    return None if absent else "wrong_store"


def _read_topic(status: Status, topic: Topic) -> LogOffsets:
    info = topic.info()
    status.durability = durability = Durability(topic.brokers(), info.replicas)
    if config := topic.config():
        status.retention = Retention(config.retention_seconds, config.retention_bytes)
        durability.min_in_sync, durability.compacted = config.min_in_sync, config.compacted
        durability.unclean_elections = config.unclean_elections
    return LogOffsets.of(topic, info.id)


def _read_store(status: Status, store: Store, progress: Progress) -> None:
    states = progress.states.values()
    for name in _COUNTS:
        setattr(status, name, sum(getattr(state, name) for state in states))
    status.reject_reasons = reject_counts(store)
    status.rejected = sum(status.reject_reasons.values())
    status.ignored_fields = sorted({name for state in states for name in state.ignored_fields})
    held = {(report.name, partition) for report in status.reports for partition in report.partitions}
    for at in range(max([store.meta.shards, *(partition + 1 for partition in progress.states)])):
        state, inbox = progress.state(at), progress.inboxes[at] if at < store.meta.shards else 0
        owner = state.owner if (state.owner, at) in held else None
        status.shards.append(
            Shard(at, owner, state.offset, inbox=inbox, users=state.users, ratings=state.ratings)
        )


def _read_lists(status: Status, store: Store, progress: Progress, now: float) -> None:
    users = sample_users(store, _SAMPLED_LISTS)
    keys = [store.lists.popular(), *map(store.lists.top, users)]
    popular, *lists = map(_as_list, store.redis.mget(keys))
    ages = [round(max(now - top.updated, 0.0), 1) for top in lists if top]
    status.list_ages = ListAges(
        settled=all(progress.state(shard).lists for shard in range(store.meta.shards)),
        popular=round(max(now - popular.updated, 0.0), 1) if popular else None,
        sampled=len(ages),
        median=median(ages) if ages else None,
        oldest=max(ages, default=None),
    )
    items = popular.items[:_TRENDING] if popular else []
    named = titles(store, items)
    status.trending = [named.get(item, item) for item in items]


def _as_list(value: bytes | None) -> TopList | None:
    try:
        return msgspec.json.decode(value, type=TopList) if value else None
    except msgspec.DecodeError:
        return None


def _compare_offsets(status: Status, topic: Topic, log: LogOffsets, stored: _Stored) -> None:
    del status.shards[len(log.ends) :]
    status.shards += map(Shard, range(len(status.shards), len(log.ends)))
    if stored.store:
        try:
            check_topic(stored.store, log.topic_id)
        except GapError as error:
            status.problems.append(from_error("events_lost", error))
            return  # The stored offsets are another log's.
        held = {shard.shard for shard in status.shards if shard.owner}  # A worker checks what it holds.
        try:
            # The workers have read on since Kafka was asked, perhaps into a transaction.
            check_offsets(stored.states, log.starts, topic.end_offsets(committed=False))
            check_last_records({at: state for at, state in stored.states.items() if at not in held}, topic)
        except GapError as error:
            status.problems.append(from_error("events_lost", error))
    read_lag(status, topic, log, stored.now)
