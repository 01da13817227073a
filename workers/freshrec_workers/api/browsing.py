"""The handlers that show what the engine holds: users, their histories, and items. The web page uses them."""

from heapq import nlargest
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from freshrec.errors import FreshrecError
from freshrec.events import Attribute, to_id
from freshrec.query import Id, Ids
from freshrec_workers.api.queries import Person
from freshrec_workers.api.routing import Arguments
from freshrec_workers.data.arrays import DISMISS, MICROSECONDS, RATE, TYPE_KINDS, indices
from freshrec_workers.data.descriptions import BLANK
from freshrec_workers.data.ids import is_visitor, public_id
from freshrec_workers.engine import queries
from freshrec_workers.engine.engine import Engine

Count = Annotated[int, Meta(ge=1, le=1000, description="How many to give.")]

_KINDS = {kind: name for name, kind in TYPE_KINDS.items()} | {RATE: "rating", DISMISS: "dismiss"}
_TREND_STEPS = 60


class UsersArguments(Arguments):
    random: Annotated[bool, Meta(description="Draw them at random.")] = False
    k: Count = 20


class HistoryArguments(Person):
    k: Count = 50


class ItemsArguments(Arguments):
    ids: Annotated[Ids | None, Meta(description="Just these items, where they are known.")] = None
    search: Annotated[str, Meta(max_length=200, description="An id, or words of a title.")] = ""
    k: Count = 20


class ItemArguments(Arguments):
    item: Id
    seconds: Annotated[
        Annotated[int, Meta(ge=_TREND_STEPS, le=10**9)] | None,
        Meta(description="How far the trend reaches back from the newest event. Unset, to the item's first."),
    ] = None


class ActiveUser(msgspec.Struct):
    id: str
    visitor: bool
    items: int
    last_active: float


class Users(msgspec.Struct):
    users: list[ActiveUser]


class PastEvent(msgspec.Struct):
    """`type` is a type of interaction, "rating" or "dismiss"."""

    item: str
    type: str
    rating: float | None
    ts: float


class History(msgspec.Struct):
    """The newest of a user's `total` events that still count, newest first."""

    total: int
    events: list[PastEvent]
    tags: list[str]


class Item(msgspec.Struct):
    """`users` counts those who have rated it or interacted with it. `expired` also hides it."""

    item: str
    title: str | None
    tags: list[str]
    attributes: dict[str, Attribute]
    users: int
    hidden: bool
    expired: bool


class Items(msgspec.Struct):
    items: list[Item]


class ItemReport(msgspec.Struct):
    """`counts[n]` users last met the item in the step of time that ends at `times[n]`."""

    item: Item
    times: list[float]
    counts: list[int]
    similar: list[Item]


def users(engine: Engine, asked: UsersArguments) -> Users:
    """The users and visitors who were active last, or some at random."""
    ids, rows = engine.data.users.ids, engine.data.rows
    active = np.flatnonzero(rows.users["size"][: len(ids)])
    sizes = rows.users["size"][active]
    times = rows.entries["ts"][rows.users["start"][active] + sizes - 1]
    keys = np.random.default_rng().random(len(active)) if asked.random else -times
    chosen = np.argpartition(keys, asked.k)[: asked.k] if len(keys) > asked.k else np.arange(len(keys))
    chosen = chosen[np.argsort(keys[chosen], kind="stable")]
    found = zip(active[chosen].tolist(), sizes[chosen].tolist(), times[chosen].tolist(), strict=True)
    return Users(
        [
            ActiveUser(public_id(ids[at]), is_visitor(ids[at]), size, ts / MICROSECONDS)
            for at, size, ts in found
        ]
    )


def user(engine: Engine, asked: HistoryArguments) -> History:
    """The history of a user or a visitor. An unknown one's is empty."""
    data = engine.data
    if (index := data.users.index.get(asked.id())) is None:
        return History(0, [], [])
    facts = data.matrix.facts_of(index)
    facts = facts[np.isin(facts["kind"], list(_KINDS))]
    newest = facts[np.argsort(facts["ts"], kind="stable")[::-1][: asked.k]]
    events = [
        PastEvent(
            data.items.ids[item], _KINDS[kind], round(rating, 4) if kind == RATE else None, ts / MICROSECONDS
        )
        for item, kind, rating, ts in newest[["item", "kind", "rating", "ts"]].tolist()
    ]
    return History(len(facts), events, list(data.user_descriptions.of.get(index, BLANK).tags))


def items(engine: Engine, asked: ItemsArguments) -> Items:
    """Items by id, or those whose titles hold all the words of a search, most met first."""
    index, described = engine.data.items.index, engine.data.item_descriptions.of
    if asked.ids is not None:
        return Items([_item(engine, index[id_]) for id_ in map(str, asked.ids) if id_ in index])
    found = list(index.values())
    if words := asked.search.casefold().split():
        titles = {item: metadata.title.casefold() for item, metadata in described.items() if metadata.title}
        for word in set(words):
            titles = {item: title for item, title in titles.items() if word in title}
        found = list(titles)
    sizes = engine.data.rows.items["size"][: len(engine.data.items)].tolist()
    exact = [index[asked.search]] if asked.search in index else []
    best = dict.fromkeys([*exact, *nlargest(asked.k, found, key=sizes.__getitem__)])
    return Items([_item(engine, item) for item in best][: asked.k])


def item(engine: Engine, asked: ItemArguments) -> ItemReport:
    """An item, its trend, and the items that are similar to it."""
    known, rows = engine.data.items.index, engine.data.rows
    if (index := known.get(to_id(asked.item, "item"))) is None:
        raise FreshrecError(f"Nothing is known of item {asked.item}; check the id")
    start, size = rows.items[["start", "size"]][index].tolist()
    times, counts, edges = rows.postings["ts"][start : start + size] / MICROSECONDS, indices([]), np.zeros(1)
    if size:
        newest = max(engine.newest / MICROSECONDS, times[-1])
        seconds = asked.seconds or max(newest - times[0], _TREND_STEPS)
        counts, edges = np.histogram(times, _TREND_STEPS, (newest - seconds, newest))
    [similar] = queries.similar(engine, indices([index]))
    others = [_item(engine, known[other]) for other in similar.items]
    return ItemReport(_item(engine, index), edges[1:].tolist(), counts.tolist(), others)


def _item(engine: Engine, index: int) -> Item:
    data = engine.data
    metadata, size = data.item_descriptions.of.get(index, BLANK), int(data.rows.items["size"][index])
    expired = bool(data.item_descriptions.hidden.values[index]) and not metadata.hidden
    return Item(
        data.items.ids[index],
        metadata.title,
        list(metadata.tags),
        metadata.attributes,
        size,
        metadata.hidden,
        expired,
    )
