"""A real Prometheus scrapes a real worker, a monitor and an API server. `make check-deploy` runs it."""

import json
import math
import random
import re
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import yaml

from freshrec import FreshrecError, Producer, Reader
from freshrec.topic import ensure_topic
from freshrec_workers.local.process import HOST, Process, free_port
from freshrec_workers.local.servers import ServerProcess
from tests.deploy.tools import prometheus_tool, run
from tests.live import until, wait
from tests.monitoring.conftest import fetch
from tests.monitoring.test_pages import Monitor

DEPLOY = Path(__file__).parents[2] / "deploy"
KEY = "a-key-for-this-test-alone"


class Prometheus(Process):
    name = "prometheus"
    ready_line = b"Server is ready"

    def __init__(self, folder, targets):
        super().__init__(folder)
        self.address, self.targets = f"{HOST}:{free_port()}", targets

    def prepare(self):
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
        config["global"] = dict.fromkeys(config["global"], "1s")
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        config["scrape_configs"] = [
            {"job_name": job["job_name"], "static_configs": [{"targets": [target]}]}
            | ({"authorization": {"credentials": KEY}} if "authorization" in job else {})
            for job, target in zip(config["scrape_configs"], self.targets, strict=True)
        ]
        (self.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = (
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={self.address}",
        )
        return [str(prometheus_tool("prometheus")), *flags]

    def has_data(self, query):
        code, body = fetch(self.address, f"/api/v1/query?{urlencode({'query': query})}")
        assert code == 200, (query, body)
        return any(math.isfinite(float(series["value"][1])) for series in json.loads(body)["data"]["result"])


def test_every_query_of_the_dashboard_returns_data(settings, start_worker, started, tmp_path_factory):
    ports, source = [free_port() for _ in range(3)], settings.replace(topic=f"{settings.topic}-source")
    ensure_topic(source)
    settings = settings.replace(
        api_key=KEY, sources={source.topic: {"fields": {"user": "user", "item": "item"}}}
    )
    targets = [f"{HOST}:{port}" for port in ports]
    worker = start_worker(settings.replace(http_port=ports[0]))
    started(Monitor(settings.replace(http_port=ports[1]), "monitor"))
    server = started(ServerProcess(settings, port=ports[2]))
    wait(settings)
    prometheus = started(Prometheus(tmp_path_factory.mktemp("prometheus"), targets))
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    empty = [
        target["expr"].replace("$prefix", settings.prefix).replace("$__rate_interval", "1m")
        for panel in panels
        for target in panel["targets"]
    ]
    assert len(empty) >= len(panels) > 10
    empty += set(re.findall(r"freshrec_\w+", (DEPLOY / "prometheus/alerts.yml").read_text()))

    chance, deadline = random.Random(0), time.monotonic() + 60
    with Producer(settings) as producer:
        while empty := [query for query in empty if not prometheus.has_data(query)]:
            assert time.monotonic() < deadline, empty
            for _ in range(20):
                producer.rate(chance.randrange(100), chance.randrange(30), chance.choice((1, 5)))
            producer.send({"op": "shown", "user": "a", "items": [str(chance.random())]})
            with suppress(FreshrecError):  # Until the server is ready.
                Reader(settings.replace(api=server.url)).recommend(user="a")
            time.sleep(0.5)

    for target in targets[:2]:
        run(prometheus_tool("promtool"), "check", "metrics", input=fetch(target, "/metrics")[1])

    worker.stop()
    until(lambda: prometheus.has_data('ALERTS{alertname="FreshrecStopped",code="no_worker"}'), 30)
