"""Small reads for commands. Nothing here needs NumPy or Kafka's client, which are slow to import."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import msgspec

from freshrec.connections import connect_redis, redis_errors
from freshrec.errors import FreshrecError
from freshrec.lists import TopList
from freshrec.settings import Settings
from freshrec_workers.data.ids import id_text, is_visitor
from freshrec_workers.store.store import PAGE, Store, lost_state


class _Titled(msgspec.Struct, array_like=True):
    """The start of a `Description`."""

    title: str | None = None


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    """The store, for a command. Redis's errors become one-line ones."""
    with redis_errors(settings), connect_redis(settings) as redis:
        yield Store(redis, settings)


def titles(store: Store, items: Iterable[str | None]) -> dict[str, str]:
    """The titles of those items that have one."""
    ids = list({item for item in items if item})
    values = store.fields((keys.item_descriptions, ids) for keys in store.shard_keys)
    found = zip(ids * store.meta.shards, values, strict=True)
    metadata = {item: msgspec.msgpack.decode(value, type=_Titled).title for item, value in found if value}
    return {item: title for item, title in metadata.items() if title}


def users_lists(store: Store) -> Iterator[tuple[str, TopList]]:
    """Each user's published list, a shard at a time. Visitors are left out."""
    if lost := store.losses():
        raise lost_state(lost)
    for keys in store.shard_keys:
        ids = {id_text(name) for page in store.pages(keys.names) for name in page.values()}
        users = sorted(user for user in ids if not is_visitor(user))
        for start in range(0, len(users), PAGE):
            own = users[start : start + PAGE]
            for user, value in zip(own, store.redis.mget(map(store.lists.top, own)), strict=True):
                try:
                    if value:
                        yield user, msgspec.json.decode(value, type=TopList)
                except msgspec.DecodeError:
                    raise FreshrecError(
                        f"The list of {user!r} is malformed; run `freshrec rebuild`"
                    ) from None


def sample_users(store: Store, count: int) -> list[str]:
    """At most this many users, at random. Visitors are left out."""
    found = store.read(("HRANDFIELD", keys.names, count, "WITHVALUES") for keys in store.shard_keys)
    users = [user for own in found for user in map(id_text, own[1::2]) if not is_visitor(user)]
    return random.sample(users, min(count, len(users)))
