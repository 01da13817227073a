"""A store in a Redis Cluster, where shards are written one by one and can go back in time alone."""

import random
import shutil
import subprocess

import pytest

from freshrec.connections import connect_redis
from freshrec.errors import FreshrecError
from freshrec.topic import shard_of
from freshrec_workers.engine.visitors import Visitors
from freshrec_workers.local import programs
from freshrec_workers.local.cluster import RedisCluster
from freshrec_workers.local.process import HOST
from freshrec_workers.store import cluster_lease
from freshrec_workers.store.cluster_lease import take_shards
from freshrec_workers.store.commit import Commit, FencedError
from freshrec_workers.store.store import Store
from freshrec_workers.store.users import stored_user
from freshrec_workers.store.verification import verify
from tests.clusters import CONFIG, fail_over, move_slot, roles
from tests.live import assert_stored, everything_in
from tests.store.holders import TOPIC, Holders
from tests.store.test_storing import shop_events


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    nodes = RedisCluster(tmp_path_factory.mktemp("cluster"), config=CONFIG).start()
    yield nodes
    nodes.kill()


@pytest.fixture
def clustered(settings, nodes, monkeypatch):
    """The settings and a client. Takeovers wait less, since all nodes have one clock."""
    monkeypatch.setattr(cluster_lease, "WINDOW", 0.2)
    monkeypatch.setattr(cluster_lease, "SKEW", 0.0)
    settings = settings.replace(redis=nodes.url)
    with connect_redis(settings) as client:
        yield settings, client


class CrashError(Exception):
    pass


