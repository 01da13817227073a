"""Everything that is stored, as events that make it again."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from freshrec.events import Erasure, Event
from freshrec.settings import EngineSettings
from freshrec.settings.events import seconds_in
from freshrec_workers.data.arrays import FACT, LIKE, MICROSECONDS, NEVER, RATE, REVOKE, TYPE_KINDS
from freshrec_workers.data.descriptions import FIELDS, Description
from freshrec_workers.data.ids import is_visitor
from freshrec_workers.engine.facts import OP_KINDS
from freshrec_workers.engine.visit import NOBODY, Visit, decode_visit
from freshrec_workers.engine.visitors import VISIT
from freshrec_workers.store.audit import expect_whole
from freshrec_workers.store.loading import load, load_erasures
from freshrec_workers.store.records import as_written
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import Store

# Stands for every erased user in a merge, and is erased itself, so that what they had goes to nobody else.
ERASED_USER = "freshrec:erased"

_OPS = {kind: op for op, kind in OP_KINDS.items()}
_TYPES = {kind: name for name, kind in TYPE_KINDS.items() if kind != LIKE}
_EVENTS_A_BATCH = 100_000
_ATTRIBUTES_AN_EVENT = 10  # So many of the longest still fit a record.

Handed = set[
    tuple[str, int, str, int, int]
]  # Facts that visits give to users: user, time, item, kind, origin.

_as_written = lru_cache(1024)(as_written)


def exported(store: Store, settings: EngineSettings) -> Iterator[list[Event]]:
    """Batches of events: erasures, descriptions, visits, and then users' facts in the order of time."""
    expect_whole(store)
    replica = load(store, settings, may_relearn=False)
    yield [
        Event("erased", erasure=Erasure(key.hex(), digest.hex()), ts=ts / MICROSECONDS)
        for key, times in load_erasures(store).times.items()
        for digest, ts in times.items()
    ]
    data = replica.data
    for op, table, descriptions in (
        ("item", data.items, data.item_descriptions),
        ("user", data.users, data.user_descriptions),
    ):
        described = ((table.ids[at], said) for at, said in descriptions.of.items())
        events = (e for id_, said in described if not is_visitor(id_) for e in _described(op, id_, said))
        while batch := list(islice(events, _EVENTS_A_BATCH)):
            yield batch
    reach, handed = round(seconds_in(settings.visitor_retention) * MICROSECONDS), Handed()
    for keys in store.shard_keys:
        for page in store.pages(keys.values):
            visits = [decode_visit(value) for name, value in page.items() if name.startswith(VISIT)]
            handed.update(fact for visit in visits for fact in _handed(visit, reach))
            yield [event for visit in visits for event in visit_events(visit)]
    yield from _facts(replica, handed)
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


def _handed(visit: Visit, reach: int) -> Iterator[tuple[str, int, str, int, int]]:
    for ts, item, kind, _ in visit.facts:
        if merge := visit.owner(ts, reach):
            yield merge[1], ts, item, kind, visit.origin(merge[0])


def _described(op: str, id_: str, said: Description) -> Iterator[Event]:
    def event(ts: int, op: str = op, subject: str = op, **fields: Any) -> Event:
        fields[subject] = id_
        return Event(op, ts=ts / MICROSECONDS, **fields)

    if said.removed_ts != NEVER:
        yield event(said.removed_ts, "remove")
    values = {
        "title": said.title,
        "tags": list(said.tags),
        "hidden": said.hidden,
        "expires": None if said.expires is None else said.expires / MICROSECONDS,
        "vector": list(map(as_written, np.frombuffer(said.vector, "<f4"))),
    }
    fields: dict[int, dict[str, Any]] = defaultdict(dict)
    for field in FIELDS:
        if (ts := getattr(said, f"{field}_ts")) != NEVER:
            fields[ts][field] = values[field]
    yield from (event(ts, **given) for ts, given in fields.items())
    attributes = defaultdict(list)
    for name, (value, ts) in said.timed_attributes.items():
        attributes[ts].append((name, value))
    for ts, pairs in attributes.items():
        for start in range(0, len(pairs), _ATTRIBUTES_AN_EVENT):
            yield event(ts, attributes=dict(pairs[start : start + _ATTRIBUTES_AN_EVENT]))


def _facts(replica: Replica, handed: Handed) -> Iterator[list[Event]]:
    """A fact that came with a visit goes out as that visit's, or as the user's own once the visit is gone."""
    users, items = replica.data.users.ids, replica.data.items.ids
    own = [at for user, at in replica.data.users.index.items() if not is_visitor(user)]
    facts = np.concatenate([np.empty(0, FACT), *map(replica.data.matrix.facts_of, own)])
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
            for user, item, kind, rating, ts, origin in facts.take(
                order[start : start + _EVENTS_A_BATCH]
            ).tolist()
            if not (origin and (kind == REVOKE or (users[user], ts, items[item], kind, origin) in handed))
        ]
