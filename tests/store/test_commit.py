from collections import Counter
from contextlib import nullcontext

import pytest
import redis
from redis.crc import key_slot

from freshrec.errors import FreshrecError
from freshrec.topic import TopicInfo
from freshrec_workers.store.commit import Commit, FencedError, ShardLease
from freshrec_workers.store.layout import ShardKeys
from freshrec_workers.store.store import DamagedError, Store
from tests.store.snapshot import dump

TOPIC = TopicInfo("id", 3)


@pytest.fixture
def store(settings, redis_client):
    return Store.create(redis_client, settings, TOPIC)


def appending(store, value=b"x"):
    commit = Commit()
    commit.append([store.shard(0).row + b"a"], [value])
    return commit


def test_a_commit_writes_its_state_and_its_offset_together(store):
    lease, commit = ShardLease(store, [0, 1]), appending(store)
    commit.pairs("HSET", store.shard(0).profiles, range(20_000), range(20_000))
    lease.states[1].offset = 7
    lease.send(commit)
    assert (store.redis.hlen(store.shard(0).profiles), store.progress().state(1).offset) == (20_000, 7)


def test_a_holder_that_lost_one_shard_can_write_nothing(store):
    old = ShardLease(store, [0, 1])
    ShardLease(store, [1])
    old.states[0].offset = 7
    with pytest.raises(FencedError):
        old.send(appending(store))
    assert (store.redis.get(store.shard(0).row + b"a"), store.progress().state(0).offset) == (None, None)


def test_a_commit_whose_reply_was_lost_is_written_once(store):
    lease, commit = ShardLease(store, [0]), appending(store)
    before = lease.token
    lease.send(commit)
    lease.token = before
    lease.send(commit)
    lease.send(appending(store, b"y"))
    assert store.redis.get(store.shard(0).row + b"a") == b"xy"


def test_a_full_redis_takes_all_of_a_commit_or_none(settings, private_redis):
    client = redis.Redis.from_url(private_redis(config=["maxmemory 8mb"]).url)
    store = Store.create(client, settings, TOPIC)
    lease, written = ShardLease(store, [0]), 0
    with pytest.raises(redis.OutOfMemoryError):
        for written in range(200):
            lease.states[0].offset = written + 1
            commit = Commit()
            commit.set([f"value-{written}-{n}" for n in range(50)], [b"x" * 5000] * 50)
            lease.send(commit)
    assert len(client.keys("value-*")) == 50 * written == 50 * store.progress().state(0).offset


def of_every_kind(store):
    keys, commit = store.shard(0), Commit()
    commit.append([keys.row + user for user in (b"old", b"new", b"last")], [b"1", b"2", b"3"])
    commit.call("HSET", keys.names, 1, "new")
    commit.call("XADD", keys.feed, "1-0", "", "entry")
    commit.call("HINCRBY", keys.rejected, "reason", 1)
    commit.set([store.lists.top("new")], [b"{}"])
    commit.publish(store.channel)
    return commit


@pytest.mark.parametrize("fault", ["row", "names", "sizes", "feed", "count"])
def test_a_commit_that_meets_a_key_of_another_type_writes_nothing(store, settings, fault):
    keys, lease = store.shard(0), ShardLease(store, [0])
    store.redis.set(keys.row + b"old", b"0")
    key = {"row": keys.row + b"last", "count": keys.rejected}.get(fault) or getattr(keys, fault)
    store.redis.hset(key, "reason", "many") if fault == "count" else store.redis.rpush(key, "x")
    before, lease.states[0].offset = dump(store.redis, settings.prefix), 7
    with pytest.raises(DamagedError, match="wrong type; delete it"):
        lease.send(of_every_kind(store))
    assert dump(store.redis, settings.prefix) == before

    store.redis.delete(key)
    lease.send(of_every_kind(store))
    assert (store.redis.get(keys.row + b"old"), store.losses()) == (b"01", [])


def test_a_commit_that_an_acl_would_cut_short_writes_nothing(settings, private_redis):
    url = private_redis().url
    admin = redis.Redis.from_url(url)
    lacks = [["resetkeys", f"~{settings.prefix}:state:*"], ["-xadd"], ["-append"], ["resetchannels"], []]
    for lack in lacks:
        admin.execute_command("ACL", "SETUSER", "worker", "reset", "on", ">word", "~*", "&*", "+@all", *lack)
        store = Store.create(redis.Redis.from_url(url, username="worker", password="word"), settings, TOPIC)
        lease = ShardLease(store, [0])
        before = dump(admin, settings.prefix)
        with pytest.raises(redis.ResponseError, match=r"(?i)permission|can.t run") if lack else nullcontext():
            lease.send(of_every_kind(store))
        assert (dump(admin, settings.prefix) == before) == bool(lack)


def test_a_shards_keys_share_a_slot_and_three_nodes_would_share_the_shards():
    nodes = Counter()
    for shard in range(12):
        keys = [key for key in vars(ShardKeys("freshrec", shard)).values() if not isinstance(key, dict)]
        [slot] = {key_slot(key + b"{x}" if isinstance(key, bytes) else key.encode()) for key in keys}
        nodes[slot * 3 // 16384] += 1
    assert nodes == {0: 4, 1: 4, 2: 4}


def test_a_redis_before_version_7_is_refused(settings, redis_client, monkeypatch):
    monkeypatch.setattr(redis_client, "info", lambda: {"redis_version": "6.2.14"})
    with pytest.raises(FreshrecError, match="too old; upgrade it to version 7"):
        Store.create(redis_client, settings, TOPIC)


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
