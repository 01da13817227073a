"""Counts rejected records, and keeps the places of the latest."""

from collections import Counter, defaultdict

from freshrec_workers.store.commit import Commit
from freshrec_workers.store.layout import Reject, decode_reject, encode
from freshrec_workers.store.store import Store

KEPT = 1000


def record_rejects(store: Store, commit: Commit, rejects: list[Reject]) -> None:
    by_shard: dict[int, list[Reject]] = defaultdict(list)
    for reject in rejects:
        by_shard[reject.partition % store.meta.shards].append(reject)
    for shard, own in by_shard.items():
        keys = store.shard(shard)
        for reason, count in Counter(reject.reason for reject in own).items():
            commit.call("HINCRBY", keys.rejected, reason, count)
        commit.bulk("LPUSH", keys.rejects, list(map(encode, own[-KEPT:])))
        commit.call("LTRIM", keys.rejects, 0, KEPT - 1)


def reject_counts(store: Store) -> dict[str, int]:
    """By reason, the most frequent first."""
    counts = Counter[str]()
    for own in store.read(("HGETALL", keys.rejected) for keys in store.shard_keys):
        counts.update({reason.decode(): int(n) for reason, n in zip(own[::2], own[1::2], strict=True)})
    return dict(counts.most_common())


def latest_rejects(store: Store) -> list[Reject]:
    """Newest first."""
    lists = store.read(("LRANGE", keys.rejects, 0, -1) for keys in store.shard_keys)
    return sorted((decode_reject(value) for own in lists for value in own), key=lambda r: -r.time)[:KEPT]
