import pytest
import redis

from freshrec.errors import FreshrecError
from freshrec.topic import TopicInfo
from freshrec_workers.store.commit import Commit, FencedError, ShardLease
from freshrec_workers.store.store import Store

TOPIC = TopicInfo("id", 3)


@pytest.fixture
def store(settings, redis_client):
    return Store.create(redis_client, settings, TOPIC)


def appending(store, value=b"x"):
    commit = Commit()
    commit.each("APPEND", [store.keys.row + "a"], [value])
    return commit


def test_a_commit_writes_its_state_and_its_offset_together(store):
    holding, commit = ShardLease(store, [0, 1]), appending(store)
    commit.pairs("HSET", store.keys.profiles, range(20_000), range(20_000))
    holding.states[1].offset = 7
    holding.send(commit)
    assert (store.redis.hlen(store.keys.profiles), store.progress().state(1).offset) == (20_000, 7)


def test_a_holder_that_lost_one_shard_can_write_nothing(store):
    old = ShardLease(store, [0, 1])
    ShardLease(store, [1])
    old.states[0].offset = 7
    with pytest.raises(FencedError):
        old.send(appending(store))
    assert (store.redis.get(store.keys.row + "a"), store.progress().state(0).offset) == (None, None)


def test_a_commit_whose_reply_was_lost_is_written_once(store):
    holding, commit = ShardLease(store, [0]), appending(store)
    before = holding.token
    holding.send(commit)
    holding.token = before
    holding.send(commit)
    holding.send(appending(store, b"y"))
    assert store.redis.get(store.keys.row + "a") == b"xy"


def test_a_full_redis_takes_all_of_a_commit_or_none(settings, private_redis):
    client = redis.Redis.from_url(private_redis(config=["maxmemory 8mb"]).url)
    store = Store.create(client, settings, TOPIC)
    holding, written = ShardLease(store, [0]), 0
    with pytest.raises(redis.OutOfMemoryError):
        for written in range(200):
            holding.states[0].offset = written + 1
            commit = Commit()
            commit.each("SET", [f"value-{written}-{n}" for n in range(50)], [b"x" * 5000] * 50)
            holding.send(commit)
    assert len(client.keys("value-*")) == 50 * written == 50 * store.progress().state(0).offset


def test_a_store_refuses_another_topic_and_a_newer_format(store, settings):
    with pytest.raises(FreshrecError, match="belongs to the topic"):
        Store(store.redis, settings.replace(topic="other"))
    store.update_meta(format=99)
    with pytest.raises(FreshrecError, match=r"format 99.*upgrade"):
        Store(store.redis, settings)


def test_a_redis_that_may_evict_is_refused(settings, private_redis):
    client = redis.Redis.from_url(private_redis(config=["maxmemory-policy allkeys-lru"]).url)
    with pytest.raises(FreshrecError, match="set it to noeviction"):
        Store.create(client, settings, TOPIC)
