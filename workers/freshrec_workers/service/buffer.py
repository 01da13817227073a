"""Records on their way from the consumer's thread to the worker's."""

import threading
import time
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

_FULL_RECORDS, _FULL_FETCHES = 5000, 200  # A partition with more than this buffered is paused.
_FAR_BEHIND = 500  # Unread records that count as a backlog.
_PARTITION_WAIT_SECONDS = 2.0  # How long a batch waits for a partition that has a backlog but no fetch.
_FETCH_DELAY_SECONDS = 0.02  # How long the next fetch waits for the worker to finish a small batch.

_timestamp = attrgetter("timestamp")


@dataclass(slots=True)
class Fetch:
    """Consecutive records of a partition. Transactions and compaction leave gaps, so there may be none."""

    partition: int
    records: list[Any]
    end: int  # The offset to go on from.
    highwater: int  # Where the partition ended when they were fetched.


class Buffer:
    """Hands records on in the order in which they were sent, so that models see a backlog as it happened."""

    def __init__(self, arrived: threading.Event) -> None:
        self._arrived = arrived
        self._lock = threading.Lock()
        self._handled = threading.Event()
        self.reset({}, {})

    def reset(self, offsets: dict[int, int], ends: dict[int, int]) -> int:
        """Start again from these offsets. Return the epoch, by which older fetches are told apart."""
        with self._lock:
            self._fetches: dict[int, deque[Fetch]] = {partition: deque() for partition in offsets}
            self._behind = {partition: ends[partition] - offset for partition, offset in offsets.items()}
            self._epoch = time.monotonic_ns()
            self._taken_at = dict.fromkeys(offsets, time.monotonic())
            return self._epoch

    def put(self, epoch: int, fetches: list[Fetch]) -> None:
        with self._lock:
            if epoch == self._epoch:
                for fetch in fetches:
                    self._fetches[fetch.partition].append(fetch)
                self._handled.clear()
        self._arrived.set()

    def note_handled(self) -> None:
        """The worker is done with what it took."""
        with self._lock:
            if not any(self._fetches.values()):
                self._handled.set()

    def wait_until_handled(self) -> None:
        """While the worker keeps up, delay the next fetch until its batch is done.

        A fetch during the batch would bring only a record or two, and compete with the worker for the GIL.
        """
        if self.backlog < _FAR_BEHIND:
            self._handled.wait(_FETCH_DELAY_SECONDS)

    def full(self, partition: int) -> bool:
        with self._lock:
            fetches = self._fetches.get(partition, ())
            return len(fetches) > _FULL_FETCHES or sum(len(f.records) for f in fetches) > _FULL_RECORDS

    @property
    def backlog(self) -> int:
        """About how many records follow those that were taken."""
        return sum(self._behind.values())

    def take(self, size: int) -> list[Fetch]:
        """A batch of about this size at most, with one Fetch for each partition in it."""
        with self._lock:
            ready = {partition: fetches for partition, fetches in self._fetches.items() if fetches}
            if self._waits_for_a_partition() or not ready:
                return []
            joined = [_joined(fetches) for fetches in ready.values()]
            for fetch, cut in zip(joined, _cuts(joined, size // len(joined) + 1), strict=True):
                if cut < len(fetch.records):
                    rest = Fetch(fetch.partition, fetch.records[cut:], fetch.end, fetch.highwater)
                    ready[fetch.partition].append(rest)
                    fetch.records, fetch.end = fetch.records[:cut], rest.records[0].offset
                    self._arrived.set()
                self._behind[fetch.partition] = max(fetch.highwater - fetch.end, 0)
                self._taken_at[fetch.partition] = time.monotonic()
            return joined

    def _waits_for_a_partition(self) -> bool:
        """Whether a partition that is far behind has nothing here yet, and is worth a short wait."""
        awaited = [at for at, behind in self._behind.items() if behind and not self._fetches[at]]
        for partition in awaited:
            # Its broker is down, or a transaction is open. Neither may hold up the other partitions.
            if time.monotonic() > self._taken_at[partition] + _PARTITION_WAIT_SECONDS:
                self._behind[partition] = 0
        return any(self._behind[partition] >= _FAR_BEHIND for partition in awaited)


def _joined(fetches: deque[Fetch]) -> Fetch:
    first = fetches.popleft()
    while fetches:
        later = fetches.popleft()
        first.records += later.records
        first.end, first.highwater = later.end, later.highwater
    return first


def _cuts(fetches: list[Fetch], most: int) -> list[int]:
    """How many records to take from each partition, so that none is newer than one left for a later batch."""
    cuts = [min(len(fetch.records), most) for fetch in fetches]
    limits = [
        (fetch.records[cut - 1].timestamp, at)
        for at, (fetch, cut) in enumerate(zip(fetches, cuts, strict=True))
        if cut and (cut < len(fetch.records) or fetch.end < fetch.highwater)
    ]
    if not limits:
        return cuts
    # Producers' clocks can disagree. So that no partition starves, each gives at least one record, and the
    # one that is furthest back in time gives its full share.
    until, slowest = min(limits)
    return [
        cut if at == slowest else bisect_right(fetch.records, until, min(cut, 1), cut, key=_timestamp)
        for at, (fetch, cut) in enumerate(zip(fetches, cuts, strict=True))
    ]
