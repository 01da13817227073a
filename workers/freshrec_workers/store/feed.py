"""The change feed: how each worker learns what the others have committed."""

import time
from dataclasses import dataclass, field

import numpy as np

from freshrec_workers.data.arrays import FACT, Array, indices
from freshrec_workers.store.commit import Commit
from freshrec_workers.store.layout import NUMBER, FeedEntry, ShardState, Stretch, decode_entry, encode
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import DivergedError, Progress, Store

# A worker that falls further behind than this loads the store again.
KEPT_SECONDS = 300
KEPT_BYTES = 16 << 20


@dataclass
class Followed:
    """What other workers changed."""

    facts: Array = field(default_factory=lambda: np.empty(0, FACT))
    forgotten: list[int] = field(default_factory=list)
    described_users: list[int] = field(default_factory=list)
    described_items: list[int] = field(default_factory=list)


def append(replica: Replica, commit: Commit, shard: int, state: ShardState, entry: FeedEntry) -> None:
    entry.previous, entry.token = state.feed_token, commit.token
    state.feed_length, state.feed_token = replica.feeds[shard] = state.feed_length + 1, commit.token
    value, stretches, now = encode(entry), state.feed_stretches, time.time()
    commit.call("XADD", f"{replica.store.keys.feed}{shard}", f"{state.feed_length}-0", "", value)
    if not stretches or now - stretches[-1].began > KEPT_SECONDS / 5 or stretches[-1].size > KEPT_BYTES / 8:
        stretches.append(Stretch(now))
    stretches[-1].last = state.feed_length
    stretches[-1].size += len(value)


def trim(store: Store, commit: Commit, shard: int, state: ShardState) -> None:
    """Keep a feed within its age and size, whoever wrote it."""
    stretches, too_old = state.feed_stretches, time.time() - KEPT_SECONDS
    while stretches and (stretches[0].began < too_old or sum(s.size for s in stretches) > KEPT_BYTES):
        commit.call("XTRIM", f"{store.keys.feed}{shard}", "MINID", f"{stretches.pop(0).last + 1}-0")


def follow(replica: Replica, progress: Progress) -> Followed | None:
    """Bring the replica up to this instant. Return what changed, if anything did."""
    entries = [entry for shard in replica.feeds for entry in _unread(replica, progress, shard)]
    if not entries:
        return None
    engine, followed = replica.engine, Followed()
    gone = np.array([number for entry in entries for number in entry.forgotten], np.int64)
    followed.forgotten = [user for user in replica.users_numbered(gone).tolist() if user >= 0]
    if followed.forgotten:
        engine.forget(indices(followed.forgotten))

    numbers = np.frombuffer(b"".join([entry.numbers for entry in entries]), NUMBER)
    users_said = {number: said for entry in entries for number, said in entry.users.items()}
    items_said = {item: said for entry in entries for item, said in entry.items.items()}
    described = np.fromiter(users_said, np.int64, len(users_said))
    _meet(replica, np.union1d(numbers, described))
    if users_said or items_said:
        users = zip(replica.users_numbered(described).tolist(), users_said.values(), strict=True)
        items = zip(replica.add_items(list(items_said)).tolist(), items_said.values(), strict=True)
        followed.described_users, followed.described_items = engine.describe(
            {user: said for user, said in users if user >= 0}, dict(items)
        )

    facts = replica.to_facts(replica.users_numbered(numbers), b"".join([entry.facts for entry in entries]))
    facts = facts.compress(facts["user"] >= 0)
    followed.facts = facts.take(np.argsort(facts["ts"], kind="stable"))
    engine.learn(followed.facts)
    np.add.at(replica.logged.values, facts["user"], 1)
    return followed


def _unread(replica: Replica, progress: Progress, shard: int) -> list[FeedEntry]:
    """A shard's new entries. Their chain of tokens shows a feed that was trimmed or rewritten."""
    (length, token), state = replica.feeds[shard], progress.state(shard)
    entries = []
    if state.feed_length > length:
        key = f"{replica.store.keys.feed}{shard}"
        found = replica.store.redis.xrange(key, f"{length + 1}-0", f"{state.feed_length}-0")
        entries = [decode_entry(fields[b""]) for _, fields in found]
    if [token, *(entry.token for entry in entries)] != [
        *(entry.previous for entry in entries),
        state.feed_token,
    ]:
        raise DivergedError(f"Shard {shard} has a history other than the one that was read; try again")
    replica.feeds[shard] = state.feed_length, state.feed_token
    return entries


def _meet(replica: Replica, numbers: Array) -> None:
    """Add the users who are new. One who has no name any more was erased, and stays unknown."""
    unknown = numbers[replica.users_numbered(numbers) < 0].tolist()
    if unknown:
        names = replica.store.redis.hmget(replica.store.keys.names, unknown)
        named = {number: name.decode() for number, name in zip(unknown, names, strict=True) if name}
        replica.add_users(named)
