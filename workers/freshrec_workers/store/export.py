"""Everything that is stored, as events that make it again."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from freshrec.events import Erasure, Event
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import (
    FACT,
    LIKE,
    MICROSECONDS,
    NEVER,
    RATE,
    REVOKE,
    TYPE_KINDS,
    Array,
    indices,
)
from freshrec_workers.data.descriptions import FIELDS, Description
from freshrec_workers.data.ids import is_visitor
from freshrec_workers.data.table import Table
from freshrec_workers.engine.facts import OP_KINDS
from freshrec_workers.engine.visit import NOBODY, Visit, decode_visit
from freshrec_workers.engine.visitors import VISIT
from freshrec_workers.store.audit import expect_whole
from freshrec_workers.store.loading import load_erasures
from freshrec_workers.store.memory_limit import memory_limit
from freshrec_workers.store.paging import item_descriptions, named_pages, read_page, removals
from freshrec_workers.store.records import as_values, as_written
from freshrec_workers.store.store import Store

# Stands for every erased user in a merge, and is erased itself, so that what they had goes to nobody else.
ERASED_USER = "freshrec:erased"

_OPS = {kind: op for op, kind in OP_KINDS.items()}
_TYPES = {kind: name for name, kind in TYPE_KINDS.items() if kind != LIKE}
_EVENTS_A_BATCH = 100_000
_BYTES_A_SORTED_FACT = 300  # The memory limit divided by this is how many facts are sorted at once.
_FACTS_A_USER = 2  # An id takes as much memory as this many facts.
_ATTRIBUTES_AN_EVENT = 10  # This many of the longest still fit a record.

_as_written = lru_cache(1024)(as_written)


def exported(store: Store, settings: EngineSettings) -> Iterator[list[Event]]:
    """Batches of events: erasures, descriptions, visits, and then users' facts."""
    expect_whole(store)
    yield [
        Event("erased", erasure=Erasure(key.hex(), digest.hex()), ts=ts / MICROSECONDS)
        for key, times in load_erasures(store).times.items()
        for digest, ts in times.items()
    ]
    removed: dict[int, int] = {}
    for described in item_descriptions(store):
        removed |= removals(described)
        yield [event for item, metadata in described.items() for event in _described("item", item, metadata)]
    merges = array("q")
    for keys in store.shard_keys:
        for page in store.pages(keys.values):
            visits = [decode_visit(value) for name, value in page.items() if name.startswith(VISIT)]
            merges.extend(hash((user, visit.origin(ts))) for visit in visits for ts, user in visit.merges)
            yield [event for visit in visits for event in visit_events(visit)]
    yield from _users(store, removed, np.sort(merges), memory_limit(settings) // _BYTES_A_SORTED_FACT)
    expect_whole(store)  # Something may have been lost while it was read.


def visit_events(visit: Visit, with_erased: bool = False) -> Iterator[Event]:
    """The events that make a visit again, by default without those that went to an erased user."""
    visitor = visit.visitor
    if erased := [ts for ts, user in visit.merges if user == NOBODY]:
        yield Event("erase", ERASED_USER, ts=erased[-1] / MICROSECONDS)
    for ts, user in visit.merges:
        yield Event("merge", user or ERASED_USER, ts=ts / MICROSECONDS, visitor=visitor)
    for ts, item, kind, rating in visit.facts:
        merge = visit.owner(ts, reach=np.iinfo(np.int64).max)
        if with_erased or not merge or merge[1] != NOBODY:
            yield Event(
                _OPS.get(kind), None, item, rating, ts / MICROSECONDS, visitor=visitor, type=_TYPES.get(kind)
            )
    if visit.tags:
        yield Event("user", ts=visit.tags[0] / MICROSECONDS, tags=visit.tags[1], visitor=visitor)


def _described(op: str, id_: str, metadata: Description) -> Iterator[Event]:
    def event(ts: int, op: str = op, subject: str = op, **fields: Any) -> Event:
        fields[subject] = id_
        return Event(op, ts=ts / MICROSECONDS, **fields)

    if metadata.removed_ts != NEVER:
        yield event(metadata.removed_ts, "remove")
    values = {
        "title": metadata.title,
        "tags": list(metadata.tags),
        "hidden": metadata.hidden,
        "expires": None if metadata.expires is None else metadata.expires / MICROSECONDS,
        "vector": list(map(as_written, np.frombuffer(metadata.vector, "<f4"))),
    }
    fields: dict[int, dict[str, Any]] = defaultdict(dict)
    for field in FIELDS:
        if (ts := getattr(metadata, f"{field}_ts")) != NEVER:
            fields[ts][field] = values[field]
    yield from (event(ts, **given) for ts, given in fields.items())
    attributes = defaultdict(list)
    for name, (value, ts) in metadata.timed_attributes.items():
        attributes[ts].append((name, value))
    for ts, pairs in attributes.items():
        for start in range(0, len(pairs), _ATTRIBUTES_AN_EVENT):
            yield event(ts, attributes=dict(pairs[start : start + _ATTRIBUTES_AN_EVENT]))


def _users(store: Store, removed: dict[int, int], merges: Array, most_facts: int) -> Iterator[list[Event]]:
    """Users' descriptions, and their facts in the order of time among each `most_facts` of them.

    A fact that came with a visit goes out as that visit's, if `merges` has the hash of its user and origin.
    """
    users, items, parts = list[str](), Table(), list[Array]()
    for shard in range(store.meta.shards):
        for named in named_pages(store, shard):
            if not (named := {number: id_ for number, id_ in named.items() if not is_visitor(id_)}):
                continue
            page = read_page(store, shard, named, removed)
            described = zip(page.ids, page.descriptions, strict=True)
            yield [
                event
                for user, metadata in described
                if metadata
                for event in _described("user", user, metadata)
            ]
            names = store.fields([(store.shard(shard).item_names, as_values(page.item_keys))])
            ids = [name.decode() if name else "" for name in names]  # None, if it has just been forgotten.
            items.add([item for item in dict.fromkeys(ids) if item not in items.index])
            facts = np.concatenate(list(map(page.data.matrix.facts_of, range(len(page.ids)))))
            facts = facts[~_came_with_a_visit(facts, page.ids, merges) & np.array(ids, bool)[facts["item"]]]
            facts["user"] += len(users)
            facts["item"] = indices([items.index[item] for item in ids])[facts["item"]]
            users += page.ids
            parts.append(facts)
            if sum(map(len, parts)) + _FACTS_A_USER * len(users) > most_facts:
                yield from _events(np.concatenate(parts), users, items.ids)
                users, parts = [], []
    yield from _events(np.concatenate([np.empty(0, FACT), *parts]), users, items.ids)


def _came_with_a_visit(facts: Array, users: list[str], merges: Array) -> Array:
    came, given = facts["kind"] == REVOKE, np.flatnonzero(facts["origin"])
    if len(given) and len(merges):
        hashes = [hash((users[user], origin)) for user, origin in facts[["user", "origin"]][given].tolist()]
        came[given] |= merges.take(np.searchsorted(merges, hashes), mode="clip") == hashes
    return came


def _events(facts: Array, users: list[str], items: list[str]) -> Iterator[list[Event]]:
    order = np.argsort(facts["ts"], kind="stable")
    for start in range(0, len(facts), _EVENTS_A_BATCH):
        yield [
            Event(
                _OPS.get(kind),
                users[user],
                items[item],
                _as_written(rating) if kind == RATE else None,
                ts / MICROSECONDS,
                type=_TYPES.get(kind),
            )
            for user, item, kind, rating, ts, _ in facts.take(order[start : start + _EVENTS_A_BATCH]).tolist()
        ]
