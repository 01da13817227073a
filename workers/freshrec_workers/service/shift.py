"""A worker's work for as long as it holds one set of partitions. `turn` owns the order of writes."""

import time
from collections import deque
from dataclasses import dataclass

import numpy as np

from freshrec.settings import Settings
from freshrec_workers.data.arrays import Indices, indices
from freshrec_workers.engine.applied import Applied
from freshrec_workers.engine.due import Due
from freshrec_workers.engine.intake import Intake
from freshrec_workers.engine.state import Shards
from freshrec_workers.service.bookkeeping import Bookkeeping
from freshrec_workers.service.buffer import Fetch
from freshrec_workers.service.decoder import Decoder
from freshrec_workers.service.meter import Meter
from freshrec_workers.service.refresher import Refresher
from freshrec_workers.service.takeover import take_over
from freshrec_workers.store import inbox
from freshrec_workers.store.adoption import Adoption
from freshrec_workers.store.commit import Commit, ShardLease
from freshrec_workers.store.feed import Followed, follow
from freshrec_workers.store.layout import EventBatch, Reject
from freshrec_workers.store.loading import load_erasures
from freshrec_workers.store.rejects import record_rejects
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import Progress
from freshrec_workers.store.writing import Writer

# The users of a batch this small get their lists in the commit that stores their events.
_SMALL_BATCH = 100
# Apps' reads wait while Redis writes a commit, and that time goes by the users in it.
_USERS_A_COMMIT, _LARGEST_BATCH = 4000, 48_000
_OWN_A_TURN = 48
_BEHIND_EVENTS = 8  # More in one turn mean that the worker has no time to spare.
_REGROUPED_A_TURN, _LULL = 32, 0.01  # Fewer are not worth a commit of their own while events flow.
_LONG_QUEUE = 1000  # Live events go ahead of so many due users. Fewer are live ones too, who met a stall.
_FEW_EVENTS = 2  # More in one turn mean that they come faster than turns do.
_EVENTS_A_REFRESH = 1000  # In a backlog, where a list would be outdated again at once.
_STARVING = 0.05


@dataclass(slots=True)
class _Unlisted:
    """A batch whose users' lists are not all out."""

    tick: int
    sent: float
    events: int


