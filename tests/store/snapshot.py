"""Saves a small store as a fixture: `python -m tests.store.snapshot`, with a stack up and no worker."""

import json
import random
import uuid
from pathlib import Path

from freshrec.connections import connect_redis
from freshrec.settings import load_settings
from freshrec.topic import ensure_topic
from freshrec_workers.local.servers import WorkerProcess
from freshrec_workers.store.layout import FORMAT
from tests.live import send, wait
from tests.reference import random_events, shop_event


def dump(redis, prefix):
    readers = {
        "string": lambda key: [redis.get(key)],
        "hash": lambda key: [part for pair in redis.hgetall(key).items() for part in pair],
        "list": lambda key: redis.lrange(key, 0, -1),
        "zset": lambda key: [p for m, s in redis.zrange(key, 0, -1, withscores=True) for p in (b"%d" % s, m)],
        "stream": lambda key: [part for id_, fields in redis.xrange(key) for part in (id_, fields[b""])],
    }
    kinds = {key.decode(): redis.type(key).decode() for key in sorted(redis.scan_iter(f"{prefix}:*"))}
    return {
        key.removeprefix(prefix): [kind, *(v.hex() for v in readers[kind](key))]
        for key, kind in kinds.items()
    }


def restore(redis, prefix, keys):
    for name, (kind, *values) in keys.items():
        values = [bytes.fromhex(value) for value in values]
        if kind == "stream":
            for id_, entry in zip(values[::2], values[1::2], strict=True):
                redis.xadd(prefix + name, {"": entry}, id_)
        else:
            redis.execute_command(
                {"string": "SET", "hash": "HSET", "list": "RPUSH", "zset": "ZADD"}[kind],
                prefix + name,
                *values,
            )


def restore_fixture(version, redis, settings):
    """Put a format's fixture under the prefix, as a store of the settings' topic. Return its events."""
    fixture = json.loads(Path(__file__).with_name(f"format-{version}.json").read_text())
    restore(redis, settings.prefix, fixture["keys"])
    key = f"{settings.prefix}:state:meta"
    redis.set(key, json.dumps(json.loads(redis.get(key)) | {"topic": settings.topic}))
    return fixture["events"]


if __name__ == "__main__":
    events = random_events(0, count=150, users=6, items=10)
    events += [
        {"op": "item", "item": f"i{n}", "title": f"Nº {n}", "tags": ["t"], "hidden": n == 3, "ts": 1}
        for n in range(5)
    ]
    events += [
        {"op": "user", "user": "u1", "tags": ["country:FR"], "ts": 1},
        {"op": "erase", "user": "u2", "ts": 1100},
    ]
    rng = random.Random(0)
    events += [shop_event(rng, 2000 + at) for at in range(60)]
    events += [
        {
            "op": "item",
            "item": "i9",
            "attributes": {"price": 2.5},
            "vector": [1.0],
            "expires": 4e9,
            "ts": 3000,
        }
    ]
    settings = load_settings(topic=f"format-{FORMAT}", prefix=uuid.uuid4().hex)
    ensure_topic(settings)
    with WorkerProcess(settings):
        send(settings, [*events, b"not an event"])
        wait(settings, idle=True)
    fixture = {"events": events, "keys": dump(connect_redis(settings), settings.prefix)}
    Path(__file__).with_name(f"format-{FORMAT}.json").write_text(json.dumps(fixture) + "\n")
