"""A worker's work for the users who do not fit in its memory.

A user who is evicted with work undone stays due in Redis. A sweep reads the rows and lists of those who are
not in memory, counts them, and makes due the ones that hiding, expiry or new settings have reached. Those who
are due are then fetched a page at a time, and the scheduler serves them like anyone else.
"""

import logging
import time
from collections.abc import Iterator
from math import inf

import numpy as np

from freshrec_workers.data.arrays import NEVER, Indices, indices
from freshrec_workers.data.budget import TimeBudget
from freshrec_workers.service.counts import Counts
from freshrec_workers.service.publisher import Publisher
from freshrec_workers.service.scheduling.scheduler import SHARE, RefreshScheduler
from freshrec_workers.service.scheduling.work import Load
from freshrec_workers.store.commit import Commit, ShardLease
from freshrec_workers.store.numbers import NO_SHARD
from freshrec_workers.store.paging import UserPage, named_pages, read_page, removals
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.user_cache import UserCache
from freshrec_workers.store.writing import Writer

log = logging.getLogger(__name__)

_DUE_USERS = 500  # Fetched at once, or a quarter of those in memory if that is fewer.


class ColdUsers:
    def __init__(
        self,
        cache: UserCache,
        replica: Replica,
        counts: Counts,
        scheduler: RefreshScheduler,
        lease: ShardLease,
        writer: Writer,
        publisher: Publisher,
    ) -> None:
        self._cache, self._replica, self._data, self._store = cache, replica, replica.data, replica.store
        self._counts, self._scheduler, self._lease = counts, scheduler, lease
        self._writer, self._publisher = writer, publisher
        self._work = TimeBudget(time.monotonic, SHARE)
        self._sweep: Iterator[tuple[int, dict[int, str]]] | None = None
        self._due: Iterator[tuple[int, list[int]]] | None = None
        self._removed: dict[int, int] = {}
        self._swept_for = replica.retractions, NEVER
        self._more_due, self._all_fetched = scheduler.cold_due, False
        replica.fetched.values[: len(self._data.users)] = False
        counts.take_over()
        self._note_settings(swept=False)

    def step(self, commit: Commit, load: Load) -> None:
        """Call it once for each batch, before its plan."""
        replica, scheduler, began = self._replica, self._scheduler, time.monotonic()
        if replica.has_everyone:
            return self._note_settings(swept=scheduler.idle)
        scheduler.note_loaded(indices(self._cache.met))
        self._cache.met.clear()
        if self._swept_for != (swept_for := (replica.retractions, self._data.matrix.cutoff)):
            self._swept_for, scheduler.cold_sweep.outdated = swept_for, True
        if load.behind or began < self._ready_at():
            return None
        if self._may_fetch():
            self._fetch_due()
        elif scheduler.cold_sweep.pending:
            self._sweep_page(commit)
        return self._work.spend_since(began)

    def rest(self) -> float:
        """The seconds until `step` has work again."""
        scheduler = self._scheduler
        if self._replica.has_everyone or not (self._may_fetch() or scheduler.cold_sweep.pending):
            return inf
        return max(self._ready_at() - time.monotonic(), 0.0)

    def note_served(self, users: Indices) -> None:
        """These users' lists, profiles and neighbours are in the commit. A purged one is served again."""
        if not self._replica.has_everyone:
            self._replica.fetched.values[users] &= self._data.purged.values[users]

    def make_room(self) -> None:
        """Evict what does not fit. Call it after a commit."""
        replica, data = self._replica, self._data
        replica.just_forgotten.clear()
        if replica.memory.due() and len(users := self._cache.surplus(self._being_served)):
            if replica.has_everyone:
                log.info(
                    "The store has outgrown this worker's memory; it now keeps the most recently active users"
                )
            # Sweeps skip users in memory, so drop their removed entries before any is evicted.
            replica.engine.purge()
            self._scheduler.note_purged(indices(np.arange(len(data.users))))
            self._evict(users)

    def _being_served(self) -> Indices:
        """Those who were fetched because they are due. As the least recent, they would be evicted first."""
        return indices(np.flatnonzero(self._replica.fetched.values[: len(self._data.users)]))

    def _evict(self, users: Indices) -> None:
        replica, data, commit = self._replica, self._data, Commit()
        mine = users[np.isin(replica.user_shards.values[users], self._lease.shards)]
        if len(busy := mine[data.partial.values[mine] | self._scheduler.is_busy(mine)]):
            self._writer.note_due(commit, busy, due=True)
            self._lease.send(commit)
            self._scheduler.cold_due = self._more_due = True
        stored = users[replica.user_shards.values[users] != NO_SHARD]
        described, items = data.user_descriptions.given.values[stored], indices(np.arange(len(data.items)))
        self._counts.note_cold(data, stored, replica.numbers.values[stored], described, items)
        self._scheduler.note_evicted(users)
        self._counts.evicting = True
        self._cache.evict(users)
        self._counts.evicting = False

    def _may_fetch(self) -> bool:
        """A pass ends only once its users are served, since `wait` may return when it has."""
        wanted = self._scheduler.cold_due and self._scheduler.has_spare_time
        return wanted and not (self._all_fetched and len(self._being_served()))

    def _fetch_due(self) -> None:
        if self._due is None:
            self._due, self._more_due = self._due_pages(), False
        if self._all_fetched:
            self._due, self._all_fetched, self._scheduler.cold_due = None, False, self._more_due
        elif page := next(self._due, None):
            # Those in memory count too: an event that changes nothing brings a user back, but queues no work.
            users = self._cache.fetch_numbered(*page)
            self._replica.noted_due.values[users] = self._replica.fetched.values[users] = True
            self._data.purged.values[users] |= self._data.matrix.sizes(users) == 0  # To be forgotten.
            self._scheduler.note_due(users)
        else:
            self._all_fetched = True

    def _due_pages(self) -> Iterator[tuple[int, list[int]]]:
        for shard in self._lease.shards:
            for page in self._store.pages(self._store.shard(shard).due):
                numbers, size = list(map(int, page)), min(_DUE_USERS, len(self._data.users.index) // 4 + 10)
                yield from ((shard, numbers[start : start + size]) for start in range(0, len(numbers), size))

    def _sweep_page(self, commit: Commit) -> None:
        replica, data = self._replica, self._data
        if self._sweep is None:
            self._scheduler.cold_sweep.begin()
            self._counts.begin_sweep()
            described = data.item_descriptions.of
            self._removed = removals({data.items.ids[item]: metadata for item, metadata in described.items()})
            # Other shards' rows are read too, since only they can tell whether this one's items are in use.
            shards = range(self._store.meta.shards)
            self._sweep = ((shard, named) for shard in shards for named in named_pages(self._store, shard))
        if (found := next(self._sweep, None)) is None:
            self._sweep = None
            self._counts.end_sweep()
            self._scheduler.end_cold_sweep()
            return self._note_settings(swept=True)
        shard, named = found
        users = replica.numbering.users(np.fromiter(named, np.int64, len(named)))
        cold = ((users < 0) | data.partial.values[users]).tolist()
        named = {n: id_ for (n, id_), is_cold in zip(named.items(), cold, strict=True) if is_cold}
        # A slot is given out again, so a user who has gone since the scan must not be counted in it.
        still = self._store.fields([(self._store.shard(shard).names, list(named))])
        named = {n: id_ for (n, id_), name in zip(named.items(), still, strict=True) if name}
        if named := {n: id_ for n, id_ in named.items() if id_ not in replica.just_forgotten}:
            self._examine(commit, read_page(self._store, shard, named, self._removed, data.matrix.cutoff))
        return None

    def _examine(self, commit: Commit, page: UserPage) -> None:
        users, numbers = indices(range(len(page.ids))), np.array(page.numbers)
        described = np.array([metadata is not None for metadata in page.descriptions])
        # While this worker stood by, it forgot the items that only absent users have.
        self._replica.add_items(self._replica.unknown_items([page.shard], page.item_keys))
        self._counts.note_cold(
            page.data, users, numbers, described, self._replica.items_keyed(page.item_keys)
        )
        if page.shard not in self._lease.shards:
            return
        described_at = np.array([metadata.tags_ts if metadata else NEVER for metadata in page.descriptions])
        due = page.data.purged.values[users] | self._publisher.need_repair(commit, page.ids)
        due |= (page.data.matrix.sizes(users) == 0) & (described_at <= self._data.matrix.cutoff)
        due |= self._lease.states[page.shard].swept != self._replica.lists_digest
        if due.any():
            own = self._replica.numbering.users(numbers[due])
            self._scheduler.note_due(own[own >= 0])
            commit.pairs(
                "HSET", self._store.shard(page.shard).due, numbers[due].tolist(), [b""] * int(due.sum())
            )
            self._scheduler.cold_due = self._more_due = True

    def _note_settings(self, swept: bool) -> None:
        """Store whether every user's lists were made with these settings, or else are due."""
        digest = self._replica.lists_digest
        for state in map(self._lease.states.__getitem__, self._lease.shards):
            state.swept = digest if swept or state.swept == digest or not state.serial else ""

    def _ready_at(self) -> float:
        return -inf if self._scheduler.unhurried else self._work.ready_at
