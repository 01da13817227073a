"""Ranks lists and puts them into a commit, under the keys that apps read."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress

import msgspec
import numpy as np

from freshrec.keys import ListKeys
from freshrec.lists import TopList, to_json
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.ids import is_visitor, public_id
from freshrec_workers.engine import queries
from freshrec_workers.engine.applied import Applied
from freshrec_workers.service.scheduling.work import JobLists, Kind
from freshrec_workers.store.commit import Commit
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.writing import Writer

_STRANGER = indices([-1])
_MALFORMED = ("",)  # No item has this id, so the scheduler has such a list written anew.

_decode = msgspec.json.Decoder(TopList).decode


def own_list_key(keys: ListKeys, id_: str) -> str:
    return keys.visitor(public_id(id_)) if is_visitor(id_) else keys.top(id_)


class Publisher:
    def __init__(self, replica: Replica, writer: Writer, shards: list[int], obsolete_names: set[str]) -> None:
        """`obsolete_names` are named lists that have left the settings, but may still be in Redis."""
        self._engine, self._data, self._store = replica.engine, replica.data, replica.store
        self._writer, self._keys = writer, replica.store.lists
        self._shards, self._shard_of = shards, replica.shard_of
        self._named = replica.engine.settings.named_queries
        self._popular: dict[str, bytes] = {}  # A stranger's lists, as they were last written.
        self._obsolete_names = obsolete_names

    def publish(self, commit: Commit, kind: Kind, keys: Indices) -> JobLists:
        engine, ids = self._engine, self._ids(kind, keys)
        if kind == Kind.ITEMS:
            return [self._write(commit, list(map(self._keys.similar, ids)), queries.similar(engine, keys))]
        if kind == Kind.TAGS:
            self._writer.note_tags(commit, published=ids)
            tops = [queries.popular(engine, tag) for tag in ids]
            return [self._write(commit, list(map(self._keys.popular, ids)), tops)]
        own = self._write(
            commit, list(map(partial(own_list_key, self._keys), ids)), queries.recommend_for(engine, keys)
        )
        if not (self._named or self._obsolete_names):
            return [own]
        return [own, *self._publish_named(commit, keys, ids)]

    def popular(self, commit: Commit) -> None:
        self._drop_obsolete(commit, [None])
        self._popular = {self._keys.popular(): to_json(queries.popular(self._engine))}
        for name, query in self._named.items():
            [top] = queries.recommend_for(self._engine, _STRANGER, query)
            self._popular[self._keys.named(name)] = to_json(top)
        commit.set(list(self._popular), list(self._popular.values()))

    def popular_is_intact(self) -> bool:
        """Every app falls back on these lists, so one that is lost must not wait for the next event."""
        return self._read(list(self._popular)) == list(self._popular.values())

    def read_back(self, commit: Commit, kind: Kind, keys: Indices) -> JobLists:
        ids = self._ids(kind, keys)
        if kind != Kind.USERS:
            key_of = self._keys.similar if kind == Kind.ITEMS else self._keys.popular
            return [self._read_items(list(map(key_of, ids)))]
        return self._read_users(commit, ids)

    def need_repair(self, commit: Commit, ids: list[str]) -> Array:
        """For each of some cold users, whether a list of theirs is absent or holds what it must not."""
        index, hidden, wrong = self._data.items.index, self._data.item_descriptions.hidden.values, set[int]()
        for lists, query in zip(self._read_users(commit, ids), [None, *self._named.values()], strict=True):
            known = [item for item in {item for items in lists for item in items or ()} if item in index]
            items = indices([index[item] for item in known])
            fit = ~hidden[items] & (queries.passing(self._engine, query, items) if query else True)
            allowed = set(compress(known, fit.tolist()))
            wrong.update(
                at for at, found in enumerate(lists) if found is None or not allowed.issuperset(found)
            )
        return np.isin(np.arange(len(ids)), list(wrong))

    def _read_users(self, commit: Commit, ids: list[str]) -> JobLists:
        found, users = (
            [self._read_items(list(map(partial(own_list_key, self._keys), ids)))],
            _without_visitors(ids),
        )
        for name in self._named:
            found.append(_for_all(ids, self._read_items([self._keys.named(name, user) for user in users])))
        self._drop_obsolete(commit, users)
        return found

    def drop_forgotten(self, commit: Commit, applied: Applied) -> None:
        """Delete every list of the users, visitors and items that are gone."""
        ids, names = list(applied.forgotten.values()), {*self._named, *self._obsolete_names}
        commit.delete(own_list_key(self._keys, id_) for id_ in ids)
        commit.delete(self._keys.named(name, user) for name in names for user in _without_visitors(ids))
        items = applied.forgotten_items.values()
        commit.delete(self._keys.similar(item) for item in items if self._shard_of(item) in self._shards)

    def drop_tags(self, commit: Commit, tags: Iterable[str]) -> None:
        """Delete the lists of those of the tags that no item carries."""
        unused = [tag for tag in tags if tag not in self._data.item_descriptions.tag_table.index]
        commit.delete(map(self._keys.popular, unused))
        self._writer.note_tags(commit, dropped=unused)

    def _publish_named(self, commit: Commit, keys: Indices, ids: list[str]) -> JobLists:
        users, names = keys[[not is_visitor(id_) for id_ in ids]], _without_visitors(ids)
        self._drop_obsolete(commit, names)
        found = []
        for name, query in self._named.items():
            tops = queries.recommend_for(self._engine, users, query)
            found.append(_for_all(ids, self._write(commit, [self._keys.named(name, u) for u in names], tops)))
        return found

    def _drop_obsolete(self, commit: Commit, users: Sequence[str | None]) -> None:
        """Delete these users' lists of the obsolete names. None is a stranger."""
        commit.delete([self._keys.named(name, user) for name in self._obsolete_names for user in users])

    def _ids(self, kind: Kind, keys: Indices) -> list[str]:
        data = self._data
        table = data.users if kind == Kind.USERS else data.items
        ids = (data.item_descriptions.tag_table if kind == Kind.TAGS else table).ids
        return [ids[key] for key in keys.tolist()]

    def _write(self, commit: Commit, keys: list[str], tops: list[TopList]) -> list[list[str]]:
        commit.set(keys, list(map(to_json, tops)))
        return [top.items for top in tops]

    def _read(self, keys: list[str]) -> list[bytes | None]:
        return self._store.redis.mget(keys) if keys else []

    def _read_items(self, keys: list[str]) -> list[Sequence[str] | None]:
        return [None if value is None else _items_of(value) for value in self._read(keys)]


def _items_of(value: bytes) -> Sequence[str]:
    try:
        top = _decode(value)
    except (ValueError, RecursionError):
        return _MALFORMED
    return top.items if len(set(top.items)) == len(top.items) == len(top.scores) else _MALFORMED


def _without_visitors(ids: list[str]) -> list[str]:
    """A visitor has no named lists, whose keys could be a user's."""
    return [id_ for id_ in ids if not is_visitor(id_)]


def _for_all(ids: list[str], users_lists: Sequence[Sequence[str] | None]) -> list[Sequence[str] | None]:
    """The users' lists, with an empty one in each visitor's place."""
    lists = iter(users_lists)
    return [() if is_visitor(id_) else next(lists) for id_ in ids]
