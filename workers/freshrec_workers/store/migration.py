"""Migrates a store of format 1, which freshrec 0.1 wrote.

Each commit moves a part from the old keys to the new, so what is left to do is what is still there: a
migration that was killed just begins again, and Redis never needs room for two stores. Factors and weights
are dropped, and learned again from the rows. Published lists stay as they are until they are refreshed.
Format 1 kept times up to a day ahead. They become the present, or else no erase or hide could outdate them.
"""

import time
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from freshrec.topic import shard_of
from freshrec_workers.data.arrays import MICROSECONDS
from freshrec_workers.data.descriptions import FIELDS
from freshrec_workers.store.commit import Commit
from freshrec_workers.store.layout import FORMAT, ShardState, decode_reject, encode
from freshrec_workers.store.records import NEIGHBOUR, STORED_FACT, decode_description
from freshrec_workers.store.sole_lease import SoleLease
from freshrec_workers.store.store import Store

_OLD_FACT = np.dtype([("item", "<u8"), ("ts", "<i8"), ("rating", "<f4"), ("kind", "u1")])
_OLD_NEIGHBOUR = np.dtype([("number", "<u4"), ("similarity", "<f4")])
_PROFILE_BYTES = 8 + 256  # The mean and the signature. The factors followed them.
_USER_HASHES = "profiles", "neighbours", "user-descriptions"
_DROPPED = "tokens", "item-names", "item-profiles", "learned", *_USER_HASHES

_SHUT_OUT = """#!lua
if redis.call('GET', KEYS[1]) == ARGV[1] then
    redis.call('SET', KEYS[1], ARGV[2])
    redis.call('DEL', KEYS[2])
end
"""


def shut_out_old_workers(store: Store) -> None:
    """With its tokens gone, an old worker's commits fail. With a new id, it cannot take a shard again
    without opening the store, and then it stops at the newer format."""
    stored = store.redis.get(store.keys.meta)
    if stored and msgspec.json.decode(stored)["id"] == store.meta.id:
        meta = msgspec.json.encode(store.renamed(format=FORMAT, migrating=True))
        store.redis.register_script(_SHUT_OUT)(
            [store.keys.meta, store.keys.prefix + "tokens"], [stored, meta]
        )


def migrate(store: Store, pause: Callable[[float], Any]) -> None:
    old, shards = store.keys.prefix, range(store.meta.shards)
    lease = SoleLease(store, max(map(int, store.redis.hkeys(old + "shards")), default=0) + 1, pause)
    _move_states(lease)
    for shard in shards:
        _move_inbox(lease, shard)
    for names in lease.parts(old + "names"):
        commit = Commit()
        for number, user in names.items():
            own = store.shard(int(number) % len(shards))
            commit.call("HSET", own.names, number, user)
            commit.call("HSET", own.numbers, user, number)
        commit.bulk("HDEL", old + "names", list(names))
        _move_users(lease, commit, list(names.values()))
    for keys in lease.scan(old + "row:*"):  # Rows whose names were lost before, which a replay will find.
        lease.states[0].lost = True
        _move_users(lease, Commit(), [key[len(old + "row:") :] for key in set(keys)])

    _move_hash(lease, "item-descriptions", lambda item: shard_of(item.decode(), len(shards)), _not_ahead)
    _move_hash(lease, "due", lambda number: int(number) % len(shards))
    _move_hash(lease, "tags", lambda tag: 0)
    _move_hash(lease, "rejected", lambda reason: 0)
    for erasures in lease.parts(old + "erasures", "zscan"):
        commit = Commit()
        times = [min(int(ts), _now()) for ts in erasures.values()]
        commit.pairs("ZADD", store.shard(0).erasures, times, list(erasures))
        commit.bulk("ZREM", old + "erasures", list(erasures))
        lease.step(commit)

    commit = Commit()
    for reject in store.redis.lrange(old + "rejects", 0, -1):
        commit.call("RPUSH", store.shard(decode_reject(reject).partition % len(shards)).rejects, reject)
    commit.delete([old + name for name in (*_DROPPED, "rejects", *(f"feed:{shard}" for shard in shards))])
    lease.finish(commit, migrating=False)


