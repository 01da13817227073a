"""Decides which lists are refreshed, and when the rest of a worker's work is done."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import Array, Indices, indices, positions
from freshrec_workers.data.budget import Clock, TimeBudget
from freshrec_workers.data.table import Column, Table
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.queries import affected_by, passing
from freshrec_workers.service.scheduling.barriers import BarrierTracker
from freshrec_workers.service.scheduling.lists import LONG_AGO, Contents, Mine, PublishedLists, take_holders
from freshrec_workers.service.scheduling.queues import FifoQueue, Passes, PriorityQueue, Queue, chore
from freshrec_workers.service.scheduling.work import Changes, Job, JobLists, Kind, Load, Task

# Work is done in slices, counted in users' lists. An event that arrives during one waits for its end.
LONG_SLICE, SLICE, SHORT_SLICE = 192, 48, 4
LONG_QUEUE = 1000  # Live events go ahead of more changed users than this. Fewer are cleared at full speed.
EVENTS_A_LIST = 1000  # In a backlog, where most lists would be outdated again at once.
EVENTS_AN_URGENT_LIST = 20  # Urgent work keeps pace with batches of any size.

SHARE = 0.1  # Of the time, for each of the two classes of deferred work, while events flow.
SURVEY_SHARE = 0.005  # Of the time, for each queue that reads a whole table to order its keys.
OVERDUE = 0.05  # Seconds that deferred work waits for a gap between batches, before it joins one.
LINGER = 0.1  # Seconds for which changed users are collected, to share the cost of what follows.
REST_WHILE_BEHIND = 0.02  # Seconds. The next fetch ends the rest sooner.
QUIET = 0.5  # Seconds with no event, after which deferred work may take all the time.

AFFECTED = 0.004  # The share of a list's neighbour votes that must have changed for it to be refreshed.
USER_SILENCE, ITEM_SILENCE = 128, 2  # See `PublishedLists`.

_NONE = indices([])


class _Source(NamedTuple):
    """A queue, what is done with its keys, and how many of those cost as much as one user's list."""

    queue: Queue
    kind: Kind
    tasks: tuple[Task, ...]
    cheaper: int = 1


class _Priority:
    """Queues that take turns, so that none starves."""

    def __init__(self, budget: TimeBudget, *sources: _Source) -> None:
        self.budget, self.sources = budget, deque(sources)

    @property
    def ready_at(self) -> float:
        return min([source.queue.ready_at for source in self.sources])

    def next(self, now: float) -> _Source | None:
        for at, source in enumerate(self.sources):
            if source.queue.ready_at <= now:
                self.sources.rotate(-at - 1)
                return source
        return None


