"""The change feed: how each worker learns what the others have committed."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from freshrec_workers.data.arrays import FACT, Array, indices
from freshrec_workers.data.descriptions import Description
from freshrec_workers.data.ids import id_text
from freshrec_workers.data.merging import EXPIRED
from freshrec_workers.store.commit import Commit
from freshrec_workers.store.layout import ShardState, Stretch, encode
from freshrec_workers.store.records import STORED_FACT, WRITTEN_LOG, FeedEntry, decode_entry
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import DivergedError, Progress, Store

# A worker that falls further behind than this loads the store again.
KEPT_SECONDS = 300
KEPT_BYTES = 16 << 20


@dataclass
class News:
    """Entries that a replica has not taken in, and the ids that they need."""

    entries: list[FeedEntry] = field(default_factory=list)
    users: dict[int, str] = field(default_factory=dict)
    items: list[str] = field(default_factory=list)
    feeds: dict[int, tuple[int, str]] = field(default_factory=dict)


_FACTS_A_SLICE = 4096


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
    commit.call("XADD", replica.store.shard(shard).feed, f"{state.feed_length}-0", "", value)
    if not stretches or now - stretches[-1].began > KEPT_SECONDS / 5 or stretches[-1].size > KEPT_BYTES / 8:
        stretches.append(Stretch(now))
    stretches[-1].last = state.feed_length
    stretches[-1].size += len(value)


def trim(store: Store, commit: Commit, shard: int, state: ShardState) -> None:
    """Keep a feed within its age and size, whoever wrote it."""
    stretches, too_old = state.feed_stretches, time.time() - KEPT_SECONDS
    while stretches and (stretches[0].began < too_old or sum(s.size for s in stretches) > KEPT_BYTES):
        commit.call("XTRIM", store.shard(shard).feed, "MINID", f"{stretches.pop(0).last + 1}-0")


def follow(replica: Replica, progress: Progress) -> Followed | None:
    """Bring the replica up to this instant. Return what changed, if anything did."""
    news = read_news(replica, progress)
    return apply_news(replica, news) if news else None


def await_entries(replica: Replica, seconds: float) -> bool:
    """Wait at most so long for any feed to have an entry that the replica lacks, and say whether one has."""
    read = {replica.store.shard(shard).feed: f"{length}-0" for shard, (length, _) in replica.feeds.items()}
    return replica.store.await_streams(read, seconds)


def read_news(replica: Replica, progress: Progress) -> News | None:
    """The half of `follow` that reads Redis. It changes nothing."""
    store, news = replica.store, News()
    for shard, position in replica.feeds.items():
        state = progress.state(shard)
        if not (entries := entries_since(store, shard, position, state)):
            continue
        news.entries += entries
        news.feeds[shard] = state.feed_length, state.feed_token
        facts = np.frombuffer(b"".join([entry.facts for entry in entries]), STORED_FACT)
        news.items += replica.unknown_items([shard], facts["item"])
        described = np.array([number for entry in entries for number in entry.users], np.int64)
        numbers = np.concatenate([written_logs(entries)["number"], described])
        unknown = list(set(numbers[replica.numbering.users(numbers) < 0].tolist()))
        # One who has no name any more was erased, and stays unknown.
        names = zip(unknown, store.fields([(store.shard(shard).names, unknown)]), strict=True)
        news.users |= {number: id_text(name) for number, name in names if name}
    return news if news.entries else None


def apply_news(replica: Replica, news: News, pause: Callable[[], None] | None = None) -> Followed:
    """The other half. Indices that were forgotten before this call may be given out again in it.

    Much news is learned in slices, and `pause` is called between them. It may read the engine.
    """
    engine, entries, followed = replica.engine, news.entries, Followed()
    engine.recycle()
    replica.feeds |= news.feeds
    if gone := [number for entry in entries for number in entry.forgotten]:
        users = replica.numbering.users(np.array(gone))
        followed.forgotten = users[users >= 0].tolist()
        unwritten, replica.retractions = set(replica.just_forgotten), replica.retractions + 1
        engine.forget(indices(followed.forgotten))
        replica.just_forgotten = unwritten
    if news.users:
        # Since the news was read, a query may have fetched one of them.
        index, numbers = replica.data.users.index, replica.numbers.values
        unknown = {
            n: id_
            for n, id_ in news.users.items()
            if replica.has_everyone or id_ not in index or numbers[index[id_]] < 0
        }
        users = replica.add_users(unknown)
        replica.data.partial.values[users] = not replica.has_everyone
    if news.items:
        replica.add_items(news.items)
    if any(entry.users or entry.items or entry.forgotten_items for entry in entries):
        _describe(replica, entries, followed)

    logs = written_logs(entries)
    users = replica.numbering.users(logs["number"])
    replica.logged.values[users[users >= 0]] = logs["length"][users >= 0]
    facts = replica.to_facts(users.repeat(logs["facts"]), b"".join([entry.facts for entry in entries]))
    followed.facts = facts = facts.take(np.argsort(facts["ts"], kind="stable"))
    for start in range(0, len(facts), step := _FACTS_A_SLICE if pause else len(facts) + 1):
        if start and pause:
            pause()
        part = facts[start : start + step]
        outcomes = engine.learn(part, backlog=len(facts) - start - len(part))
        replica.data.purged.values[part["user"][outcomes == EXPIRED]] = True
    return followed


def entries_since(store: Store, shard: int, position: tuple[int, str], state: ShardState) -> list[FeedEntry]:
    """A shard's entries up to this state. Their chain of tokens shows a trimmed or rewritten feed."""
    (length, token), entries = position, []
    if state.feed_length > length:
        found = store.redis.xrange(store.shard(shard).feed, f"{length + 1}-0", f"{state.feed_length}-0")
        entries = [decode_entry(fields[b""]) for _, fields in found]
    if [token, *(entry.token for entry in entries)] != [
        *(entry.previous for entry in entries),
        state.feed_token,
    ]:
        raise DivergedError(f"Shard {shard} has a history other than the one that was read; try again")
    return entries


def written_logs(entries: list[FeedEntry]) -> Array:
    return np.frombuffer(b"".join([entry.logs for entry in entries]), WRITTEN_LOG)


def _describe(replica: Replica, entries: list[FeedEntry], followed: Followed) -> None:
    item_metadata: dict[str, Description] = {}
    dropped: set[int] = set()
    index, described = replica.data.items.index, replica.data.item_descriptions.of
    for entry in entries:
        for item in entry.forgotten_items:
            item_metadata.pop(item, None)
            if index.get(item) in described:
                dropped.add(index[item])
        item_metadata |= entry.items
    if dropped:
        replica.engine.forget_descriptions(indices(list(dropped)))
    user_metadata = {number: metadata for entry in entries for number, metadata in entry.users.items()}
    users = replica.numbering.users(np.fromiter(user_metadata, np.int64, len(user_metadata))).tolist()
    followed.described_users, items = replica.engine.describe(
        {user: metadata for user, metadata in zip(users, user_metadata.values(), strict=True) if user >= 0},
        dict(zip(replica.add_items(list(item_metadata)).tolist(), item_metadata.values(), strict=True)),
    )
    followed.described_items = list(dropped.union(items))
