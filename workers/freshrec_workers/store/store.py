"""Opens a deployment's state in Redis, and reads how far it has come."""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import msgspec
from redis import ResponseError
from redis.exceptions import NoScriptError

from freshrec.connections import redis_address
from freshrec.connections.redis import OLDEST_REDIS, is_cluster, redis_too_old
from freshrec.errors import FreshrecError
from freshrec.keys import ListKeys
from freshrec.settings import Settings
from freshrec_workers.store.cluster import Call, Cluster
from freshrec_workers.store.layout import (
    FORMAT,
    Meta,
    ShardKeys,
    ShardState,
    StateKeys,
    decode_state,
    encode,
    last_part,
)

if TYPE_CHECKING:
    from freshrec.topic import TopicInfo

Key = str | bytes
Read = tuple[Any, ...]  # A command, a key, and any arguments.

PAGE = 5000  # Fields, or keys, that one request reads.
REPLAY = "run `freshrec replay --since 0`"

_ERASURE_KEY_BYTES = 16
_STREAM_POLL_SECONDS = 0.05

# ARGV has a command, a count and that many arguments for each key. The last command serves all further keys.
_READ = """#!lua flags=no-writes
local replies, at = {}, 1
for n, key in ipairs(KEYS) do
    local last = at + 1 + ARGV[at + 1]
    local reply = redis.pcall(ARGV[at], key, unpack(ARGV, at + 2, last))
    if type(reply) == 'table' and reply.err then
        if not string.find(reply.err, 'WRONGTYPE') then return reply end
        return redis.error_reply('WRONGTYPE ' .. key .. ' is of another type')
    end
    replies[n], at = reply, last < #ARGV and last + 1 or at
end
return replies
"""


class NoStoreError(FreshrecError):
    """No worker has made the store yet."""


class OldFormatError(NoStoreError):
    """No worker has migrated the store yet."""


class DivergedError(FreshrecError):
    """Redis does not hold what this process took it to hold, so all that was read must be read again."""


class DamagedError(FreshrecError):
    """Something other than freshrec has deleted or changed a part of the state."""


def lost_state(kinds: list[str]) -> DamagedError:
    return DamagedError(f"Redis has lost part of the stored state ({', '.join(kinds)}); {REPLAY}")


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
        # Each shard has a state from the start.
        return self.states.get(partition) or ShardState(lost=partition < self.meta.shards)


