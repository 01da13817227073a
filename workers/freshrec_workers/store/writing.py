"""Puts what a batch of events changed into a commit."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.engine.applied import Applied
from freshrec_workers.store import feed
from freshrec_workers.store.commit import Commit, ShardLease
from freshrec_workers.store.layout import NUMBER, STORED_FACT, FeedEntry, encode
from freshrec_workers.store.profiles import as_values
from freshrec_workers.store.replica import Replica


class Writer:
    def __init__(self, replica: Replica, holding: ShardLease) -> None:
        self._replica, self._holding = replica, holding
        self._data, self._keys = replica.data, replica.store.keys
        self._learned: list[bytes] = []

    def write(self, commit: Commit, applied: Applied, users: Indices, items: Indices) -> None:
        """`users` and `items` are those that the batch changed, each once."""
        entries: dict[int, FeedEntry] = defaultdict(FeedEntry)
        if applied.erasures:
            self._erase(commit, applied, entries)
        self._name(commit, users, items)
        if applied.described_users or applied.described_items:
            self._describe(commit, applied, entries)
        if len(applied.facts):
            self._log(commit, applied.facts, entries)
        for shard, entry in entries.items():
            feed.append(self._replica, commit, shard, self._holding.states[shard], entry)
        self.save_users(commit, users)

    def note_due(self, commit: Commit, users: Indices, due: bool) -> None:
        """Store whether these users' lists or neighbours are behind, for their shard's next holder."""
        noted = self._replica.noted_due.values
        if len(users := users[noted[users] != due]):
            noted[users], numbers = due, self._replica.numbers.values[users].tolist()
            if due:
                commit.pairs("HSET", self._keys.due, numbers, [b""] * len(numbers))
            else:
                commit.bulk("HDEL", self._keys.due, numbers)

    def save_users(self, commit: Commit, users: Indices) -> None:
        ids = self._data.users.ids
        values = as_values(self._replica.profiles_of(users))
        commit.pairs("HSET", self._keys.profiles, [ids[user] for user in users.tolist()], values)
        self._data.users.dirty.values[users] = False

    def save_items(self, commit: Commit, items: Indices) -> None:
        ids = self._data.items.ids
        values = as_values(self._replica.item_profiles.gather(items))
        commit.pairs("HSET", self._keys.item_profiles, [ids[item] for item in items.tolist()], values)
        self._data.items.dirty.values[items] = False

    def save_learned(self, commit: Commit) -> None:
        learned = [values.tobytes() for values in self._data.learned.values()]
        if 0 in self._holding.states and learned != self._learned:
            commit.pairs("HSET", self._keys.learned, list(self._data.learned), learned)
            self._learned = learned

    def _erase(self, commit: Commit, applied: Applied, entries: dict[int, FeedEntry]) -> None:
        keys, shards = self._keys, self._replica.store.meta.shards
        # Any worker may write an imported one, so Redis itself must keep the newest time.
        commit.calls(
            "ZADD", keys.erasures, [("GT", ts, key + digest) for key, digest, ts in applied.erasures]
        )
        ids = list(applied.forgotten.values())
        numbers = self._replica.numbers.values[list(applied.forgotten)].tolist()
        for key in (keys.profiles, keys.neighbours, keys.user_descriptions):
            commit.bulk("HDEL", key, ids)
        commit.bulk(
            "DEL", "", [keys.row + user for user in ids] + list(map(self._replica.store.lists.top, ids))
        )
        commit.bulk("HDEL", keys.names, numbers)
        commit.bulk("HDEL", keys.due, numbers)
        for number in numbers:
            entries[number % shards].forgotten.append(number)

    def _name(self, commit: Commit, users: Indices, items: Indices) -> None:
        """Give new users their numbers, and tell Redis what new items' keys stand for."""
        replica = self._replica
        if len(new := users[replica.numbers.values[users] < 0]):
            ids, numbers = [self._data.users.ids[user] for user in new.tolist()], []
            for shard in map(replica.shard_of, ids):
                state = self._holding.states[shard]
                numbers.append(state.serial * replica.store.meta.shards + shard)
                state.serial += 1
            replica.number(new, np.array(numbers))
            commit.pairs("HSET", self._keys.names, numbers, ids)
        if len(new := items[~replica.named.values[items]]):
            replica.place_items()
            replica.named.values[new] = True
            ids = [self._data.items.ids[item] for item in new.tolist()]
            commit.pairs("HSET", self._keys.item_names, as_values(self._data.item_keys.values[new]), ids)

    def _describe(self, commit: Commit, applied: Applied, entries: dict[int, FeedEntry]) -> None:
        replica, data = self._replica, self._data
        users = {user: data.user_descriptions.of[user] for user in applied.described_users}
        items = {data.items.ids[item]: data.item_descriptions.of[item] for item in applied.described_items}
        ids = [data.users.ids[user] for user in users]
        commit.pairs("HSET", self._keys.user_descriptions, ids, list(map(encode, users.values())))
        commit.pairs("HSET", self._keys.item_descriptions, list(items), list(map(encode, items.values())))
        for user, said in users.items():
            entries[int(replica.user_shards.values[user])].users[int(replica.numbers.values[user])] = said
        for item, said in items.items():
            entries[replica.shard_of(item)].items[item] = said

    def _log(self, commit: Commit, facts: Array, entries: dict[int, FeedEntry]) -> None:
        """Append the facts to their users' logs, so that an event costs the same in a row of any length."""
        replica, size = self._replica, STORED_FACT.itemsize
        shards = replica.user_shards.values[facts["user"]]
        order = np.lexsort((facts["user"], shards))
        facts, shards = facts.take(order), shards[order]
        packed, numbers = replica.pack(facts), replica.numbers.values[facts["user"]].astype(NUMBER)
        for start, stop in _runs(shards):
            entry = entries[int(shards[start])]
            entry.numbers, entry.facts = numbers[start:stop].tobytes(), packed[start * size : stop * size]

        runs = _runs(numbers)
        users = facts["user"][[start for start, _ in runs]]
        keys = [self._keys.row + self._data.users.ids[user] for user in users.tolist()]
        commit.each("APPEND", keys, [packed[start * size : stop * size] for start, stop in runs])

        # A log that is mostly outdated facts is written anew, so that it stays in proportion to the row.
        logged, rows = replica.logged.values, self._data.rows
        logged[users] += indices([stop - start for start, stop in runs])
        needed = rows.users["size"][users] + rows.marked["size"][users]
        for at in np.flatnonzero(logged[users] > 2 * needed + 8).tolist():
            fewest = self._data.matrix.facts_of(users[at])
            commit.call("SET", keys[at], replica.pack(fewest))
            logged[users[at]] = len(fewest)


def _runs(values: Array) -> list[tuple[int, int]]:
    """Where each run of equal values starts and stops."""
    edges = [0, *((values[1:] != values[:-1]).nonzero()[0] + 1).tolist(), len(values)]
    return list(pairwise(edges))
