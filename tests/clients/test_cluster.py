"""Clients find a Redis Cluster from any of its nodes, and outlive that node."""

import json
import socket
from contextlib import suppress

import pytest

from freshrec import FreshrecError, Reader, UnreachableError
from freshrec.connections.redis import connect_redis, primaries
from freshrec.settings import Settings
from freshrec_workers.local.cluster import RedisCluster
from tests.live import until


@pytest.mark.services
def test_lists_are_read_through_any_node_and_after_a_failover(tmp_path, started):
    config = ["cluster-node-timeout 1000"]
    cluster = started(RedisCluster(tmp_path, config=config, password="word"))
    users = [f"user-{n}" for n in range(30)]
    settings = Settings(redis=cluster.url)
    with connect_redis(settings.replace(redis=cluster.nodes[-1].url)) as redis:
        for user in users:
            redis.set(f"freshrec:top:{user}", json.dumps({"items": [user], "scores": [1]}))
        assert [node.dbsize() > 0 and node.wait(1, 5000) for node in primaries(redis).values()] == [1, 1, 1]

    def reads_all(reader):
        with suppress(UnreachableError):
            return [found.items for found in reader.top_many(users).values()] == [[user] for user in users]

    early = Reader(settings)
    assert reads_all(early)
    with pytest.raises(FreshrecError, match="refused the login"):
        Reader(redis=cluster.url.replace("word", "wrong")).top("a")

    cluster.nodes[0].kill()
    until(lambda: reads_all(early), 30)
    until(lambda: reads_all(Reader(settings)), 30)

    cluster.stop()
    with socket.create_server(("127.0.0.1", cluster.nodes[1].port)):  # Another program has taken a port.
        again = started(RedisCluster(tmp_path, config=config, password="word"))
    assert reads_all(Reader(redis=again.nodes[1].url))