class Store:
    def __init__(self, redis: Any, settings: Settings, migrating: bool = False) -> None:
        """Open a store that exists, if it is this topic's and this version can read it."""
        self.redis = redis
        self.keys = StateKeys(settings.prefix)
        self.lists = ListKeys(settings.prefix)
        self.sizes_of: dict[str, str] = {}  # For each key whose size is counted, the hash that holds it.
        self._read = redis.register_script(_READ)
        self.cluster = Cluster(redis) if is_cluster(redis) else None
        self._shards: dict[int, ShardKeys] = {}
        where = f"under the prefix {settings.prefix} in Redis at {redis_address(settings)}"
        stored = redis.get(self.keys.meta)
        if stored is None:
            if redis.get(self.shard(0).state) not in (None, encode(ShardState())):
                raise NoStoreError(f"The store {where} has lost a key; start a worker, and {REPLAY}")
            raise NoStoreError(f"Nothing is stored {where}; start a worker, or correct the prefix setting")
        if (version := msgspec.json.decode(stored)["format"]) > FORMAT:
            raise FreshrecError(
                f"The store {where} has format {version}, newer than {FORMAT}; upgrade freshrec"
            )
        self.meta = meta = msgspec.json.decode(stored, type=Meta)
        if meta.topic != settings.topic:
            raise FreshrecError(
                f"The store {where} belongs to the topic {meta.topic}, not {settings.topic}; "
                "give each topic a prefix of its own"
            )
        if (version < FORMAT or meta.migrating) and not migrating:
            raise OldFormatError(
                f"The store {where} is not migrated from freshrec 0.1 yet; "
                "start a worker of this version, which does that, and let it finish"
            )
        self.shard_keys = [self.shard(shard) for shard in range(meta.shards)]
        self._partitions = meta.shards
        # Channels span a server's databases, so the prefix alone would not keep two stores apart.
        self.channel = f"{self.keys.prefix}calls:{meta.id}"
        # Likewise, two stores on one Kafka must not split its partitions between them.
        self.group = f"{settings.prefix}.{meta.first_id or meta.id}"

    @classmethod
    def create(cls, redis: Any, settings: Settings, topic: "TopicInfo", migrating: bool = False) -> Self:
        """Open the store for a worker, making it if there is none."""
        for server in Cluster(redis).infos() if is_cluster(redis) else [redis.info()]:
            if int(str(server["redis_version"]).partition(".")[0]) < OLDEST_REDIS:
                raise redis_too_old(settings)
            if (policy := server.get("maxmemory_policy", "")).startswith("allkeys"):
                raise FreshrecError(
                    f"Redis at {redis_address(settings)} may evict the state, since its maxmemory-policy is "
                    f"{policy}; set it to noeviction"
                )
        key, blank = StateKeys(settings.prefix).meta, encode(ShardState())
        if not redis.exists(key):
            states = [ShardKeys(settings.prefix, shard).state for shard in range(topic.partitions)]
            # If a state is in use, another worker was first, or else a store has lost its Meta.
            used = {redis.set(state, blank, nx=True, get=True) for state in states} - {None, blank}
            new = secrets.token_hex(8), settings.topic, topic.id, topic.partitions
            meta = Meta(FORMAT, *new, secrets.token_hex(_ERASURE_KEY_BYTES), lost=bool(used))
            redis.set(key, msgspec.json.encode(meta), nx=True)
        return cls(redis, settings, migrating)

    def shard(self, partition: int) -> ShardKeys:
        if (keys := self._shards.get(partition)) is None:
            keys = self._shards[partition] = ShardKeys(self.lists.prefix, partition)
            self.sizes_of |= dict.fromkeys(keys.counted, keys.sizes)
        return keys

    def update_meta(self, **changes: Any) -> None:
        self.meta = msgspec.structs.replace(self.meta, **changes)
        self.redis.set(self.keys.meta, msgspec.json.encode(self.meta))

    def renamed(self, **changes: Any) -> Meta:
        """The Meta with these changes and a new id, at which every process opens the store again."""
        ids = {"id": secrets.token_hex(8), "first_id": self.meta.first_id or self.meta.id}
        return msgspec.structs.replace(self.meta, **ids | changes)

    def ask_for_repair(self, ends: list[int]) -> None:
        """Have a worker repair the store, and all read the topic again. `ends` are its end offsets."""
        self.meta = self.renamed(repair=ends)
        self.update_meta()

    def partition_of(self, key: Key) -> int | None:
        """The partition whose key this is, if any."""
        before, _, tagged = (key.encode() if isinstance(key, str) else key).partition(b"{")
        return int(tagged.partition(b".")[0]) if tagged and before == self.keys.prefix.encode() else None

    def read(self, reads: Iterable[Read]) -> list[Any]:
        """The replies to these commands. They are of one instant, though in a cluster only shard by shard."""
        calls: dict[Any, Call] = defaultdict(lambda: ([], []))
        slots = []
        for command, key, *rest in reads:
            slots.append(slot := self._slot_of(key) if self.cluster else None)
            keys, arguments = calls[slot]
            keys.append(key)
            arguments += command, len(rest), *rest
        replies = dict(zip(calls, map(iter, self.run_all(self._read, list(calls.values()))), strict=True))
        return [next(replies[slot]) for slot in slots]

    def log_sizes(self, shard: int, ids: Iterable[bytes]) -> list[int]:
        """The bytes in each of these users' logs."""
        keys = list(map(self.shard(shard).row_of, ids))
        return self.run_all(self._read, [(keys, ["STRLEN", 0])])[0] if keys else []

    def fields(self, wanted: Iterable[tuple[str, Sequence[Any]]]) -> list[bytes | None]:
        """The values of these fields of these hashes, one after another."""
        reads = [
            ("HMGET", key, *names[start : start + PAGE])
            for key, names in wanted
            for start in range(0, len(names), PAGE)
        ]
        return [value for values in self.read(reads) for value in values]

    def run_all(self, script: Any, calls: list[Call]) -> list[Any]:
        with _wrong_types():
            return self.cluster.run(script, calls) if self.cluster else [self._run(script, *c) for c in calls]

    def _run(self, script: Any, keys: list[Key], arguments: list[Any]) -> Any:
        try:  # Calling the script would pass every argument through three more functions.
            return self.redis.execute_command("EVALSHA", script.sha, len(keys), *keys, *arguments)
        except NoScriptError:
            return script(keys, arguments)

    def progress(self) -> Progress:
        keys, partitions = self.keys, [self.shard(at) for at in range(self._partitions)]
        shared: list[Read] = [
            ("GET", keys.meta),
            ("HMGET", keys.barriers, "lists", "idle"),
            ("HGETALL", keys.partitions),
        ]
        reads: list[Read] = [("GET", key) for own in partitions for key in (own.token, own.state)]
        reads += [("LLEN", own.inbox) for own in self.shard_keys]
        # A barrier stands for all that was stored before it was raised, so it must not be the later reading.
        meta, barriers, known, *rest = (
            self.read(shared) + self.read(reads) if self.cluster else self.read(shared + reads)
        )
        if not meta or (meta := msgspec.json.decode(meta, type=Meta)).id != self.meta.id:
            raise DivergedError("The store was emptied or replaced; try again")
        if (count := max(map(int, known[::2]), default=0) + 1) > self._partitions:
            self._partitions = count
            return self.progress()
        stored, inboxes = rest[: 2 * len(partitions)], rest[2 * len(partitions) :]
        return Progress(
            meta,
            {partition: token.decode() for partition, token in enumerate(stored[::2]) if token},
            {partition: decode_state(state) for partition, state in enumerate(stored[1::2]) if state},
            int(barriers[0] or 0),
            int(barriers[1] or 0),
            inboxes,
        )

    def losses(self) -> list[str]:
        """What has gone from Redis by another hand, as far as sizes show. Only `audit` checks the rows."""
        progress, reads = self.progress(), list[Read]()
        for keys in self.shard_keys:
            for key, command in keys.counted.items():
                reads += (command, key), ("HMGET", keys.sizes, last_part(key))
        sizes = self.read(reads)
        compared = zip(reads[::2], sizes[::2], sizes[1::2], strict=True)
        lost = {last_part(key) for (_, key), size, [counted] in compared if size != int(counted or 0)}
        if progress.meta.lost or any(progress.state(shard).lost for shard in range(self.meta.shards)):
            lost.add("state")
        return sorted(lost)

    def pages(self, key: str, scan: str = "hscan") -> Iterator[dict[bytes, Any]]:
        """A large hash or sorted set, a page at a time. A field may come twice."""
        if self.cluster:
            with _wrong_types(key):
                yield from self.cluster.pages(key, scan, PAGE)
            return None
        server, cursor = None, 0
        while True:
            with _wrong_types(key):
                cursor, page = getattr(self.redis, scan)(key, cursor, count=PAGE)
            if cursor and server is None:
                server, cursor = self.server(), 0  # Most keys fit one page, and are spared this question.
                continue
            if page:
                yield dict(page)
            if not cursor:
                return self.expect_server(server) if server else None

    def scan(self, pattern: str) -> Iterator[list[bytes]]:
        """The keys that match, a page at a time. One may come twice."""
        if self.cluster:
            yield from self.cluster.scan(pattern, PAGE)
            return
        cursor = None
        while cursor != 0:
            cursor, keys = self.redis.scan(cursor or 0, pattern, PAGE)
            yield keys

    def await_streams(self, read: dict[str, str], seconds: float) -> bool:
        """Wait at most so long for an entry after these ids of these streams. Say whether there is one."""
        if not self.cluster:
            return bool(self.redis.xread(read, count=1, block=max(round(seconds * 1000), 1)))
        deadline = time.monotonic() + seconds  # No one request can wait on several slots.
        while not any(self.read(("XRANGE", key, f"({last}", "+", "COUNT", 1) for key, last in read.items())):
            if time.monotonic() > deadline:
                return False
            time.sleep(_STREAM_POLL_SECONDS)
        return True

    def histories(self) -> set[str]:
        return self.cluster.histories(refresh=True) if self.cluster else set()

    def note_histories(self, histories: set[str]) -> None:
        self.redis.set(self.keys.histories, " ".join(sorted(histories)))

    def has_failed_over(self, note_new: bool = False) -> bool:
        """Whether a cluster's primary was restarted or replaced since the store was last known to be whole.
        One Redis needs no such check: it goes back in time as a whole."""
        if not self.cluster:
            return False
        known = set((self.redis.get(self.keys.histories) or b"").decode().split())
        if known == self.cluster.histories():
            return False
        if known < (histories := self.histories()) and note_new:
            self.note_histories(histories)
        return not known <= histories

    def server(self) -> str:
        return (
            repr(sorted(self.cluster.histories()))
            if self.cluster
            else str(self.redis.info("server")["run_id"])
        )

    def expect_server(self, server: str) -> None:
        """A scan's cursor means nothing to another server, which may also hold older data."""
        if self.server() != server:
            raise DivergedError("Redis restarted while the store was being read; try again")

    def wake_workers(self) -> None:
        self.redis.publish(self.channel, b"")

    def _slot_of(self, key: Key) -> int | Key:
        """The same for keys that surely share a slot."""
        return key if (partition := self.partition_of(key)) is None else partition


@contextmanager
def _wrong_types(key: str = "") -> Iterator[None]:
    try:
        yield
    except ResponseError as error:
        if not str(error).startswith("WRONGTYPE"):
            raise
        key = key or str(error).removeprefix("WRONGTYPE ").rpartition(" is ")[0]
        raise DamagedError(f"The key {key!r} in Redis has the wrong type; delete it, and {REPLAY}") from None
