"""Reads the store into a new replica, or as much of it as fits, while workers may be writing it."""

from collections.abc import Iterator

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import FACT, Array, Indices
from freshrec_workers.data.descriptions import Description
from freshrec_workers.data.erasures import KEY_BYTES, Erasures
from freshrec_workers.data.ids import id_text
from freshrec_workers.store.feed import follow
from freshrec_workers.store.layout import ShardKeys
from freshrec_workers.store.memory import FEWEST_USERS
from freshrec_workers.store.numbers import SLOT_MASK
from freshrec_workers.store.records import NEIGHBOUR, NUMBER, STORED_FACT, decode_description, whole_facts
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import PAGE, Store


def load(store: Store, settings: EngineSettings) -> Replica:
    """Note where the feeds stand, scan, then follow them. A fact that comes both ways counts once.

    A model whose stored state was made with other settings never mixes that in: it learns from the rows.
    """
    server, progress = store.server(), store.progress()
    store.meta = progress.meta
    replica = Replica(store, settings)
    states = [progress.state(shard) for shard in range(store.meta.shards)]
    replica.feeds = {shard: (state.feed_length, state.feed_token) for shard, state in enumerate(states)}
    usable = replica.usable = replica.usable_models(states)

    _load_items(replica, usable)
    facts = np.empty(0, FACT)
    for users in _users_to_load(replica, sum(state.logged for state in states)):
        more, described = read_users(replica, users)
        # Growing in place spares a second copy of every fact.
        facts.resize(len(facts) + len(more), refcheck=False)
        facts[len(facts) - len(more) :] = more
        adopt_factors(replica, users)
        for user, metadata in described.items():
            replica.data.user_descriptions.merge(user, metadata)
    replica.sync_learned(usable)
    replica.engine.restore(facts, relearn=set(replica.engine.stored) - usable or False)
    follow(replica, store.progress())
    store.expect_server(server)
    return replica


def load_erasures(store: Store) -> Erasures:
    erasures = Erasures(bytes.fromhex(store.meta.erasure_key))
    for keys in store.shard_keys:
        for page in store.pages(keys.erasures, "zscan"):
            for name, ts in page.items():
                erasures.note(name[:KEY_BYTES], name[KEY_BYTES:], int(ts))
    return erasures


def _load_items(replica: Replica, usable: set[str]) -> None:
    store = replica.store

    def pages(key: str) -> Iterator[tuple[Indices, list[bytes | None]]]:
        for page in store.pages(key):
            yield replica.add_items([item.decode() for item in page]), list(page.values())

    for keys in store.shard_keys:
        for page in store.pages(keys.item_names):
            replica.add_items([item.decode() for item in page.values()])
        for items, values in pages(keys.item_descriptions):
            for item, value in zip(items.tolist(), values, strict=True):
                replica.data.item_descriptions.merge(item, decode_description(value or b""))
        for model in usable.intersection(replica.item_factors):
            for items, values in pages(keys.item_factors + model):
                replica.item_factors[model].adopt(items, values)


def _names(store: Store, keys: ShardKeys) -> dict[int, str]:
    """An id or a slot comes twice if its user was forgotten during the scan. Either will do: the feed goes on
    to drop the older number, and holds all that belongs to the newer."""
    numbers = {name: int(number) for page in store.pages(keys.names) for number, name in page.items()}
    by_slot = {number & SLOT_MASK: name for name, number in numbers.items()}
    return {numbers[name]: id_text(name) for name in sorted(by_slot.values())}


def _users_to_load(replica: Replica, facts: int) -> Iterator[Indices]:
    """Add everyone if they fit, or else each shard's most recently active. The caller reads each page."""
    store, memory = replica.store, replica.memory
    room, count = memory.room(), sum(store.read(("HLEN", keys.names) for keys in store.shard_keys))
    replica.has_everyone = memory.cost(count, facts, loading=True) <= room or count <= FEWEST_USERS
    if replica.has_everyone:
        # All names come first, since neighbourhoods name users.
        everyone = [replica.add_users(_names(store, keys)) for keys in store.shard_keys]
        for own in everyone:
            yield from (own[start : start + PAGE] for start in range(0, len(own), PAGE))
        return
    share = room // store.meta.shards
    page = min(max(share // memory.cost(1, facts // count, loading=True) // 20, 1), PAGE)
    for shard in range(store.meta.shards):
        spent = 0
        for named in _most_recent_first(store, store.shard(shard), page):
            if spent >= share:
                break
            new = {number: id_ for number, id_ in named.items() if id_ not in replica.data.users.index}
            users = replica.add_users(new)
            yield users
            spent += memory.cost(len(users), int(replica.logged.values[users].sum()), loading=True)


def _most_recent_first(store: Store, keys: ShardKeys, page: int) -> Iterator[dict[int, str]]:
    """Those that a worker last noted as recent, or any if none has."""
    stored = store.read([("GET", keys.recent)])[0] or b""
    recent = np.frombuffer(stored, NUMBER, len(stored) // NUMBER.itemsize)
    for numbers in [recent.tolist()] if len(recent) else (list(names) for names in store.pages(keys.names)):
        for start in range(0, len(numbers), page):
            part = numbers[start : start + page]
            names = zip(part, store.fields([(keys.names, part)]), strict=True)
            yield {int(number): id_text(name) for number, name in names if name}


def read_users(replica: Replica, users: Indices) -> tuple[Array, dict[int, Description]]:
    """These users' stored facts and descriptions. It is quickest if they are in order of shard."""
    store, parts = replica.store, replica.ids_by_shard(users)
    stored = store.redis.mget([store.shard(shard).row_of(user) for shard, ids in parts for user in ids])
    logs = list(map(whole_facts, stored))
    # A log that ends in part of a fact must be written anew, or all that is appended to it would be garbled.
    replica.data.purged.values[users] |= np.array(
        [len(log or b"") % STORED_FACT.itemsize for log in stored], bool
    )
    lengths = replica.logged.values[users] = [len(log) // STORED_FACT.itemsize for log in logs]
    packed = b"".join(logs)
    # Some may have been named after the scan.
    keys = np.frombuffer(packed, STORED_FACT)["item"]
    replica.add_items(replica.unknown_items([shard for shard, _ in parts], keys))
    facts = replica.to_facts(users.repeat(lengths), packed)
    values = store.fields((store.shard(shard).user_descriptions, ids) for shard, ids in parts)
    described = zip(users.tolist(), values, strict=True)
    return facts, {user: decode_description(value) for user, value in described if value}


def adopt_factors(replica: Replica, users: Indices) -> None:
    """Take in these users' stored factors and neighbours, if they were made with the replica's settings."""
    store = replica.store
    parts = [(store.shard(shard), ids) for shard, ids in replica.ids_by_shard(users)]
    for model in replica.usable.intersection(replica.user_factors):
        values = store.fields((keys.user_factors + model, ids) for keys, ids in parts)
        replica.user_factors[model].adopt(users, values)
    if "ratings" in replica.usable and len(users):
        _adopt_neighbours(replica, users, store.fields((keys.neighbours, ids) for keys, ids in parts))


def _adopt_neighbours(replica: Replica, users: Indices, values: list[bytes | None]) -> None:
    previous = replica.engine.predictors.neighbours.previous.values
    size = previous.shape[1] * NEIGHBOUR.itemsize
    packed = b"".join([(value or b"")[:size].ljust(size, b"\xff") for value in values])
    numbers = np.frombuffer(packed, NEIGHBOUR)["number"]
    previous[users] = replica.numbering.users(numbers).reshape(len(users), -1)
