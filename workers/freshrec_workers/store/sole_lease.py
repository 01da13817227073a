"""A lease of every partition, for a migration, a repair or a recovery."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import msgspec
import redis

from freshrec_workers.store.cluster_lease import take_shards
from freshrec_workers.store.commit import Commit
from freshrec_workers.store.store import DivergedError, Store

LOCK_SECONDS = 10  # How long the others wait for a worker that has died in the middle.
_FIELDS_A_COMMIT = 500


class SoleLease:
    """The fence keeps it safe. The lock, which each step renews, keeps the other workers waiting."""

    def __init__(self, store: Store, partitions: int, pause: Callable[[float], Any]) -> None:
        meta, self._pause = store.meta, pause
        known = max(store.progress().states, default=0) + 1
        self._lease = lease = take_shards(store, range(max(partitions, known, meta.shards)))
        self.store, self.partitions, self.shards, self.states = (
            store,
            lease.partitions,
            lease.shards,
            lease.states,
        )
        if store.progress().meta != meta:
            raise DivergedError("Another worker has gone on meanwhile")

    def step(self, commit: Commit) -> None:
        self._lease.send(commit)
        self._renew()

    def parts(self, key: str, scan: str = "hscan") -> Iterator[dict[bytes, Any]]:
        """A hash or a sorted set, in parts small enough for a commit."""
        for page in self.store.pages(key, scan):
            fields = iter(page.items())
            while part := dict(islice(fields, _FIELDS_A_COMMIT)):
                self._renew()
                yield part

    def scan(self, pattern: str) -> Iterator[list[bytes]]:
        """The keys that match, in parts. One may come twice."""
        try:
            for keys in self.store.scan(pattern):
                self._renew()
                yield from (keys[at : at + _FIELDS_A_COMMIT] for at in range(0, len(keys), _FIELDS_A_COMMIT))
        except (redis.ConnectionError, redis.TimeoutError):
            raise DivergedError("A node of Redis went away while its keys were being read") from None

    def finish(self, commit: Commit, **changes: Any) -> None:
        """Send the last commit, and then these changes to the store's Meta."""
        self._lease.send(commit)
        commit = Commit()
        commit.set([self.store.keys.meta], [msgspec.json.encode(self.store.renamed(**changes))])
        self._lease.send(commit)

    def _renew(self) -> None:
        self.store.redis.expire(self.store.keys.maintainer, LOCK_SECONDS)
        if self._pause(0):
            raise DivergedError("The worker was stopped")
