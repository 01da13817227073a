"""Puts what a batch of events changed into a commit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from freshrec_workers.data.arrays import Array, Indices, indices, positions, runs_of
from freshrec_workers.data.data import item_key
from freshrec_workers.data.ids import id_bytes, public_id
from freshrec_workers.engine.applied import Applied
from freshrec_workers.store import feed, inbox
from freshrec_workers.store.commit import Commit, ShardLease
from freshrec_workers.store.layout import ShardKeys, encode
from freshrec_workers.store.numbers import SLOT_MASK, Slots
from freshrec_workers.store.records import NEIGHBOUR, NUMBER, STORED_FACT, WRITTEN_LOG, FeedEntry, as_values
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.state import RedisState

_SPARE_FACTS = 8  # A log is written anew once it is longer than this and twice what its row needs.

Entries = dict[int, FeedEntry]


class Writer:
    """`write` stores what only the events could make again. The `save_` methods store the rest."""

    def __init__(self, replica: Replica, lease: ShardLease) -> None:
        """The replica must have followed the feeds to where the shards were taken."""
        self._replica, self._lease, self._data, self._store = replica, lease, replica.data, replica.store
        self._keys = replica.store.shard_keys
        self.state = RedisState(replica.store, lease.shards)
        self._learned: list[bytes] = []
        shards, numbers = replica.user_shards.values[: len(replica.data.users)], replica.numbers.values
        self._slots = {
            shard: Slots(
                shard,
                len(self._keys),
                numbers[: len(shards)][shards == shard] if replica.has_everyone else None,
                lease.states[shard],
            )
            for shard in lease.shards
        }
        # Another holder may have changed these since this process last wrote them.
        replica.named.values[: len(replica.data.items)] = False
        replica.checksums.values[: len(shards)] = 0

    def write(self, commit: Commit, applied: Applied) -> None:
        """Call it for each `Applied`, before the intake is used again."""
        entries: Entries = defaultdict(FeedEntry)
        if applied.erasures:
            self._erase(commit, applied.erasures)
        if applied.forgotten:
            self._forget_users(commit, applied.forgotten, entries)
        if applied.forgotten_items:
            self._forget_items(commit, list(applied.forgotten_items.values()), entries)
        if applied.described_users or applied.described_items:
            self._describe(commit, applied, entries)
        if len(applied.facts):
            self._log(commit, applied.facts, entries)
        if applied.messages:
            inbox.send_messages(self._store, commit, applied.messages)
            self._lease.states[self._lease.shards[0]].messages += len(applied.messages)
        self.state.flush(commit)
        self._tell_followers(commit, entries)

    def rewrite(self, commit: Commit, users: Indices) -> None:
        """Write these held users' logs and profiles anew, without the facts that have been purged."""
        shards = self._replica.user_shards.values
        entries: Entries = defaultdict(FeedEntry)
        for shard in np.unique(shards[users]).tolist():
            own = users[shards[users] == shard]
            logged = self._replica.logged.values[own]
            self._rewrite(commit, shard, own)
            entries[shard].logs = self._written_logs(shard, own, 0, logged)
        self._tell_followers(commit, entries)
        self.save_users(commit, users)

    def note_due(self, commit: Commit, users: Indices, due: bool) -> None:
        """Store whether these users' lists, profiles or neighbours are behind, for the next holder."""
        noted, at = self._replica.noted_due.values, positions(users)
        if len(at := at[noted[at] != due]):
            noted[at] = due
            shards, numbers = self._replica.user_shards.values[at], self._replica.numbers.values[at]
            for keys, own in self._by_shard(shards, numbers.tolist()):
                if due:
                    commit.pairs("HSET", keys.due, own, [b""] * len(own))
                else:
                    commit.bulk("HDEL", keys.due, own)

    def due_users(self) -> Indices:
        """Those whom the held shards' last holders left due."""
        replica, store = self._replica, self._store
        pages = (page for shard in self._lease.shards for page in store.pages(self._keys[shard].due))
        users = replica.numbering.users(
            np.array([int(number) for page in pages for number in page], np.int64)
        )
        users = np.unique(users[users >= 0])
        replica.noted_due.values[: len(self._data.users)] = False
        replica.noted_due.values[users] = True
        return users

    def save_users(self, commit: Commit, users: Indices) -> None:
        """Store their factors, and their means and signatures where those have changed."""
        replica = self._replica
        profiles = as_values(replica.profiles_of(users))
        checksums = list(map(hash, profiles))
        changed = (replica.checksums.values[users] != checksums).tolist()
        replica.checksums.values[users], self._data.users.dirty.values[users] = checksums, False
        factors = [as_values(packing.gather(users)) for packing in replica.user_factors.values()]
        columns = replica.stored_ids(users), profiles, changed, *factors
        for keys, ids, profiles, changed, *factors in self._by_shard(
            replica.user_shards.values[users], *columns
        ):
            new = [
                part
                for *pair, differs in zip(ids, profiles, changed, strict=True)
                if differs
                for part in pair
            ]
            commit.bulk("HSET", keys.profiles, new)
            for model, values in zip(replica.user_factors, factors, strict=True):
                commit.pairs("HSET", keys.user_factors + model, ids, values)

    def save_items(self, commit: Commit, items: Indices) -> None:
        replica, names = self._replica, self._data.items.ids
        self._data.items.dirty.values[items] = False
        factors = [as_values(packing.gather(items)) for packing in replica.item_factors.values()]
        columns = [names[item] for item in items.tolist()], *factors
        for keys, ids, *factors in self._by_shard(replica.item_shards.values[items], *columns):
            for model, values in zip(replica.item_factors, factors, strict=True):
                commit.pairs("HSET", keys.item_factors + model, ids, values)

    def save_neighbours(
        self, commit: Commit, users: Indices, others: Indices, similarities: Array, sizes: Indices
    ) -> None:
        replica, packed = self._replica, np.empty(others.shape, NEIGHBOUR)
        packed["number"], packed["similarity"] = (
            replica.numbers.values.take(others, mode="clip"),
            similarities,
        )
        whole = as_values(packed.view(f"V{packed.strides[0]}").ravel())
        ends = (sizes * NEIGHBOUR.itemsize).tolist()
        columns = replica.stored_ids(users), [value[:end] for value, end in zip(whole, ends, strict=True)]
        for keys, ids, values in self._by_shard(replica.user_shards.values[users], *columns):
            commit.pairs("HSET", keys.neighbours, ids, values)

    def save_learned(self, commit: Commit) -> None:
        learned = [values.tobytes() for values in self._data.learned.values()]
        if 0 in self._lease.states and learned != self._learned:
            commit.pairs("HSET", self._keys[0].learned, list(self._data.learned), learned)
            self._learned = learned

    def save_recent(self, commit: Commit) -> None:
        """Store which users were active last, for a process that has no room for everyone."""
        replica, size = self._replica, len(self._data.users)
        shards, newest = replica.user_shards.values[:size], self._data.matrix.newest_entries()
        for shard in self._lease.shards:
            users = np.flatnonzero(shards == shard)
            numbers = replica.numbers.values[users[np.argsort(newest[users])[::-1]]]
            commit.set([self._keys[shard].recent], [numbers.astype(NUMBER).tobytes()])

    def note_tags(self, commit: Commit, published: Sequence[str] = (), dropped: Sequence[str] = ()) -> None:
        """Store which tags have a list, so that it goes with the tag even if this worker stops first."""
        commit.bulk("HDEL", self._keys[0].tags, dropped)
        commit.pairs("HSET", self._keys[0].tags, published, [b""] * len(published))

    def published_tags(self) -> list[str]:
        return list({tag.decode() for page in self._store.pages(self._keys[0].tags) for tag in page})

    def _erase(self, commit: Commit, erasures: list[tuple[int, bytes, bytes, int]]) -> None:
        shards = np.array([shard for shard, *_ in erasures])
        for keys, own in self._by_shard(
            shards, [("GT", ts, key + digest) for _, key, digest, ts in erasures]
        ):
            commit.calls("ZADD", keys.erasures, own)

    def _forget_users(self, commit: Commit, forgotten: dict[int, str], entries: Entries) -> None:
        replica = self._replica
        replica.retractions += 1
        users = [user for user in forgotten if replica.numbers.values[user] >= 0]  # Others were never stored.
        numbers, logged = replica.numbers.values[users], replica.logged.values[users].tolist()
        shards = (numbers & SLOT_MASK) % len(self._keys)
        for shard, number, facts in zip(shards.tolist(), numbers.tolist(), logged, strict=True):
            entries[shard].forgotten.append(number)
            self._slots[shard].release(number)
            self._lease.states[shard].logged -= facts
        columns = [id_bytes(forgotten[user]) for user in users], numbers.tolist()
        for keys, ids, own_numbers in self._by_shard(shards, *columns):
            commit.delete([keys.row_of(user) for user in ids])
            factors = [keys.user_factors + model for model in replica.user_factors]
            for key in (keys.numbers, keys.profiles, keys.neighbours, keys.user_descriptions, *factors):
                commit.bulk("HDEL", key, ids)
            for key in (keys.names, keys.due):
                commit.bulk("HDEL", key, own_numbers)

    def _forget_items(self, commit: Commit, ids: list[str], entries: Entries) -> None:
        item_keys, shards = list(map(item_key, ids)), list(map(self._replica.shard_of, ids))
        for shard in self._lease.shards:
            keys = self._keys[shard]
            commit.bulk("HDEL", keys.item_names, item_keys)
            if own := [item for item, its in zip(ids, shards, strict=True) if its == shard]:
                entries[shard].forgotten_items = own
                factors = [keys.item_factors + model for model in self._replica.item_factors]
                for key in (keys.item_descriptions, *factors):
                    commit.bulk("HDEL", key, own)

    def _number(self, commit: Commit, users: Indices) -> None:
        """Give a number to each of these users who has none. They may be repeated."""
        replica = self._replica
        if len(new := users[replica.numbers.values[users] < 0]):
            new, ids = np.unique(new), self._data.users.ids
            shards = [replica.shard_of(public_id(ids[user])) for user in new.tolist()]
            numbers = [self._slots[shard].take() for shard in shards]
            replica.numbering.assign(new, np.array(numbers))
            for keys, own, names in self._by_shard(np.array(shards), numbers, replica.stored_ids(new)):
                commit.pairs("HSET", keys.names, own, names)
                commit.pairs("HSET", keys.numbers, names, own)

    def _describe(self, commit: Commit, applied: Applied, entries: Entries) -> None:
        replica, data = self._replica, self._data
        users, items = indices(applied.described_users), indices(applied.described_items)
        self._number(commit, users)
        shards, metadata = (
            replica.user_shards.values[users],
            [data.user_descriptions.of[at] for at in users.tolist()],
        )
        for shard, number, its in zip(
            shards.tolist(), replica.numbers.values[users].tolist(), metadata, strict=True
        ):
            entries[shard].users[number] = its
        for keys, ids, values in self._by_shard(
            shards, replica.stored_ids(users), list(map(encode, metadata))
        ):
            commit.pairs("HSET", keys.user_descriptions, ids, values)

        shards, metadata = (
            replica.item_shards.values[items],
            [data.item_descriptions.of[at] for at in items.tolist()],
        )
        names = [data.items.ids[item] for item in items.tolist()]
        for shard, name, its in zip(shards.tolist(), names, metadata, strict=True):
            entries[shard].items[name] = its
        for keys, ids, values in self._by_shard(shards, names, list(map(encode, metadata))):
            commit.pairs("HSET", keys.item_descriptions, ids, values)

    def _log(self, commit: Commit, facts: Array, entries: Entries) -> None:
        """Append the facts to their users' logs, so that an event costs the same in a row of any length."""
        replica = self._replica
        self._number(commit, users := positions(facts["user"]))
        shards = replica.user_shards.values[users]
        if len(facts) > 1:
            order = np.lexsort((users, shards))
            facts, shards = facts.take(order), shards[order]
        for start, stop in zip(*runs_of(shards), strict=True):
            shard = int(shards[start])
            self._log_shard(commit, shard, facts[start:stop], entries[shard])

    def _log_shard(self, commit: Commit, shard: int, facts: Array, entry: FeedEntry) -> None:
        """`facts` are in order of user."""
        replica, keys, size = self._replica, self._keys[shard], STORED_FACT.itemsize
        named, items = replica.named.values[:, shard], positions(facts["item"])
        if len(new := items[~named[items]]):
            new, ids = np.unique(new), self._data.items.ids
            named[new], item_keys = True, as_values(self._data.item_keys.values[new])
            commit.pairs("HSET", keys.item_names, item_keys, [ids[item] for item in new.tolist()])

        entry.facts = packed = replica.pack(facts)
        starts, stops = runs_of(facts["user"])
        users, counts = positions(facts["user"].take(starts)), positions(stops) - positions(starts)
        logs = [packed[start * size : stop * size] for start, stop in zip(starts, stops, strict=True)]
        commit.append([keys.row_of(user) for user in replica.stored_ids(users)], logs)
        logged = replica.logged.values[users]
        replica.logged.values[users] = lengths = logged + counts
        if len(long := users[lengths > 2 * self._data.matrix.sizes(users) + _SPARE_FACTS]):
            self._rewrite(commit, shard, long[~self._data.partial.values[long]])
        entry.logs = self._written_logs(shard, users, counts, logged)

    def _rewrite(self, commit: Commit, shard: int, users: Indices) -> None:
        replica = self._replica
        for user, id_ in zip(users.tolist(), replica.stored_ids(users), strict=True):
            facts, key = self._data.matrix.facts_of(user), self._keys[shard].row_of(id_)
            if len(facts):
                commit.set([key], [replica.pack(facts)])
            else:
                commit.delete([key])
            replica.logged.values[user] = len(facts)
        self._data.purged.values[users] = False

    def _written_logs(self, shard: int, users: Indices, facts: Array | int, lengths_before: Array) -> bytes:
        """Count the logs' growth in the shard's state, and describe them for its feed."""
        logs = np.empty(len(users), WRITTEN_LOG)
        logs["number"], logs["facts"] = self._replica.numbers.values[users], facts
        logs["length"] = lengths = self._replica.logged.values[users]
        self._lease.states[shard].logged += sum((lengths - lengths_before).tolist())
        return logs.tobytes()

    def _tell_followers(self, commit: Commit, entries: Entries) -> None:
        for shard, entry in entries.items():
            feed.append(self._replica, commit, shard, self._lease.states[shard], entry)

    def _by_shard(self, shards: Array, *columns: list[Any]) -> Iterator[tuple[ShardKeys, *tuple[Any, ...]]]:
        """For each of these shards, its keys and its part of each column."""
        places: dict[int, list[int]] = defaultdict(list)
        for at, shard in enumerate(shards.tolist()):
            places[shard].append(at)
        for shard, own in places.items():
            yield self._keys[shard], *([column[at] for at in own] for column in columns)
