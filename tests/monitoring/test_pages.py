"""Metrics, probes and logs."""

import json
import re
import socket

from prometheus_client.parser import text_string_to_metric_families

from freshrec_workers.local.process import HOST, free_port
from freshrec_workers.local.servers import WorkerProcess
from tests.live import until
from tests.monitoring.conftest import fetch, ratings, send

ENDLESS_TURN = """
import time
from freshrec_workers.service import pages, processor
pages._DEAD_SECONDS = 0.5
processor.BatchProcessor.process_batch = lambda *arguments: time.sleep(600)
"""


class Monitor(WorkerProcess):
    ready_line = b"Serving /metrics"
    command = "monitor"


def scrape(address):
    """By name and labels, the prefix left out."""
    families = text_string_to_metric_families(fetch(address, "/metrics")[1])
    return {
        " ".join([sample.name, *(v for name, v in sample.labels.items() if name != "prefix")]): sample.value
        for family in families
        for sample in family.samples
    }


def test_a_worker_is_live_before_it_is_ready_and_counts_its_work(settings, start_worker, watch, link):
    network, watcher, port = link(settings.redis), watch(settings), free_port()
    worker = start_worker(settings.replace(redis=network.url, http_port=port, log_format="json"))
    address = f"{HOST}:{port}"
    until(lambda: "Waiting" in worker.log.read_text())
    assert [fetch(address, page) for page in ("/live", "/ready")] == [(200, "waiting\n"), (503, "waiting\n")]

    network.open()
    watcher.working()
    send(settings, [*ratings(30), {"user": "a"}], seconds_ago=100)
    watcher.until(lambda status: status.latency and status.latency.events == 30 and status.rejected)
    metrics = scrape(address)

    assert fetch(address, "/ready") == (200, "working\n")
    assert (metrics["freshrec_events_total"], metrics["freshrec_rejects_total"]) == (30, 1)
    assert metrics["freshrec_refreshes_total"] >= 30
    assert [metrics[f"freshrec_event_to_list_seconds_bucket {bound}"] for bound in (70.0, 150.0)] == [0, 30]
    assert (metrics["freshrec_worker_partitions"], metrics["freshrec_worker_state working"]) == (12, 1)

    worker.stop()
    lines = [json.loads(line) for line in worker.log.read_text().splitlines()]
    assert {line["level"] for line in lines} == {"info", "warning"}
    assert all(line["prefix"] == settings.prefix and line["time"].endswith("Z") for line in lines)
    assert lines[-1]["message"] == "Stopped"


def test_a_worker_whose_turn_never_ends_is_not_live(settings, planted):
    port = free_port()
    worker = planted(settings.replace(http_port=port), ENDLESS_TURN)
    until(lambda: "Holding" in worker.log.read_text())
    until(lambda: fetch(f"{HOST}:{port}", "/live")[0] == 503, 30)


def test_the_last_words_of_a_worker_are_json_too(settings, freshrec):
    with socket.create_server((HOST, 0)) as taken:
        run = freshrec(
            "worker", settings=settings.replace(http_port=taken.getsockname()[1], log_format="json")
        )

    [line] = map(json.loads, run.stderr.splitlines())
    assert (run.returncode, line["level"]) == (1, "error") and "set another http_port" in line["message"]


def test_the_monitor_tells_of_lag_with_no_worker_alive(settings, started):
    monitor = started(Monitor(settings, "monitor"))
    send(settings, ratings(7), partition=2)

    metrics = scrape(re.search(r"on (127\.0\.0\.1:\d+)", monitor.log.read_text())[1])

    assert (metrics["freshrec_healthy"], metrics["freshrec_lag_events 2"]) == (0, 7)
    assert [name for name, on in metrics.items() if "problem" in name and on] == [
        "freshrec_problem no_worker"
    ]
    monitor.stop()
    assert "Traceback" not in monitor.log.read_text()
