"""Picks up the work that the shards' last holders left."""

import numpy as np

from freshrec_workers.service.scheduling.scheduler import RefreshScheduler
from freshrec_workers.service.shard_states import lists_version
from freshrec_workers.store.commit import ShardLease
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.writing import Writer


def take_over(replica: Replica, lease: ShardLease, writer: Writer, scheduler: RefreshScheduler) -> None:
    """Call once the replica has followed the feeds to where the shards were taken."""
    data, states = replica.data, {shard: lease.states[shard] for shard in lease.shards}
    stale = [shard for shard, state in states.items() if state.lists != lists_version(replica)]
    scheduler.take_over(lease.shards, writer.due_users(), stale)
    scheduler.cold_due = scheduler.has_cold_users = not replica.has_everyone
    scheduler.cold_sweep.reset(outdated=not replica.has_everyone)
    scheduler.barriers.reset(min((state.barrier for state in states.values()), default=0))
    scheduler.idle_barriers.reset(min((state.idle_barrier for state in states.values()), default=0))

    outdated = [shard for shard, state in states.items() if state.models != replica.models_digest]
    for table, shards in ((data.users, replica.user_shards), (data.items, replica.item_shards)):
        table.dirty.values[: len(table)] |= np.isin(shards.values[: len(table)], outdated)
    for shard in outdated:
        # Old and new profiles are mixed until all are rewritten, so mark the shard's models as unusable.
        states[shard].models = "" if states[shard].feed_length else replica.models_digest
