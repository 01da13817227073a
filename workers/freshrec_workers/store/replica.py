"""The store as a worker has it in memory: an engine, and the names by which Redis knows its users."""

import hashlib
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache, partial
from itertools import repeat
from typing import Any

import numpy as np

from freshrec.settings import EngineSettings
from freshrec.settings.ratings import RatingSettings
from freshrec.topic import shard_of
from freshrec_workers.data.arrays import (
    DELETE,
    FACT,
    REVOKE,
    SHOWN,
    Array,
    Indices,
    indices,
    positions,
    runs_of,
)
from freshrec_workers.data.ids import id_bytes
from freshrec_workers.data.table import Table
from freshrec_workers.engine.engine import Engine
from freshrec_workers.models.model import Model
from freshrec_workers.store.layout import ShardState
from freshrec_workers.store.memory import MemoryBudget
from freshrec_workers.store.memory_limit import memory_limit
from freshrec_workers.store.numbers import NO_SHARD, Numbers
from freshrec_workers.store.profiles import Profiles, exact_profiles, profiles_of
from freshrec_workers.store.records import STORED_FACT
from freshrec_workers.store.store import Store

# The settings on which each model's stored state depends, beyond the shapes of its arrays.
_LEARNED_WITH = {"ratings": set(RatingSettings.model_fields), "ranking": {"scale"}}


