"""What is stored about one user or a few items, read without loading the store."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from freshrec.connections import connect_redis, redis_errors
from freshrec.settings import Settings
from freshrec_workers.data.arrays import DISMISS, LIKE, RATE
from freshrec_workers.store.layout import MEAN, NEIGHBOUR, STORED_FACT, StateKeys, decode_description
from freshrec_workers.store.store import Store


@dataclass
class StoredUser:
    """Items come newest first."""

    mean: float | None
    ratings: dict[str, float]
    interactions: list[str]
    dismissed: list[str]
    tags: list[str]
    neighbours: list[tuple[str, float]]


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    """The store, for a command. Redis's errors become one-line ones."""
    with redis_errors(settings), connect_redis(settings) as redis:
        yield Store(redis, settings)


def titles(redis: Any, prefix: str, items: Iterable[str | None]) -> dict[str, str]:
    """The titles of those items that have one."""
    ids = list({item for item in items if item})
    values = redis.hmget(StateKeys(prefix).item_descriptions, ids) if ids else []
    said = {item: decode_description(value).title for item, value in zip(ids, values, strict=True) if value}
    return {item: title for item, title in said.items() if title}


def stored_user(store: Store, user: str) -> StoredUser | None:
    keys = store.keys
    together = store.redis.pipeline().get(keys.row + user)
    for key in (keys.profiles, keys.neighbours, keys.user_descriptions):
        together.hget(key, user)
    log, profile, neighbours, said = together.execute()
    if not log and not said:
        return None
    facts = _merged(store, log or b"")
    mean = float(np.frombuffer(profile, MEAN, 1)[0]) if profile else np.nan
    return StoredUser(
        mean=None if np.isnan(mean) else mean,
        ratings={item: as_written(rating) for item, kind, rating in facts if kind == RATE},
        interactions=[item for item, kind, _ in facts if kind == LIKE],
        dismissed=[item for item, kind, _ in facts if kind == DISMISS],
        tags=list(decode_description(said).tags) if said else [],
        neighbours=_named_neighbours(store, neighbours or b""),
    )


def as_written(rating: float) -> float:
    """A rating is stored in single precision, where 4.1 is 4.0999999."""
    return float(str(np.float32(rating)))


def _merged(store: Store, log: bytes) -> list[tuple[str, int, float]]:
    # Imported here, since commands that read only titles must not wait for numba.
    from freshrec_workers.data.matrix import fewest_facts

    stored = np.frombuffer(log, STORED_FACT)
    keys, items = np.unique(stored["item"], return_inverse=True)
    ids = store.redis.hmget(store.keys.item_names, keys.view("V8").tolist()) if len(keys) else []
    facts = fewest_facts(items, stored)
    facts = facts[np.argsort(facts["ts"], kind="stable")[::-1]]
    return [(ids[item].decode(), kind, rating) for _, item, kind, rating, *_ in facts.tolist()]


def _named_neighbours(store: Store, packed: bytes) -> list[tuple[str, float]]:
    neighbours = np.frombuffer(packed, NEIGHBOUR)
    names = store.redis.hmget(store.keys.names, neighbours["number"].tolist()) if packed else []
    found = zip(names, neighbours["similarity"].tolist(), strict=True)
    return [(name.decode(), as_written(similarity)) for name, similarity in found if name]
