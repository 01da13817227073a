"""The ranker's lists, with ids. It takes no filter, so a named list is a user's own."""

import numpy as np

from freshrec.lists import TopList
from freshrec.query import Query
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.named import named_lists


def recommend_for(engine: Engine, users: Indices, query: Query | None = None) -> list[TopList]:
    return named_lists(engine.ranker.top(users), engine.data.items.ids, "user")


def similar(engine: Engine, items: Indices) -> list[TopList]:
    return named_lists(engine.ranker.similar(items), engine.data.items.ids, "similar")


def popular(engine: Engine, tag: str | None = None) -> TopList:
    ranker, tags = engine.ranker, engine.data.item_descriptions.tag_table.index
    lists = ranker.popular() if tag is None else ranker.popular_in(indices([tags[tag]]))
    return named_lists(lists, engine.data.items.ids, "popular")[0]


def affected_by(engine: Engine, users: Indices) -> tuple[Indices, Array]:
    others, weights, _ = engine.predictors.neighbours.refresh(users)
    return others[others >= 0], weights[others >= 0]


def passing(engine: Engine, query: Query, items: Indices) -> Array:
    return np.ones(len(items), np.bool_)
