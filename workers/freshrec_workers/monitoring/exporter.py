"""A deployment's status, as metrics for Prometheus."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from freshrec.errors import FreshrecError
from freshrec.settings import Settings
from freshrec_workers.monitoring.observer import Observer
from freshrec_workers.monitoring.problems import CODES
from freshrec_workers.monitoring.status import Status
from freshrec_workers.monitoring.warnings import WARNING_CODES


@contextmanager
def serving(settings: Settings) -> Iterator[int]:
    """Serve from other threads, and give the port."""
    with Observer(settings) as observer:
        observer.look()  # A wrong setting should stop it here, rather than fail each scrape.
        registry = CollectorRegistry()
        registry.register(_StatusCollector(observer))
        try:
            server, _ = start_http_server(settings.http_port, settings.http_host, registry)
        except OSError as error:
            where = f"{settings.http_host}:{settings.http_port}"
            raise FreshrecError(
                f"Cannot listen on {where} ({error.strerror}); set another http_port"
            ) from None
        with server:
            yield server.server_port
            server.shutdown()


class _StatusCollector(Collector):
    def __init__(self, observer: Observer) -> None:
        self._observer, self._looking = observer, threading.Lock()

    def collect(self) -> Iterator[Metric]:
        with self._looking:
            return _metrics(self._observer.look())


def _metrics(status: Status) -> Iterator[Metric]:
    """What is unknown is left out."""

    def gauge(name: str, help: str, label: str, values: dict[str, float | None]) -> Metric:
        metric = GaugeMetricFamily(
            f"freshrec_{name}", help, labels=["prefix", label] if label else ["prefix"]
        )
        for key, value in values.items():
            if value is not None:
                metric.add_metric([status.prefix, key], value)
        return metric

    memory, ages = status.redis_memory, status.list_ages
    for name, help, value in [
        ("healthy", "1 if there is no problem.", status.healthy),
        ("workers", "Workers alive.", status.workers),
        ("servers", "API servers alive.", status.servers),
        ("lag_seconds", "The age of the oldest unread record.", status.lag_seconds),
        ("users", "Users stored.", status.users),
        ("visitors", "Visitors stored.", status.visitors),
        ("items", "Items stored.", status.items),
        ("ratings", "Ratings stored.", status.ratings),
        ("interactions", "Interactions with no rating that are stored.", status.interactions),
        ("list_age_seconds", "The median age of a sample of users' lists.", ages.median if ages else None),
        ("redis_used_bytes", "Memory that Redis uses.", memory.used if memory else None),
        ("redis_limit_bytes", "Its maxmemory, or else its machine's.", memory.limit if memory else None),
        ("redis_full_in_seconds", "At the present rate.", memory.full_in_seconds if memory else None),
    ]:
        yield gauge(name, help, "", {"": value})
    nodes = status.redis_nodes
    yield gauge(
        "redis_node_up", "1 while a cluster's node answers.", "node", {n.address: n.up for n in nodes}
    )
    used: dict[str, float | None] = {node.address: node.memory.used for node in nodes if node.memory}
    yield gauge("redis_node_used_bytes", "Memory that it uses.", "node", used)
    for name, codes, present in (
        ("problem", CODES, status.problems),
        ("warning", WARNING_CODES, status.warnings),
    ):
        found = {problem.code for problem in present}
        yield gauge(name, f"1 while the {name} lasts.", "code", {code: code in found for code in codes})
    yield gauge("lag_events", "Unread records.", "shard", {str(s.shard): s.lag for s in status.shards})
    sources = status.sources
    yield gauge("source_lag_events", "A source's unread records.", "source", {s.name: s.lag for s in sources})
    lags = {source.name: source.lag_seconds for source in sources}
    yield gauge("source_lag_seconds", "The age of the oldest of them.", "source", lags)
    read = CounterMetricFamily(
        "freshrec_source_read", "What a source's records became.", labels=["prefix", "source", "outcome"]
    )
    for source in sources:
        ignored, rejected = sum(source.ignored.values()), sum(source.rejected.values())
        for outcome, count in (("event", source.events), ("ignored", ignored), ("rejected", rejected)):
            read.add_metric([status.prefix, source.name, outcome], count)
    yield read