def _move_states(lease: SoleLease) -> None:
    store, commit = lease.store, Commit()
    key, moved = store.keys.prefix + "shards", store.progress().states
    old = {int(at): msgspec.msgpack.decode(state) for at, state in store.redis.hgetall(key).items()}
    lost = not old and bool(store.redis.exists(store.keys.prefix + "names"))
    for partition in set(lease.partitions) - set(moved):
        state = lease.states[partition] = ShardState(lost=lost)
        if fields := old.get(partition):
            state.offset, state.read_to, state.serial, state.feed_length, state.feed_token = fields[:5]
            state.barrier, state.idle_barrier, state.users, state.items, state.ratings = fields[8:13]
            state.ignored_fields = fields[13]
    commit.delete([key])
    lease.step(commit)


def _move_inbox(lease: SoleLease, shard: int) -> None:
    key = f"{lease.store.keys.prefix}inbox:{shard}"
    while batches := lease.store.redis.lrange(key, 0, 99):
        commit = Commit()
        commit.bulk("RPUSH", lease.store.shard(shard).inbox, batches)
        commit.call("LTRIM", key, len(batches), -1)
        lease.step(commit)


def _move_users(lease: SoleLease, commit: Commit, users: list[bytes]) -> None:
    store, old = lease.store, lease.store.keys.prefix
    rows = [(old + "row:").encode() + user for user in users]
    logs, values = store.redis.mget(rows), [store.redis.hmget(old + name, users) for name in _USER_HASHES]
    item_keys: dict[int, set[int]] = {}
    for user, log, profile, neighbours, metadata in zip(users, logs, *values, strict=True):
        shard = shard_of(user.decode(), store.meta.shards)
        keys, state = store.shard(shard), lease.states[shard]
        had_entries = profile and profile[8:_PROFILE_BYTES].strip(b"\xff")
        state.lost |= not log and bool(had_entries or not metadata)
        state.lost |= len(log or b"") % _OLD_FACT.itemsize > 0
        if len(facts := _converted(log or b"", _OLD_FACT, STORED_FACT)):
            facts["ts"] = np.minimum(facts["ts"], _now())
            commit.set([keys.row_of(user)], [facts.tobytes()])
            item_keys.setdefault(shard, set()).update(facts["item"].tolist())
            state.logged += len(facts)
        if profile:
            commit.call("HSET", keys.profiles, user, profile[:_PROFILE_BYTES])
        if neighbours:
            commit.call(
                "HSET", keys.neighbours, user, _converted(neighbours, _OLD_NEIGHBOUR, NEIGHBOUR).tobytes()
            )
        if metadata:
            commit.call("HSET", keys.user_descriptions, user, _not_ahead(metadata))
    for shard, own in item_keys.items():
        fields = [key.to_bytes(8, "little") for key in own]
        ids = store.fields([(old + "item-names", fields)])
        lease.states[shard].lost |= None in ids
        named = {field: id_ for field, id_ in zip(fields, ids, strict=True) if id_}
        commit.pairs("HSET", store.shard(shard).item_names, list(named), list(named.values()))
    commit.delete(rows)
    for name in _USER_HASHES:
        commit.bulk("HDEL", old + name, users)
    lease.step(commit)


def _move_hash(
    lease: SoleLease,
    name: str,
    shard_of_field: Callable[[bytes], int],
    convert: Callable[[bytes], bytes] = bytes,
) -> None:
    store = lease.store
    for part in lease.parts(store.keys.prefix + name):
        commit = Commit()
        for field, value in part.items():
            commit.call("HSET", store.shard(shard_of_field(field)).prefix + name, field, convert(value))
        commit.bulk("HDEL", store.keys.prefix + name, list(part))
        lease.step(commit)


def _not_ahead(description: bytes) -> bytes:
    metadata, now = decode_description(description), _now()
    ahead = {f"{field}_ts": now for field in FIELDS if getattr(metadata, f"{field}_ts") > now}
    return encode(msgspec.structs.replace(metadata, **ahead)) if ahead else description


def _now() -> int:
    return int(time.time() * MICROSECONDS)


def _converted(packed: bytes, old: np.dtype, new: np.dtype) -> np.ndarray:
    records = np.frombuffer(packed, old, len(packed) // old.itemsize)
    converted = np.zeros(len(records), new)
    for field in old.names or ():
        converted[field] = records[field]
    return converted
