"""Readies a store that has lost state for a replay, which brings back what Kafka still has.

What is left is kept and made consistent, and its sizes are taken as the right ones from then on.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from freshrec.events import Event
from freshrec.topic import shard_of
from freshrec_workers.data.arrays import MICROSECONDS, NEVER
from freshrec_workers.data.data import item_key
from freshrec_workers.data.erasures import Erasures
from freshrec_workers.data.ids import id_text
from freshrec_workers.engine.visit import decode_visit
from freshrec_workers.engine.visitors import VISIT
from freshrec_workers.store import inbox
from freshrec_workers.store.commit import Commit
from freshrec_workers.store.export import visit_events
from freshrec_workers.store.layout import VISITOR_MARK, EventBatch, last_part
from freshrec_workers.store.loading import load_erasures
from freshrec_workers.store.numbers import Slots
from freshrec_workers.store.records import STORED_FACT, decode_description, whole_facts
from freshrec_workers.store.sole_lease import SoleLease
from freshrec_workers.store.store import Store


def repair(store: Store, pause: Callable[[float], Any]) -> None:
    ends = store.meta.repair or []
    lease, erasures = SoleLease(store, len(ends), pause), load_erasures(store)
    item_names = _item_names(lease)
    for shard in lease.shards:
        _name_users(lease, shard)
        _check_rows(lease, shard, erasures, item_names)
        _resend_visits(lease, shard)
    commit = Commit()
    for keys in store.shard_keys:
        sizes = store.read((command, key) for key, command in keys.counted.items())
        commit.pairs("HSET", keys.sizes, list(map(last_part, keys.counted)), sizes)
    for partition, state in lease.states.items():
        if state.lost and partition < len(ends):  # How far it had read is unknown.
            state.read_to = ends[partition]
        state.offset, state.last_record, state.repaired_at, state.lost = None, None, state.read_to, False
    lease.finish(commit, repair=None, lost=False, rebuilds=store.meta.rebuilds + 1)


def _item_names(lease: SoleLease) -> dict[int, bytes]:
    """The ids of all items that any shard still knows, by key."""
    ids: set[bytes] = set()
    for keys in lease.store.shard_keys:
        ids.update(item for part in lease.parts(keys.item_names) for item in part.values())
        for key in (keys.item_descriptions, keys.item_factors + "ratings"):
            ids.update(item for part in lease.parts(key) for item in part)
    return {int.from_bytes(item_key(item.decode()), "little"): item for item in ids}


def _name_users(lease: SoleLease, shard: int) -> None:
    """Give a number to each user of whom something is stored, but who has none."""
    keys, commit = lease.store.shard(shard), Commit()
    users = {
        mark + key[len(start) :]
        for start, mark in ((keys.row, b""), (keys.visitor_row, VISITOR_MARK))
        for part in lease.scan(start.decode() + "*")
        for key in part
    }
    users.update(
        user for key in (keys.user_descriptions, keys.profiles) for part in lease.parts(key) for user in part
    )
    names = {int(number): user for part in lease.parts(keys.names) for number, user in part.items()}
    slots = Slots(shard, lease.store.meta.shards, np.fromiter(names, np.int64), lease.states[shard])
    nameless = list(users.difference(names.values()))
    new = {slots.take(): user for user in nameless}
    commit.pairs("HSET", keys.names, list(new), nameless)
    commit.delete([keys.numbers])
    commit.pairs("HSET", keys.numbers, [*names.values(), *nameless], [*names, *new])
    lease.step(commit)


def _check_rows(lease: SoleLease, shard: int, erasures: Erasures, item_names: dict[int, bytes]) -> None:
    """Count the logs and name their items. Drop the facts of items that no shard can name, and those that an
    erase missed while their user had no number."""
    store, keys, lengths = lease.store, lease.store.shard(shard), {}
    for names in lease.parts(keys.names):
        users, commit, items = list(names.values()), Commit(), set()
        logs = store.redis.mget([keys.row_of(user) for user in users])
        for user, log, metadata in zip(
            users, logs, store.fields([(keys.user_descriptions, users)]), strict=True
        ):
            facts, erased_at = np.frombuffer(whole_facts(log), STORED_FACT), erasures.erased_at(id_text(user))
            named = np.array([item in item_names for item in facts["item"].tolist()], bool)
            facts = facts[named & (facts["ts"] > erased_at)]
            if facts.nbytes != len(log or b""):
                commit.set([keys.row_of(user)], [facts.tobytes()])
            if metadata and NEVER < decode_description(metadata).tags_ts <= erased_at:
                commit.call("HDEL", keys.user_descriptions, user)
            lengths[user] = len(facts)
            items.update(facts["item"].tolist())
        fields = [item.to_bytes(8, "little") for item in items]
        commit.pairs("HSET", keys.item_names, fields, [item_names[item] for item in items])
        lease.step(commit)
    lease.states[shard].logged = sum(lengths.values())


def _resend_visits(lease: SoleLease, shard: int) -> None:
    """Turn visits back into events. A visit that knew a replayed event would hand nothing to its user."""
    store, keys = lease.store, lease.store.shard(shard)
    for part in lease.parts(keys.values):
        commit, events = Commit(), dict[int, list[Event]]()
        visits = [name for name in part if name.startswith(VISIT)]
        for event in (e for name in visits for e in visit_events(decode_visit(part[name]), with_erased=True)):
            events.setdefault(shard_of(event.key, store.meta.shards), []).append(event)
        for to, own in events.items():
            inbox.send_events(store, commit, to, EventBatch(shard, [-1] * len(own), own))
        now = round(time.time() * MICROSECONDS)  # For a value whose time was lost.
        commit.calls("ZADD", keys.value_times, [("NX", now, name) for name in part])
        commit.bulk("HDEL", keys.values, visits)
        commit.bulk("ZREM", keys.value_times, visits)
        lease.step(commit)
