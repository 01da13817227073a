"""Workers and servers with room for a few of the users."""

import json
import random

import pytest

from freshrec.connections import connect_redis
from freshrec.errors import SettingsError
from freshrec.settings import Settings
from freshrec.settings.worker import bytes_in
from freshrec_workers.data.arrays import indices
from freshrec_workers.service.counts import Counts
from freshrec_workers.store.feed import follow
from freshrec_workers.store.loading import load
from freshrec_workers.store.memory import MemoryBudget
from freshrec_workers.store.memory_limit import cgroup_limits, memory_limit, share_memory
from freshrec_workers.store.store import Store
from freshrec_workers.store.user_cache import UserCache
from tests.engine.test_ratings import state_of
from tests.live import assert_exact, everything_in, listed, send, wait
from tests.reference import expected_state, shop_event
from tests.store.holders import Holder

CRAMPED = """
from freshrec_workers.store import memory
memory.MemoryBudget.room = lambda self, cost=0: 200_000
memory._CHECK_SECONDS = 0.0
"""


def shop(seed, start, count):
    chance = random.Random(seed)
    return [shop_event(chance, start + at, users=400, items=150, visitors=200) for at in range(count)]


def test_every_event_reaches_users_who_are_not_in_memory(settings, planted, freshrec, monkeypatch):
    settings = settings.replace(retention="7000s", lists={"tagged": {"tags": ["t1"], "k": 3}})
    early = [{"user": user, "item": f"i{n}", "ts": 2500 + n} for user in ("old", "secret") for n in range(30)]
    events = early + shop(0, 1000, 5000)
    send(settings, events)
    worker = planted(settings, CRAMPED)
    wait(settings)
    assert "outgrown" in worker.log.read_text()
    assert_exact(settings, events)

    hidden = listed(settings, "top:old")[0]
    later = [
        {"op": "item", "item": hidden, "hidden": True, "ts": 6001},
        {"op": "erase", "user": "secret", "ts": 6002},
        {"op": "delete", "user": "old", "item": "i3", "ts": 6003},
        {"user": "old", "item": "i99", "ts": 6004},
    ]
    for more, restart in ((later, False), (shop(1, 7000, 1500), True), (shop(2, 8500, 300), False)):
        if restart:
            worker.kill()
            worker.start()
        events += (more := [*more, {"user": "last", "item": "last", "ts": more[-1]["ts"] + 0.5}])
        send(settings, more)
        wait(settings)
        assert_exact(settings, events)
    assert freshrec("verify", settings=settings).returncode == 0
    exported = map(json.loads, freshrec("export", "-", settings=settings).stdout.splitlines())
    expected = expected_state(events, retention=7000)
    erases = [event for event in events if event.get("op") == "erase"]  # An export has only their hashes.
    restored = [event for event in exported if event.get("op") != "erased"] + erases
    assert expected_state(restored, retention=7000) == expected

    monkeypatch.setattr(MemoryBudget, "room", lambda self, cost=0: 200_000)
    with connect_redis(settings) as redis:
        assert b"secret" not in everything_in(redis, f"{settings.prefix}:*")
        replica = load(Store(redis, settings), settings)
        assert 0 < len(replica.data.users) < 150
        assert "last" in replica.data.users.index
        absent = expected.keys() - replica.data.users.index.keys()
        assert len(absent) > 300
        UserCache(replica).fetch([*absent, "old", "nobody"])
        held = state_of(replica)
        assert [user for user in (*absent, "old") if held[user] != expected[user]] == []
        assert "nobody" not in replica.data.users.index


