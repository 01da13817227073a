"""Keeps the most recently active users in memory when the store has more than fit, and reads the others.

A user is absent, partial or whole. A partial one has a number and their latest facts, which is enough to
append to their log, so a backlog reads no rows. Whatever needs the whole row calls `complete` first.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.ids import id_bytes, id_text, public_id
from freshrec_workers.engine.state import UserSource
from freshrec_workers.store.loading import adopt_factors, read_users
from freshrec_workers.store.memory import FEWEST_USERS
from freshrec_workers.store.records import STORED_FACT
from freshrec_workers.store.replica import Replica

_FEW = 100  # Up to this many returning users are read at once, so that models learn from their whole rows.
_UNUSED_INDICES = 0.1  # The share of the memory that evicted users' indices may take before they count.
_NONE = indices([])


class UserCache(UserSource):
    """While `replica.has_everyone`, none of this reads Redis."""

    def __init__(self, replica: Replica) -> None:
        self._replica, self._store, self._data = replica, replica.store, replica.data
        self.met: list[int] = []  # Users who were absent, for the holder of their shard to take.

    def meet(self, ids: list[str]) -> None:
        """Add those of these absent users who are stored."""
        replica = self._replica
        if replica.has_everyone or not (ids := [id_ for id_ in ids if id_ not in replica.just_forgotten]):
            return
        by_shard: dict[int, list[str]] = {}
        for id_ in ids:
            by_shard.setdefault(replica.shard_of(public_id(id_)), []).append(id_)
        numbers = self._store.fields(
            (self._store.shard(shard).numbers, list(map(id_bytes, own))) for shard, own in by_shard.items()
        )
        ids = [id_ for own in by_shard.values() for id_ in own]
        self._add({int(number): id_ for id_, number in zip(ids, numbers, strict=True) if number})

    def fetch(self, ids: Iterable[str]) -> None:
        """See to it that those of these users who are stored are whole."""
        if not self._replica.has_everyone:
            index, ids = self._data.users.index, list(dict.fromkeys(ids))
            self.meet([id_ for id_ in ids if id_ not in index])
            self.complete(indices([index[id_] for id_ in ids if id_ in index]))

    def fetch_numbered(self, shard: int, numbers: Sequence[int]) -> Indices:
        names = zip(numbers, self._store.fields([(self._store.shard(shard).names, numbers)]), strict=True)
        named = {number: id_text(name) for number, name in names if name}
        users = self._add(
            {number: id_ for number, id_ in named.items() if id_ not in self._replica.just_forgotten}
        )
        self.complete(users)
        return users

    def complete(self, users: Indices) -> None:
        """Read the rest of those who are partial."""
        replica = self._replica
        if replica.has_everyone or not len(users := users[replica.partial.values[users]]):
            return
        shards = replica.user_shards.values[users]
        parts = [(shard, users[shards == shard]) for shard in np.unique(shards).tolist()]
        logged, read = replica.logged.values[users], [read_users(replica, *part) for part in parts]
        replica.logged.values[users] = logged  # It counts the facts that are not committed yet.
        # What is in memory came last, so it goes last, and wins a tie.
        facts = [facts for facts, _ in read] + list(map(self._data.matrix.facts_of, users.tolist()))
        replica.engine.admit(
            np.concatenate(facts), {user: metadata for _, its in read for user, metadata in its.items()}
        )
        replica.partial.values[users] = False
        for part in parts:
            adopt_factors(replica, *part)

    def absent(self, shards: Iterable[int]) -> Iterator[str]:
        """The ids of these shards' users who are not in memory."""
        for shard in () if self._replica.has_everyone else shards:
            for page in self._store.pages(self._store.shard(shard).names):
                yield from (id_ for id_ in map(id_text, page.values()) if id_ not in self._data.users.index)

    def excess(self) -> int:
        """The bytes by which the users in memory exceed their room."""
        data, memory, live = self._data, self._replica.memory, len(self._data.users.index)
        cost = memory.cost(live, int(data.matrix.sizes(slice(len(data.users))).sum()))
        unused = memory.cost(len(data.users) - live, 0)
        room = memory.room(cost + unused)
        return cost + max(unused - int(_UNUSED_INDICES * room), 0) - room if live > FEWEST_USERS else 0

    def surplus(self, busy: Array | None = None) -> Indices:
        """The users to evict: the least recently active, and the `busy` ones only if no others are left."""
        data, memory, size = self._data, self._replica.memory, len(self._data.users)
        if (excess := self.excess()) <= 0:
            return _NONE
        users = np.flatnonzero(np.fromiter(map(bool, data.users.ids), np.bool_, size))
        keys = [data.matrix.newest_entries()[users], *(() if busy is None else (busy[users],))]
        users = users[np.lexsort(keys)[:-FEWEST_USERS]]
        freed = np.cumsum(memory.cost(1, data.matrix.sizes(indices(users)).astype(np.int64)))  # type: ignore[arg-type]
        return indices(users[: np.searchsorted(freed, excess) + 1])

    def evict(self, users: Indices) -> None:
        """Drop users from memory. All of their facts must have been committed."""
        replica = self._replica
        if len(users):
            replica.has_everyone, forgotten = False, set(replica.just_forgotten)
            replica.engine.forget(users)
            replica.just_forgotten = forgotten
            replica.engine.recycle()

    def trim(self) -> None:
        """Evict what does not fit, in a process that holds no shard."""
        self.met.clear()
        self._replica.just_forgotten.clear()
        if self._replica.memory.due():
            self.evict(self.surplus())

    def _add(self, named: dict[int, str]) -> Indices:
        replica = self._replica
        if not named:
            return _NONE
        # A follower can be behind: whoever had one of these slots has been forgotten, as its feed will say.
        if len(displaced := replica.numbering.displaced(np.fromiter(named, np.int64, len(named)))):
            replica.engine.forget(displaced)
        users = replica.add_users(named)
        replica.partial.values[users] = True
        self.met += users.tolist()
        shards = replica.user_shards.values[users].tolist()
        keys = [
            self._store.shard(at).row_of(id_)
            for at, id_ in zip(shards, replica.stored_ids(users), strict=True)
        ]
        lengths = self._store.read(("STRLEN", key) for key in keys)
        replica.logged.values[users] = [length // STORED_FACT.itemsize for length in lengths]
        if len(users) <= _FEW:
            self.complete(users)
        return users
