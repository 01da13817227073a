"""Checks the stored offsets against Kafka's log, and moves them for `replay` and `resume`."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from freshrec.errors import FreshrecError, UnreachableError
from freshrec.topic import Topic
from freshrec_workers.store.cluster_lease import take_shards
from freshrec_workers.store.commit import Commit, FencedError
from freshrec_workers.store.layout import ShardState
from freshrec_workers.store.store import Store

Result = TypeVar("Result")

_REMEDY = "run `freshrec resume --accept-gap` to go on without them"
_TRIES = 20


class GapError(FreshrecError):
    """Kafka no longer has events that were never stored."""


def check_topic(store: Store, topic_id: str) -> None:
    if topic_id != store.meta.topic_id:
        raise GapError(f"The topic {store.meta.topic} was made anew, so unread events may be lost; {_REMEDY}")


def check_offsets(states: dict[int, ShardState], starts: list[int], ends: list[int]) -> None:
    for partition, state in states.items():
        if state.offset is None or partition >= min(len(starts), len(ends)):
            continue
        if (lost := starts[partition] - state.offset) > 0:
            raise GapError(f"Kafka has deleted {lost:,} unread records of partition {partition}; {_REMEDY}")
        if state.offset > ends[partition]:
            raise GapError(f"Kafka has lost the latest records of partition {partition}; {_REMEDY}")


def note_read(state: ShardState, records: Sequence[Any]) -> None:
    """Remember the last of these records, for `check_last_records`."""
    if records:
        state.last_record = _fingerprint(records[-1])


def check_last_records(states: dict[int, ShardState], topic: Topic) -> None:
    """A log that lost its end and has grown again holds the stored offset, but other records before it."""
    if replaced := _replaced(states, topic):
        raise GapError(
            f"Kafka has lost and replaced the latest records of partition {replaced[0]}; {_REMEDY}"
        )


def _replaced(states: dict[int, ShardState], topic: Topic) -> list[int]:
    """The partitions in which the last record that was read is not where it was."""
    known = {at: (state.last_record, state.offset) for at, state in states.items()}
    lasts = {at: last for at, (last, offset) in known.items() if last and offset and last[0] < offset}
    if not lasts:
        return []
    starts, ends = topic.start_offsets(), topic.end_offsets()
    # Retention may have deleted it, and behind an open transaction it cannot be read.
    spans = {
        at: range(offset, offset + 1)
        for at, (offset, _) in lasts.items()
        if at < len(ends) and starts[at] <= offset < ends[at]
    }
    found = topic.first_records(spans)
    if slow := [at for at, record in found.items() if record is None]:
        raise UnreachableError(f"Kafka does not serve partition {slow[0]}; start the broker that holds it")
    return [at for at in spans if at not in found or _fingerprint(found[at]) != lasts[at]]


def _fingerprint(record: Any) -> tuple[int, int]:
    return record.offset, zlib.crc32(record.value or b"", record.timestamp & 0xFFFFFFFF)


def rewind(store: Store, topic: Topic, since: float) -> int:
    """Have the workers read again from this time. Return how many records that is."""
    check_topic(store, topic.info().id)
    firsts, ends = topic.offsets_at(since), topic.end_offsets()

    def back(states: dict[int, ShardState]) -> int:
        for partition, state in states.items():
            if state.offset is not None:
                state.offset = min(state.offset, firsts[partition])
        return sum(end - first for first, end in zip(firsts, ends, strict=False))

    return _change_states(store, len(firsts), back)


def accept_gap(store: Store, topic: Topic) -> list[int]:
    """Go on from the oldest records that Kafka has. Return the partitions that had a gap."""
    info = topic.info()
    if info.partitions < store.meta.shards:
        raise FreshrecError(
            f"The topic has {info.partitions} partitions and the store {store.meta.shards} shards; "
            "add partitions, or export the store and load it under a new prefix"
        )

    def forward(states: dict[int, ShardState]) -> list[int]:
        # Read after the states, or a busy worker's offset would seem to lie past the end.
        starts, ends, gaps = topic.start_offsets(), topic.end_offsets(committed=False), []
        replaced = _replaced(states, topic) if info.id == store.meta.topic_id else states
        for partition, state in states.items():
            if partition >= info.partitions:
                state.offset, state.read_to, state.last_record = None, 0, None
            elif partition in replaced or (
                state.offset is not None and not starts[partition] <= state.offset <= ends[partition]
            ):
                # Where the log was cut short, other records may have those offsets now, so read all of it.
                state.offset = state.read_to = starts[partition]
                state.last_record = None
                gaps.append(partition)
        return gaps

    gaps = _change_states(store, max([info.partitions, *(at + 1 for at in store.progress().states)]), forward)
    store.update_meta(topic_id=info.id)
    return gaps


def _change_states(
    store: Store, partitions: int, change: Callable[[dict[int, ShardState]], Result]
) -> Result:
    """Take the partitions for one commit. Their workers notice, and take them back."""
    for _ in range(_TRIES):
        holding = take_shards(store, range(partitions), publishes=False)
        result = change(holding.states)
        with suppress(FencedError):
            holding.send(Commit())
            store.wake_workers()
            return result
    raise FreshrecError("The workers kept taking their shards back; try again")