def test_the_cache_stays_full_when_many_short_rows_give_way_to_long_ones(settings, redis_client, monkeypatch):
    holder, room = Holder(redis_client, settings, range(4)), 1_000_000
    replica, data, cache = holder.replica, holder.replica.data, UserCache(holder.replica)
    monkeypatch.setattr(replica.memory, "room", lambda cost=0: room)
    monkeypatch.setattr(replica.memory, "limit", 0)  # So that memory is given back at each eviction.
    short = [{"user": f"short{n}", "item": f"i{n % 50}", "ts": 1000 + n} for n in range(700)]
    long = [{"user": f"long{n // 20}", "item": f"i{n % 50}", "ts": 4000 + n} for n in range(12_000)]
    holder.step(short)
    holder.step()
    loyal = data.users.ids[-1]  # Always recent, and at the index that keeps most memory in use.
    for start in range(0, len(long), 1000):
        visit = [{"user": loyal, "item": "i0", "ts": 5000 + start}] if loyal in data.users.index else []
        holder.step([*long[start : start + 1000], *visit])
        holder.step()
        cache.evict(cache.surplus())

    live = data.users.live()
    facts = int(data.matrix.sizes(live).sum())
    assert replica.memory.cost(len(live), facts) > 0.75 * room
    assert replica.memory.cost(live[-1] + 1, facts) <= 1.1 * room
    expected, held = expected_state(long), state_of(replica)
    assert all(held[user] == expected[user] for user in held.keys() - {loyal})


def test_an_item_that_only_an_absent_user_has_is_not_forgotten(settings, redis_client):
    holder = Holder(redis_client, settings.replace(retention="100s"), range(4))
    replica, counts = holder.replica, Counts(holder.replica)
    holder.step([{"user": "absent", "item": "rare", "ts": 1000}])
    holder.step()

    # As in a worker that stands by, and then takes the shards.
    UserCache(replica).evict(indices([replica.data.users.index["absent"]]))
    replica.expire()
    assert "rare" not in replica.data.items.index
    counts.take_over()
    holder.step([{"user": "late", "item": "rare", "ts": 1}])
    holder.step()

    assert not holder.intake.expire(counts.cold_items.values).forgotten_items


def test_a_follower_takes_in_a_user_whom_it_knew_only_by_id(settings, redis_client):
    writer, follower = Holder(redis_client, settings, range(4)), load(Store(redis_client, settings), settings)
    follower.has_everyone = False
    follower.engine.add(["user"], [])
    writer.step([{"user": "user", "item": "item", "ts": 1000}])
    writer.step()

    assert len(follow(follower, follower.store.progress()).facts) == 1


def test_the_limit_is_a_size_of_at_least_600_mebibytes():
    assert [bytes_in(size) for size in ("600MiB", "1.5 GiB", "2Gi", "1GB")] == [
        600 << 20,
        3 << 29,
        2 << 30,
        10**9,
    ]
    for size in ("599MiB", "2", "lots", "2GBB"):
        with pytest.raises(SettingsError, match="at least 600MiB"):
            Settings(worker_memory=size)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/pod/worker", {"pod/memory.max": "700", "pod/worker/memory.max": "max"}),
        ("0::/", {"memory.max": "700"}),
        ("5:cpu:/a\n4:memory:/host/path", {"memory/memory.limit_in_bytes": "700"}),
    ],
)
def test_a_containers_limit_is_found(tmp_path, groups, files):
    for name, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{n}": t for n, t in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_limits(tmp_path) == [700]


def test_a_process_stays_a_tenth_under_its_containers_limit(monkeypatch):
    monkeypatch.setattr("freshrec_workers.store.memory_limit.cgroup_limits", lambda: [1000 << 20])
    assert memory_limit(Settings()) == 900 << 20


def test_processes_on_one_machine_share_its_memory_unless_a_limit_is_set():
    whole = memory_limit(Settings())
    assert memory_limit(share_memory(Settings(), 2)) == pytest.approx(whole / 2, abs=2**20)
    assert share_memory(Settings(), 10**6).worker_memory == "600MiB"
    assert share_memory(Settings(worker_memory="2GiB"), 3).worker_memory == "2GiB"
