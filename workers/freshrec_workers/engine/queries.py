"""Answers queries by id. Published lists, the HTTP API and `Recommender` all come through here.

Nothing here changes what the engine knows. Calls share its scratch space, so only one may run at a time.
"""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from freshrec.lists import Audience, ItemDetails, Source, TopList
from freshrec.query import DEPTH, Query
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.descriptions import BLANK
from freshrec_workers.data.ids import visitor_id
from freshrec_workers.engine.engine import Engine
from freshrec_workers.models.ranking.audience import RELATED, audience_of
from freshrec_workers.models.ranking.lists import Lists
from freshrec_workers.models.ranking.ranker import Met
from freshrec_workers.models.ranking.visibility import NO_CONTEXT, NO_ITEMS, Request, seen_mask

OWN_LIST = Query()
_STRANGER = indices([-1])


def recommend(engine: Engine, query: Query, model: str | None = None) -> TopList:
    """The answer to a checked query. `model` ranks in place of the `ranker` setting."""
    known = engine.data.users.index
    user = -1 if query.user is None else known.get(str(query.user), -1)
    visitor = -1 if query.visitor is None else known.get(visitor_id(str(query.visitor)), -1)
    user, visitor = (visitor, -1) if user < 0 else (user, visitor)
    return _answers(engine, indices([user]), query, model, None, visitor)[0]


def recommend_for(
    engine: Engine, users: Indices, query: Query = OWN_LIST, model: str | None = None, met: Met | None = None
) -> list[TopList]:
    """One query's answer for each of these users or visitors, or for a stranger where the index is -1."""
    return _answers(engine, np.ascontiguousarray(users, np.int32), query, model, met, -1)


def popular(engine: Engine, tag: str | None = None) -> TopList:
    """A stranger's list, among all items or those with a tag."""
    [top] = recommend_for(engine, _STRANGER, OWN_LIST if tag is None else Query(tags=[tag]))
    top.source = "popular" if tag is None else "tag"
    return top


def similar(engine: Engine, items: Indices) -> list[TopList]:
    """For each item, a stranger's list with that item as its context."""
    lists = _similar(engine, items, engine.settings.k)
    return _named(engine, lists, slice(engine.settings.k), ["similar"] * len(items), because=False)


def audience(engine: Engine, item: str, k: int) -> Audience:
    """The users who are most likely to like an item that they have not met. An unknown item has none."""
    index = engine.data.items.index.get(item)
    if index is None:
        return Audience([], [], _now())
    [related], [scores], _, [size] = _similar(engine, indices([index]), RELATED)
    users, scores = audience_of(engine.ranker.stats, index, related[:size], scores[:size], k)
    return Audience([engine.data.users.ids[user] for user in users], scores, _now())


def affected_by(engine: Engine, users: Indices) -> tuple[Indices, Array]:
    """The neighbours of these users, whose lists their events move most, with a weight for each."""
    return engine.ranker.neighbours_of(np.ascontiguousarray(users, np.int32))


def passing(engine: Engine, query: Query, items: Indices) -> Array:
    """Whether each item passes a query's tags and conditions."""
    return engine.ranker.filter.passing(query)[items]


def details_of(engine: Engine, items: Iterable[str]) -> list[ItemDetails]:
    known, metadata = engine.data.items.index, engine.data.item_descriptions.of
    found = [metadata.get(known.get(item, -1), BLANK) for item in items]
    return [ItemDetails(one.title, list(one.tags), one.attributes) for one in found]


def _answers(
    engine: Engine, users: Indices, query: Query, model: str | None, met: Met | None, visitor: int
) -> list[TopList]:
    ranker, context = engine.ranker, _known(engine, query.items)
    request = Request(
        ranker.seen if query.exclude_seen is None else seen_mask(query.exclude_seen),
        context[None] if len(context) else NO_CONTEXT,
        _known(engine, query.exclude),
        ranker.filter.select(query),
        visitor,
    )
    sources: list[Source] = [
        "similar" if len(context) else "user" if user >= 0 else "popular" for user in users.tolist()
    ]
    if query.among is None:
        page = slice(query.offset, min(query.offset + (query.k or engine.settings.k), DEPTH))
        tops = _named(engine, ranker.top(users, model, request, page.stop, met), page, sources)
    else:
        page = slice(query.offset, query.offset + (query.k or DEPTH))
        seen = 0 if query.exclude_seen is None else request.seen
        lists = ranker.among(users, model, request, _known(engine, query.among), seen)
        unknown = _unknown(engine, query)
        tops = [_page(top, unknown, page) for top in _named(engine, lists, slice(DEPTH), sources)]
    if query.details:
        for top in tops:
            top.details = details_of(engine, top.items)
    return tops


def _similar(engine: Engine, items: Indices, count: int) -> Lists:
    request = engine.ranker.request()._replace(context=np.ascontiguousarray(items, np.int32).reshape(-1, 1))
    return engine.ranker.top(np.full(len(items), -1, np.int32), None, request, count)


def _known(engine: Engine, ids: list[Any]) -> Indices:
    """The indices of those that are known. One that is named twice stands in its later place."""
    if not ids:
        return NO_ITEMS
    known = engine.data.items.index
    return indices([known[id_] for id_ in dict.fromkeys(reversed(ids)) if id_ in known][::-1])


def _unknown(engine: Engine, query: Query) -> list[str]:
    """The unknown ids of `among` that the answer holds. They have no tag or attribute to pass a filter by."""
    if query.tags or query.any_tags or query.where:
        return []
    known, left_out = engine.data.items.index, {*query.items, *query.exclude}
    return [str(id_) for id_ in dict.fromkeys(query.among or ()) if id_ not in known and id_ not in left_out]


def _page(top: TopList, unknown: list[str], page: slice) -> TopList:
    because = [] if top.source == "popular" else [*top.because, *[None] * len(unknown)]
    scores = top.scores + [top.scores[-1] if top.scores else 0.0] * len(unknown)
    return TopList((top.items + unknown)[page], scores[page], because[page], top.updated, top.source)


def _named(
    engine: Engine, lists: Lists, page: slice, sources: list[Source], because: bool = True
) -> list[TopList]:
    ids, now, tops = engine.data.items.ids, _now(), []
    # Rounded as float64, or 0.3 would be written with seventeen digits.
    scores = (np.rint(lists.scores[:, page].astype(float) * 1e5) / 1e5).tolist()
    items, origins, first = lists.items[:, page].tolist(), lists.because[:, page].tolist(), page.start or 0
    for n, (size, source) in enumerate(zip(lists.sizes.tolist(), sources, strict=True)):
        count = max(size - first, 0)
        own = origins[n][:count] if because and source != "popular" else []
        reasons = [ids[item] if item >= 0 else None for item in own]
        tops.append(
            TopList([ids[item] for item in items[n][:count]], scores[n][:count], reasons, now, source)
        )
    return tops


def _now() -> float:
    return round(time.time(), 3)
