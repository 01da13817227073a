"""A worker's work for as long as it holds one set of partitions. `process_batch` owns the order of writes."""

import time
from collections import deque
from typing import NamedTuple

from freshrec.settings import Settings
from freshrec_workers.data.arrays import Indices
from freshrec_workers.data.budget import TimeBudget
from freshrec_workers.engine.applied import Applied
from freshrec_workers.engine.intake import Intake
from freshrec_workers.engine.state import Shards
from freshrec_workers.service.buffer import Fetch
from freshrec_workers.service.cold_users import ColdUsers
from freshrec_workers.service.counts import Counts
from freshrec_workers.service.decoder import Decoder
from freshrec_workers.service.following import ItemFactorSync, catch_up, changes_of
from freshrec_workers.service.lag import LagCheck
from freshrec_workers.service.meter import Meter
from freshrec_workers.service.publisher import Publisher
from freshrec_workers.service.scheduling.scheduler import RefreshScheduler
from freshrec_workers.service.scheduling.work import Job, JobLists, Kind, Load, Task
from freshrec_workers.service.shard_states import ShardStates
from freshrec_workers.service.takeover import take_over
from freshrec_workers.store import inbox
from freshrec_workers.store.cluster_lease import take_shards
from freshrec_workers.store.commit import Commit
from freshrec_workers.store.layout import EventBatch, Reject
from freshrec_workers.store.loading import load_erasures
from freshrec_workers.store.offsets import note_read
from freshrec_workers.store.rejects import record_rejects
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import Progress
from freshrec_workers.store.user_cache import UserCache
from freshrec_workers.store.writing import Writer

# Apps' reads wait while Redis writes a commit, and that time goes by the users in it.
_USERS_A_COMMIT, _LARGEST_BATCH = 4000, 48_000


class _Unlisted(NamedTuple):
    """A batch whose users' lists are not all out."""

    mark: float
    sent: float
    events: int


