"""Sends bare records to Kafka, and checks what Redis holds against the reference."""

import hashlib
import json
import struct
import time

import numpy as np
import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from freshrec.connections import connect_kafka, connect_redis, kafka_address
from freshrec.settings.events import seconds_in
from freshrec.topic import Topic, shard_of
from freshrec_workers.store import waiting
from freshrec_workers.store.audit import audit
from freshrec_workers.store.store import Store
from tests.reference import (
    ENTRIES,
    VISITOR,
    expected_descriptions,
    expected_signature,
    expected_state,
    state_of_log,
)

PATIENCE = 240  # The first worker on a machine compiles its kernels.
RETENTIONS = "retention", "visitor_retention"


def send(settings, events, partition=None, keyed=True, **options):
    """Events are dicts, or bytes or None to be sent as they are. `partition` may be a function."""
    producer = KafkaProducer(bootstrap_servers=kafka_address(settings), max_request_size=2 << 20, **options)
    try:
        sent = [record(producer, settings, event, partition, keyed) for event in events]
        return [future.get(30) for future in sent]
    finally:
        producer.close()


def record(producer, settings, event, partition=None, keyed=True):
    key, value = b"raw", event
    if isinstance(event, dict):
        key = str(event.get("user", event.get("visitor", event.get("item")))).encode()
        value = json.dumps(event).encode()
    at = partition() if callable(partition) else partition
    return producer.send(settings.topic, value, key if keyed else None, partition=at)


def records(settings):
    """Everything on the topic, by partition and offset."""
    with Topic(settings) as topic:
        ends = topic.end_offsets()
    consumer = connect_kafka(
        KafkaConsumer, settings, auto_offset_reset="earliest", consumer_timeout_ms=20_000
    )
    consumer.assign([TopicPartition(settings.topic, n) for n in range(len(ends))])
    found = [next(consumer) for _ in range(sum(ends))]
    consumer.close()
    return sorted(found, key=lambda record: (record.partition, record.offset))


def wait(settings, idle=False):
    waiting.wait(settings, idle=idle, timeout=PATIENCE)


def until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.02)
    return result


def owners(settings):
    """The pids of the workers that hold the partitions."""
    with connect_redis(settings) as redis:
        states = Store(redis, settings).progress().states.values()
    return {int(state.owner.rpartition(":")[2]) for state in states if state.owner}


def listed(settings, key):
    with connect_redis(settings) as redis:
        value = redis.get(f"{settings.prefix}:{key}")
    return json.loads(value)["items"] if value else None


def item_key(item):
    return int.from_bytes(hashlib.blake2b(item.encode(), digest_size=8).digest(), "little")


def stored_state(settings):
    """The users' logs, merged by the reference's rules."""
    state = {}
    with connect_redis(settings) as redis:
        store = Store(redis, settings)
        rows = set(redis.scan_iter(f"{settings.prefix}:state:*row:*", count=10_000))
        for shard, keys in enumerate(store.shard_keys):
            items = {item_key(name.decode()): name.decode() for name in redis.hvals(keys.item_names)}
            users = redis.hvals(keys.names)
            assert len(set(users)) == len(users), "a user has two numbers"
            for name in users:
                user = name.decode(errors="surrogateescape")
                assert shard_of(user.removeprefix(VISITOR), store.meta.shards) == shard
                rows.discard(keys.row_of(name))
                log = struct.iter_unpack("<QqfBI", redis.get(keys.row_of(name)) or b"")
                facts = [
                    (items.get(key, "an item with no name"), kind, rating, ts, origin)
                    for key, ts, rating, kind, origin in log
                ]
                if merged := state_of_log(facts):
                    state[user] = merged
        assert not rows, "a row belongs to nobody"
    return state


def assert_exact(settings, events):
    """Rows, means, signatures and counts equal one clean pass, and no list holds what it must not."""
    expected, described = assert_stored(settings, events)
    hidden = {item for (op, item), fields in described.items() if op == "item" and is_hidden(fields)}
    with connect_redis(settings) as redis:
        for user, facts in expected.items():
            key = f"visitor:{user[1:]}" if user.startswith(VISITOR) else f"top:{user}"
            items = json.loads(redis.get(f"{settings.prefix}:{key}"))["items"]
            assert len(set(items)) == len(items)
            seen = {item for item, kind in facts if kind not in ("delete", "shown")}
            assert not seen & set(items), f"{user!r} saw these"
        for pattern in ("top:*", "visitor:*", "list:*", "similar:*", "popular*") if hidden else ():
            for key in redis.scan_iter(f"{settings.prefix}:{pattern}", count=10_000):
                assert not hidden & set(json.loads(redis.get(key))["items"]), f"{key} holds a hidden item"
        states = Store(redis, settings).progress().states.values()
    entries = [
        (user, item, kind) for user, facts in expected.items() for item, kind in facts if kind in ENTRIES
    ]
    people = {user for user, _, _ in entries} | {id_ for op, id_ in described if op == "user"}
    items = {item for _, item, _ in entries} | {
        id_ for (op, id_), fields in described.items() if op == "item" and not fields.get("removed")
    }
    visitors, ratings = (
        sum(user.startswith(VISITOR) for user in people),
        sum(e[2] == "rating" for e in entries),
    )
    counted = [
        sum(getattr(state, name) for state in states) for name in ("users", "visitors", "items", "ratings")
    ]
    assert counted == [len(people) - visitors, visitors, len(items), ratings]


def assert_stored(settings, events):
    """The part of `assert_exact` that needs no lists. Returns the expected rows and descriptions."""
    retentions = {name: seconds_in(text) for name in RETENTIONS if (text := getattr(settings, name))}
    expected = expected_state(events, **retentions)
    stored = stored_state(settings)
    differences = {
        user: set(stored.get(user, {}).items()) ^ set(expected.get(user, {}).items())
        for user in {*stored, *expected}
        if stored.get(user) != expected.get(user)
    }
    assert not differences, f"{len(differences)} rows differ: {str(differences)[:1000]!r}"
    with connect_redis(settings) as redis:
        store = Store(redis, settings)
        assert audit(store) == []
        for user, facts in expected.items():
            keys = store.shard(shard_of(user.removeprefix(VISITOR), store.meta.shards))
            profile = redis.hget(keys.profiles, user.encode(errors="surrogateescape"))
            ratings = [rating for (_, kind), (_, rating) in facts.items() if kind == "rating"]
            mean = sum(ratings) / len(ratings) if ratings else np.nan
            assert struct.unpack_from("<d", profile)[0] == pytest.approx(mean, rel=1e-12, nan_ok=True)
            signature = expected_signature(list({item_key(item) for item, kind in facts if kind in ENTRIES}))
            np.testing.assert_array_equal(np.frombuffer(profile, "<u2", 128, 8), signature)
    return expected, expected_descriptions(events, **retentions)


def is_hidden(fields):
    expires = fields.get("expires")
    return fields.get("hidden") or fields.get("removed") or (expires is not None and expires <= time.time())


def everything_in(redis, pattern="*"):
    """Every key and every value, as one string of bytes."""
    readers = {
        b"string": lambda key: [redis.get(key)],
        b"hash": lambda key: [part for pair in redis.hgetall(key).items() for part in pair],
        b"list": lambda key: redis.lrange(key, 0, -1),
        b"zset": lambda key: redis.zrange(key, 0, -1),
        b"stream": lambda key: [part for _, fields in redis.xrange(key) for part in fields.values()],
    }
    return b"\n".join(
        part for key in redis.scan_iter(pattern, 10_000) for part in [key, *readers[redis.type(key)](key)]
    )
