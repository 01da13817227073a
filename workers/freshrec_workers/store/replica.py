"""The store as a worker has it in memory: an engine, and the names by which Redis knows its users."""

import hashlib
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import repeat
from typing import Any

import numpy as np

from freshrec.errors import FreshrecError
from freshrec.settings import EngineSettings
from freshrec.settings.ratings import RatingSettings
from freshrec.topic import shard_of
from freshrec_workers.data.arrays import FACT, SHOWN, Array, Indices, indices
from freshrec_workers.engine.engine import Engine
from freshrec_workers.store.layout import MEAN, STORED_FACT
from freshrec_workers.store.profiles import Profiles
from freshrec_workers.store.store import DivergedError, Store

NO_SHARD = -1
DAMAGED = "Stored ratings are damaged; restore a backup of Redis, or start again under a new prefix"


class Replica:
    def __init__(self, store: Store, settings: EngineSettings) -> None:
        self.store = store
        self.engine = Engine(settings)
        self.data = self.engine.data
        users, items = self.data.users, self.data.items
        self.shard_of: Callable[[str], int] = lru_cache(1 << 15)(partial(shard_of, shards=store.meta.shards))
        self.user_shards = users.column("shard", np.int16, fill=NO_SHARD)
        self.item_shards = items.column("shard", np.int16, fill=NO_SHARD)
        self.numbers = users.column("number", np.int64, fill=-1)
        self.numbers.outlives = True  # The commit that tells of an erase needs it.
        self.logged = users.column("logged", np.int32)  # The length of the user's log in Redis.
        self.noted_due = users.column("noted_due", np.bool_)  # Whether Redis has the user as due.
        self.named = items.column("named", np.bool_)  # Whether Redis is sure to know the item's key.
        self.user_profiles = Profiles(users, ("mean", MEAN))
        self.item_profiles = Profiles(items)
        self.feeds: dict[int, tuple[int, str]] = {}  # By shard: the last entry taken in, and its token.
        self._by_number = np.full(1024, -1, np.int32)
        self._by_key: dict[int, int] = {}
        self._placed_items = 0

        learned = [(name, values.shape) for name, values in self.data.learned.items()]
        shapes = self.user_profiles.dtype.descr, self.item_profiles.dtype.descr, learned
        learning = settings.model_dump(include=set(RatingSettings.model_fields))
        self.models_digest = _digest(shapes, learning, store.meta.rebuilds)
        self.lists_digest = _digest(
            self.models_digest, settings.model_dump(include=set(EngineSettings.model_fields))
        )

    def shards_of(self, ids: set[Any]) -> dict[Any, int]:
        """Each id's shard, and NO_SHARD for None. Looking a known user up is faster than hashing."""
        users = list(map(self.data.users.index.get, ids, repeat(-1)))
        return {
            id_: shard if user >= 0 and shard != NO_SHARD else self.shard_of(id_) if id_ else NO_SHARD
            for id_, user, shard in zip(
                ids, users, self.user_shards.values[indices(users)].tolist(), strict=True
            )
        }

    def number(self, users: Indices, numbers: Array) -> None:
        if len(numbers) and numbers.max() >= len(self._by_number):
            self._by_number = np.pad(self._by_number, (0, 2 * int(numbers.max())), constant_values=-1)
        self.numbers.values[users], self._by_number[numbers] = numbers, users
        self.user_shards.values[users] = numbers % self.store.meta.shards

    def users_numbered(self, numbers: Array) -> Indices:
        """Indices for numbers, with -1 for one that is unknown or erased."""
        users = self._by_number.take(numbers, mode="clip")
        known = (self.numbers.values[users] == numbers) & (self.user_shards.values[users] != NO_SHARD)
        return np.where(known, users, np.int32(-1))

    def add_users(self, named: dict[int, str]) -> Indices:
        """Add users by number and id."""
        users, _ = self.engine.add(list(named.values()), [])
        self.number(users, np.fromiter(named, np.int64, len(named)))
        return users

    def add_items(self, ids: list[str]) -> Indices:
        """Indices for ids, which are added if need be."""
        index = self.data.items.index
        if new := [item for item in dict.fromkeys(ids) if item not in index]:
            self.engine.add([], new)
            self.place_items()
        return indices([index[item] for item in ids])

    def place_items(self) -> None:
        """Note the shard and the key of each item that the engine has gained."""
        new = slice(self._placed_items, len(self.data.items))
        if new.stop > new.start:
            self.item_shards.values[new] = list(map(self.shard_of, self.data.items.ids[new]))
            self._by_key.update(
                zip(self.data.item_keys.values[new].tolist(), range(new.start, new.stop), strict=True)
            )
            self._placed_items = new.stop

    def to_facts(self, users: Indices, packed: bytes) -> Array:
        stored = np.frombuffer(packed, STORED_FACT)
        if stored["kind"].max(initial=0) > SHOWN:
            raise FreshrecError(DAMAGED)
        unique, inverse = np.unique(stored["item"], return_inverse=True)
        keys = unique.tolist()
        if unknown := [key.to_bytes(8, "little") for key in keys if key not in self._by_key]:
            ids = self.store.redis.hmget(self.store.keys.item_names, unknown)
            if None in ids:
                # Either that, or Redis has just gone back in time.
                raise DivergedError(DAMAGED)
            self.add_items([item.decode() for item in ids])
        facts = np.zeros(len(stored), FACT)
        facts["user"], facts["item"] = users, indices(list(map(self._by_key.__getitem__, keys)))[inverse]
        facts["kind"], facts["rating"], facts["ts"] = stored["kind"], stored["rating"], stored["ts"]
        return facts

    def pack(self, facts: Array) -> bytes:
        stored = np.empty(len(facts), STORED_FACT)
        stored["item"] = self.data.item_keys.values[facts["item"]]
        stored["kind"], stored["rating"], stored["ts"] = facts["kind"], facts["rating"], facts["ts"]
        return stored.tobytes()

    def profiles_of(self, users: Indices) -> Array:
        profiles, rows = self.user_profiles.gather(users), self.data.rows.users
        rated = rows["rated"][users]
        profiles["mean"] = rows["total"][users] / np.where(rated, rated, np.nan)
        return profiles


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=6).hexdigest()
