"""Checks what is derived from the ratings against the ratings themselves."""

from dataclasses import dataclass

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Indices, indices
from freshrec_workers.data.ids import is_visitor, public_id
from freshrec_workers.store.audit import expect_whole
from freshrec_workers.store.feed import apply_news, read_news, written_logs
from freshrec_workers.store.loading import load
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import PAGE, Store

_TRIES = 5


@dataclass
class Verdict:
    users: int
    damaged: dict[str, list[str]]  # By user: which of their values are wrong.


def verify(store: Store, settings: EngineSettings) -> Verdict:
    expect_whole(store)
    replica = load(store, settings, may_relearn=False)
    ids, users = replica.data.users.ids, indices(list(replica.data.users.index.values()))
    damaged: dict[int, list[str]] = {}
    verdict = Verdict(len(users), {})
    for _ in range(_TRIES):
        for shard in range(store.meta.shards):
            own = users[replica.user_shards.values[users] == shard]
            for start in range(0, len(own), PAGE):
                damaged |= _compare(replica, shard, own[start : start + PAGE])
        # Those who changed meanwhile were compared with an older row, and are looked at again.
        if not (damaged and (news := read_news(replica, store.progress()))):
            break
        changed = apply_news(replica, news).forgotten
        changed += replica.numbering.users(written_logs(news.entries)["number"]).tolist()
        users = indices([user for user in set(changed) if damaged.pop(user, None) and ids[user]])
    for user, wrong in damaged.items():
        # A user whose facts have expired keeps their old profile until their worker has time to notice.
        if not replica.data.purged.values[user]:
            verdict.damaged[f"visitor {public_id(ids[user])}" if is_visitor(ids[user]) else ids[user]] = wrong
    return verdict


def _compare(replica: Replica, shard: int, users: Indices) -> dict[int, list[str]]:
    """A user who is due is passed over: their profile is known to be behind."""
    keys, exact = replica.store.shard(shard), replica.profiles.dtype
    values = replica.store.fields(
        [(keys.profiles, replica.stored_ids(users)), (keys.due, replica.numbers.values[users].tolist())]
    )
    packed = b"".join(
        [(value or b"")[: exact.itemsize].ljust(exact.itemsize, b"\x7f") for value in values[: len(users)]]
    )
    settled = np.array([due is None for due in values[len(users) :]])
    stored, derived = np.frombuffer(packed, exact), replica.profiles_of(users)
    damaged: dict[int, list[str]] = {}
    for name in exact.names or ():
        same = np.isclose(stored[name], derived[name], rtol=1e-9, atol=1e-9, equal_nan=True)
        for user in users[settled & ~same.reshape(len(users), -1).all(axis=1)].tolist():
            damaged.setdefault(user, []).append(name)
    return damaged
