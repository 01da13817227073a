"""Carries events that arrived on another partition to their shard."""

from collections import defaultdict

from msgspec.structs import replace

from freshrec_workers.store.commit import Commit
from freshrec_workers.store.layout import EventBatch, decode_batch, encode
from freshrec_workers.store.replica import NO_SHARD, Replica
from freshrec_workers.store.store import Store

EVENTS_A_PARCEL = 500
FULL = 1000  # EventBatches. While an inbox holds more, workers that send to inboxes stop reading Kafka.


def forward_strays(replica: Replica, commit: Commit, parcel: EventBatch) -> EventBatch:
    """Send on the events that belong to other shards, and return those that stay."""
    store, subjects = replica.store, [event.key or None for event in parcel.events]
    shards = replica.shards_of(set(subjects))
    if set(shards.values()) <= {parcel.partition}:
        return parcel
    parted: dict[int, EventBatch] = defaultdict(lambda: replace(parcel, offsets=[], events=[]))
    for subject, offset, event in zip(subjects, parcel.offsets, parcel.events, strict=True):
        # An imported erasure names nobody, so its user may be in any shard.
        for shard in range(store.meta.shards) if (own := shards[subject]) == NO_SHARD else (own,):
            parted[shard].offsets.append(offset)
            parted[shard].events.append(event)
    staying = parted.pop(parcel.partition, EventBatch(parcel.partition, [], []))
    for shard, leaving in parted.items():
        cuts = [slice(at, at + EVENTS_A_PARCEL) for at in range(0, len(leaving.events), EVENTS_A_PARCEL)]
        values = [
            encode(replace(leaving, offsets=leaving.offsets[cut], events=leaving.events[cut])) for cut in cuts
        ]
        commit.bulk("RPUSH", f"{store.keys.inbox}{shard}", values)
    commit.call("PUBLISH", store.channel, b"")
    return staying


def collect(store: Store, commit: Commit, shard: int, count: int) -> list[EventBatch]:
    """Read the oldest parcels. They leave the inbox with the commit that holds their effect."""
    key = f"{store.keys.inbox}{shard}"
    values = store.redis.lrange(key, 0, count - 1)
    # By value, not by place: if Redis goes back in time before the commit, other parcels may be there.
    commit.calls("LREM", key, [(1, value) for value in values])
    return list(map(decode_batch, values))
