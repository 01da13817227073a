"""The one way in which state and lists are written: all at once, and only by the holder of the shards."""

import secrets
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from freshrec_workers.store.layout import ShardState, encode
from freshrec_workers.store.store import DivergedError, Key, Progress, Store

_ARGUMENTS_A_CALL = 2000  # Lua's unpack fails near 8,000.
_TYPES = {"H": "hash", "Z": "zset", "L": "list", "R": "list", "X": "stream"}  # By a command's first letter.

# Redis does not undo a script that fails, so all that could fail comes before the first lasting write.
# It checks the keys against the user's ACL before it starts, and the first line makes it check its memory.
#
# KEYS: the tokens, then the keys to read, to append to, to set and to delete, then one or two for each block.
# ARGV: a head, the values to append and to set, then the blocks. A block is a command, the type of its key,
# whether the key's size is counted, the number of arguments for each call and in all, and the arguments.
# With no tokens, a deadline in microseconds stands in the place of the old one.
_COMMIT = """#!lua
local call, min = redis.call, math.min
local old, new, channel = ARGV[1], ARGV[2], ARGV[3]
local held = tonumber(ARGV[4])
local read = held + ARGV[5]
local appended = read + ARGV[6]
local set = appended + ARGV[7]
local deleted, to_value = set + ARGV[8], 8 - read

local tokens, repeated = held > 0 and call('MGET', unpack(KEYS, 1, held)), held > 0
if held == 0 then
    local now = call('TIME')
    if now[1] * 1e6 + now[2] > tonumber(old) then return false end
end
for n = 1, held do repeated = repeated and tokens[n] == new end
if repeated then return {} end
for n = 1, held do
    if tokens[n] ~= old then return false end
end

local function allow(command, ...)
    if not redis.acl_check_cmd(command, ...) then
        error({err = 'NOPERM no permission to run ' .. command})
    end
end
local function expect(kind, key)
    local found = call('TYPE', key).ok
    if found ~= kind and found ~= 'none' then error({err = 'WRONGTYPE ' .. key .. ' is a ' .. found}) end
end
local function expect_count(hash, name)
    if not string.find(call('HGET', hash, name) or '0', '^-?%d+$') then
        error({err = 'WRONGTYPE ' .. hash .. ' is not of counts'})
    end
end
allow('MSET', KEYS[1], '')
allow('DEL', KEYS[1])
if channel ~= '' then allow('PUBLISH', channel, '') end
local blocks, at, key = {}, set + to_value + 1, deleted + 1
while at <= #ARGV do
    local command, sizes, step = ARGV[at], ARGV[at + 2] == '1' and KEYS[key + 1], tonumber(ARGV[at + 3])
    local first, last = at + 5, at + 4 + ARGV[at + 4]
    allow(command, KEYS[key], unpack(ARGV, first, min(first + min(step, 4) - 1, last)))
    expect(ARGV[at + 1], KEYS[key])
    if command == 'HINCRBY' then expect_count(KEYS[key], ARGV[first]) end
    local name = sizes and string.match(KEYS[key], '[^:]*$')
    if sizes then
        expect('hash', sizes)
        expect_count(sizes, name)
        allow('HINCRBY', sizes, name, 0)
    end
    blocks[#blocks + 1] = {command, KEYS[key], sizes, name, step, first, last}
    at, key = last + 1, key + (sizes and 2 or 1)
end
local before = read > held and call('MGET', unpack(KEYS, held + 1, read)) or {}

-- Asking for the type of each log would double the calls, so these are undone if one fails.
for n = read + 1, appended do
    local reply = redis.pcall('APPEND', KEYS[n], ARGV[n + to_value])
    if type(reply) == 'table' then
        for done = read + 1, n - 1 do
            local kept = string.sub(call('GET', KEYS[done]), 1, -1 - #ARGV[done + to_value])
            if kept == '' then call('DEL', KEYS[done]) else call('MSET', KEYS[done], kept) end
        end
        expect('string', KEYS[n])
        return reply
    end
end

local both, size = {}, 0
for n = appended + 1, set do
    both[size + 1], both[size + 2], size = KEYS[n], ARGV[n + to_value], size + 2
    if size == 2000 then
        call('MSET', unpack(both))
        size = 0
    end
end
for n = 1, held do both[size + 1], both[size + 2], size = KEYS[n], new, size + 2 end
if size > 0 then call('MSET', unpack(both, 1, size)) end
for first = set + 1, deleted, 2000 do call('DEL', unpack(KEYS, first, min(first + 1999, deleted))) end

for _, block in ipairs(blocks) do
    local command, key, sizes, name, step, first, last = unpack(block, 1, 7)
    local changed = 0
    for from = first, last, step do
        local to = min(from + step - 1, last)
        if command ~= 'XADD' then
            local reply = call(command, key, unpack(ARGV, from, to))
            if sizes then changed = changed + (command == 'RPUSH' and to - from + 1 or reply) end
        elseif type(redis.pcall(command, key, unpack(ARGV, from, to))) == 'table' then
            -- The feed is ahead of a state that was lost. Its followers will load again.
            call('DEL', key)
            call(command, key, unpack(ARGV, from, to))
        end
    end
    if changed > 0 then
        local removes = command == 'HDEL' or command == 'ZREM' or command == 'LREM'
        call('HINCRBY', sizes, name, removes and -changed or changed)
    end
end
if channel ~= '' then call('PUBLISH', channel, '') end
return before
"""

