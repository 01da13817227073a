"""Each problem is caused for real, seen reported, remedied, and seen cleared."""

import json
import math
import re
from pathlib import Path

import pytest
from kafka import TopicPartition

from freshrec import FreshrecError
from freshrec.connections import connect_redis, redis_errors
from freshrec.topic import Topic
from freshrec_workers.local import programs
from freshrec_workers.monitoring.problems import CODES
from freshrec_workers.monitoring.warnings import WARNING_CODES
from freshrec_workers.store.commit import Commit, ShardLease
from freshrec_workers.store.reports import Reports
from freshrec_workers.store.store import Store
from tests.live import PATIENCE
from tests.monitoring.conftest import codes, configure, fetch, ratings, send

ROOT = Path(__file__).parents[2]


def make_store(settings):
    with Topic(settings) as topic, connect_redis(settings) as redis:
        Store.create(redis, settings, topic.info())


def test_the_only_worker_is_killed(settings, start_worker, watch, freshrec):
    worker, watcher = start_worker(settings), watch(settings)
    watcher.working()

    worker.kill()
    send(settings, ratings(1000))

    watcher.reports("no_worker")
    run = freshrec("status", "--json", settings=settings)
    status = json.loads(run.stdout)
    assert (run.returncode, status["healthy"], status["lag"], status["workers"]) == (1, False, 1000, 0)
    assert status["lag_seconds"] > 0
    assert [sorted(problem) for problem in status["problems"]] == [["code", "message", "remedy"]]

    worker.start()
    assert watcher.healthy().lag_seconds == 0


def test_kafka_deletes_unread_events(settings, start_worker, watch, freshrec):
    worker, watcher = start_worker(settings), watch(settings)
    watcher.working()
    send(settings, ratings(1), partition=3)
    watcher.until(lambda status: status.ratings == 1)
    worker.stop()
    assert watcher.look().workers == 0  # A clean stop is known at once.

    send(settings, ratings(10), partition=3)
    with Topic(settings) as topic:
        topic.admin.delete_records({TopicPartition(settings.topic, 3): 8})

    problem = watcher.reports("events_lost")
    assert "7 unread records of partition 3" in problem.message
    assert "resume --accept-gap" in problem.remedy

    assert freshrec("resume", "--accept-gap", settings=settings).returncode == 0
    assert watcher.clears("events_lost").lag == 3


def test_retention_nears_unread_events(settings, watch):
    watcher = watch(settings)
    send(settings, ratings(1000), seconds_ago=2400, partition=0)

    for name, tight in (("retention_ms", 3_600_000), ("retention_bytes", 60_000)):
        configure(settings, **{name: tight})
        assert name.replace("_", ".") in watcher.reports("retention_risk").remedy

        configure(settings, **{name: 10 * tight})
        assert codes(watcher.clears("retention_risk")) == ["no_worker"]


def test_two_workers_differ_and_then_one_dies_while_the_other_stalls(settings, start_worker, watch, link):
    network, watcher = link(settings.redis).open(), watch(settings)
    start_worker(settings.replace(redis=network.url))
    other = start_worker(settings.replace(k=7))
    watcher.until(lambda status: len({shard.owner for shard in status.shards} - {None}) == 2, PATIENCE)
    assert re.search(r"k \((7 and default|default and 7)\)", watcher.reports("settings_differ").message)

    network.delay = math.inf
    other.kill()
    send(settings, ratings(500))

    watcher.clears("settings_differ")
    assert re.fullmatch(r"No worker holds shards [-,0-9]+", watcher.reports("unowned_shard").message)
    watcher.reports("growing_lag")
    watcher.reports("stuck_worker")
    [report] = watcher.look().reports
    assert fetch(report.http, "/ready") == (503, "stuck\n")

    network.delay = 0
    assert {shard.owner for shard in watcher.healthy().shards} == {report.name}


def test_a_burst_of_rejects_then_a_backlog_then_stale_lists(settings, start_worker, watch, link):
    network, watcher = link(settings.redis).open(), watch(settings)
    start_worker(settings.replace(redis=network.url))
    watcher.working()

    send(settings, [{"user": "a", "item": "x", "rating": "high"}] * 3, seconds_ago=60)
    assert watcher.until(lambda status: status.reports[0].recent.rejects == 3).healthy  # A few are no burst.
    send(settings, [{"user": "a"}] * 5000, seconds_ago=60)
    assert "freshrec rejects" in watcher.reports("reject_burst").remedy

    network.delay = math.inf
    send(settings, [{"user": str(n), "item": "x"} for n in range(5000)], seconds_ago=60)
    send(settings, ratings(1) * 24_000, seconds_ago=60)
    network.delay = 0.4
    assert watcher.reports("backlog").remedy.startswith("Wait about")
    watcher.reports("stale_lists")

    network.delay = 0
    assert watcher.healthy().rejected == 5003


