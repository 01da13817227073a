"""Everything that is stored, as events that make it again."""

from collections.abc import Iterator

import numpy as np

from freshrec.events import Erasure, Event, convert
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import FACT, MICROSECONDS, NEVER, RATE
from freshrec_workers.data.descriptions import Description
from freshrec_workers.store.loading import load, load_erasures
from freshrec_workers.store.reading import as_written
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import Store

_OPS = None, None, "dismiss", "delete"
_EVENTS_A_BATCH = 100_000


def exported(store: Store, settings: EngineSettings) -> Iterator[list[Event]]:
    """Batches of events: erasures, then descriptions, then facts in the order of time."""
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
        yield [event for at, said in descriptions.of.items() for event in _described(op, table.ids[at], said)]
    yield from _facts(replica)


def _described(op: str, id_: str, said: Description) -> list[Event]:
    by_time: dict[int, dict] = {}
    for field in ("title", "tags", "hidden"):
        by_time.setdefault(getattr(said, f"{field}_ts"), {})[field] = getattr(said, field)
    by_time.pop(NEVER, None)
    return [convert(fields | {"op": op, op: id_, "ts": ts / MICROSECONDS}) for ts, fields in by_time.items()]


def _facts(replica: Replica) -> Iterator[list[Event]]:
    users, items = replica.data.users, replica.data.items.ids
    facts = np.concatenate([np.empty(0, FACT), *map(replica.data.matrix.facts_of, users.index.values())])
    order = np.argsort(facts["ts"], kind="stable")
    for start in range(0, len(facts), _EVENTS_A_BATCH):
        batch = facts.take(order[start : start + _EVENTS_A_BATCH])
        written = {rating: as_written(rating) for rating in np.unique(batch["rating"]).tolist()}
        yield [
            Event(
                _OPS[kind],
                users.ids[user],
                items[item],
                written[rating] if kind == RATE else None,
                ts / MICROSECONDS,
            )
            for user, item, kind, rating, ts, _ in batch.tolist()
        ]
