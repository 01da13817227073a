"""Reads a shard's users a page at a time, each page into a matrix of its own, so memory stays bounded."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from freshrec_workers.data.arrays import FACT, NEVER, Array
from freshrec_workers.data.data import Data, item_key
from freshrec_workers.data.descriptions import Description
from freshrec_workers.data.ids import id_bytes, id_text
from freshrec_workers.store.records import STORED_FACT, decode_description, whole_facts
from freshrec_workers.store.store import Store

_USERS = 1000
_FACTS = 100_000  # A page ends with the user who takes it past this many facts.


@dataclass
class UserPage:
    """User n of `data` has `numbers[n]`. Its items have their true `item_keys`, but not their ids."""

    shard: int
    numbers: list[int]
    data: Data
    descriptions: list[Description | None]

    @property
    def ids(self) -> list[str]:
        return self.data.users.ids

    @property
    def item_keys(self) -> Array:
        return self.data.item_keys.values[: len(self.data.items)]


def named_pages(
    store: Store, shard: int, wanted: Callable[[int], bool] | None = None
) -> Iterator[dict[int, str]]:
    """The shard's users, or those of `wanted` numbers, a page's worth at a time. One may come twice."""
    keys = store.shard(shard)
    for names in store.pages(keys.names):
        named = [(int(number), name) for number, name in names.items() if not wanted or wanted(int(number))]
        page, facts = dict[int, str](), 0
        sizes = store.log_sizes(shard, [name for _, name in named])
        for (number, name), size in zip(named, sizes, strict=True):
            page[number], facts = id_text(name), facts + size // STORED_FACT.itemsize
            if len(page) >= _USERS or facts >= _FACTS:
                yield page
                page, facts = {}, 0
        yield page  # Even an empty one, so that the caller may pause.


def read_page(
    store: Store,
    shard: int,
    named: Mapping[int, str],
    removed: Mapping[int, int] | None = None,
    cutoff: int = NEVER,
) -> UserPage:
    """`removed` has items' times of removal, by key. Users with facts that have expired are `purged`."""
    keys, named = (
        store.shard(shard),
        {number: id_ for id_, number in {v: k for k, v in named.items()}.items()},
    )
    ids = list(map(id_bytes, named.values()))
    logs = list(map(whole_facts, store.read(("GET", keys.row_of(user)) for user in ids)))
    stored, data = np.frombuffer(b"".join(logs), STORED_FACT), Data(None)
    item_keys, items = np.unique(stored["item"], return_inverse=True)
    users = data.add_users(list(named.values()))
    data.items.add(list(map(str, range(len(item_keys)))))
    data.item_keys.values[: len(item_keys)] = item_keys
    if removed:
        data.matrix.removed.values[: len(item_keys)] = [removed.get(key, NEVER) for key in item_keys.tolist()]
    facts = np.empty(len(stored), FACT)
    facts["user"], facts["item"] = users.repeat([len(log) // STORED_FACT.itemsize for log in logs]), items
    for field in ("kind", "rating", "ts", "origin"):
        facts[field] = stored[field]
    data.matrix.cutoff = cutoff
    data.matrix.reserve(facts)
    data.matrix.merge_stored(facts.take(np.argsort(facts["ts"], kind="stable")))
    metadata = store.fields([(keys.user_descriptions, ids)])
    return UserPage(
        shard, list(named), data, [decode_description(value) if value else None for value in metadata]
    )


def item_descriptions(store: Store) -> Iterator[dict[str, Description]]:
    for keys in store.shard_keys:
        for page in store.pages(keys.item_descriptions):
            yield {item.decode(): decode_description(value) for item, value in page.items()}


def removals(described: Mapping[str, Description]) -> dict[int, int]:
    """As `read_page` takes them."""
    return {
        int.from_bytes(item_key(item), "little"): metadata.removed_ts
        for item, metadata in described.items()
        if metadata.removed_ts != NEVER
    }
