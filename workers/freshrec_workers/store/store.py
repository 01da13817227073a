"""Opens a deployment's state in Redis, and reads how far it has come."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from freshrec.connections import redis_address
from freshrec.errors import FreshrecError
from freshrec.keys import ListKeys
from freshrec.settings import Settings
from freshrec.topic import TopicInfo
from freshrec_workers.data.erasures import KEY_BYTES
from freshrec_workers.store.layout import FORMAT, Meta, ShardState, StateKeys, decode_state

_PAGE = 5000

_PROGRESS = """#!lua flags=no-writes
local inboxes = {}
for shard = 1, tonumber(ARGV[2]) do inboxes[shard] = redis.call('LLEN', ARGV[1] .. (shard - 1)) end
return {redis.call('GET', KEYS[1]), redis.call('HGETALL', KEYS[2]), redis.call('HGETALL', KEYS[3]),
        redis.call('HMGET', KEYS[4], 'lists', 'idle'), inboxes}
"""


class NoStoreError(FreshrecError):
    """No worker has made the store yet."""


class DivergedError(FreshrecError):
    """Redis does not hold what this process took it to hold, so all that was read must be read again."""


@dataclass
class Progress:
    """One instant of the store."""

    meta: Meta
    tokens: dict[int, str]
    states: dict[int, ShardState]
    barrier: int
    idle_barrier: int
    inboxes: list[int]  # EventBatches waiting, by shard.

    def state(self, partition: int) -> ShardState:
        return self.states.get(partition) or ShardState()


class Store:
    def __init__(self, redis: Any, settings: Settings) -> None:
        """Open a store that exists, if it is this topic's and this version can read it."""
        self.redis = redis
        self.keys = StateKeys(settings.prefix)
        self.lists = ListKeys(settings.prefix)
        self._progress = redis.register_script(_PROGRESS)
        where = f"under the prefix {settings.prefix} in Redis at {redis_address(settings)}"
        stored = redis.get(self.keys.meta)
        if stored is None:
            raise NoStoreError(f"Nothing is stored {where}; start a worker, or correct the prefix setting")
        if (version := msgspec.json.decode(stored)["format"]) > FORMAT:
            raise FreshrecError(
                f"The store {where} has format {version}, newer than {FORMAT}; upgrade freshrec"
            )
        self.meta = msgspec.json.decode(stored, type=Meta)
        if self.meta.topic != settings.topic:
            raise FreshrecError(
                f"The store {where} belongs to the topic {self.meta.topic}, not {settings.topic}; "
                "give each topic a prefix of its own"
            )
        # Channels span a server's databases, so the prefix alone would not keep two stores apart.
        self.channel = f"{self.keys.prefix}calls:{self.meta.id}"
        # Likewise, two stores on one Kafka must not split its partitions between them.
        self.group = f"{settings.prefix}.{self.meta.id}"

    @classmethod
    def create(cls, redis: Any, settings: Settings, topic: TopicInfo) -> Self:
        """Open the store for a worker, making it if there is none."""
        policy = redis.info("memory").get("maxmemory_policy", "")
        if policy.startswith("allkeys"):
            raise FreshrecError(
                f"Redis at {redis_address(settings)} may evict the state, since its maxmemory-policy is "
                f"{policy}; set it to noeviction"
            )
        key = StateKeys(settings.prefix).meta
        if not redis.exists(key):
            new = secrets.token_hex(8), settings.topic, topic.id, topic.partitions
            redis.set(key, msgspec.json.encode(Meta(FORMAT, *new, secrets.token_hex(KEY_BYTES))), nx=True)
        return cls(redis, settings)

    def update_meta(self, **changes: Any) -> None:
        self.meta = msgspec.structs.replace(self.meta, **changes)
        self.redis.set(self.keys.meta, msgspec.json.encode(self.meta))

    def progress(self) -> Progress:
        keys = self.keys
        meta, tokens, states, barriers, inboxes = self._progress(
            [keys.meta, keys.tokens, keys.shards, keys.barriers], [keys.inbox, self.meta.shards]
        )
        if not meta or (meta := msgspec.json.decode(meta, type=Meta)).id != self.meta.id:
            raise DivergedError("The store was emptied or replaced; try again")
        return Progress(
            meta,
            {
                int(partition): token.decode()
                for partition, token in zip(tokens[::2], tokens[1::2], strict=True)
            },
            {
                int(partition): decode_state(raw)
                for partition, raw in zip(states[::2], states[1::2], strict=True)
            },
            int(barriers[0] or 0),
            int(barriers[1] or 0),
            inboxes,
        )

    def pages(self, key: str, scan: str = "hscan") -> Iterator[dict[bytes, Any]]:
        """A large hash or sorted set, a page at a time. A field may come twice."""
        server, cursor = self.server(), 0
        while True:
            cursor, page = getattr(self.redis, scan)(key, cursor, count=_PAGE)
            if page:
                yield dict(page)
            if not cursor:
                return self.expect_server(server)

    def server(self) -> str:
        return str(self.redis.info("server")["run_id"])

    def expect_server(self, server: str) -> None:
        """A scan's cursor means nothing to another server, which may also hold older data."""
        if self.server() != server:
            raise DivergedError("Redis restarted while the store was being read; try again")

    def wake_workers(self) -> None:
        self.redis.publish(self.channel, b"")
