"""Requests that wait together are ranked together, and each gets the answer that it would get alone."""

import asyncio

from freshrec.query import InvalidQueryError, Query
from freshrec_workers.api.batching import ListBatcher
from freshrec_workers.api.engine_queue import EngineQueue
from freshrec_workers.engine import queries
from tests.engine.test_queries import shop


def test_each_request_of_a_batch_gets_its_own_answer():
    engine, rankings = shop().store.engine, []
    people = [*({"user": f"u{n % 9}"} for n in range(10)), {"visitor": "u1"}, {"user": "nobody"}, {}]
    asked = [
        person | more for person in people for more in ({}, {"tags": ["tenth"], "k": 3, "details": True})
    ]

    async def ask_all():
        queue = EngineQueue(asyncio.get_running_loop())
        batcher = ListBatcher(queue, lambda: rankings.append(1) or engine, 20)
        requests = [batcher.recommend(Query(**one)) for one in [*asked, {"where": ["price"]}]]
        return await asyncio.gather(*requests, return_exceptions=True)

    *answers, refused = asyncio.run(ask_all())
    assert isinstance(refused, InvalidQueryError)
    assert len(rankings) == 4
    for arguments, answer in zip(asked, answers, strict=True):
        alone = queries.recommend(engine, Query(**arguments))
        alone.updated = answer.updated
        assert answer == alone