class BatchProcessor:
    def __init__(
        self,
        settings: Settings,
        replica: Replica,
        scheduler: RefreshScheduler,
        counts: Counts,
        partitions: set[int],
        meter: Meter,
        lag: LagCheck,
    ) -> None:
        self._replica, self._scheduler, self._meter, self._lag = replica, scheduler, meter, lag
        self._store = store = replica.store
        self.lease = lease = take_shards(store, partitions)
        catch_up(replica, scheduler, store.progress())
        self._decoder = Decoder(settings.fields, settings.scale, settings.event_types)
        self._writer = writer = Writer(replica, lease)
        self._cache, self._counts = UserCache(replica), counts
        shards = Shards(replica.shard_of, lease.shards, lease.atomic)
        self._intake = Intake(replica.engine, load_erasures(store), writer.state, shards, self._cache)
        take_over(replica, lease, writer, scheduler)
        self._states = ShardStates(replica, lease, writer, scheduler, counts, meter.name)
        self._publisher = Publisher(replica, writer, lease.shards, self._states.obsolete_names)
        self._cold = ColdUsers(self._cache, replica, counts, scheduler, lease, writer, self._publisher)
        self._factor_sync = ItemFactorSync(replica, lease.shards)
        self._popular_check = TimeBudget(time.monotonic, share=0.01, pause=2.0)
        self._holds_tags = 0 in lease.shards
        if self._holds_tags:
            replica.engine.dropped_tags.update(writer.published_tags())
        self._unlisted: deque[_Unlisted] = deque()
        self._forwards = self._inboxes_full = False
        self.batch_size = _USERS_A_COMMIT

    @property
    def takes_records(self) -> bool:
        return not (self._forwards and self._inboxes_full)

    def process_batch(self, fetches: list[Fetch], backlog: int, progress: Progress | None) -> float:
        """Do one round of work, and return the seconds that the next may wait.

        Nothing is written before step 5, and everything in it. After a crash, the next holder finds
        state, lists and offsets of one instant, and reads on from there.
        """
        commit, rejects, scheduler = Commit(), list[Reject](), self._scheduler

        # 1. Decode the records, and collect those that other workers sent here.
        batches = self._follow(commit, progress) if progress else []
        batches += [self._decode(commit, fetch, rejects) for fetch in fetches]

        # 2. Apply the events.
        load = Load(self._apply(commit, batches, backlog, rejects) if batches else 0, backlog)
        if rejects:
            record_rejects(self._store, commit, rejects)
        if progress:
            scheduler.note_barriers(progress.barrier, progress.idle_barrier)
            self._expire(commit, progress, load)
        self._drop_tags(commit)
        self._cold.step(commit, load)

        # 3. Plan, and 4. rank.
        for job in scheduler.plan(load):
            scheduler.done(job, self._run(commit, job))
        self._states.update(commit)

        # 5. Commit it all at once, if the shards are still this worker's.
        read = self.lease.send(commit)

        self._measure(fetches, load, len(rejects), read)
        rest = scheduler.committed(load)
        self._cold.make_room()
        return rest if load.behind else min(rest, self._cold.rest())

    def _follow(self, commit: Commit, progress: Progress) -> list[EventBatch]:
        """Catch up with the other workers, and return what the inboxes hold."""
        self._factor_sync.wanted |= catch_up(self._replica, self._scheduler, progress)
        self._factor_sync.step(progress)
        if self._popular_check.ready:
            began = time.monotonic()
            self._scheduler.popular.outdated |= not self._publisher.popular_is_intact()
            self._popular_check.spend_since(began)
        self._inboxes_full = max(progress.inboxes) > inbox.FULL
        self.lease.note_collected(progress)
        waiting = [(shard, progress.inboxes[shard]) for shard in self.lease.shards if progress.inboxes[shard]]
        return [
            batch for shard, count in waiting for batch in inbox.collect(self._store, commit, shard, count)
        ]

    def _decode(self, commit: Commit, fetch: Fetch, rejects: list[Reject]) -> EventBatch:
        """Misrouted events go to their shards' inboxes. Return the others."""
        state = self.lease.states[fetch.partition]
        batch, invalid = self._decoder.decode(fetch.partition, fetch.records)
        rejects += [reject for reject in invalid if reject.offset >= state.read_to]
        batch.read_to = state.read_to
        state.offset, state.read_to = fetch.end, max(fetch.end, state.read_to)
        note_read(state, fetch.records)
        if self._decoder.ignored:
            state.ignored_fields = list(self._decoder.ignored)
        staying = inbox.forward_strays(self._replica, commit, batch)
        self._forwards |= staying is not batch
        return staying

    def _apply(self, commit: Commit, batches: list[EventBatch], backlog: int, rejects: list[Reject]) -> int:
        """Return the number of events."""
        events = [event for batch in batches for event in batch.events]
        messages = [message for batch in batches for message in batch.messages]
        if not (events or messages):
            return 0
        applied = self._intake.apply(events, backlog, messages)
        users = self._store_changes(commit, applied)
        self._forwards |= bool(applied.messages)
        if backlog and events:
            self.batch_size = min(_USERS_A_COMMIT * len(events) // max(len(users), 1) + 1, _LARGEST_BATCH)
        commit.reads = self._meter.applied(self._replica, applied)
        if refused := {id(event): reason for event, reason in applied.refused}:
            rejects += [
                Reject(refused[id(event)], batch.partition, offset, time.time())
                for batch in batches
                for offset, event in zip(batch.offsets, batch.events, strict=True)
                if id(event) in refused and offset >= batch.read_to
            ]
        return len(events)

    def _expire(self, commit: Commit, progress: Progress, load: Load) -> None:
        """Forget what is past its retention, if that is due and no shard is behind."""
        scheduler, began = self._scheduler, time.monotonic()
        if began < scheduler.expiry.ready_at:
            return
        caught_up = False if load.behind else self._lag.caught_up(self._store, progress)
        if caught_up:
            applied = self._intake.expire(self._counts.cold_items.values)
            if applied.forgotten or applied.forgotten_items:
                self._store_changes(commit, applied)
            else:
                self._writer.write(commit, applied)
            if applied.more_to_expire:
                return
        if caught_up is not None:
            scheduler.note_expiry(began, done=caught_up)

    def _store_changes(self, commit: Commit, applied: Applied) -> Indices:
        """Return the users who changed. They stay due in Redis until their lists and models are stored."""
        self._writer.write(commit, applied)
        if applied.forgotten or applied.forgotten_items:
            self._publisher.drop_forgotten(commit, applied)
        self._scheduler.note(changes := changes_of(applied))
        self._writer.note_due(commit, changes.users, due=True)
        return changes.users

    def _drop_tags(self, commit: Commit) -> None:
        if dropped := self._replica.engine.dropped_tags:
            if self._holds_tags:
                self._publisher.drop_tags(commit, dropped)
            dropped.clear()

    def _run(self, commit: Commit, job: Job) -> JobLists:
        (task, kind, keys), writer, publisher = job, self._writer, self._publisher
        if (
            not self._replica.has_everyone
            and kind == Kind.USERS
            and task not in (Task.READ_BACK, Task.POPULAR)
        ):
            self._cache.complete(keys)
            self._scheduler.note_purged(keys)
        if task in (Task.REFRESH, Task.REPAIR):
            self._meter.refreshes += len(keys) if kind == Kind.USERS else 0
            return publisher.publish(commit, kind, keys)
        if task == Task.READ_BACK:
            return publisher.read_back(commit, kind, keys)
        if task == Task.POPULAR:
            publisher.popular(commit)
        elif task == Task.SAVE_PROFILES:
            (writer.save_users if kind == Kind.USERS else writer.save_items)(commit, keys)
        elif task == Task.REWRITE:
            writer.rewrite(commit, keys)
            writer.note_due(commit, keys, due=True)
            if (emptied := self._intake.forget_empty(keys, Applied())).forgotten:
                self._store_changes(commit, emptied)
        elif task == Task.NEIGHBOURHOODS:
            writer.save_neighbours(commit, keys, *self._replica.engine.predictors.neighbours.refresh(keys))
            if len(unsaved := keys[self._replica.data.users.dirty.values[keys]]):
                writer.save_users(commit, unsaved)
            writer.note_due(commit, served := self._scheduler.caught_up(keys), due=False)
            self._cold.note_served(served)
        return ()

    def _measure(self, fetches: list[Fetch], load: Load, rejects: int, read: list[bytes | None]) -> None:
        meter, changed = self._meter, self._scheduler.changed
        meter.committed(self._replica, load.events, rejects, read)
        meter.due, meter.due_since = len(changed.waiting), changed.since if changed.waiting else None
        sent = min((fetch.records[0].timestamp for fetch in fetches if fetch.records), default=0) / 1000
        if sent and load.events and load.live:
            meter.listed(time.time() - sent, load.events)
        elif sent and load.events:
            self._unlisted.append(_Unlisted(changed.mark(), sent, load.events))
        while self._unlisted and changed.passed(self._unlisted[0].mark):
            batch = self._unlisted.popleft()
            meter.listed(time.time() - batch.sent, batch.events)
