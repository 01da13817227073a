"""How far each partition of each source has been relayed to `topic`, and what it held."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import msgspec

from freshrec.settings import Settings
from freshrec.topic import NoTopicError, Topic
from freshrec_workers.store.layout import Reject
from freshrec_workers.store.store import Store

Partition = tuple[str, int]  # A source's topic, and the number.

_NAMES = b"names"  # The field that lists the workers' sources. The others are "<number> <topic>".

_COMPARE_AND_SET = """#!lua
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return 1
"""


class Position(msgspec.Struct):
    """The counts are written with the offset, so no record is counted twice."""

    topic_id: str = ""
    offset: int = 0
    read_to: int = 0  # The furthest offset yet. A replay counts nothing before it.
    behind: int = 0  # Records that followed when it was written.
    events: int = 0
    lost: int = 0  # Records that the source's retention deleted before they were read.
    ignored: dict[str, int] = {}  # By kind.
    rejected: dict[str, int] = {}  # By reason.
    rejects: list[Reject] = []  # The latest few.


@dataclass
class SourceStatus:
    """The sums over a source's partitions. `lag` is None if the topic does not exist."""

    name: str
    lag: int | None = None
    events: int = 0
    lost: int = 0
    ignored: dict[str, int] = field(default_factory=dict)
    rejected: dict[str, int] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)


class Positions:
    def __init__(self, store: Store) -> None:
        self._redis, self._key = store.redis, f"{store.keys.prefix}sources"
        self._compare_and_set = store.redis.register_script(_COMPARE_AND_SET)
        self._stored: dict[bytes, bytes] = {}

    def read(self) -> dict[Partition, Position]:
        self._stored = self._redis.hgetall(self._key)
        named = ((name.decode().split(" "), value) for name, value in self._stored.items() if name != _NAMES)
        return {
            (topic, int(at)): msgspec.msgpack.decode(value, type=Position) for (at, topic), value in named
        }

    def write(self, partition: Partition, position: Position) -> bool:
        """Say whether it was written, which it is unless another process has changed it since the `read`."""
        name, value = f"{partition[1]} {partition[0]}".encode(), msgspec.msgpack.encode(position)
        if written := self._compare_and_set([self._key], [name, self._stored.get(name, b""), value]):
            self._stored[name] = value
        return bool(written)

    def names(self) -> list[str]:
        """The workers' sources, which a command may not have in its own settings."""
        return (self._redis.hget(self._key, _NAMES) or b"").decode().split()

    def note_names(self, names: list[str]) -> None:
        if names != self.names():
            self._redis.hset(self._key, _NAMES, " ".join(names))


@contextmanager
def source_topic(settings: Settings, name: str) -> Iterator[Topic]:
    with Topic(settings.replace(topic=name, sources={})) as topic:
        yield topic


def source_ends(settings: Settings, store: Store | None) -> dict[str, tuple[str, list[int]] | None]:
    """For each source, its topic's id and end offsets; or None if it does not exist."""
    ends: dict[str, tuple[str, list[int]] | None] = {}
    for name in dict.fromkeys([*settings.sources, *(Positions(store).names() if store else ())]):
        with source_topic(settings, name) as topic:
            try:
                ends[name] = topic.info().id, topic.end_offsets(committed=False)
            except NoTopicError:
                ends[name] = None
    return ends


def source_statuses(store: Store, ends: dict[str, tuple[str, list[int]] | None]) -> list[SourceStatus]:
    """How each source stands against these `source_ends`."""
    positions, statuses = Positions(store).read(), {name: SourceStatus(name) for name in ends}
    for name, end in ends.items():
        if end:
            its = [positions.get((name, at), Position()) for at in range(len(end[1]))]
            offsets = [position.offset if position.topic_id == end[0] else 0 for position in its]
            statuses[name].lag = sum(
                max(last - offset, 0) for last, offset in zip(end[1], offsets, strict=True)
            )
    for (name, _), position in positions.items():
        if status := statuses.get(name):
            status.events, status.lost = status.events + position.events, status.lost + position.lost
            status.rejects += position.rejects
            for total, counts in ((status.ignored, position.ignored), (status.rejected, position.rejected)):
                total |= {kind: total.get(kind, 0) + count for kind, count in counts.items()}
    return list(statuses.values())


def sources_behind(store: Store) -> int:
    """About how many records of sources are still to be relayed."""
    positions = Positions(store)
    names = positions.names()
    return (
        sum(position.behind for (name, _), position in positions.read().items() if name in names)
        if names
        else 0
    )


def rewind_sources(settings: Settings, store: Store, since: float) -> int:
    """Have the sources relayed again from this time. Return how many records that is."""
    positions, records = Positions(store), 0
    for name in (name for name, end in source_ends(settings, store).items() if end):
        with source_topic(settings, name) as topic:
            firsts = topic.offsets_at(since)
        for at, first in enumerate(firsts):
            while (position := positions.read().get((name, at))) and position.offset > first:
                if positions.write((name, at), msgspec.structs.replace(position, offset=first)):
                    records += position.offset - first
                    break
    return records


def accept_source_gaps(store: Store) -> list[str]:
    """Stop reporting the records that sources have lost. Return the sources that had lost any."""
    positions, names = Positions(store), set()
    while gaps := [
        (partition, position) for partition, position in positions.read().items() if position.lost
    ]:
        for partition, position in gaps:
            names.add(partition[0])
            positions.write(partition, msgspec.structs.replace(position, lost=0))
    return sorted(names)
