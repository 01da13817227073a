"""A worker's metrics for Prometheus. They are read when it asks, so they cost an event nothing."""

from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from freshrec_workers.service.reporter import Reporter
from freshrec_workers.store.reports import LATENCY_BOUNDS, Score, State


def worker_registry(reporter: Reporter) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_WorkerCollector(reporter))
    ProcessCollector(registry=registry)
    return registry


class _WorkerCollector(Collector):
    def __init__(self, reporter: Reporter) -> None:
        self._reporter, self._meter = reporter, reporter.worker.meter
        self._prefix = reporter.worker.settings.prefix

    def collect(self) -> Iterator[Metric]:
        for metric in (*self._work(), *self._events(), *self._state(), *self._quality()):
            for sample in metric.samples:
                sample.labels["prefix"] = self._prefix
            yield metric

    def _work(self) -> Iterator[Metric]:
        meter = self._meter
        yield CounterMetricFamily("freshrec_events", "Valid events applied.", meter.events)
        yield CounterMetricFamily("freshrec_rejects", "Records rejected.", meter.rejects)
        yield CounterMetricFamily("freshrec_refreshes", "Users' lists refreshed.", meter.refreshes)
        yield HistogramMetricFamily(
            "freshrec_event_to_list_seconds",
            "From a record's timestamp in Kafka until its user's list is in Redis.",
            list(zip([*map(str, LATENCY_BOUNDS), "+Inf"], accumulate(meter.latencies), strict=True)),
            meter.latency_total,
        )

    def _events(self) -> Iterator[Metric]:
        meter = self._meter
        for name, help, label, counts in [
            ("events_by_type", "Ratings and interactions applied.", "type", meter.types),
            ("ignored_records", "Records that were neither events nor rejects.", "kind", meter.ignored),
        ]:
            counter = CounterMetricFamily(f"freshrec_{name}", help, labels=[label])
            for key, count in counts.items():
                counter.add_metric([key], count)
            yield counter
        # Producers choose the spellings of unknown types, so `status` names those and no label does.
        for name, help, count in [
            ("unknown_type_events", "Events of unknown types.", sum(meter.unknown_types.values())),
            ("future_events", "Events dated later than they reached Kafka.", meter.ahead),
            ("shown_items", "Items that `shown` events named.", meter.shown),
            ("taken_up_items", "Those that their user then interacted with.", meter.taken_up),
        ]:
            yield CounterMetricFamily(f"freshrec_{name}", help, count)

    def _state(self) -> Iterator[Metric]:
        reporter, partitions = self._reporter, self._reporter.worker.partitions
        backlog = reporter.worker.buffer.backlog if partitions else 0
        info = GaugeMetricFamily("freshrec_worker_info", "Its name and version.", labels=["name", "version"])
        info.add_metric([self._meter.name, reporter.version], 1)
        states = GaugeMetricFamily("freshrec_worker_state", "1 for the state it is in.", labels=["state"])
        present = reporter.state()
        for state in get_args(State):
            states.add_metric([state], state == present)
        yield from (info, states)
        for name, help, value in [
            ("partitions", "Partitions held.", len(partitions)),
            ("lag_events", "Their unread records, as of the last fetch.", backlog),
            ("due_lists", "Users whose list is behind their own events.", self._meter.due),
            ("turn_seconds", "How long the present batch has taken.", reporter.turn_seconds()),
        ]:
            yield GaugeMetricFamily(f"freshrec_worker_{name}", help, value)

    def _quality(self) -> Iterator[Metric]:
        quality = self._meter.quality
        yield CounterMetricFamily("freshrec_scored_likes", "Likes scored.", sum(quality.shown.total))
        hits = CounterMetricFamily("freshrec_hits", "Those in a list's first ten.", labels=["list"])
        gain = CounterMetricFamily("freshrec_gain", "The sum of their nDCG@10.", labels=["list"])
        for name, places in (("shown", quality.shown), ("popular", quality.popular)):
            score = Score.of(places.total)
            hits.add_metric([name], score.hits)
            gain.add_metric([name], score.gain)
        weights = GaugeMetricFamily(
            "freshrec_blend_weight", "A signal's weight in the learned ranker.", labels=["signal"]
        )
        for signal, weight in self._meter.weights.items():
            weights.add_metric([signal], weight)
        yield from (hits, gain, weights)
