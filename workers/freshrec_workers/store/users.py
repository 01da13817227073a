"""What is stored about one user, read without loading the store or numba."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from freshrec import limits
from freshrec_workers.data.arrays import DELETE, DISLIKE, DISMISS, RATE, REVOKE, SHOWN, TYPE_KINDS
from freshrec_workers.data.ids import id_bytes, id_text, is_visitor
from freshrec_workers.store.layout import ShardKeys
from freshrec_workers.store.numbers import SLOT_MASK
from freshrec_workers.store.records import (
    MEAN,
    NEIGHBOUR,
    STORED_FACT,
    as_written,
    decode_description,
    whole_facts,
)
from freshrec_workers.store.store import Store

_TYPES = {kind: name for name, kind in TYPE_KINDS.items()}


@dataclass
class StoredUser:
    """Items come newest first, and so do an item's types. `repeats` counts its interactions but dislikes."""

    mean: float | None = None
    ratings: dict[str, float] = field(default_factory=dict)
    interactions: list[str] = field(default_factory=list)
    dismissed: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    neighbours: list[tuple[str, float]] = field(default_factory=list)
    types: dict[str, list[str]] = field(default_factory=dict)
    repeats: dict[str, int] = field(default_factory=dict)
    shown: list[str] = field(default_factory=list)


def stored_user(store: Store, user: str) -> StoredUser | None:
    """`user` may be a visitor's marked id. Every shard is asked, which spares importing Kafka's hash."""
    id_ = id_bytes(user)
    reads = [
        read
        for keys in store.shard_keys
        for read in (
            ("GET", keys.row_of(id_)),
            *(("HMGET", key, id_) for key in (keys.user_descriptions, keys.profiles, keys.neighbours)),
        )
    ]
    replies = iter(store.read(reads))
    for keys, log, [metadata], [profile], [neighbours] in zip(store.shard_keys, *[replies] * 4, strict=True):
        if log or metadata:
            found = _from_log(store, keys, whole_facts(log))
            mean = float(np.frombuffer(profile, MEAN, 1)[0]) if profile else np.nan
            found.mean = None if np.isnan(mean) else mean
            found.tags = list(decode_description(metadata).tags) if metadata else []
            found.neighbours = _named_neighbours(store, neighbours or b"")
            return found
    return None


def log_lengths(store: Store, users: list[str]) -> dict[str, int]:
    """How many facts each user's log holds."""
    sizes = store.read(("STRLEN", keys.row_of(id_bytes(user))) for user in users for keys in store.shard_keys)
    facts = np.reshape(sizes, (len(users), store.meta.shards)).sum(axis=1) // STORED_FACT.itemsize
    return dict(zip(users, facts.tolist(), strict=True))


def _from_log(store: Store, keys: ShardKeys, log: bytes) -> StoredUser:
    facts, found = _in_force(log), StoredUser()
    items = list({item for item, *_ in facts})
    ids = store.fields([(keys.item_names, [item.to_bytes(8, "little") for item in items])])
    names = {item: id_.decode() for item, id_ in zip(items, ids, strict=True) if id_}
    dismissed: dict[str, None] = {}
    for key, kind, rating in facts:
        if (item := names.get(key)) is None:
            continue
        if kind == RATE:
            found.ratings.setdefault(item, as_written(rating))
        elif kind == DISMISS:
            dismissed[item] = None
        elif kind == SHOWN:
            found.shown.append(item)
        else:
            if _TYPES[kind] not in found.types.setdefault(item, []):
                found.types[item].append(_TYPES[kind])
            found.repeats[item] = min(found.repeats.get(item, 0) + (kind != DISLIKE), limits.REPEATS)
    found.interactions, found.dismissed = list(found.types), list(dismissed)
    found.shown = list(dict.fromkeys(found.shown[: limits.IMPRESSIONS_PER_USER]))
    return found


def _in_force(log: bytes) -> list[tuple[int, int, float]]:
    """Each fact that is neither revoked, deleted nor a copy, as its item, kind and rating, newest first."""
    stored = np.frombuffer(log, STORED_FACT)
    newest_first = stored[np.argsort(stored["ts"], kind="stable")[::-1]].tolist()
    revoked: dict[tuple[int, int], float] = defaultdict(lambda: -np.inf)
    for item, ts, _, kind, origin in newest_first:
        if kind == REVOKE:
            revoked[item, origin] = max(ts, revoked[item, origin])
    deleted, facts = set(), dict[tuple[int, int, int], float]()
    for item, ts, rating, kind, origin in newest_first:
        if ts <= revoked[item, origin]:
            continue
        if kind == DELETE:
            deleted.add(item)
        elif kind == SHOWN or item not in deleted:
            facts.setdefault((item, kind, ts), rating)
    return [(item, kind, rating) for (item, kind, _), rating in facts.items()]


def _named_neighbours(store: Store, packed: bytes) -> list[tuple[str, float]]:
    neighbours, keys = np.frombuffer(packed, NEIGHBOUR).tolist(), store.shard_keys
    names = store.fields((keys[(number & SLOT_MASK) % len(keys)].names, [number]) for number, _ in neighbours)
    found = [(id_text(name), weight) for name, (_, weight) in zip(names, neighbours, strict=True) if name]
    # A visitor's id must not pass for a user's.
    return [(user, as_written(weight)) for user, weight in found if not is_visitor(user)]
