"""Erase, export, verify and rebuild."""

import json
import secrets
import struct

from freshrec.connections import connect_redis
from freshrec.topic import ensure_topic, shard_of
from freshrec_workers.store.store import Store
from tests.live import assert_exact, everything_in, listed, owners, send, stored_state, until, wait
from tests.reference import random_events


def keys_of(store, user):
    return store.shard(shard_of(user, store.meta.shards))


def test_an_erased_user_is_nowhere_in_redis_and_a_replay_does_not_bring_them_back(
    settings, private_redis, start_worker, freshrec
):
    settings = settings.replace(redis=private_redis().url, lists={"mine": {"k": 3}})
    start_worker(settings), start_worker(settings)
    user, events = secrets.token_hex(12), random_events(5, users=20)
    own = [event | {"user": user} for event in events if event["user"] == "u1"]
    own += [{"op": "shown", "user": user, "items": ["i1", "i2"], "ts": 2}]
    own += [{"op": "merge", "user": user, "visitor": f"v{n}", "ts": 2000} for n in range(6)]
    own += [{"visitor": f"v{n}", "item": "i3", "type": "view", "ts": 1999} for n in range(6)]
    send(settings, [*events, *own, {"op": "user", "user": user, "tags": ["t"], "ts": 1}], keyed=False)
    send(settings, [{"user": user, "item": "x", "rating": "bad"}])
    wait(settings, idle=True)
    until(lambda: len(owners(settings)) == 2)
    redis = connect_redis(settings)
    store = Store(redis, settings)
    [number] = [
        int(n) for n, name in redis.hgetall(keys_of(store, user).names).items() if name == user.encode()
    ]
    assert redis.exists(store.lists.named("mine", user))

    def named_as_neighbour():
        packed = b"".join(value for keys in store.shard_keys for value in redis.hvals(keys.neighbours))
        return number in {other for other, _ in struct.iter_unpack("<qf", packed)}

    assert named_as_neighbour()
    for command in (["erase", user], ["replay", "--since", "0"]):
        assert freshrec(*command, settings=settings).returncode == 0
        wait(settings)
        assert user.encode() not in everything_in(redis)
        assert not named_as_neighbour()
        assert_exact(settings, events)


def test_an_export_makes_the_same_state_and_keeps_deletes_and_erasures_in_force(
    settings, start_worker, freshrec, tmp_path
):
    copy = settings.replace(topic=settings.topic + "-copy", prefix=settings.prefix + "-copy")
    ensure_topic(copy)
    start_worker(settings), start_worker(copy)
    events = random_events(6, count=500, erases=0.004) + random_events(7, count=100, times=3)
    gone = [{"user": "erased-one", "item": "i1", "rating": 5, "ts": 1}]
    events += [*gone, {"op": "erase", "user": "erased-one", "ts": 2}]
    events += [{"op": "item", "item": "i2", "title": "Two", "ts": 1}, {"op": "user", "user": "v", "ts": 1}]
    events += [{"op": "item", "item": "i2", "hidden": True, "ts": 2.000001}]
    send(settings, events)
    send(copy, gone)  # The erasure must also reach a user who is there before it.
    wait(settings), wait(copy)

    assert freshrec("export", tmp_path / "all.jsonl", settings=settings).returncode == 0
    assert "erased-one" not in (tmp_path / "all.jsonl").read_text()
    assert freshrec("load", tmp_path / "all.jsonl", "--wait", settings=copy).returncode == 0
    assert_exact(copy, events)
    send(copy, events[:500] + gone)
    wait(copy)
    assert_exact(copy, events)
    again = freshrec("export", "-", settings=copy).stdout
    assert sorted(again.splitlines()) == sorted((tmp_path / "all.jsonl").read_text().splitlines())


def test_rebuild_mends_what_is_derived_and_replay_what_is_lost(
    settings, start_worker, freshrec, redis_client, tmp_path
):
    start_worker(settings)
    events = random_events(8)
    send(settings, events)
    wait(settings)
    assert freshrec("verify", settings=settings).returncode == 0
    store = Store(redis_client, settings)
    for user, at in (("u1", 6), ("u2", 20)):
        profiles = keys_of(store, user).profiles
        value = bytearray(redis_client.hget(profiles, user))
        value[at] ^= 1
        redis_client.hset(profiles, user, bytes(value))
    verdict = freshrec("verify", "--json", settings=settings)
    assert (verdict.returncode, json.loads(verdict.stdout)["damaged"]) == (
        1,
        {"u1": ["mean"], "u2": ["signature"]},
    )

    assert freshrec("rebuild", settings=settings).returncode == 0
    assert_exact(settings, events)

    backup = tmp_path / "backup.jsonl"
    backup.write_text("an earlier export")
    redis_client.delete(keys_of(store, "u1").row + b"u1", keys_of(store, "u2").names)
    for command in (["verify"], ["export", backup], ["rebuild"]):
        failed = freshrec(*command, settings=settings)
        assert (failed.returncode, "freshrec replay" in failed.stderr) == (1, True)
    assert backup.read_text() == "an earlier export"
    assert "had lost" in freshrec("replay", "--since", "0", settings=settings).stdout
    wait(settings)
    assert_exact(settings, events)
    assert freshrec("verify", settings=settings).returncode == 0


def test_learned_state_survives_a_restart_and_changed_settings_rebuild_it(
    settings, start_worker, freshrec, redis_client
):
    settings = settings.replace(polish_passes=0)
    worker, events = start_worker(settings), random_events(9, count=2000, users=30, items=200)

    def learned():
        wait(settings, idle=True)
        store = Store(redis_client, settings)
        keys = store.shard(0).learned, keys_of(store, "u1").user_factors + "ratings"
        return [redis_client.hgetall(key) for key in keys]

    send(settings, events[1000:])
    wait(settings)
    send(settings, events[:1000])  # Out of order, so that learning again from the rows would differ.
    before = learned()
    worker.restart()
    assert all(before) and learned() == before

    worker.stop()
    start_worker(settings.replace(factors=4, k=2))
    assert max(map(len, learned()[1].values())) < min(map(len, before[1].values()))
    assert {len(listed(settings, f"top:{user}")) for user in stored_state(settings)} == {2}
    assert_exact(settings, events)


def test_redis_levels_off_under_endless_rerating(settings, start_worker, redis_client):
    start_worker(settings)
    for round_ in range(5):
        send(
            settings,
            [{"user": "A", "item": f"i{n % 3}", "rating": n % 5, "ts": 200 * round_ + n} for n in range(200)],
        )
        wait(settings)
        assert (
            0
            < redis_client.strlen(keys_of(Store(redis_client, settings), "A").row + b"A")
            <= 25 * (2 * 3 + 8)
        )
