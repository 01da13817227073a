"""Picks up the work that a shard's last holder left."""

import numpy as np

from freshrec_workers.data.arrays import indices
from freshrec_workers.engine.due import Due
from freshrec_workers.store.commit import ShardLease
from freshrec_workers.store.hiding import Sweep
from freshrec_workers.store.replica import Replica


def take_over(replica: Replica, holding: ShardLease, due: Due, sweep: Sweep, worker: str) -> None:
    """Call once the replica has followed the feeds to where the shards were taken."""
    data, states = replica.data, {shard: holding.states[shard] for shard in holding.shards}
    fresh = replica.lists_digest, sweep.digest
    stale = [shard for shard, state in states.items() if (state.lists, state.swept) != fresh]
    outmoded = [shard for shard, state in states.items() if state.models != replica.models_digest]
    due.tick += 1
    kinds = (data.users, replica.user_shards, due.users), (data.items, replica.item_shards, due.items)
    for table, shards, lists in kinds:
        mine = np.isin(shards.values[: len(table)], holding.shards)
        gained = indices(np.flatnonzero(mine & ~lists.mine.values[: len(table)]))
        lists.mine.values[: len(table)] = mine
        lists.refreshed.values[gained] = due.tick
        lists.outdate(gained[np.isin(shards.values[gained], stale)])
        table.dirty.values[: len(table)] |= np.isin(shards.values[: len(table)], outmoded)
    due.holds_globals = 0 in states
    tags = data.item_descriptions.tag_table
    for page in replica.store.pages(replica.store.keys.tags) if due.holds_globals else ():
        # A tag that has lost its last item is in no description, but its list must still be emptied.
        tags.add([tag for tag in map(bytes.decode, page) if tag not in tags.index])
    due.tags.mine.values[: len(tags)] = due.holds_globals
    due.tags.outdate(slice(None))
    for lane in (due.neighbours, due.everyone, due.similar, due.tagged):
        lane.abandon()

    for queue in (due.own, due.regrouping):
        queue.remove([user for user in queue.waiting if not due.users.mine.values[user]])
    replica.noted_due.values[: len(data.users)] = False
    for page in replica.store.pages(replica.store.keys.due):
        users = replica.users_numbered(np.array(list(map(int, page))))
        users = users[(users >= 0) & due.users.mine.values[users]]
        replica.noted_due.values[users] = True
        due.own.add(users.tolist(), due.tick)
    if sweep.digest and any(state.swept != sweep.digest for state in states.values()):
        sweep.requests += 1

    for shard in outmoded:
        # Until every column is rewritten, nobody may load the mixture.
        states[shard].models = "" if states[shard].feed_length else replica.models_digest
    for state in holding.states.values():
        state.owner = worker