def test_redis_fills_up_may_evict_and_goes_away(settings, private_redis, start_worker, watch):
    server = private_redis()
    settings = settings.replace(redis=server.url)
    start_worker(settings)
    watcher, redis = watch(settings), connect_redis(settings)
    watcher.working()

    redis.setrange("ballast", 20 << 20, "x")  # Sending that much would swell a buffer for a while.
    redis.config_set("maxmemory", int(redis.info("memory")["used_memory"] / 0.9))
    assert codes(watcher.until(lambda status: status.problems)) == ["redis_memory"]

    redis.config_set("maxmemory", 10 << 20)
    send(settings, ratings(10))
    assert "is full" in watcher.reports("waiting_worker").message
    redis.config_set("maxmemory", 200 << 20)
    watcher.healthy()

    redis.config_set("maxmemory-policy", "allkeys-lru")
    watcher.reports("redis_evicts")
    redis.config_set("maxmemory-policy", "noeviction")
    [report] = watcher.healthy().reports

    server.stop()
    watcher.reports("redis_unreachable")
    status = watcher.look()
    assert codes(status) == ["redis_unreachable"]
    assert status.lag is status.users is status.workers is None
    watcher.until(lambda _: fetch(report.http, "/ready") == (503, "waiting\n"))
    assert fetch(report.http, "/live")[0] == 200

    server.start()
    watcher.healthy()


def test_a_redis_that_takes_no_writes_says_nothing_of_workers(settings, private_redis, watch):
    server = private_redis(config=["appendonly no", "save 3600 1"])
    settings = settings.replace(redis=server.url)
    make_store(settings)
    watcher, redis = watch(settings), connect_redis(settings)

    (server.folder / "dump.rdb").mkdir()  # Saving now fails, as it does on a full disk.
    redis.bgsave()
    assert "cannot write to its disk" in watcher.reports("redis_read_only").message
    status = watcher.look()
    assert (codes(status), status.workers, status.lag) == (["redis_read_only"], None, 0)

    (server.folder / "dump.rdb").rmdir()
    redis.save()
    assert codes(watcher.clears("redis_read_only")) == ["no_worker"]

    redis.config_set("min-replicas-to-write", 1)
    assert "min-replicas-to-write" in watcher.reports("redis_read_only").message


def test_redis_6_is_named_as_too_old(settings, private_redis, watch, monkeypatch):
    old = programs._from_conda("redis-6", "Redis 6", "redis-server 6.*") / "bin/redis-server"
    monkeypatch.setattr(programs, "redis_server", lambda: old)
    settings = settings.replace(redis=private_redis().url)

    assert codes(watch(settings).look()) == ["redis_too_old"]
    with pytest.raises(FreshrecError, match="upgrade it to version 7"), redis_errors(settings):
        Reports(connect_redis(settings), settings.prefix).read()  # Any script.


def test_kafka_is_out_of_reach(settings, watch, link):
    make_store(settings)
    network = link(settings.kafka)
    watcher = watch(settings.replace(kafka=network.address))

    status = watcher.look()
    assert codes(status) == ["kafka_unreachable", "no_worker"]
    assert (status.lag, status.users, len(status.shards)) == (None, 0, 12)  # Redis still tells what it knows.

    network.open()
    assert watcher.clears("kafka_unreachable").lag == 0


def test_the_topic_is_deleted_and_made_anew(settings, watch, freshrec):
    make_store(settings)
    watcher = watch(settings)
    with Topic(settings) as topic:
        topic.admin.delete_topics([settings.topic])
        watcher.reports("no_topic")

        topic.ensure()
    assert "made anew" in watcher.reports("events_lost").message

    freshrec("resume", "--accept-gap", settings=settings)
    assert codes(watcher.clears("events_lost")) == ["no_worker"]


def test_a_key_of_the_state_is_lost(settings, watch, redis_client):
    make_store(settings)
    store = Store(redis_client, settings)
    lease = ShardLease(store, [0])
    lease.states[0].offset = 0  # A store that no worker has touched has nothing to lose.
    lease.send(Commit())

    for key in (store.shard(3).state, store.keys.meta):
        redis_client.delete(key)
        assert "freshrec replay" in watch(settings).reports("state_lost").remedy


def test_the_prefix_is_another_topics(settings, watch, redis_client):
    with Topic(settings) as topic:
        Store.create(redis_client, settings.replace(topic="other"), topic.info())

    assert "belongs to the topic other" in watch(settings).reports("wrong_store").message
    assert codes(watch(settings.replace(prefix=f"{settings.prefix}-2")).look()) == ["no_worker"]


def test_every_code_has_a_test_and_a_place_in_the_manual():
    tests = "".join(path.read_text() for path in (ROOT / "tests").glob("*/test_*.py"))
    for text in (tests, "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))):
        assert [code for code in (*CODES, *WARNING_CODES) if not re.search(f'["`]{code}["`]', text)] == []
