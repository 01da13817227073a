"""Checks what is derived from the ratings against the ratings themselves."""

import time
from dataclasses import dataclass

import numpy as np

from freshrec_workers.data.arrays import indices
from freshrec_workers.data.ids import id_bytes, is_visitor, public_id
from freshrec_workers.models.rating.sketches.minhash import Minhash
from freshrec_workers.store.audit import expect_whole
from freshrec_workers.store.paging import named_pages, read_page
from freshrec_workers.store.profiles import exact_profiles, profiles_of
from freshrec_workers.store.store import Store

_TRIES, _PAUSE = 5, 0.1


@dataclass
class Verdict:
    users: int
    damaged: dict[str, list[str]]  # By user: which of their values are wrong.


def verify(store: Store) -> Verdict:
    expect_whole(store)
    users, wrong = 0, dict[tuple[int, int, str], list[str]]()
    for shard in range(store.meta.shards):
        users += store.read([("HLEN", store.shard(shard).names)])[0]
        for named in filter(None, named_pages(store, shard)):
            wrong |= _compare(store, shard, named)
    # A user who changed meanwhile was compared with an older row, so all who differ are looked at again.
    for _ in range(_TRIES if wrong else 0):
        time.sleep(_PAUSE)
        suspected, wrong = {number for _, number, _ in wrong}, {}
        for shard in range(store.meta.shards) if suspected else ():
            for named in filter(None, named_pages(store, shard, suspected.__contains__)):
                wrong |= _compare(store, shard, named)
    named_as = {key: f"visitor {public_id(key[2])}" if is_visitor(key[2]) else key[2] for key in wrong}
    return Verdict(users, {named_as[key]: values for key, values in wrong.items()})


def _compare(store: Store, shard: int, named: dict[int, str]) -> dict[tuple[int, int, str], list[str]]:
    """A user who is due is passed over: their profile is known to be behind."""
    page, keys = read_page(store, shard, named), store.shard(shard)
    Minhash(page.data).derive()
    exact, count = exact_profiles(page.data), len(page.ids)
    values = store.fields([(keys.profiles, list(map(id_bytes, page.ids))), (keys.due, page.numbers)])
    size = exact.dtype.itemsize
    packed = b"".join([(value or b"")[:size].ljust(size, b"\x7f") for value in values[:count]])
    settled = np.array([due is None for due in values[count:]])
    stored, derived = np.frombuffer(packed, exact.dtype), profiles_of(exact, page.data, indices(range(count)))
    wrong: dict[tuple[int, int, str], list[str]] = {}
    for name in exact.dtype.names or ():
        same = np.isclose(stored[name], derived[name], rtol=1e-9, atol=1e-9, equal_nan=True)
        for user in np.flatnonzero(settled & ~same.reshape(count, -1).all(axis=1)).tolist():
            wrong.setdefault((shard, page.numbers[user], page.ids[user]), []).append(name)
    return wrong
