"""What `status` says of Redis's memory, and of a cluster that `up` runs."""

import json

import pytest

from freshrec.connections import connect_redis
from freshrec.settings import Settings
from freshrec.stack import StackRecord
from freshrec_workers.local.stack import LocalStack
from freshrec_workers.monitoring.status import RedisMemory, RedisNode, Status
from freshrec_workers.monitoring.warnings import find_warnings
from freshrec_workers.service.growth import MemoryGrowth
from freshrec_workers.store.reports import Report
from tests.monitoring.conftest import codes


def test_growth_is_steady_through_a_spike_and_forgets_an_old_load():
    growth = MemoryGrowth()
    growth.note(0, {"a": 0})
    assert growth.rates == {}

    for now in range(2, 62, 2):
        growth.note(now, {"a": 10**5 * now + (10**9 if now == 44 else 0), "little": 1000 * now})
    assert growth.rates == {"a": pytest.approx(10**5, rel=0.06)}

    for now in range(100, 4000, 20):
        growth.note(now, {"a": 6000})
    assert growth.rates == {"a": 0}


def test_a_cluster_is_full_when_its_first_primary_is():
    status = Status("prefix", "topic", redis_memory=RedisMemory(1000, 2000, "noeviction"))
    status.redis_nodes = [
        RedisNode(name, "primary", True, memory=RedisMemory(500, 1000, "")) for name in "ab"
    ]

    status.add_reports([Report("worker", "working", redis_growth={"a": -5, "b": 5})], 0)

    assert (status.redis_memory.bytes_per_second, status.redis_memory.full_in_seconds) == (0, 100)
    [warning] = find_warnings(status)
    assert warning.code == "redis_filling" and "node b will be full in 100 s" in warning.message


@pytest.mark.services
def test_a_local_cluster_loses_a_primary_and_then_its_replica(freshrec, tmp_path, watch, request):
    local = Settings(home=tmp_path / "home")
    request.addfinalizer(LocalStack(local).stop)
    up = ["up", "--detach", "--workers=0", "--json"]
    first = json.loads(freshrec(*up, "--redis-nodes=3", timeout=900).stdout)
    watcher, processes = watch(local), StackRecord.read(local.home).processes
    with connect_redis(local) as redis:
        for n in range(20):
            redis.set(f"key-{n}", n)

    status = watcher.look()
    assert [(node.role, node.up) for node in status.redis_nodes] == [("primary", 1)] * 3 + [
        ("replica", 1)
    ] * 3
    assert sum(node.slots for node in status.redis_nodes) == 16_384
    watcher.until(lambda status: not status.warnings)
    assert status.redis_memory.used == sum(node.memory.used for node in status.redis_nodes[:3])

    processes["redis"].process().kill()
    status = watcher.until(lambda status: codes(status) == ["no_worker"] and status.warnings)
    assert "no_replica" in [warning.code for warning in status.warnings]
    assert "down" in freshrec("status").stdout

    processes["redis-4"].process().kill()
    watcher.reports("redis_node_down")

    assert "--redis-nodes 3" in freshrec(*up, "--redis-nodes=1").stderr
    assert json.loads(freshrec(*up).stdout) == first
    with connect_redis(local) as redis:
        assert redis.mget([f"key-{n}" for n in range(20)]) == [b"%d" % n for n in range(20)]
