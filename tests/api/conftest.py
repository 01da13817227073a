import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from freshrec import Producer
from freshrec.connections import connect_redis
from freshrec.settings import Settings
from freshrec.topic import Topic
from freshrec_workers.local.servers import WorkerProcess
from tests.api.shop import KEYS, Api, serving, shop_events
from tests.live import wait


@pytest.fixture(scope="module")
def shop(kafka_address, redis_url, tmp_path_factory, request):
    """A worker and a server with the shop's events, for all the tests of a module."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    settings = Settings(
        kafka=kafka_address,
        redis=redis_url,
        topic=name,
        prefix=name,
        home=tmp_path_factory.mktemp("home"),
        types={"Left Us": "erase", "Sold Out": "remove"},
        lists={"garden": {"tags": ["garden"], "k": 3}},
    )
    with ExitStack() as stack:

        def started(process):
            stack.callback(process.kill)
            return process.start()

        with Producer(settings) as producer:
            producer.deliver(shop_events())
        workers_types = settings.types | getattr(request.module, "WORKERS_OWN_TYPES", {})
        started(WorkerProcess(settings.replace(types=workers_types)))
        server, settings = serving(started, settings)
        wait(settings, idle=True)
        yield SimpleNamespace(
            settings=settings, server=server, admin=Api(server.url), app=Api(server.url, KEYS["api_key"])
        )
    with Topic(settings) as topic:
        topic.admin.delete_topics([name], raise_errors=False)
    with connect_redis(settings) as client:
        client.unlink(*client.scan_iter(f"*{name}*", count=10_000))
