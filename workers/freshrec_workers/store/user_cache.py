"""Keeps the most recently active users in memory when the store has more than fit, and reads the others.

A user is absent, partial or whole. A partial one has a number and their latest facts, which is enough to
append to their log, so a backlog reads no rows. Whatever needs the whole row calls `complete` first.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from freshrec_workers.data.arrays import Indices, indices
from freshrec_workers.data.ids import id_bytes, id_text, public_id
from freshrec_workers.engine.state import UserSource
from freshrec_workers.store.loading import adopt_factors, read_users
from freshrec_workers.store.memory import FEWEST_USERS
from freshrec_workers.store.records import STORED_FACT
from freshrec_workers.store.replica import Replica

_FEW = 100  # Up to this many returning users are read at once, so that models learn from their whole rows.
_EVICTED = 0.1  # The share of the room that is freed at once, since choosing whom to evict reads every user.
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
        """The same for a shard's users by number. Return those who are stored."""
        replica, wanted = self._replica, np.unique(numbers)
        absent = wanted[replica.numbering.users(wanted) < 0].tolist()
        names = zip(absent, self._store.fields([(self._store.shard(shard).names, absent)]), strict=True)
        named = {number: id_text(name) for number, name in names if name}
        self._add({number: id_ for number, id_ in named.items() if id_ not in replica.just_forgotten})
        users = replica.numbering.users(wanted)
        self.complete(users := users[users >= 0])
        return users

    def complete(self, users: Indices) -> None:
        """Read the rest of those who are partial."""
        replica = self._replica
        if replica.has_everyone or not len(users := users[self._data.partial.values[users]]):
            return
        users = users[np.argsort(replica.user_shards.values[users], kind="stable")]
        logged, (stored, described) = replica.logged.values[users], read_users(replica, users)
        replica.logged.values[users] = logged  # It counts the facts that are not committed yet.
        # What is in memory came last, so it goes last, and wins a tie.
        recent = map(self._data.matrix.facts_of, users[self._data.matrix.sizes(users) > 0].tolist())
        replica.engine.admit(np.concatenate([stored, *recent]), described)
        self._data.partial.values[users] = False
        adopt_factors(replica, users)

    def absent(self, shards: Iterable[int]) -> Iterator[str]:
        """The ids of these shards' users who are not in memory."""
        for shard in () if self._replica.has_everyone else shards:
            for page in self._store.pages(self._store.shard(shard).names):
                yield from (id_ for id_ in map(id_text, page.values()) if id_ not in self._data.users.index)

    def surplus(self, kept: Callable[[], Indices] = lambda: _NONE) -> Indices:
        """The least recently active users, if those in memory exceed their room. The `kept` ones stay."""
        data, memory, size = self._data, self._replica.memory, len(self._data.users)
        sizes = data.matrix.sizes(slice(size)).astype(np.int64)
        cost = memory.cost(len(data.users.index), int(sizes.sum()))
        if cost <= (room := memory.room(cost)) or len(data.users.index) <= FEWEST_USERS:
            return _NONE
        users = np.setdiff1d(data.users.live(), kept(), assume_unique=True)
        users = users[np.argsort(data.matrix.newest_entries()[users])]
        freed = np.cumsum(memory.cost(1, sizes[users[: -FEWEST_USERS - 1]]))  # type: ignore[arg-type]
        oldest, others = np.split(users, [np.searchsorted(freed, cost - (1 - _EVICTED) * room) + 1])
        if not memory.exceeded:
            return indices(np.sort(oldest))
        # Columns take memory up to the highest index in use, so those above the last that fits must go too.
        fitting = (room - memory.cost(0, int(sizes.sum() - sizes[oldest].sum()))) // memory.user_bytes
        return indices(np.sort(np.concatenate([oldest, others[others >= max(fitting, FEWEST_USERS)]])))

    def evict(self, users: Indices) -> None:
        """Drop users from memory. All of their facts must have been committed."""
        replica = self._replica
        if len(users):
            replica.has_everyone, forgotten = False, set(replica.just_forgotten)
            replica.engine.forget(users)
            replica.just_forgotten = forgotten
            replica.engine.recycle()
            replica.memory.give_back()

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
        self._data.partial.values[users] = True
        self.met += users.tolist()
        sizes = [size for part in replica.ids_by_shard(users) for size in self._store.log_sizes(*part)]
        replica.logged.values[users] = np.array(sizes) // STORED_FACT.itemsize
        if len(users) <= _FEW:
            self.complete(users)
        return users
