"""Commits to a Redis Cluster, where only each shard's own part can be written at once and behind its fence.

All else, such as a list or a batch for another shard's inbox, carries a deadline instead. A holder gets one
by checking its fences, and whoever takes a shard waits until the last holder's has passed. So a worker that
was frozen writes nothing late.
"""

import time
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from freshrec.errors import FreshrecError
from freshrec_workers.store.cluster import Call
from freshrec_workers.store.commit import FENCED, Commit, FencedError, ShardLease
from freshrec_workers.store.layout import ShardState, decode_state, encode
from freshrec_workers.store.store import DivergedError, Key, Progress, Store

WINDOW = 1.0  # Seconds from a check of the fences to the deadline that it gives.
SKEW = 0.5  # Seconds by which the nodes' clocks may differ.
WATERMARK_SECONDS = 1.0

_CALLS_A_DEADLINE = 500
_MOST_MISSES = 20

_CHECK = """#!lua flags=no-writes
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return false end
return redis.call('TIME')
"""
_PUT = """#!lua
local now = redis.call('TIME')
if now[1] * 1e6 + now[2] > tonumber(ARGV[1]) then return false end
return ARGV[2] and redis.call('SET', KEYS[1], ARGV[2]) or redis.call('DEL', KEYS[1])
"""


def take_shards(store: Store, partitions: Iterable[int], publishes: bool = True) -> ShardLease:
    """Take partitions from whoever has them. One who only changes their states need not wait."""
    return ClusterLease(store, partitions, publishes) if store.cluster else ShardLease(store, partitions)