class Shift:
    def __init__(
        self, settings: Settings, replica: Replica, due: Due, partitions: set[int], meter: Meter
    ) -> None:
        self.replica, self.due, self._meter, self._store = replica, due, meter, replica.store
        self.holding = holding = ShardLease(replica.store, partitions)
        self._decoder = Decoder(settings.fields, settings.scale, settings.event_types)
        self._writer = Writer(replica, holding)
        self._refresher = Refresher(replica, due, self._writer)
        self._adoption = Adoption(replica, due.items.mine)
        self._held = np.isin(np.arange(replica.store.meta.shards + 1), holding.shards)  # The last is for -1.
        self._unlisted: deque[_Unlisted] = deque()
        self._placed_items = len(replica.data.items)
        self.batch_size = _USERS_A_COMMIT
        self._forwards = self._inboxes_full = self._behind = False
        self._take_in(follow(replica, replica.store.progress()))
        erasures = load_erasures(replica.store)
        self._intake = Intake(replica.engine, erasures, shards=Shards(replica.shard_of, holding.shards))
        take_over(replica, holding, due, self._refresher.sweep, meter.name)
        self._books = Bookkeeping(replica, holding, due, self._writer, self._refresher)

    @property
    def takes_records(self) -> bool:
        return not (self._forwards and self._inboxes_full)

    def turn(self, fetches: list[Fetch], backlog: int, progress: Progress | None) -> float:
        """Do one round of work, and return how long the next may wait.

        Nothing is written before step 5, and everything in it. After a crash, the next holder finds
        state, lists and offsets of one instant, and reads on from there.
        """
        commit = Commit()
        parcels: list[EventBatch] = []
        rejects: list[Reject] = []
        refreshes = self._refresher.publisher.refreshes

        # 1. Catch up with the other workers, and collect what they sent here.
        if progress:
            self._take_in(follow(self.replica, progress))
            self._adoption.step(progress)
            self._inboxes_full = max(progress.inboxes) > inbox.FULL
            for shard in self.holding.shards:
                if progress.inboxes[shard]:
                    parcels += inbox.collect(self._store, commit, shard, progress.inboxes[shard])

        # 2. Decode the records, and send those of other shards on.
        for fetch in fetches:
            parcels.append(self._decode(commit, fetch, rejects))

        # 3. Apply the events.
        events = [event for parcel in parcels for event in parcel.events]
        users = self._apply(commit, events, parcels, backlog, rejects) if events else None
        if rejects:
            record_rejects(self._store, commit, rejects)
        if progress:
            self._books.note_barriers(progress)

        # 4. Refresh lists.
        sent = min((fetch.records[0].timestamp for fetch in fetches if fetch.records), default=0) / 1000
        listed, worked = self._refresh(commit, users, len(events), backlog)
        if sent and events:
            (self._unlisted.appendleft if listed else self._unlisted.append)(
                _Unlisted(0 if listed else self.due.tick, sent, len(events))
            )
        self._books.update(commit)

        # 5. Write it all at once, if the shards are still this worker's.
        read = self.holding.send(commit)

        self._meter.committed(
            len(events), len(rejects), self._refresher.publisher.refreshes - refreshes, read
        )
        while self._unlisted and self.due.own.settled(self._unlisted[0].tick):
            batch = self._unlisted.popleft()
            self._meter.listed(time.time() - batch.sent, batch.events)
        return self._rest(worked, backlog)

    def _decode(self, commit: Commit, fetch: Fetch, rejects: list[Reject]) -> EventBatch:
        state = self.holding.states[fetch.partition]
        parcel, invalid = self._decoder.decode(fetch.partition, fetch.records)
        rejects += [reject for reject in invalid if reject.offset >= state.read_to]
        parcel.read_to = state.read_to
        state.offset, state.read_to = fetch.end, max(fetch.end, state.read_to)
        if self._decoder.ignored:
            state.ignored_fields = list(self._decoder.ignored)
        staying = inbox.forward_strays(self.replica, commit, parcel)
        self._forwards |= staying is not parcel
        return staying

    def _apply(
        self, commit: Commit, events: list, parcels: list[EventBatch], backlog: int, rejects: list[Reject]
    ) -> Indices:
        """Return the users who changed."""
        applied = self._intake.apply(events, backlog)
        users, items = _touched(applied)
        if backlog:
            self.batch_size = min(_USERS_A_COMMIT * len(events) // max(len(users), 1), _LARGEST_BATCH)
        self._writer.write(commit, applied, users, items)
        self._note(applied, users, items)
        self._writer.save_items(commit, items[self.due.items.mine.values[items]])
        commit.reads = self._meter.lists_to_score(self.replica, applied)
        if refused := {id(event): reason for event, reason in applied.refused}:
            rejects += [
                Reject(refused[id(event)], parcel.partition, offset, time.time())
                for parcel in parcels
                for offset, event in zip(parcel.offsets, parcel.events, strict=True)
                if id(event) in refused and offset >= parcel.read_to
            ]
        self._refresher.last_event_at, self._behind = time.monotonic(), len(events) > _BEHIND_EVENTS
        return users

    def _take_in(self, followed: Followed | None) -> None:
        if followed:
            self._note(followed, *_touched(followed))
            self._adoption.wanted = True

    def _note(self, changed: Applied | Followed, users: Indices, items: Indices) -> None:
        """Queue what a change makes due, whichever worker made it."""
        replica, due = self.replica, self.due
        due.users.mine.values[users] = self._held[replica.user_shards.values[users]]
        if self._placed_items < len(replica.data.items):
            replica.place_items()
            new = slice(self._placed_items, len(replica.data.items))
            due.items.mine.values[new], self._placed_items = (
                self._held[replica.item_shards.values[new]],
                new.stop,
            )
        replica.data.items.dirty.values[items] = True
        due.changed(users, items, len(changed.facts) + 1)
        if changed.described_items:
            due.tags.mine.values[: len(replica.data.item_descriptions.tag_table)] = due.holds_globals
            self._refresher.sweep.note(changed.described_items)
        if changed.forgotten:
            due.forget(list(changed.forgotten))

    def _refresh(self, commit: Commit, users: Indices | None, events: int, backlog: int) -> tuple[bool, bool]:
        """Say whether the batch's lists are all in the commit, and whether there was other work."""
        due, refresher = self.due, self._refresher
        listed = users is not None and events <= _SMALL_BATCH and backlog < _SMALL_BATCH
        busy = events > _FEW_EVENTS
        if not refresher.sweep.clean:
            refresher.sweep.step(commit)
        if users is not None and listed:
            refresher.own(commit, due.own.remove(users.tolist()), busy)
        elif users is not None:
            self._writer.note_due(commit, users, due=True)
        if due.own.waiting:
            count = 4 if listed and len(due.own.waiting) > _LONG_QUEUE else _OWN_A_TURN
            if backlog >= _SMALL_BATCH:
                count = events // _EVENTS_A_REFRESH + 1
            refresher.own(commit, due.own.take(count), busy)
        free = not (events or backlog or due.own.waiting) and refresher.sweep.clean
        if free and self._may_regroup():
            refresher.regroup(commit, due.regrouping.take(_REGROUPED_A_TURN))
        if free or time.monotonic() > refresher.next_slice_at + _STARVING:
            return listed, refresher.background(commit, self._books.hurry and free)
        return listed, True

    def _may_regroup(self) -> bool:
        waiting = len(self.due.regrouping.waiting)
        if time.monotonic() > self._refresher.last_event_at + _LULL:
            return waiting > 0
        return waiting >= _REGROUPED_A_TURN and not self._behind

    def _rest(self, worked: bool, backlog: int) -> float:
        if backlog >= _SMALL_BATCH:
            return 0.02  # The next fetch ends the wait sooner.
        if self.due.own.waiting or not self._refresher.sweep.clean or self._books.hurry:
            return 0.0
        if self.due.regrouping.waiting and not backlog:
            return 0.0 if self._may_regroup() else _LULL
        return max(self._refresher.next_slice_at - time.monotonic(), 0.0) if worked else np.inf


def _touched(changed: Applied | Followed) -> tuple[Indices, Indices]:
    """The users and the items that changed, each once."""
    facts = changed.facts
    users = {*facts["user"].tolist(), *changed.described_users}
    return indices(list(users)), indices(list({*facts["item"].tolist(), *changed.described_items}))
