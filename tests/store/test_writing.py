"""Writes that are not one worker's alone, or that outlast it."""

import time

import pytest

from freshrec.topic import TopicInfo
from freshrec_workers.engine.intake import Applied
from freshrec_workers.store import feed, inbox
from freshrec_workers.store.commit import Commit, ShardLease
from freshrec_workers.store.layout import EventBatch, encode
from freshrec_workers.store.loading import load_erasures
from freshrec_workers.store.records import FeedEntry
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import DivergedError, Store
from freshrec_workers.store.writing import Writer


@pytest.fixture
def store(settings, redis_client):
    return Store.create(redis_client, settings, TopicInfo("id", 2))


def test_a_late_commit_takes_only_the_batches_that_it_read(store):
    key, lease, commit = store.shard(0).inbox, ShardLease(store, [0]), Commit()
    store.redis.rpush(key, encode(EventBatch(1, [1], [])))
    inbox.collect(store, commit, 0, 1)
    store.redis.lset(key, 0, resent := encode(EventBatch(1, [1, 2], [])))  # After Redis went back in time.
    lease.send(commit)
    assert store.redis.lrange(key, 0, -1) == [resent]


def test_an_older_erasure_from_another_worker_leaves_the_newer_one(store, settings):
    key, digest, newer = b"k" * 16, b"h" * 16, 1_700_000_000_000_001
    for shard, ts in ((0, newer), (1, 100)):
        lease, commit = ShardLease(store, [shard]), Commit()
        applied = Applied(erasures=[(shard, key, digest, ts)])
        Writer(Replica(store, settings), lease).write(commit, applied)
        lease.send(commit)
    assert load_erasures(store).times == {key: {digest: newer}}


def test_a_feed_keeps_its_bounds_across_takeovers_and_a_reader_notices_the_gap(store, settings, monkeypatch):
    monkeypatch.setattr(feed, "KEPT_BYTES", 8000)
    replica, key = Replica(store, settings), store.shard(0).feed

    def take_over_and_write(*entries):
        lease, commit = ShardLease(store, [0]), Commit()
        for entry in entries:
            feed.append(replica, commit, 0, lease.states[0], entry)
        feed.trim(store, commit, 0, lease.states[0])
        lease.send(commit)

    for _ in range(30):
        take_over_and_write(FeedEntry(facts=b"x" * 1050))
    assert store.redis.xlen(key) == 7
    replica.feeds = {0: (0, "")}
    with pytest.raises(DivergedError):
        feed.follow(replica, store.progress())

    later = time.time() + feed.KEPT_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    take_over_and_write()
    assert store.redis.xlen(key) == 0
