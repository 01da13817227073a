"""The intake's `StateStore` in Redis. Writes wait here, and go out with the batch's commit."""

from collections import defaultdict

from freshrec_workers.engine.state import Key
from freshrec_workers.store.commit import Commit
from freshrec_workers.store.store import Store

_EXPIRED_A_BATCH = 2000

Value = tuple[bytes, int] | None  # With its time. None is a deletion.


class RedisState:
    def __init__(self, store: Store, shards: list[int]) -> None:
        self._store, self._shards = store, shards
        self._waiting: dict[Key, Value] = {}
        self._unsent: dict[Key, Value] = {}  # All that Redis may lack: those, and what is in `_commit`.
        self._commit = Commit()

    def get(self, keys: list[Key]) -> list[bytes | None]:
        unsent, names = self._not_in_redis(), defaultdict(list)
        for shard, name in keys:
            if (shard, name) not in unsent:
                names[shard].append(name)
        values = self._store.fields((self._store.shard(shard).values, its) for shard, its in names.items())
        found = dict(zip(((shard, name) for shard in names for name in names[shard]), values, strict=True))
        return [found[key] if key in found else (unsent[key] or (None,))[0] for key in keys]

    def put(self, key: Key, value: bytes, ts: int) -> None:
        self._waiting[key] = self._not_in_redis()[key] = value, ts

    def delete(self, key: Key) -> None:
        self._waiting[key] = self._not_in_redis()[key] = None

    def older_than(self, ts: int) -> list[Key]:
        page = "LIMIT", 0, _EXPIRED_A_BATCH // max(len(self._shards), 1) + 1
        times = [self._store.shard(shard).value_times for shard in self._shards]
        found = self._store.read(("ZRANGEBYSCORE", key, "-inf", f"({ts}", *page) for key in times)
        unsent = self._not_in_redis()
        keys = [(shard, name) for shard, names in zip(self._shards, found, strict=True) for name in names]
        return [key for key in keys if key not in unsent] + [
            key for key, value in unsent.items() if value and value[1] < ts
        ]

    def flush(self, commit: Commit) -> None:
        if not self._waiting:
            return
        by_shard: dict[int, dict[bytes, Value]] = defaultdict(dict)
        for (shard, name), value in self._waiting.items():
            by_shard[shard][name] = value
        for shard, values in by_shard.items():
            keys, kept = self._store.shard(shard), {name: value for name, value in values.items() if value}
            commit.pairs("HSET", keys.values, list(kept), [value for value, _ in kept.values()])
            commit.pairs("ZADD", keys.value_times, [ts for _, ts in kept.values()], list(kept))
            deleted = [name for name in values if name not in kept]
            commit.bulk("HDEL", keys.values, deleted)
            commit.bulk("ZREM", keys.value_times, deleted)
        self._waiting, self._commit = {}, commit

    def _not_in_redis(self) -> dict[Key, Value]:
        if self._commit.sent:
            self._unsent, self._commit = {}, Commit()
        return self._unsent
