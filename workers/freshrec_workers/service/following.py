"""Keeps a worker's replica, and its scheduler, up with the other workers and with the clock."""

import time

from freshrec_workers.data.arrays import indices
from freshrec_workers.engine.applied import Applied
from freshrec_workers.service.scheduling.scheduler import RefreshScheduler
from freshrec_workers.service.scheduling.work import Changes
from freshrec_workers.store.feed import Followed, follow
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import Progress

_ITEMS_A_SECOND = 1000


def changes_of(changed: Applied | Followed) -> Changes:
    facts, described = changed.facts, [*changed.described_items, *getattr(changed, "forgotten_items", ())]
    users, items = {*facts["user"].tolist(), *changed.described_users}, {*facts["item"].tolist(), *described}
    return Changes(indices(list(users)), indices(list(items)), len(facts), described, list(changed.forgotten))


def catch_up(replica: Replica, scheduler: RefreshScheduler, progress: Progress) -> bool:
    """Follow the feeds, and hide the items that have expired. Say whether the feeds had anything."""
    if followed := follow(replica, progress):
        scheduler.note(changes_of(followed))
    if len(expired := replica.engine.hide_expired()):
        scheduler.note(Changes(items=expired, described_items=expired.tolist()))
    return bool(followed)


class ItemFactorSync:
    """Every worker steps its own copy of an item's factors. Adopting the owner's keeps the copies close."""

    def __init__(self, replica: Replica, held: list[int]) -> None:
        self._replica = replica
        self._others = [shard for shard in range(replica.store.meta.shards) if shard not in held]
        self._left: list[int] = []  # The shards that this pass has yet to finish.
        self._cursor, self._next_at = 0, 0.0
        self.wanted = False  # Whether other workers have changed anything since the pass began.

    def step(self, progress: Progress) -> None:
        replica = self._replica
        if self.wanted and not self._left:
            self._left, self.wanted = list(self._others), False
        if not self._left or time.monotonic() < self._next_at:
            return
        self._next_at, shard = time.monotonic() + 1, self._left[-1]
        usable = progress.state(shard).models == replica.models_digest
        self._cursor = replica.sync_item_factors(shard, self._cursor, _ITEMS_A_SECOND) if usable else 0
        if not self._cursor:
            self._left.pop()