class ClusterLease(ShardLease):
    atomic = False

    def __init__(self, store: Store, partitions: Iterable[int], publishes: bool) -> None:
        self._publishes = publishes
        self._check, self._put = map(store.redis.register_script, (_CHECK, _PUT))
        self._deadline, self._renew_at = 0, 0.0
        self._seen: deque[list[list[int]]] = deque(maxlen=2)
        self._look_at = 0.0
        super().__init__(store, partitions)

    def intact(self, tokens: dict[int, str]) -> bool:
        return all(tokens.get(partition) == token for partition, token in self._held.items())

    def note_collected(self, progress: Progress) -> None:
        """Move the shards' watermarks on, to what was seen two calls ago. The last call's commit has emptied
        the inboxes since, and no node has failed over, so none of that was lost on its way here."""
        if time.monotonic() < self._look_at:
            return
        self._look_at = time.monotonic() + WATERMARK_SECONDS
        if self.store.has_failed_over(note_new=True):
            raise DivergedError("A primary of the Redis Cluster has been replaced")
        for shard in self.shards if len(self._seen) == 2 else ():
            self.states[shard].forwarded, self.states[shard].merged = self._seen[0]
        offsets = [progress.state(at).offset or 0 for at in range(max(progress.states, default=0) + 1)]
        forwarded = zip(
            *(progress.state(shard).forwarded for shard in range(progress.meta.shards)), strict=False
        )
        self._seen.append([offsets, [min(each) for each in forwarded]])

    def send(self, commit: Commit) -> list[bytes | None]:
        """A crash between two steps leaves only work that the next holder repeats, to the same effect."""
        own, outgoing, lists = self._split(commit)
        before = self.store.redis.mget(commit.reads) if commit.reads else []

        # 1. What would be lost for good if the offsets went first: batches for inboxes, and deletions.
        self._by_deadline(self._script, [self._script_arguments(part, [], "") for part in outgoing.values()])
        self._by_deadline(self._put, [([key], [0]) for key, value in lists.items() if value is None])

        # 2. Each shard's events and offset, but nothing yet that says that a list is out.
        published = [([key], [0, value]) for key, value in lists.items() if value is not None]
        states, last = dict(self.states), defaultdict[int, Commit](Commit)
        if published:
            states = {at: self._hold_back(at, part, last[at]) for at, part in own.items()}
        self._send_parts(own, states)

        # 3. The lists, and 4. the rest.
        if published:
            self._by_deadline(self._put, published)
            self._send_parts(last, self.states)
        if commit.channel:
            self.store.wake_workers()
        commit.sent = bool(commit)
        return before

    def _take(self) -> None:
        store, self._held = self.store, dict.fromkeys(self.partitions, self.token)
        previous = [store.redis.set(store.shard(at).token, self.token, get=True) for at in self.partitions]
        if self._publishes and any(previous):
            time.sleep(WINDOW + SKEW)

    def _split(self, commit: Commit) -> tuple[dict[int, Commit], dict[int, Commit], dict[Key, bytes | None]]:
        """The writes to each held partition, those that go to other shards, and those to keys of no shard."""
        own, outgoing, lists = defaultdict[int, Commit](Commit), defaultdict[int, Commit](Commit), {}
        partition_of: Any = self.store.partition_of
        for key, value in commit.strings.items():
            if (partition := partition_of(key)) is None:
                lists[key] = value
            else:
                own[partition].strings[key] = value
        for key, value in commit.appends.items():
            own[partition_of(key)].appends[key] = value
        for block in commit.blocks:
            command, partition = block[0], partition_of(block[1])
            (outgoing if command == "RPUSH" or partition not in self._held else own)[partition].blocks.append(
                block
            )
        return own, outgoing, lists

    def _hold_back(self, partition: int, part: Commit, last: Commit) -> ShardState:
        """Move the end of users' being due to the last step. Return the state to store until then."""
        due = self.store.shard(partition).due
        if any(block[:2] == ("HDEL", due) for block in part.blocks):
            last.blocks = [block for block in part.blocks if block[1] == due]
            part.blocks = [block for block in part.blocks if block[:2] != ("HDEL", due)]
        saved = decode_state(self._saved[partition]) if partition in self._saved else ShardState()
        return replace(
            self.states[partition], barrier=saved.barrier, idle_barrier=saved.idle_barrier, lists=""
        )

    def _send_parts(self, parts: dict[int, Commit], states: dict[int, ShardState]) -> None:
        encoded = {partition: encode(state) for partition, state in states.items()}
        for partition, state in encoded.items():
            if state != self._saved.get(partition):
                parts[partition].set([self.store.shard(partition).state], [state])
        parts = {partition: part for partition, part in parts.items() if part}
        calls = [
            self._script_arguments(part, [self.store.shard(at).token], self._held[at])
            for at, part in parts.items()
        ]
        if None in self.store.run_all(self._script, calls):
            raise FencedError(FENCED)
        self._held |= {partition: part.token for partition, part in parts.items()}
        self._saved |= encoded

    def _by_deadline(self, script: Any, calls: list[Call]) -> None:
        """Run a script that takes a deadline as its first argument, until each call has met one."""
        misses = 0
        while calls:
            now, calls = calls[:_CALLS_A_DEADLINE], calls[_CALLS_A_DEADLINE:]
            deadline = self._renewed_deadline()
            replies = self.store.run_all(script, [(keys, [deadline, *rest]) for keys, (_, *rest) in now])
            if late := [call for call, reply in zip(now, replies, strict=True) if reply is None]:
                misses += time.monotonic() < self._renew_at  # Otherwise this process was just slow.
                calls, self._renew_at = late + calls, 0.0
            if misses > _MOST_MISSES:
                raise FreshrecError(
                    f"The clocks of the Redis nodes differ by over {SKEW} s; keep them in step"
                )

    def _renewed_deadline(self) -> int:
        if time.monotonic() > self._renew_at:
            self._renew_at = time.monotonic() + WINDOW / 2
            calls = [([self.store.shard(at).token], [token]) for at, token in self._held.items()]
            if None in (times := self.store.run_all(self._check, calls)):
                raise FencedError(FENCED)
            self._deadline = min(int(s) * 1_000_000 + int(us) for s, us in times) + round(WINDOW * 1_000_000)
        return self._deadline
