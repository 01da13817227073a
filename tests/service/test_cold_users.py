"""`wait` covers a user who is evicted with work undone, at whatever moment that happens."""

from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest

from freshrec.events import to_event
from freshrec_workers.data.arrays import indices
from freshrec_workers.service.counts import Counts
from freshrec_workers.service.meter import Meter
from freshrec_workers.service.processor import BatchProcessor
from freshrec_workers.service.scheduling.scheduler import RefreshScheduler
from freshrec_workers.store.layout import EventBatch, encode
from freshrec_workers.store.user_cache import UserCache
from freshrec_workers.store.users import stored_user
from tests.store.holders import Holder


class Processor:
    """A worker's batches, one at a time, on a clock that moves a millisecond for each."""

    def __init__(self, redis, settings, monkeypatch):
        self.replica = replica = Holder(redis, settings, range(4)).replica
        self.store, self.batches, self.barrier, self.evicted = replica.store, 0, 0, []
        ticks = count()
        self.scheduler = RefreshScheduler(
            replica.engine,
            replica.user_shards,
            replica.item_shards,
            lambda: self.batches / 1000 + next(ticks) / 1e9,
        )
        lag = SimpleNamespace(caught_up=lambda store, progress: True)
        self.processor = BatchProcessor(
            settings, replica, self.scheduler, Counts(replica), set(range(4)), Meter(), lag
        )
        monkeypatch.setattr(replica.memory, "due", lambda: True)
        monkeypatch.setattr(UserCache, "surplus", lambda cache, kept: indices(self.evicted))

    def step(self, *events, evict=()):
        for event in events:
            shard = self.replica.shard_of(event["user"])
            self.store.redis.rpush(
                self.store.shard(shard).inbox, encode(EventBatch(shard, [0], [to_event(event)]))
            )
        self.evicted = [self.replica.data.users.index[user] for user in evict]
        self.batches += 1
        self.processor.process_batch([], 0, replace(self.store.progress(), barrier=self.barrier))

    @property
    def waiting(self):
        assert self.batches < 2000, "the barrier is never passed"
        return self.scheduler.barriers.passed < self.barrier

    def wait(self):
        self.barrier += 1
        while self.waiting:
            self.step()

    def due(self):
        return sum(self.store.redis.hlen(keys.due) for keys in self.store.shard_keys)


def rating(user, item, stars):
    return {"user": user, "item": item, "rating": stars, "ts": 1000}


@pytest.fixture
def worker(settings, redis_client, monkeypatch):
    worker = Processor(redis_client, settings, monkeypatch)
    worker.step(*(rating(f"u{n}", f"i{n % 7}", 1) for n in range(60)))
    worker.step(evict=["u0"])
    worker.wait()
    return worker


def test_a_due_user_who_returns_with_a_copy_of_an_event_is_served(worker):
    worker.step(event := rating("u1", "i9", 5), evict=["u1"])
    worker.step(event)
    worker.wait()

    assert (stored_user(worker.store, "u1").mean, worker.due()) == (3, 0)


@pytest.mark.parametrize("batches", range(0, 40, 4))
def test_a_user_who_is_evicted_during_a_wait_is_served(worker, batches):
    worker.step(*(rating(f"new{n}", "i1", 3) for n in range(1000)), rating("u1", "i9", 5))
    worker.barrier += 1
    for _ in range(batches):
        worker.step()
    worker.step(evict=["u1", "new999"])
    while worker.waiting:
        worker.step()

    assert [stored_user(worker.store, user).mean for user in ("u1", "new999")] == [3, 3]
    assert worker.due() == 0
