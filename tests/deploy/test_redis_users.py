"""The ACLs in deploy/redis let each user do its job, and no more."""

import hashlib
from pathlib import Path

import pytest
import redis

from freshrec import FreshrecError, Producer, Reader
from freshrec.connections import connect_redis
from freshrec_workers.monitoring.observer import read_status
from tests.api.shop import serving
from tests.live import until, wait

USERS = (Path(__file__).parents[2] / "deploy/redis/users.conf").read_text()


def test_redis_refuses_the_file_until_it_has_passwords(private_redis):
    with pytest.raises(FreshrecError, match="has ended"):
        private_redis(config=USERS.splitlines())


def test_each_user_can_do_its_job_and_no_more(settings, private_redis, start_worker, started):
    users = USERS.replace("PASSWORD_SHA256", hashlib.sha256(b"word").hexdigest())
    url = private_redis(config=users.splitlines()).url
    worker, app, monitor, server = (
        settings.replace(prefix="freshrec", redis=url.replace("//", f"//{user}:word@"))
        for user in ("worker", "app", "monitor", "server")
    )
    start_worker(worker)
    with Producer(settings) as producer:
        for user, item in [("a", "x"), ("a", "y"), ("b", "x")]:
            producer.rate(user, item, 5)
    wait(worker, idle=True)

    assert Reader(app).top_many(["b"])["b"].items == Reader(app).similar("x").items == ["y"]
    _, reaching = serving(started, server)
    assert Reader(reaching).recommend("b").items == ["y"]
    status = until(lambda: (found := read_status(monitor)).servers and found, 30)
    assert (status.ratings, status.problems) == (3, [])
    assert Reader(app).top(visitor="v").source == "popular"
    script = connect_redis(monitor).register_script("return redis.call('DEL', KEYS[1])")
    for forbidden in (
        lambda: connect_redis(app).get("freshrec:state:row:a"),
        lambda: connect_redis(app).set("freshrec:top:a", ""),
        lambda: connect_redis(monitor).set("freshrec:top:a", ""),
        lambda: connect_redis(server).set("freshrec:top:a", ""),
        lambda: connect_redis(server).hset("freshrec:state:workers", "a", ""),
        lambda: script(["freshrec:top:a"]),
        lambda: connect_redis(worker).get("another:key"),
        lambda: connect_redis(worker).flushall(),
    ):
        with pytest.raises(redis.ResponseError, match=r"(?i)permission|ACL"):
            forbidden()
