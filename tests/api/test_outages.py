"""A server while the rest is away, and one that has too much to do."""

import asyncio
import os
import signal
import socket
import sys
import time

import pytest

from freshrec import Producer, Reader, UnreachableError
from freshrec.settings import Settings
from freshrec_workers.api import engine_queue
from freshrec_workers.api.problems import RequestError
from freshrec_workers.local.servers import ServerProcess
from tests.api.shop import GARDEN, KEYS, Api, refusal, serving, shop_events
from tests.live import until, wait
from tests.service.test_bounded import CRAMPED


def test_it_answers_through_outages_and_says_how_old_the_answer_is(
    private_kafka, private_redis, started, start_worker, tmp_path
):
    kafka, redis = private_kafka(), private_redis()
    server, settings = serving(started, Settings(kafka=kafka.address, redis=redis.url, home=tmp_path))
    api = Api(server.url)

    def age():
        response = api.get("/v1/recommend", user="u3", k=3)
        assert set(response.json()["items"]) < set(GARDEN)
        age = float(response.headers["Freshrec-Age"])
        assert time.time() - response.json()["updated"] >= age - 0.01
        return age

    assert api.items(user="u3") == []  # No worker has made a store yet.
    with Producer(settings) as producer:
        producer.deliver(shop_events())
    worker = start_worker(settings)
    wait(settings)
    until(lambda: age() < 1)

    os.kill(redis.started.pid, signal.SIGSTOP)
    until(lambda: age() > 2)
    os.kill(redis.started.pid, signal.SIGCONT)
    liked = api.items(user="u3")[0]
    assert api.post("/v1/events", {"user": "u3", "item": liked}).status == 202
    until(lambda: liked not in api.items(user="u3") and age() < 1)

    worker.kill()
    kafka.kill()
    status, detail = refusal(api.post("/v1/events", {"user": "u3", "item": liked}))
    assert (status, "Kafka at" in detail) == (503, True)
    until(lambda: age() > 1)
    redis.kill()
    assert age() > 1
    assert api.get("/ready").status == 200
    assert not api.get("/v1/status").json()["healthy"]

    late = Api(started(ServerProcess(settings, "late")).url)
    until(lambda: late.get("/live").data == b"waiting\n")
    assert (refusal(late.get("/ready"))[0], refusal(late.get("/v1/recommend"))[0]) == (503, 503)
    redis.start()
    until(lambda: late.get("/ready").status == 200)
    assert late.items(user="u3")

    server.stop()
    with pytest.raises(UnreachableError, match=f"{server.url} does not answer.*freshrec serve"):
        Reader(settings).recommend("u3")


def test_a_server_with_little_memory_reads_the_users_that_it_lacks(settings, started, start_worker):
    with Producer(settings) as producer:
        producer.deliver(shop_events())
        producer.deliver({"user": f"later{n}", "item": "teapot"} for n in range(400))
    start_worker(settings)
    wait(settings)
    server = ServerProcess(settings.replace(**KEYS))
    server.prepare = lambda: [sys.executable, "-c", f"{CRAMPED}\nimport freshrec_workers.__main__", "serve"]
    api = Api(started(server).url)
    until(lambda: api.get("/ready").status == 200 and api.get("/live").data == b"serving\n")

    assert "u3" not in [one["id"] for one in api.get("/v1/users", k=1000).json()["users"]]
    seen = {event["item"] for event in shop_events() if event.get("user") == "u3"}
    until(lambda: set(api.items(user="u3", tags="garden", k=99)) == set(GARDEN) - seen, seconds=30)


def test_a_reader_gives_up_on_a_server_that_is_silent(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        reader = Reader(api=f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.1, home=tmp_path, **KEYS)
        with pytest.raises(UnreachableError, match="does not answer"):
            reader.recommend("a")


def test_queries_keep_their_share_of_a_loop_that_is_flooded():
    async def flood():
        queue = engine_queue.EngineQueue(asyncio.get_running_loop())
        answers, rounds = asyncio.gather(*(queue.submit(lambda: sum(range(50_000))) for _ in range(40))), 0
        while not answers.done():
            for _ in range(20):  # As refusing many requests does.
                sum(range(50_000))
            rounds += 1
            await asyncio.sleep(0)
        return rounds

    assert asyncio.run(flood()) < 15


def test_it_does_not_start_without_a_key(freshrec):
    ran = freshrec("serve", "--redis", "redis://127.0.0.1:1/0")
    assert (ran.returncode, "needs a key" in ran.stderr) == (2, True)


@pytest.mark.parametrize(("limit", "value"), [("MOST_WAITING", 5), ("LONGEST_WAIT", 0.05)])
def test_queries_past_a_limit_get_503_and_later_ones_are_served(monkeypatch, limit, value):
    monkeypatch.setattr(engine_queue, limit, value)

    async def flood():
        queue = engine_queue.EngineQueue(asyncio.get_running_loop())

        async def query():
            try:
                await queue.submit(lambda: time.sleep(0.01))
            except RequestError as error:
                return error.status
            return 200

        return await asyncio.gather(*(query() for _ in range(50))), await query()

    statuses, later = asyncio.run(flood())
    assert 1 <= statuses.count(200) <= 10
    assert (set(statuses), later) == ({200, 503}, 200)
