"""Puts scored candidates in one order, whatever part of it is asked for.

The head of a list is the best of the signals' usual proposals, which are quick to score. All other items
follow it in the order of their scores, and none of them is given a higher score than the head's last. So a
longer list starts with the shorter one, and items that are ranked alone come in the order of the list.
"""

from collections.abc import Callable

import numpy as np

from freshrec.query import DEPTH
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.descriptions import Descriptions
from freshrec_workers.data.table import Column
from freshrec_workers.models.ranking.choice import POOL, Variety, mmr_rerank, top_k
from freshrec_workers.models.ranking.lists import Lists, empty_lists
from freshrec_workers.models.ranking.scorer import PREDICTORS, Scorer, Source
from freshrec_workers.models.ranking.visibility import NO_ITEMS, Request

HEAD = 50  # Places in the head, unless the setting `k` is greater.
_FULL_PENALTY = 6.0  # What an item loses for being just like one above it, at a diversity of 1.

Row = tuple[Indices, Array, Indices]  # One list's items, scores and `because`.


class Pager:
    def __init__(
        self, scorer: Scorer, settings: EngineSettings, vectors: Column, items: Descriptions
    ) -> None:
        self._scorer, self._settings, self._vectors, self._items = scorer, settings, vectors, items
        self._head_size = max(HEAD, settings.k)

    def first(
        self,
        users: Indices,
        request: Request,
        model: str,
        count: int,
        after_batch: Callable[[Indices], None] | None = None,
    ) -> Lists:
        """The first `count` places of each user's list."""
        head = self._head(users, request, model, min(count, self._head_size), after_batch)
        if count <= self._settings.k:  # The proposals hold that many, if there are enough items.
            return head
        lists = empty_lists(len(users), count)
        for n, size in enumerate(head.sizes.tolist()):
            row = _row(head, n)
            if self._settings.k <= size < count:
                rest = self._ranked(users[n : n + 1], request.for_batch(n, n + 1), model, Source.DEEP)
                row = _joined(row, rest)
            _put(lists, n, row)
        return lists

    def among(self, users: Indices, request: Request, model: str, items: Indices, seen: int) -> Lists:
        """These items in the order of each user's list. `seen` replaces the request's mask for them, and a
        seen item that thereby stays is placed by its score."""
        head, lists = self._head(users, request, model, self._head_size), empty_lists(len(users), len(items))
        for n, user in enumerate(users.tolist()):
            rest = self._ranked(users[n : n + 1], request._replace(seen=seen), model, Source.NONE, items)
            stays = ~self._scorer.pipeline.allowed(user, request)[rest[0]]
            row = _joined(_row(head, n), rest, uncapped=stays)
            order = np.flatnonzero(np.isin(row[0], items))
            _put(lists, n, _taken(row, order[np.argsort(-row[1][order], kind="stable")]))
        return lists

    def _head(
        self,
        users: Indices,
        request: Request,
        model: str,
        count: int,
        after_batch: Callable[[Indices], None] | None = None,
    ) -> Lists:
        diversity = 0 if request.context.size or model in PREDICTORS else self._settings.diversity
        lists = empty_lists(len(users), max(POOL * self._settings.k, HEAD) if diversity else count)
        step = self._scorer.batch_size(users, request, model)
        for start in range(0, len(users), step):
            batch, its_request = users[start : start + step], request.for_batch(start, start + step)
            matrix, weights, _ = self._scorer.score(batch, its_request, model, Source.USUAL)
            top_k(matrix, weights, lists, start)
            if after_batch:
                after_batch(batch)
        if not diversity:
            return lists
        varied = empty_lists(len(users), count)
        mmr_rerank(lists, Variety(diversity * _FULL_PENALTY, self._vectors.values, self._items.tags), varied)
        return varied

    def _ranked(
        self, user: Indices, request: Request, model: str, source: Source, given: Indices = NO_ITEMS
    ) -> Row:
        lists = empty_lists(1, DEPTH)
        matrix, weights, _ = self._scorer.score(user, request, model, source, given)
        top_k(matrix, weights, lists, 0)
        return _row(lists, 0)


def _joined(head: Row, rest: Row, uncapped: Array | bool = False) -> Row:
    capped = np.minimum(rest[1], head[1].min(initial=np.inf))
    rest = _taken((rest[0], np.where(uncapped, rest[1], capped), rest[2]), ~np.isin(rest[0], head[0]))
    items, scores, because = map(np.concatenate, zip(head, rest, strict=True))
    return items, scores, because


def _row(lists: Lists, n: int) -> Row:
    size = lists.sizes[n]
    return lists.items[n, :size], lists.scores[n, :size], lists.because[n, :size]


def _taken(row: Row, places: Array) -> Row:
    return row[0][places], row[1][places], row[2][places]


def _put(lists: Lists, n: int, row: Row) -> None:
    size = lists.sizes[n] = min(len(row[0]), lists.items.shape[1])
    for column, values in zip(lists[:3], row, strict=True):
        column[n, :size] = values[:size]
