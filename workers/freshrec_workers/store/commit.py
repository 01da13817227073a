"""The one way in which state and lists are written: all at once, and only by the holder of the shards."""

import secrets
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from freshrec_workers.store.layout import ShardState, encode
from freshrec_workers.store.store import DivergedError, Store

_ARGUMENTS_A_CALL = 2000  # Lua's unpack fails near 8,000.

# With the first line, a full Redis refuses the script before it starts and never halfway.
_COMMIT = """#!lua
local old, new, held, reads = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local tokens = redis.call('HMGET', KEYS[1], unpack(ARGV, 5, 4 + held))
local renewed, repeated = {}, true
for n = 1, held do repeated = repeated and tokens[n] == new end
if repeated then return {} end
for n = 1, held do
    if tokens[n] ~= old then return false end
    renewed[2 * n - 1], renewed[2 * n] = ARGV[4 + n], new
end
local at, before = 5 + held + reads, {}
if reads > 0 then before = redis.call('MGET', unpack(ARGV, 5 + held, at - 1)) end
while at <= #ARGV do
    local command, key, step = ARGV[at], ARGV[at + 1], tonumber(ARGV[at + 2])
    local last = at + 3 + tonumber(ARGV[at + 3])
    for first = at + 4, last, step do
        if key == '' then redis.call(command, unpack(ARGV, first, math.min(first + step - 1, last)))
        else redis.call(command, key, unpack(ARGV, first, math.min(first + step - 1, last))) end
    end
    at = last + 1
end
redis.call('HSET', KEYS[1], unpack(renewed))
return before
"""


class FencedError(DivergedError):
    """A shard is no longer as this process left it: another has taken it, or Redis went back in time."""


class Commit:
    """Writes, in the order in which they will happen."""

    def __init__(self) -> None:
        self.token = secrets.token_hex(8)
        self.reads: list[str] = []  # Keys to read just before the writes.
        self.arguments: list[Any] = []

    def call(self, command: str, key: str, *arguments: Any) -> None:
        self._add(command, key, len(arguments), arguments)

    def bulk(self, command: str, key: str, arguments: Sequence[Any]) -> None:
        """A command that takes any number of values or pairs. `key` is empty for one such as MSET."""
        self._add(command, key, _ARGUMENTS_A_CALL, arguments)

    def pairs(self, command: str, key: str, names: Sequence[Any], values: Sequence[Any]) -> None:
        self.bulk(command, key, _interleaved(names, values))

    def calls(self, command: str, key: str, arguments: Sequence[Sequence[Any]]) -> None:
        """The command on one key, once for each equally long list of arguments."""
        if arguments:
            self._add(command, key, len(arguments[0]), list(chain.from_iterable(arguments)))

    def each(self, command: str, keys: Sequence[str], values: Sequence[Any]) -> None:
        """The command once for each key, with its value."""
        self._add(command, "", 2, _interleaved(keys, values))

    def _add(self, command: str, key: str, step: int, arguments: Sequence[Any]) -> None:
        if arguments:
            self.arguments += command, key, step, len(arguments)
            self.arguments += arguments


class ShardLease:
    """The partitions that this process may write, and their states, which each commit saves.

    The fence is a random token, not a counter: after Redis has gone back in time, two workers could
    draw the same number.
    """

    def __init__(self, store: Store, partitions: Iterable[int]) -> None:
        """Take the partitions from whoever has them."""
        self.store = store
        self.partitions = sorted(partitions)
        self.shards = [partition for partition in self.partitions if partition < store.meta.shards]
        self.token = secrets.token_hex(8)
        self._script = store.redis.register_script(_COMMIT)
        store.redis.hset(store.keys.tokens, mapping=dict.fromkeys(self.partitions, self.token))
        progress = store.progress()
        self.states: dict[int, ShardState] = {at: progress.state(at) for at in self.partitions}
        self._saved = {partition: encode(state) for partition, state in self.states.items()}

    def intact(self, tokens: dict[int, str]) -> bool:
        return all(tokens.get(partition) == self.token for partition in self.partitions)

    def send(self, commit: Commit) -> list[bytes | None]:
        """Write, and return the values of `commit.reads`. Sending a commit twice writes it once."""
        states = {partition: encode(state) for partition, state in self.states.items()}
        changed = [partition for partition, state in states.items() if state != self._saved[partition]]
        commit.pairs("HSET", self.store.keys.shards, changed, [states[partition] for partition in changed])
        if not commit.arguments:
            return []
        head = [self.token, commit.token, len(self.partitions), len(commit.reads), *self.partitions]
        before = self._script([self.store.keys.tokens], head + commit.reads + commit.arguments)
        if not isinstance(before, list):
            raise FencedError("A shard was taken over, or Redis went back in time; try again")
        self.token, self._saved = commit.token, states
        return before


def _interleaved(names: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    both: list[Any] = [None] * (2 * len(names))
    both[::2], both[1::2] = names, values
    return both
