"""The topic is made safely, and what makes it unsafe is noticed."""

import os
import time

import pytest
from kafka import KafkaProducer, errors

from freshrec import Producer
from freshrec.connections import connect_kafka
from freshrec.topic import CompactedTopicError, NoTopicError, Topic, TopicConfig, ensure_topic
from freshrec_workers.monitoring.observer import read_status
from freshrec_workers.monitoring.status import Durability, Status
from freshrec_workers.monitoring.warnings import find_warnings
from freshrec_workers.store.reports import Reports
from tests.live import until
from tests.monitoring.conftest import codes, configure, ratings, send


@pytest.mark.parametrize("codec", ["gzip", "lz4", "snappy", "zstd"])
def test_lag_on_a_compressed_topic(settings, codec):
    producer = connect_kafka(KafkaProducer, settings, compression_type=codec, linger_ms=200)
    for _ in range(50):
        producer.send(settings.topic, b"{}" * 100, partition=1, timestamp_ms=int(time.time() - 100) * 1000)
    producer.close()

    status = read_status(settings)

    assert (codes(status), status.lag) == (["no_worker"], 50) and status.lag_seconds >= 100


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
def test_a_compacted_topic_is_refused(settings, watch, freshrec, policy):
    configure(settings, cleanup_policy=policy)

    assert "cleanup.policy to delete" in watch(settings).reports("compacted_topic").remedy
    with pytest.raises(CompactedTopicError):
        Producer(settings)
    if policy == "compact":
        run = freshrec("worker", settings=settings)
        assert run.returncode == 1 and "is compacted" in run.stderr.splitlines()[-1]


def test_status_names_a_topic_that_forgets(settings, watch):
    assert read_status(settings).warnings == []

    configure(settings, retention_ms=7 * 86_400_000)

    [warning] = watch(settings).until(lambda status: status.warnings).warnings
    assert warning.code == "unsafe_topic"
    assert "after 7 d" in warning.message and "retention.ms=-1" in warning.remedy


@pytest.mark.parametrize(
    ("durability", "remedy"),
    [
        (Durability(1, 1, 1), None),
        (Durability(2, 2, 1), None),
        (Durability(5, 3, 2), None),
        (Durability(5, 3), "DescribeConfigs"),
        (Durability(2, 1, 1), "2 replicas,"),
        (Durability(5, 1, 1), "3 replicas and min.insync.replicas=2"),
        (Durability(3, 3, 2, unclean_elections=True), "unclean.leader.election.enable=false"),
    ],
)
def test_replication_is_judged_by_what_the_cluster_allows(durability, remedy):
    warnings = list(find_warnings(Status("prefix", "topic", durability=durability)))

    assert [remedy in warning.remedy for warning in warnings] == ([True] if remedy else [])


def test_creation_asks_for_less_only_while_the_cluster_refuses(settings, monkeypatch):
    """The broker is alone, so it refuses three replicas as a cluster's policy would."""
    with Topic(settings.replace(topic=f"{settings.topic}-2")) as topic:
        asked, create = [], topic.admin.create_topics
        monkeypatch.setattr(topic, "brokers", lambda: 5)
        monkeypatch.setattr(
            topic.admin, "create_topics", lambda new: (asked.extend(new.values()), create(new))
        )

        assert topic.ensure().partitions == 12

        assert (asked[0]["replication_factor"], asked[0]["configs"]["min.insync.replicas"]) == (3, "2")
        assert asked[-1]["configs"]["retention.ms"] == "-1"
        topic.admin.delete_topics([topic.settings.topic])


def test_on_a_broker_with_careless_defaults(settings, private_kafka, start_worker, watch, redis_client):
    defaults = {"auto.create.topics.enable": "true", "num.partitions": 1, "log.retention.ms": 604_800_000}
    broker = private_kafka(config=defaults | {"log.cleanup.policy": "compact"})
    settings = settings.replace(kafka=broker.address)
    start_worker(settings)
    reports = Reports(redis_client, settings.prefix)
    watch(settings).working()

    with Topic(settings) as topic:
        assert topic.config() == TopicConfig(False, None, None, 1, False)

        producer = connect_kafka(KafkaProducer, settings, max_block_ms=500)
        topic.admin.delete_topics([settings.topic])
        until(lambda: not any(report.partitions for report in reports.read()[1]), 60)
        with pytest.raises(errors.KafkaTimeoutError):
            producer.send(settings.topic, b"{}")
        producer.close()
        time.sleep(1)  # The consumer asks about a missing topic ten times a second.
        with pytest.raises(NoTopicError):
            topic.info()


def test_a_log_that_lost_its_end_and_grew_again(settings, private_kafka, start_worker, watch, freshrec):
    broker = private_kafka()
    settings = settings.replace(kafka=broker.address)
    worker, watcher, events = start_worker(settings), watch(settings), ratings(30)
    watcher.working()
    log = broker.folder / f"data/{settings.topic}-0/{0:020}.log"
    send(settings, events[:5], partition=0)
    flushed = log.stat().st_size
    send(settings, events[5:10], partition=0)
    watcher.until(lambda status: status.ratings == 10)

    worker.started.process().suspend()
    broker.kill()
    os.truncate(log, flushed)  # As after a power cut.
    broker.start()
    ensure_topic(settings)
    send(settings, events[10:], partition=0)
    worker.started.process().resume()

    until(lambda: not worker.running, 60)
    assert "replaced the latest records of partition 0" in worker.log.read_text().splitlines()[-1]
    assert "resume --accept-gap" in watcher.reports("events_lost").remedy
    assert freshrec("resume", "--accept-gap", settings=settings).returncode == 0
    worker.start()
    watcher.until(lambda status: status.healthy and status.ratings == 30, 120)
