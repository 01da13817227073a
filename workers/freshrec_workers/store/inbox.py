"""Carries events that arrived on another partition, and messages between shards, to their shard."""

from collections import defaultdict

from msgspec.structs import replace

from freshrec_workers.engine.messages import Message
from freshrec_workers.store.commit import Commit
from freshrec_workers.store.layout import EventBatch, decode_batch, encode
from freshrec_workers.store.numbers import NO_SHARD
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import Store

EVENTS_A_BATCH = 500
FULL = 1000  # EventBatches. While an inbox holds more, workers that send to inboxes stop reading Kafka.


def forward_strays(replica: Replica, commit: Commit, batch: EventBatch) -> EventBatch:
    """Send on the events that belong to other shards, and return those that stay."""
    store, keys = replica.store, [event.user or event.key for event in batch.events]
    shards = replica.shards_of(set(keys))
    if set(shards.values()) <= {batch.partition}:
        return batch
    parted: dict[int, EventBatch] = defaultdict(lambda: replace(batch, offsets=[], events=[]))
    for key, offset, event in zip(keys, batch.offsets, batch.events, strict=True):
        if (own := shards[key]) != NO_SHARD:
            targets = range(own, own + 1)
        elif event.erasure:  # An imported erasure names nobody, so its user may be in any shard.
            targets = range(store.meta.shards)
        else:  # An ignored event is only counted, and must be so once.
            targets = range(own := batch.partition % store.meta.shards, own + 1)
        for shard in targets:
            parted[shard].offsets.append(offset)
            parted[shard].events.append(event)
    staying = parted.pop(batch.partition, EventBatch(batch.partition, [], []))
    for shard, leaving in parted.items():
        send_events(store, commit, shard, leaving)
    return staying


def send_events(store: Store, commit: Commit, shard: int, batch: EventBatch) -> None:
    cuts = [slice(at, at + EVENTS_A_BATCH) for at in range(0, len(batch.events), EVENTS_A_BATCH)]
    _send(
        store, commit, shard, [replace(batch, offsets=batch.offsets[c], events=batch.events[c]) for c in cuts]
    )


def send_messages(store: Store, commit: Commit, messages: list[Message]) -> None:
    by_shard: dict[int, list[Message]] = defaultdict(list)
    for message in messages:
        by_shard[message.shard].append(message)
    for shard, own in by_shard.items():
        cuts = [own[at : at + EVENTS_A_BATCH] for at in range(0, len(own), EVENTS_A_BATCH)]
        _send(store, commit, shard, [EventBatch(shard, [], [], messages=cut) for cut in cuts])


def collect(store: Store, commit: Commit, shard: int, count: int) -> list[EventBatch]:
    """Read the oldest batches. They leave the inbox with the commit that holds their effect."""
    key = store.shard(shard).inbox
    values = store.redis.lrange(key, 0, count - 1)
    # By value, not by place: if Redis goes back in time before the commit, other batches may be there.
    commit.calls("LREM", key, [(1, value) for value in values])
    return list(map(decode_batch, values))


def _send(store: Store, commit: Commit, shard: int, batches: list[EventBatch]) -> None:
    commit.bulk("RPUSH", store.shard(shard).inbox, list(map(encode, batches)))
    commit.publish(store.channel)
