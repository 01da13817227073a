"""Ranks the lists of several waiting requests together, where only the person differs.

Most of the cost of one list is the same for a batch of them. No request waits for a batch to fill.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from freshrec.lists import TopList
from freshrec.query import Query, check_query
from freshrec_workers.api.engine_queue import EngineQueue
from freshrec_workers.data.arrays import indices
from freshrec_workers.data.ids import visitor_id
from freshrec_workers.engine import queries
from freshrec_workers.engine.engine import Engine
from freshrec_workers.models.ranking.candidates import BATCH

_encode = msgspec.msgpack.Encoder().encode


class _Batch(NamedTuple):
    people: list[str | None]  # By the engine's ids. None is a stranger.
    answers: "asyncio.Future[list[TopList]]"


class ListBatcher:
    def __init__(self, queue: EngineQueue, engine: Callable[[], Engine], usual_length: int) -> None:
        self._queue, self._engine, self._usual_length = queue, engine, usual_length
        self._waiting: dict[bytes, _Batch] = {}  # By the query without its person.

    def takes(self, query: Query) -> bool:
        """Whether this is a first page by one history. Other queries gain nothing from a batch."""
        one_person = query.user is None or query.visitor is None
        first_page = not query.offset and (query.k or 0) <= self._usual_length
        return one_person and first_page and query.among is None and not query.items

    async def recommend(self, query: Query) -> TopList:
        check_query(query)
        person = query.user if query.visitor is None else visitor_id(str(query.visitor))
        query.user = query.visitor = None
        batch = self._waiting.get(key := _encode(query))
        if batch is None or len(batch.people) == BATCH or batch.answers.done():
            people: list[str | None] = []
            batch = self._waiting[key] = _Batch(people, self._queue.submit(lambda: self._rank(people, query)))
        place = len(batch.people)
        batch.people.append(None if person is None else str(person))
        try:
            return (await batch.answers)[place]
        finally:
            if self._waiting.get(key) is batch:
                del self._waiting[key]

    def _rank(self, people: list[str | None], query: Query) -> list[TopList]:
        engine = self._engine()
        known = engine.data.users.index
        users = indices([-1 if person is None else known.get(person, -1) for person in people])
        return queries.recommend_for(engine, users, query)