FENCED = "A shard was taken over, or Redis went back in time; try again"


class FencedError(DivergedError):
    """A shard is no longer as this process left it: another has taken it, or Redis went back in time."""


class Commit:
    """Writes that happen together. Those to any one key take effect in the order of their calls."""

    def __init__(self) -> None:
        self.token = secrets.token_hex(8)
        self.reads: list[str] = []  # Keys to read just before the writes.
        self.channel = ""  # To publish an empty message on.
        self.strings: dict[Key, bytes | None] = {}  # None deletes the key.
        self.appends: dict[Key, bytes] = {}
        self.blocks: list[tuple[str, str, int, Sequence[Any]]] = []
        self.sent = False

    def __bool__(self) -> bool:
        return bool(self.strings or self.appends or self.blocks or self.channel)

    def set(self, keys: Iterable[Key], values: Iterable[bytes]) -> None:
        self.strings.update(zip(keys, values, strict=True))

    def delete(self, keys: Iterable[Key]) -> None:
        self.strings.update(dict.fromkeys(keys))

    def append(self, keys: Iterable[Key], values: Iterable[bytes]) -> None:
        strings, appends = self.strings, self.appends
        for key, value in zip(keys, values, strict=True):
            if key in strings:
                strings[key] = (strings[key] or b"") + value
            else:
                appends[key] = appends[key] + value if key in appends else value

    def publish(self, channel: str) -> None:
        self.channel = channel

    def call(self, command: str, key: str, *arguments: Any) -> None:
        """A command on a hash, a sorted set, a list or a stream."""
        self._add(command, key, len(arguments), arguments)

    def bulk(self, command: str, key: str, arguments: Sequence[Any]) -> None:
        """Such a command that takes any number of values or pairs."""
        self._add(command, key, _ARGUMENTS_A_CALL, arguments)

    def pairs(self, command: str, key: str, names: Sequence[Any], values: Sequence[Any]) -> None:
        both: list[Any] = [None] * (2 * len(names))
        both[::2], both[1::2] = names, values
        self.bulk(command, key, both)

    def calls(self, command: str, key: str, arguments: Sequence[Sequence[Any]]) -> None:
        """The command once for each equally long list of arguments."""
        if arguments:
            self._add(command, key, len(arguments[0]), list(chain.from_iterable(arguments)))

    def _add(self, command: str, key: str, step: int, arguments: Sequence[Any]) -> None:
        if arguments:
            self.blocks.append((command, key, step, arguments))


class ShardLease:
    """The partitions that this process may write, and their states, which each commit saves.

    The fence is a random token, not a counter: after Redis has gone back in time, two workers could
    draw the same number.
    """

    atomic = True  # Whether a commit to several shards is written all at once.

    def __init__(self, store: Store, partitions: Iterable[int]) -> None:
        """Take the partitions from whoever has them."""
        self.store = store
        self.partitions = sorted(partitions)
        self.shards = [partition for partition in self.partitions if partition < store.meta.shards]
        self.token = secrets.token_hex(8)
        self._script = store.redis.register_script(_COMMIT)
        self._tokens = [store.shard(partition).token for partition in self.partitions]
        store.redis.hset(store.keys.partitions, mapping=dict.fromkeys(self.partitions, b""))
        self._take()
        progress = store.progress()
        self.states: dict[int, ShardState] = {at: progress.state(at) for at in self.partitions}
        self._saved = {at: encode(state) for at, state in self.states.items() if at in progress.states}

    def intact(self, tokens: dict[int, str]) -> bool:
        return all(tokens.get(partition) == self.token for partition in self.partitions)

    def note_collected(self, progress: Progress) -> None:
        """The coming commit takes all that the held inboxes had at this instant."""

    def send(self, commit: Commit) -> list[bytes | None]:
        """Write, and return the values of `commit.reads`. Sending a commit twice writes it once."""
        states = {partition: encode(state) for partition, state in self.states.items()}
        changed = [partition for partition, state in states.items() if state != self._saved.get(partition)]
        commit.set([self.store.shard(at).state for at in changed], [states[at] for at in changed])
        if not commit:
            return []
        [before] = self.store.run_all(
            self._script, [self._script_arguments(commit, self._tokens, self.token)]
        )
        if not isinstance(before, list):
            raise FencedError(FENCED)
        self.token, self._saved, commit.sent = commit.token, states, True
        return before

    def _take(self) -> None:
        self.store.redis.mset(dict.fromkeys(self._tokens, self.token))

    def _script_arguments(self, commit: Commit, tokens: list[str], old: str) -> tuple[list[Key], list[Any]]:
        sets = {key: value for key, value in commit.strings.items() if value is not None}
        deletes = [key for key, value in commit.strings.items() if value is None]
        groups: tuple[Any, ...] = tokens, commit.reads, commit.appends, sets, deletes
        keys = list(chain.from_iterable(groups))
        arguments = [old, commit.token, commit.channel, *map(len, groups)]
        arguments += *commit.appends.values(), *sets.values()
        for command, key, step, values in commit.blocks:
            sizes = self.store.sizes_of.get(key)
            keys += (key, sizes) if sizes else (key,)
            arguments += command, _TYPES[command[0]], 1 if sizes else 0, step, len(values), *values
        return keys, arguments