class RefreshScheduler:
    """Call `note` with every change, `plan` for each batch, `done` after each job, then `committed`.

    Users with an event of their own go first. Urgent work gets a slice of every batch. The rating models'
    work, and the lists that only others' events have changed, each get a share of the time.
    """

    def __init__(self, engine: Engine, user_shards: Column, item_shards: Column, clock: Clock) -> None:
        self._engine, self._data, self._clock = engine, engine.data, clock
        self._shard_columns = {Kind.USERS: user_shards, Kind.ITEMS: item_shards}
        self._held = np.zeros(1 << 15, np.bool_)  # By shard. The last is for -1, which is no shard.
        self.shards: list[int] = []
        self.tick = 1 << 40
        self.lists = self._published_lists()
        self._influence = self._data.users.column("influence", np.float32)
        self._was_hidden = self._data.items.column("was hidden", np.bool_)
        self._forgotten: set[int] = set()  # Users, and
        self._described: set[int] = set()  # items, since holders were last sought.
        self._newest = _NONE  # The users of the batch in hand.
        self._unpaid: tuple[TimeBudget, float] | None = None
        self._last_event_at, self._polishing = -inf, False
        self.cold_sweep = Passes()  # Over the users who are not in memory, if there are any.
        self.cold_due = False  # Whether some of those are due.
        self.has_cold_users = False
        self._make_queues()

    def take_over(self, shards: Sequence[int], due: Indices, stale: Sequence[int]) -> None:
        """Schedule for these shards from now on. Their last holders left the users `due`, and some lists of
        the `stale` shards."""
        gained = np.setdiff1d(shards, self.shards)
        self.shards, self._held[:] = list(shards), False
        self._held[self.shards] = True
        self.tick += 1
        for kind, lists in self.lists.items():
            size = len(lists.table)
            theirs = self._shard_columns[kind].values[:size] if kind != Kind.TAGS else np.zeros(size)
            new = np.flatnonzero(np.isin(theirs, gained))
            lists.refreshed.values[new] = np.where(np.isin(theirs[new], stale), LONG_AGO, self.tick)
            # Even a shard that was held before may have been another worker's in between.
            lists.unread.values[:size] = True
            self._repairs[kind].waiting.clear()
        size = len(self._data.items)
        self._was_hidden.values[:size] = self._data.item_descriptions.hidden.values[:size]
        self.changed.waiting.clear()
        self.changed.add(due)
        self._data.users.dirty.values[due] = True
        self._newest = _NONE
        _outdate(*self.unread, self._purged, self._affected, *self._after_any_change)

    def note(self, changes: Changes) -> None:
        """Queue the work that some changes call for."""
        users, items = self.lists[Kind.USERS], self.lists[Kind.ITEMS]
        self._advance(changes.facts + 1)
        their_users, their_items = positions(changes.users), positions(changes.items)
        users.active.values[their_users] = items.active.values[their_items] = self.tick
        if not self.shards:
            return
        users.table.dirty.values[their_users] = items.table.dirty.values[their_items] = True
        if len(mine := changes.users[users.mine(their_users)]):
            self.changed.add(mine)
            self._newest = mine
        self._unpropagated.add(changes.users)
        if changes.described_items:
            self._note_described(indices(changes.described_items))
        if changes.forgotten_users:
            self._forgotten.update(changes.forgotten_users)
            self._search.outdated = True

    def note_loaded(self, users: Indices) -> None:
        """These users were not in memory, so what their lists hold is not known."""
        if len(users := self.caught_up(users)):
            self.lists[Kind.USERS].unread.values[users] = self.unread[0].outdated = True

    def note_due(self, users: Indices) -> None:
        """These users' lists and profiles are behind, with no new event."""
        self.changed.add(users)
        self._data.users.dirty.values[users] = True
        self.note_purged(users)

    def note_purged(self, users: Indices) -> None:
        """These users' rows were just read, and may have had facts that have expired."""
        self._purged.outdated |= bool(self._data.purged.values[users].any())

    def is_busy(self, users: Indices) -> Array:
        """For each of these users of the held shards, whether work is due that `wait` waits for."""
        self._find_holders()
        listed = users.tolist()
        busy = self.lists[Kind.USERS].unread.values[users] | self._data.purged.values[users]
        for queue in (self.changed, self._neighbourhoods, self._repairs[Kind.USERS]):
            busy |= np.fromiter(map(queue.waiting.__contains__, listed), np.bool_, len(users))
        return busy

    def note_evicted(self, users: Indices) -> None:
        for queue in (self.changed, self._neighbourhoods, self._repairs[Kind.USERS], self._unpropagated):
            queue.remove(users)
        self.has_cold_users = True

    def end_cold_sweep(self) -> None:
        self.cold_sweep.end()
        self._advance(1)  # So that the new counts are stored, and unused items expire.

    @property
    def has_spare_time(self) -> bool:
        """Whether the users in memory have been served."""
        waiting = self.changed.waiting or self._neighbourhoods.ready_at <= self._clock()
        return not waiting and self._purged.ready_at == inf

    @property
    def unhurried(self) -> bool:
        """Whether background work may take all the time."""
        return self._hurried(self._deferred[0], self._clock())

    def note_barriers(self, lists: int, idle: int) -> None:
        """Take the counts of calls of `wait`, once all that the feeds and inboxes held then is noted."""
        if self.barriers.note(lists) | self.idle_barriers.note(idle):
            self.popular.outdated = True
            self._advance_barriers()

    def note_expiry(self, began: float, done: bool) -> None:
        """Expiry has run since `began`, and its changes are noted; or else it has to wait."""
        self.expiry.take(1)
        self.expiry.outdated = not done
        self.expiry.budget.spend_since(began)
        self._purged.outdated |= done

    def plan(self, load: Load) -> Iterator[Job]:
        """The jobs for this batch's commit. Each must be done before the next is asked for."""
        if load.events:
            self._last_event_at = self._clock()
        yield from self._plan_changed(load)
        if source := self._urgent.next(self._clock()):
            yield from self._jobs(source, max(SLICE, load.events // EVENTS_AN_URGENT_LIST))
        yield from self._plan_deferred(load)
        self._advance_barriers()

    def done(self, job: Job, published: JobLists = ()) -> None:
        lists, keys = self.lists[job.kind], positions(job.keys)
        if job.task == Task.READ_BACK:
            self._check(job.kind, job.keys, published)
        elif job.task == Task.REWRITE:
            self.changed.add(keys)
        elif job.task in (Task.REFRESH, Task.REPAIR):
            for contents, found in zip(lists.contents, published, strict=True):
                contents.record(keys, [ids or () for ids in found])
            lists.unread.values[keys] = False
            self._repairs[job.kind].remove(keys)
        if job.task == Task.REFRESH:
            lists.refreshed.values[keys] = self.tick
            if job.kind == Kind.USERS:
                self._influence.values[keys] = 0

    def caught_up(self, users: Indices) -> Indices:
        """Those of the users who have no event that their list is behind."""
        return indices([user for user in users.tolist() if user not in self.changed.waiting])

    @property
    def idle(self) -> bool:
        """Whether every list is fresh, and everything is stored."""
        busy = self.changed.waiting or self.cold_due or self.cold_sweep.pending
        return not busy and all(p.ready_at == inf for p in (*self._deferred, self._urgent))

    def committed(self, load: Load) -> float:
        """Return the seconds until there is work again, if no event comes."""
        if self._unpaid:  # A slice's share of the time must cover its commit too.
            (budget, began), self._unpaid = self._unpaid, None
            budget.spend_since(began)
        now = self._clock()
        if load.behind:
            return REST_WHILE_BEHIND
        if self.changed.waiting or (self._polishing and self._may_polish(now)):
            return 0.0
        times = [
            max(p.ready_at, -inf if self._hurried(p, now) else p.budget.ready_at) for p in self._deferred
        ]
        return max(min(self._urgent.ready_at, *times) - now, 0.0)

    def _plan_changed(self, load: Load) -> Iterator[Job]:
        newest, self._newest = self._newest if load.live else _NONE, _NONE
        users, count = self.changed.remove(newest), SLICE
        if load.behind:
            count = load.events // EVENTS_A_LIST + 1
        elif len(newest) and len(self.changed.waiting) > LONG_QUEUE:
            count = SHORT_SLICE
        elif self._clock() > self._last_event_at + QUIET:
            count = LONG_SLICE  # What a backlog has left is cleared in fewer commits.
        if self.changed.waiting:
            users = np.concatenate([users, self.changed.take(count)])
        if len(users := users[self.lists[Kind.USERS].mine(positions(users))]):
            yield Job(Task.REFRESH, Kind.USERS, users)
            self._neighbourhoods.add(users)

    def _plan_deferred(self, load: Load) -> Iterator[Job]:
        now = self._clock()
        free = not (load.events or load.behind or self.changed.waiting or self._urgent.ready_at <= now)
        for priority in self._deferred:
            hurried = free and self._hurried(priority, now)
            allowed = hurried or now >= priority.budget.ready_at + (0 if free else OVERDUE)
            if allowed and (source := priority.next(now)):
                yield from self._jobs(source, SLICE if hurried else SHORT_SLICE)
                self._unpaid = priority.budget, now
                return
        if free and self._may_polish(now):
            polished, self._polishing = self._polishing, self._engine.polish()
            if polished and not self._polishing:
                self._advance(1)  # What the models have improved is to be stored, and to reach the lists.

    def _may_polish(self, now: float) -> bool:
        return now > self._last_event_at + QUIET and not self.cold_due

    def _hurried(self, priority: _Priority, now: float) -> bool:
        """Whether this work may exceed its share of the time."""
        awaited = self.idle_barriers.waiting or (self.barriers.waiting and priority is self._deferred[0])
        return bool(awaited) or now > self._last_event_at + QUIET

    def _jobs(self, source: _Source, count: int) -> list[Job]:
        keys, lists = source.queue.take(count * source.cheaper), self.lists[source.kind]
        first = source.tasks[0]
        if first == Task.PROPAGATE:
            self._propagate(keys)
            return []
        if first == Task.FIND_HOLDERS:
            self._find_holders()
            return []
        # A key may have been forgotten, given to another worker or refreshed while it waited.
        keys = keys[: int(self._held[0])] if first == Task.POPULAR else keys[lists.mine(keys)]
        if first == Task.REFRESH:
            if source.kind == Kind.USERS:
                self._influence.values[keys] = 0
                keys = self.caught_up(keys)
            keys = keys[lists.refreshed.values[keys] < self.tick]
        elif first == Task.READ_BACK:
            keys = keys[lists.unread.values[keys]]
        elif first == Task.SAVE_PROFILES:
            keys = keys[lists.table.dirty.values[keys]]
        return [Job(task, source.kind, keys) for task in source.tasks if len(keys)]

    def _advance(self, ticks: int) -> None:
        self.tick += ticks
        _outdate(*self._after_any_change)

    def _advance_barriers(self) -> None:
        if not self.cold_due:
            self.barriers.advance()
            self.idle_barriers.advance()

    def _propagate(self, users: Indices) -> None:
        """Similarity is nearly symmetric, so a user votes in the lists of those who vote in theirs."""
        others, shares = affected_by(self._engine, users)
        np.add.at(self._influence.values, others, shares)
        self._affected.outdated = True

    def _note_described(self, items: Indices) -> None:
        descriptions = self._data.item_descriptions
        hidden = descriptions.hidden.values[items]
        if (self._was_hidden.values[items] & ~hidden & descriptions.given.values[items]).any():
            # An item that is shown again may belong in any list.
            for lists in self.lists.values():
                lists.refreshed.values[: len(lists.table)] = LONG_AGO
        self._was_hidden.values[items] = hidden
        for contents in (*self.lists[Kind.USERS].contents, *self.lists[Kind.ITEMS].contents):
            contents.withdrawn.update(items[hidden].tolist())
        self._described.update(items.tolist())
        _outdate(self._search, self._purged)
        self.cold_sweep.outdated |= self.has_cold_users and bool(hidden.any() or self._engine.settings.lists)

    def _withdraw_described(self) -> None:
        """Items that were described may have lost a tag, or may no longer pass a named list's filter."""
        items, ids = indices(list(self._described)), self._data.items.ids
        self._described.clear()
        self.lists[Kind.TAGS].contents[0].withdrawn.update(items.tolist())
        named = self.lists[Kind.USERS].contents[1:]
        for contents, query in zip(named, self._engine.settings.named_queries.values(), strict=True):
            contents.withdrawn.update(items[~passing(self._engine, query, items)].tolist())
            if query.among and not {ids[item] for item in items.tolist()}.isdisjoint(query.among):
                contents.withdrawn.add(-1)  # Such a list may hold the item from when it was unknown.

    def _find_holders(self) -> None:
        if self._described:
            self._withdraw_described()
        for kind, lists in self.lists.items():
            for contents in lists.contents:
                self._repairs[kind].add(lists.most_active_first(contents.holders()))
        size = len(self._data.users)
        neighbours = self._engine.predictors.neighbours.previous.values[:size]
        lost_a_neighbour = take_holders(neighbours, self._forgotten, size)
        self._neighbourhoods.add(self.lists[Kind.USERS].most_active_first(lost_a_neighbour))
        self._influence.values[lost_a_neighbour] += AFFECTED
        self._affected.outdated |= len(lost_a_neighbour) > 0

    def _check(self, kind: Kind, keys: Indices, read: JobLists) -> None:
        """Remember the lists that were read back, and queue those that cannot stay as they are."""
        lists, hidden = self.lists[kind], self._data.item_descriptions.hidden.values
        wrong, absent = np.zeros((2, len(keys)), np.bool_)
        for contents, found in zip(lists.contents, read, strict=True):
            held = contents.record(keys, [ids or () for ids in found])
            wrong |= ((held >= 0) & ~hidden[held]).sum(axis=1) != [len(ids or ()) for ids in found]
            absent |= np.array([ids is None for ids in found])
        lists.unread.values[keys] = False
        lists.refreshed.values[keys[absent]] = LONG_AGO
        _outdate(*self._stale)
        # An item's or a tag's first list is background work in any case.
        self._repairs[kind].add(self.caught_up(keys[wrong | absent]) if kind == Kind.USERS else keys[wrong])

    def _published_lists(self) -> dict[Kind, PublishedLists]:
        data, settings, tags = self._data, self._engine.settings, self._data.item_descriptions.tag_table
        named = {
            f"list {name}": query.k or len(query.among or ()) or settings.k
            for name, query in settings.named_queries.items()
        }

        def in_my_shards(kind: Kind, keys: Indices | slice) -> Array:
            return self._held[positions(self._shard_columns[kind].values[keys])]

        def carried_if_mine(keys: Indices | slice) -> Array:
            """The tags' lists are shard 0's, as a stranger's are."""
            return (tags.columns["carriers"].values[keys] > 0) & self._held[0]

        def lists(table: Table, mine: Mine, silence: int, more: dict[str, int]) -> PublishedLists:
            lengths = {"own list": settings.k} | more
            return PublishedLists(
                table, mine, [Contents(table, data.items, *n) for n in lengths.items()], silence
            )

        return {
            Kind.USERS: lists(data.users, partial(in_my_shards, Kind.USERS), USER_SILENCE, named),
            Kind.ITEMS: lists(data.items, partial(in_my_shards, Kind.ITEMS), ITEM_SILENCE, {}),
            Kind.TAGS: lists(tags, carried_if_mine, ITEM_SILENCE, {}),
        }

    def _make_queues(self) -> None:
        clock, data = self._clock, self._data
        users, items, tags = self.lists.values()

        def by(priorities: Callable[[], Array], pause: float, share: float = SURVEY_SHARE) -> PriorityQueue:
            return PriorityQueue(priorities, clock, TimeBudget(clock, share, pause))

        def flagged(lists: PublishedLists, column: Column, pause: float) -> PriorityQueue:
            return by(lambda: lists.if_mine(column.values), pause, SHARE / 5)

        def stale(lists: PublishedLists, pause: float) -> PriorityQueue:
            return by(lambda: lists.staleness(self.tick), pause)

        def unsaved_users() -> Array:
            """A partial user is saved with their refresh, which has to read their row in any case."""
            return users.if_mine(data.users.dirty.values) & ~data.partial.values[: len(data.users)]

        def influence() -> Array:
            shares = users.if_mine(self._influence.values)
            return shares * (shares >= AFFECTED)

        self.changed = FifoQueue(clock)
        self._neighbourhoods, self._unpropagated = FifoQueue(clock, LINGER), FifoQueue(clock, LINGER)
        self._repairs = {kind: FifoQueue(clock) for kind in Kind}
        self.unread = [flagged(lists, lists.unread, 0.0) for lists in (users, items, tags)]
        self._purged = flagged(users, data.purged, 0.1)
        self.unsaved = [by(unsaved_users, 5.0, SHARE / 5), flagged(items, data.items.dirty, 5.0)]
        self._affected = by(influence, 0.02)
        self._stale = [stale(users, 0.1), stale(items, 0.5), stale(tags, 1.0)]
        self._search = chore(clock, TimeBudget(clock, SHARE, 0.02))
        self.popular = chore(clock, TimeBudget(clock, SHARE, 0.1))
        self.expiry = chore(clock, TimeBudget(clock, SHARE / 5, 5.0))
        self._after_any_change = *self.unsaved, *self._stale, self.popular, self.expiry

        refresh, with_neighbourhoods = (Task.REFRESH,), (Task.REFRESH, Task.NEIGHBOURHOODS)
        self._urgent = _Priority(
            TimeBudget(clock, 1),
            _Source(self._search, Kind.USERS, (Task.FIND_HOLDERS,)),
            *(_Source(queue, kind, (Task.REPAIR,)) for kind, queue in self._repairs.items()),
            *(_Source(q, kind, (Task.READ_BACK,), 10) for kind, q in zip(Kind, self.unread, strict=True)),
            _Source(self._purged, Kind.USERS, (Task.REWRITE,), 10),
            _Source(self.unsaved[0], Kind.USERS, (Task.SAVE_PROFILES,), 20),
            _Source(self.unsaved[1], Kind.ITEMS, (Task.SAVE_PROFILES,), 20),
        )
        self._deferred = (
            _Priority(
                TimeBudget(clock, SHARE),
                _Source(self._neighbourhoods, Kind.USERS, (Task.NEIGHBOURHOODS,), 6),
                _Source(self.popular, Kind.USERS, (Task.POPULAR,)),
            ),
            _Priority(
                TimeBudget(clock, SHARE),
                _Source(self._unpropagated, Kind.USERS, (Task.PROPAGATE,), 8),
                _Source(self._affected, Kind.USERS, with_neighbourhoods),
                _Source(self._stale[0], Kind.USERS, with_neighbourhoods),
                _Source(self._stale[1], Kind.ITEMS, refresh, 2),
                _Source(self._stale[2], Kind.TAGS, refresh),
            ),
        )
        stages: list[Sequence[Queue]] = [
            [self.cold_sweep],
            [self.expiry],
            [self._search, *self.unread, self._purged],
            [self.changed, *self._repairs.values()],
            [self._neighbourhoods, *self.unsaved, self.popular],
        ]
        self.barriers = BarrierTracker(*stages)
        self.idle_barriers = BarrierTracker(*stages, [self._unpropagated], [self._affected, *self._stale])


def _outdate(*queues: PriorityQueue) -> None:
    for queue in queues:
        queue.outdated = True