class Replica(Model):
    """It listens to the engine as a model does, to hear of the items that come and go."""

    def __init__(self, store: Store, settings: EngineSettings) -> None:
        self.store = store
        self.engine = Engine(settings)
        self.engine.subscribe(self)
        self.data = self.engine.data
        users, items, shards = self.data.users, self.data.items, store.meta.shards
        self.shard_of: Callable[[str], int] = lru_cache(1 << 15)(partial(shard_of, shards=shards))
        self.numbering = Numbers(users, shards)
        self.numbers, self.user_shards = self.numbering.numbers, self.numbering.shards
        self.item_shards = items.column("shard", np.int16, fill=NO_SHARD)
        self.logged = users.column("logged", np.int32)  # The length of the user's log in Redis.
        self.logged.outlives = True
        self.noted_due = users.column("noted_due", np.bool_)  # Whether Redis has the user as due.
        self.checksums = users.column("checksum", np.int64)  # Of the profile that this process last stored.
        self.named = items.column(
            "named", np.bool_, shards
        )  # Whether a shard is sure to know the item's key.
        self.feeds: dict[int, tuple[int, str]] = {}  # By shard: the last entry taken in, and its token.
        self._by_key: dict[int, int] = {}
        self.usable: set[str] = set()  # The models whose stored state was made with these settings.

        # For a store that does not fit in memory; see `user_cache`.
        self.memory = MemoryBudget(self.data, memory_limit(settings))
        self.has_everyone = True
        self.fetched = users.column("fetched", np.bool_)  # Whether the user was read because they are due.
        self.just_forgotten: set[str] = set()  # Redis still has these users, until the next commit.
        self.retractions = 0  # Counts deletes and erases, which may concern users who are not in memory.

        exact = {name for name, column in users.columns.items() if column.exact}
        stored = {model: names - exact for model, names in self.engine.stored.items()}
        self.profiles = exact_profiles(self.data)
        self.user_factors, self.item_factors = _factors(users, stored), _factors(items, stored)
        self._digests = {model: self._digest_of(model, names) for model, names in stored.items()}
        self.models_digest = " ".join(self._digests.values())
        self.lists_digest = _digest(
            self.models_digest, settings.model_dump(include=set(EngineSettings.model_fields))
        )

    def added(self, users: Indices, items: Indices) -> None:
        if len(items):
            ids, listed = self.data.items.ids, items.tolist()
            self.item_shards.values[items] = [self.shard_of(ids[item]) for item in listed]
            self._by_key.update(zip(self.data.item_keys.values[items].tolist(), listed, strict=True))

    def before(self, run: Array, upcoming: Array, backlog: int) -> None:
        if not self.has_everyone:
            self.retractions += bool(np.isin(run["kind"], (DELETE, REVOKE)).any())

    def forget(self, users: Indices, items: Indices) -> None:
        self.just_forgotten.update(self.data.users.ids[user] for user in users.tolist())
        for key in self.data.item_keys.values[items].tolist():
            del self._by_key[key]

    def expire(self) -> None:
        """Forget what is past its retention, in a process that holds no shard. Users go when feeds say so."""
        self.engine.expire(holds=lambda item: False)
        self.engine.recycle()

    def usable_models(self, states: Iterable[ShardState]) -> set[str]:
        """The models whose stored state, in all these shards, was made with this process's settings."""
        made = [state.models.split() for state in states if state.feed_length]
        return {model for model, digest in self._digests.items() if all(digest in each for each in made)}

    def shards_of(self, ids: set[Any]) -> dict[Any, int]:
        """Each id's shard, and NO_SHARD for an empty one. Looking a known user up is faster than hashing."""
        users = list(map(self.data.users.index.get, ids, repeat(-1)))
        return {
            id_: shard if user >= 0 and shard != NO_SHARD else self.shard_of(id_) if id_ else NO_SHARD
            for id_, user, shard in zip(
                ids, users, self.user_shards.values[positions(users)].tolist(), strict=True
            )
        }

    def stored_ids(self, users: Indices) -> list[bytes]:
        ids = self.data.users.ids
        return [id_bytes(ids[user]) for user in users.tolist()]

    def ids_by_shard(self, users: Indices) -> list[tuple[int, list[bytes]]]:
        """Each run of users of one shard, as that shard and their stored ids."""
        shards, ids = self.user_shards.values[users], self.stored_ids(users)
        runs = zip(*runs_of(shards), strict=True) if len(users) else ()
        return [(int(shards[start]), ids[start:stop]) for start, stop in runs]

    def add_users(self, named: dict[int, str]) -> Indices:
        """Add users by number and id. The engine may know one already, from events that changed nothing."""
        index = self.data.users.index
        self.engine.add([user for user in named.values() if user not in index], [])
        users = indices([index[user] for user in named.values()])
        self.numbering.assign(users, np.fromiter(named, np.int64, len(named)))
        return users

    def add_items(self, ids: list[str]) -> Indices:
        """Indices for ids, which are added if need be."""
        index = self.data.items.index
        if new := [item for item in dict.fromkeys(ids) if item not in index]:
            self.engine.add([], new)
        return indices([index[item] for item in ids])

    def items_keyed(self, keys: Array) -> Indices:
        """Indices for keys, with -1 for one that is unknown."""
        return indices(list(map(self._by_key.get, keys.tolist(), repeat(-1))))

    def unknown_items(self, shards: Iterable[int], keys: Array) -> list[str]:
        """Ask these shards for the ids of those of these items that are new here. One may come twice."""
        unknown = [key.to_bytes(8, "little") for key in np.unique(keys).tolist() if key not in self._by_key]
        names = self.store.fields((self.store.shard(shard).item_names, unknown) for shard in shards)
        return [item.decode() for item in names if item]

    def to_facts(self, users: Indices, packed: bytes) -> Array:
        """Facts of unknown users are left out, and so are those of items that have expired and lost their
        names, whose users' logs are then to be written anew."""
        stored = np.frombuffer(packed, STORED_FACT)
        keys, inverse = np.unique(stored["item"], return_inverse=True)
        facts = np.zeros(len(stored), FACT)
        facts["user"] = users
        facts["item"] = self.items_keyed(keys)[inverse]
        for field in ("kind", "rating", "ts", "origin"):
            facts[field] = stored[field]
        known = (facts["user"] >= 0) & (facts["item"] >= 0) & (facts["kind"] <= SHOWN)
        if known.all():
            return facts
        self.data.purged.values[users[~known & (users >= 0)]] = True
        return facts.compress(known)

    def pack(self, facts: Array) -> bytes:
        stored = np.empty(len(facts), STORED_FACT)
        stored["item"] = self.data.item_keys.values.take(facts["item"])
        for field in ("kind", "rating", "ts", "origin"):
            stored[field] = facts[field]
        return stored.tobytes()

    def profiles_of(self, users: Indices) -> Array:
        return profiles_of(self.profiles, self.data, users)

    def sync_item_factors(self, shard: int, cursor: int, count: int) -> int:
        """Adopt a page of the item factors that a shard's holder has stored. Return the next cursor, or 0."""
        key, (first, *others) = self.store.shard(shard).item_factors, self.item_factors
        cursor, page = self.store.redis.hscan(key + first, cursor, count=count)
        index = self.data.items.index
        ids = [item for item in map(bytes.decode, page) if item in index]
        items = indices([index[item] for item in ids])
        self.item_factors[first].adopt(items, [page[item.encode()] for item in ids])
        for model in others:
            self.item_factors[model].adopt(items, self.store.fields([(key + model, ids)]))
        return int(cursor)

    def sync_learned(self, models: Collection[str] = tuple(_LEARNED_WITH)) -> None:
        """Adopt these models' arrays that belong to no user or item."""
        names = [name for model in models for name in self.engine.stored[model] if name in self.data.learned]
        for name, value in zip(names, self.store.fields([(self.store.shard(0).learned, names)]), strict=True):
            if value and (learned := self.data.learned[name]).nbytes == len(value):
                learned[...] = np.frombuffer(value, learned.dtype).reshape(learned.shape)

    def _digest_of(self, model: str, names: set[str]) -> str:
        learned = [(name, values.shape) for name, values in self.data.learned.items() if name in names]
        tables = self.user_factors, self.item_factors
        columns = [factors[model].dtype.descr for factors in tables if model in factors]
        settings = self.engine.settings.model_dump(include=_LEARNED_WITH[model])
        return _digest(model, learned, columns, settings, self.store.meta.rebuilds)


def _factors(table: Table, stored: dict[str, set[str]]) -> dict[str, Profiles]:
    """For each model that stores columns of this table, their packing."""
    return {model: Profiles(table, names) for model, names in stored.items() if names & set(table.columns)}


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=6).hexdigest()
