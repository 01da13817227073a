"""A server's metrics for Prometheus. Labels hold routes, and never anything that a request gave."""

from collections import Counter as Tally
from collections.abc import Callable
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)


class Metrics:
    def __init__(self, prefix: str) -> None:
        self.registry = CollectorRegistry()
        self.tally: Tally[str] = Tally()  # Requests, and those that met overload or an error, for `status`.
        self._prefix = prefix
        ProcessCollector(registry=self.registry)
        requests = self._add(Counter, "requests", "Requests answered.", "route", "status")
        seconds = self._add(Histogram, "request_seconds", "Time to answer.", "route", buckets=_SECONDS)
        self._series = cache(
            lambda route, status: (requests.labels(prefix, route, status), seconds.labels(prefix, route))
        )

    def gauge(self, name: str, help: str, value: Callable[[], float]) -> None:
        self._add(Gauge, name, help).labels(self._prefix).set_function(value)

    def answered(self, route: str, status: int, seconds: float) -> None:
        count, times = self._series(route, status)
        count.inc()
        times.observe(seconds)
        self.tally["requests"] += route.startswith("/v1/")

    def _add(self, kind: Any, name: str, help: str, *labels: str, **options: Any) -> Any:
        return kind(f"freshrec_api_{name}", help, ["prefix", *labels], registry=self.registry, **options)
