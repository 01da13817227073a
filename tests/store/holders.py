"""Holders of shards that store events as workers do, but in this process, with no Kafka and no lists."""

import numpy as np

from freshrec.events import to_event
from freshrec.topic import TopicInfo
from freshrec_workers.data.arrays import indices
from freshrec_workers.engine.intake import Intake
from freshrec_workers.engine.state import Shards
from freshrec_workers.store import feed, inbox
from freshrec_workers.store.cluster_lease import take_shards
from freshrec_workers.store.commit import Commit
from freshrec_workers.store.layout import EventBatch
from freshrec_workers.store.loading import load, load_erasures
from freshrec_workers.store.maintenance import open_for_worker
from freshrec_workers.store.writing import Writer

TOPIC = TopicInfo("id", 4)


class Holder:
    def __init__(self, redis, settings, shards):
        self.store = store = open_for_worker(redis, settings, TOPIC, lambda seconds: False, lambda: [0] * 4)
        self.replica, self.lease = load(store, settings), take_shards(store, shards)
        self.writer, self.data = Writer(self.replica, self.lease), self.replica.data
        held = Shards(self.replica.shard_of, self.lease.shards, self.lease.atomic)
        self.intake = Intake(self.replica.engine, load_erasures(store), self.writer.state, held)
        if store.meta.rebuilds:
            commit, shards = Commit(), self.replica.user_shards.values[: len(self.data.users)]
            self.writer.save_users(commit, indices(np.flatnonzero(np.isin(shards, self.lease.shards))))
            self.lease.send(commit)

    def step(self, events=(), expire=False):
        """Commit once, and say whether there was anything to do."""
        progress, commit = self.store.progress(), Commit()
        followed = feed.follow(self.replica, progress)
        self.lease.note_collected(progress)
        waiting = [(shard, count) for shard in self.lease.shards if (count := progress.inboxes[shard])]
        batches = [batch for each in waiting for batch in inbox.collect(self.store, commit, *each)]
        arrived = EventBatch(self.lease.shards[0], [0] * len(events), list(map(to_event, events)))
        batches.append(inbox.forward_strays(self.replica, commit, arrived))
        messages = [message for batch in batches for message in batch.messages]
        applied = self.intake.apply([event for batch in batches for event in batch.events], 0, messages)
        self.writer.write(commit, applied)
        self.writer.save_users(commit, np.unique(indices([*applied.facts["user"], *applied.described_users])))
        if expire:
            self.writer.write(commit, self.intake.expire())
        purged = indices(np.flatnonzero(self.data.purged.values[: len(self.data.users)]))
        self.writer.rewrite(
            commit, purged[np.isin(self.replica.user_shards.values[purged], self.lease.shards)]
        )
        self.lease.send(commit)
        return bool(followed or commit.sent)


class Holders:
    """Two of them, which share a store's shards."""

    def __init__(self, redis, settings):
        self.redis, self.settings = redis, settings
        self.restart()

    def restart(self):
        first = Holder(self.redis, self.settings, [0])
        self.store = first.store
        self.all = [first, Holder(self.redis, self.settings, range(1, self.store.meta.shards))]

    def send(self, events, batch=40):
        for start in range(0, len(events), batch):
            self.all[start // batch % 2].step(events[start : start + batch])
        self.settle()

    def settle(self):
        for expire in (False, True):
            while sum(holder.step(expire=expire) for holder in self.all):
                pass