def test_a_crash_between_any_two_scripts_loses_nothing(clustered, monkeypatch):
    (settings, client), chance, events = clustered, random.Random(0), shop_events(0, count=300)
    holders, run_all = Holders(client, settings), Store.run_all

    def run_some(store, script, calls):
        if "APPEND" not in script.script or len(calls) < 2 or chance.random() < 0.7:
            return run_all(store, script, calls)
        run_all(store, script, chance.sample(calls, len(calls) // 2))
        raise CrashError

    for start in range(0, len(events), 60):
        batch = events[start : start + 60]
        with monkeypatch.context() as patch, pytest.raises(CrashError):
            patch.setattr(Store, "run_all", run_some)
            for _ in range(50):
                holders.send(batch, batch=20)
        holders.restart()
        holders.send(chance.sample(batch, len(batch)), batch=10)  # As Kafka would, in another order.
    assert_stored(settings, events)


def test_a_failover_that_loses_writes_is_made_good(clustered, nodes):
    settings, client = clustered
    holders, events = Holders(client, settings), shop_events(6, count=450)
    events.insert(0, {"op": "merge", "visitor": "u0", "user": "leaver", "ts": 1200.5})
    events.insert(200, {"op": "erase", "user": "leaver", "ts": 3000})
    holders.send(events[:50])
    for primary, start in zip(roles(nodes)["master"], (50, 200, 350), strict=True):
        batch = events[start : start + 150]
        orphans = [
            key
            for n in range(9)
            for key in (holders.store.lists.top(f"gone{n}"), holders.store.lists.named("x", "u0"))
        ]
        for key in (*orphans, holders.store.lists.top("u0")):
            client.set(key, "{}")
        fail_over(nodes, primary, lambda batch=batch: holders.send(batch))
        with pytest.raises(FreshrecError, match="was replaced"):
            verify(Store(client, settings))
        holders.restart()
        holders.send(batch[::-1], batch=5)
        assert not any(client.mget(orphans))
    assert_stored(settings, events)
    assert b"leaver" not in everything_in(client, f"{settings.prefix}:*")
    assert client.get(holders.store.lists.top("u0"))


def test_a_shard_that_forgot_a_handover_takes_it_back_all_the_same(clustered):
    settings, client = clustered
    holders = Holders(client, settings)
    user, other = [f"u{n}" for n in range(20) if shard_of(f"u{n}", 4) != shard_of("v", 4)][:2]
    late = {"op": "merge", "visitor": "v", "user": other, "ts": 5}
    events = [{"visitor": "v", "item": "x", "ts": 1}, {"op": "merge", "visitor": "v", "user": user, "ts": 10}]
    holders.send(events)
    keys = holders.store.shard(shard_of("v", 4))
    client.delete(keys.values, keys.value_times)
    client.hset(keys.sizes, mapping={"values": 0, "value-times": 0})
    for event in (late, *events):
        holders.send([event])
    assert_stored(settings, [*events, late])


def test_a_recovery_hands_a_visit_over_again(clustered, monkeypatch):
    settings, client = clustered
    holders = Holders(client, settings)
    events = [{"visitor": "v", "item": "x", "ts": 1}, {"op": "user", "visitor": "v", "tags": ["t"], "ts": 2}]
    holders.send(events)
    with monkeypatch.context() as patch:
        patch.setattr(Visitors, "_receive", lambda *handover: None)  # As if the user's shard had lost it.
        holders.send([{"op": "merge", "visitor": "v", "user": "u", "ts": 3}])
    assert stored_user(holders.store, "u") is None
    holders.store.note_histories({"a primary that is gone"})
    holders.restart()
    holders.settle()
    stored = stored_user(holders.store, "u")
    assert (stored.interactions, stored.tags) == (["x"], ["t"])


def test_a_holder_that_was_frozen_publishes_nothing_late(clustered, monkeypatch):
    settings, client = clustered
    store = Store.create(client, settings, TOPIC)
    frozen, key, run_all = take_shards(store, [0]), store.lists.top("erased"), Store.run_all

    def freeze_before_the_list(store, script, calls):
        if calls and calls[0][0] == [key]:
            monkeypatch.undo()
            monkeypatch.setattr(cluster_lease, "WINDOW", 0.2)
            successor, erase = take_shards(store, [0]), Commit()
            erase.delete([key])
            successor.send(erase)
        return run_all(store, script, calls)

    monkeypatch.setattr(Store, "run_all", freeze_before_the_list)
    commit = Commit()
    commit.set([key], [b"{}"])
    commit.call("HSET", store.shard(0).due, 7, b"")
    commit.call("HDEL", store.shard(0).due, 7)
    frozen.states[0].offset, frozen.states[0].barrier = 5, 3
    with pytest.raises(FencedError):
        frozen.send(commit)
    state = store.progress().state(0)
    assert (client.get(key), client.hkeys(store.shard(0).due), state.offset, state.barrier) == (
        None,
        [b"7"],
        5,
        0,
    )


def test_the_watermark_trails_the_offsets_and_a_recovery_goes_back_to_it(clustered, monkeypatch):
    monkeypatch.setattr(cluster_lease, "WATERMARK_SECONDS", 0)
    settings, client = clustered
    holders = Holders(client, settings)
    for offset in range(1, 21):
        for holder in holders.all:
            for state in holder.lease.states.values():
                state.offset = offset
            holder.step()
    holders.store.note_histories({"a primary that is gone"})
    holders.restart()
    assert all(10 < state.offset <= 16 for state in holders.store.progress().states.values())


def test_a_store_moves_from_one_redis_to_a_cluster(clustered, nodes, private_redis):
    (settings, client), old, events = clustered, private_redis(), shop_events(7, count=300)
    with connect_redis(single := settings.replace(redis=old.url)) as old_client:
        Holders(old_client, single).send(events[:150])
    tool = shutil.which("redis-cli") or programs.redis_server().with_name("redis-cli")
    source, target = f"{HOST}:{old.port}", f"{HOST}:{nodes.nodes[0].port}"
    command = [tool, "--cluster", "import", target, "--cluster-from", source, "--cluster-copy"]
    subprocess.run(command, check=True, capture_output=True)
    Holders(client, settings).send(events[150:])
    assert_stored(settings, events)


def test_a_scan_goes_on_while_its_key_moves(clustered, nodes):
    settings, client = clustered
    store = Store.create(client, settings, TOPIC)
    key, found = store.shard(1).names, set()
    client.hset(key, mapping=dict.fromkeys(range(12_000), "x"))
    for at, page in enumerate(store.pages(key)):
        found.update(page)
        if at == 1:
            move_slot(nodes, client.keyslot(key), random.Random(0))
    assert len(found) == 12_000
