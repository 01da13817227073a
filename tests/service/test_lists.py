"""Lists as apps read them from Redis."""

import json
import time

from freshrec.topic import shard_of
from freshrec_workers.store.reading import open_store
from freshrec_workers.store.users import stored_user
from tests.live import assert_exact, listed, owners, send, until, wait
from tests.reference import random_events

NO_TIME_TO_SPARE = """
from freshrec_workers.service.scheduling.scheduler import RefreshScheduler
RefreshScheduler._plan_deferred = lambda *arguments: ()
"""


def two_workers(settings, start_worker):
    workers = start_worker(settings), start_worker(settings)
    wait(settings)
    until(lambda: len(owners(settings)) == 2)
    return workers


def test_a_silent_users_list_changes_when_a_neighbour_on_another_worker_rates(
    settings, start_worker, freshrec
):
    settings = settings.replace(k=3)
    two_workers(settings, start_worker)
    b = next(user for user in "BCDEFGH" if shard_of(user, 12) % 2 != shard_of("A", 12) % 2)
    events = [
        {"user": user, "item": f"i{n}", "rating": rating, "ts": 10 + n}
        for user in ("A", b)
        for n, rating in enumerate([5, 1, 5, 2, 4])
    ]
    events += [{"user": f"o{n}", "item": f"other{n}", "rating": 4, "ts": n} for n in range(6)]
    send(settings, events)
    wait(settings, idle=True)
    assert len(listed(settings, "top:A")) == 3

    send(settings, [{"user": b, "item": "y", "rating": 5, "ts": 30}])
    until(lambda: "y" in listed(settings, "top:A"), 20)
    wait(settings, idle=True)
    stored = json.loads(freshrec("user", "A", "--json", settings=settings).stdout)
    assert (stored["mean"], stored["ratings"]["i3"], stored["neighbours"][0][0]) == (3.4, 2, b)


def test_wait_returns_with_the_neighbourhoods_stored_even_those_that_the_last_worker_had_put_off(
    settings, planted, start_worker
):
    events = [{"user": f"u{n}", "item": f"i{n // 2}", "ts": 1} for n in range(300)]
    settings = settings.replace(similarity="jaccard")
    worker = planted(settings, NO_TIME_TO_SPARE)
    send(settings, events)
    until(lambda: all(listed(settings, f"top:u{n}") for n in range(300)))
    worker.stop()
    with open_store(settings) as store:
        assert not stored_user(store, "u0").neighbours

    worker = start_worker(settings)
    wait(settings)
    worker.kill()
    assert_exact(settings, events)
    with open_store(settings) as store:
        assert [stored_user(store, f"u{n}").neighbours for n in range(300)] == [
            [(f"u{n ^ 1}", 1.0)] for n in range(300)
        ]


def test_a_hidden_item_leaves_every_list_and_they_stay_full(settings, start_worker, redis_client):
    settings = settings.replace(k=5)
    two_workers(settings, start_worker)
    events = [{"op": "item", "item": f"i{n}", "tags": [f"t{n % 2}"], "ts": 1} for n in range(60)]
    events += random_events(4, count=600, users=50, items=60)
    send(settings, events)
    wait(settings, idle=True)

    def lists():
        patterns = (f"{settings.prefix}:{kind}*" for kind in ("top:", "similar:", "popular"))
        keys = [key for pattern in patterns for key in redis_client.scan_iter(pattern, count=10_000)]
        return {key.decode(): json.loads(redis_client.get(key)) for key in keys}

    [item, *_] = listed(settings, "popular")
    assert len(lists()) == 50 + 60 + 3
    assert {key.split(":")[1] for key, top in lists().items() if item in top["items"]} == {
        "top",
        "similar",
        "popular",
    }
    events.append({"op": "item", "item": item, "hidden": True, "ts": 5000})
    send(settings, events[-1:], keyed=False)
    wait(settings)
    assert_exact(settings, events)
    for key, top in lists().items():
        assert len(set(top["items"])) == 5
        assert top["scores"] == sorted(top["scores"], reverse=True)
        assert len(top.get("because", [])) == (5 if ":top:" in key else 0)

    send(settings, [{"op": "item", "item": item, "hidden": False, "ts": 5001}])
    wait(settings, idle=True)
    assert item in listed(settings, "popular")
    assert any(item in top["items"] for key, top in lists().items() if ":top:" in key)


def test_a_list_may_be_empty_and_a_quiet_worker_writes_only_a_lost_popular(
    settings, start_worker, redis_client
):
    start_worker(settings)
    send(
        settings,
        [{"user": "A", "item": "x", "rating": 5}, {"user": "B", "item": "y"}, {"user": "A", "item": "y"}],
    )
    wait(settings, idle=True)
    assert (listed(settings, "top:A"), listed(settings, "top:B")) == ([], ["x"])

    tokens = []

    def unchanged_for_two_seconds():
        tokens.append(store.progress().tokens[0])
        return len(tokens) > 100 and len(set(tokens[-100:])) == 1

    with open_store(settings) as store:
        until(unchanged_for_two_seconds, 60)
    for spoil in (redis_client.delete, lambda key: redis_client.set(key, '{"items":[]}')):
        spoil(f"{settings.prefix}:popular")
        until(lambda: listed(settings, "popular"), 30)


def test_a_new_worker_mends_the_lists_that_it_finds(settings, start_worker, redis_client):
    def key(name):
        return f"{settings.prefix}:{name}"

    worker = start_worker(settings.replace(lists={"old": {"k": 2}}))
    send(settings, [{"op": "item", "item": item, "tags": [f"{item}s"], "ts": 1} for item in "xyz"])
    send(settings, [{"user": user, "item": "x", "ts": 1} for user in "ABCD"])
    wait(settings, idle=True)
    assert listed(settings, "list:old:A") == listed(settings, "top:A") != []
    worker.stop()
    redis_client.set(key("top:A"), b"\xff")
    redis_client.set(key("top:B"), '{"items":["y"],"scores":[]}')
    redis_client.set(key("similar:x"), "[]")
    redis_client.delete(key("top:C"), key("top:D"))
    redis_client.rpush(key("top:D"), "y")
    send(settings, [{"op": "item", "item": "y", "hidden": True}, {"op": "item", "item": "z", "tags": []}])

    start_worker(settings)
    wait(settings)
    assert [listed(settings, name) for name in ("top:A", "top:B", "top:C", "top:D", "similar:x")] == [
        ["z"]
    ] * 5
    assert (listed(settings, "popular:ys"), listed(settings, "popular:zs")) == ([], None)
    assert not list(redis_client.scan_iter(key("list:*"), count=10_000))


def test_visitors_named_lists_and_expiry_across_two_workers(settings, start_worker, redis_client):
    day, stocked = 86_400, {"where": ["stock>0"], "k": 3}
    settings = settings.replace(lists={"stocked": stocked}, retention="100d")
    two_workers(settings, start_worker)
    user = next(user for user in "ABCDEFGH" if shard_of(user, 12) % 2 != shard_of("v", 12) % 2)
    catalogue = [{"op": "item", "item": item, "attributes": {"stock": 1}, "ts": 1} for item in "abcd"]
    send(settings, [*catalogue, {"user": "early", "item": "unlisted", "ts": day}])
    send(settings, [{"visitor": visitor, "item": "a", "type": "view", "ts": day} for visitor in ("v", "w")])
    wait(settings, idle=True)
    assert sorted(listed(settings, "visitor:v")) == ["b", "c", "d", "unlisted"]
    assert len(listed(settings, "list:stocked")) == 3
    assert listed(settings, "list:stocked:v") is listed(settings, "top:v") is None
    assert listed(settings, "similar:unlisted")

    send(settings, [{"op": "merge", "visitor": "v", "user": user, "ts": 2 * day}], keyed=False)
    wait(settings)
    assert listed(settings, "visitor:v") is None
    assert sorted(listed(settings, f"list:stocked:{user}")) == ["b", "c", "d"]

    soon = time.time() + 2
    send(
        settings,
        [catalogue[1] | {"attributes": {"stock": 0}, "ts": 2}, catalogue[2] | {"expires": soon, "ts": 2}],
    )
    until(lambda: listed(settings, f"list:stocked:{user}") == ["d"], 60)

    send(settings, [{"user": "late", "item": "d", "ts": 200 * day}, {"op": "erase", "user": user}])
    wait(settings)
    names = {key.decode().partition(":")[2] for key in redis_client.scan_iter(f"{settings.prefix}:*", 10_000)}
    assert {name for name in names if not name.startswith("state:")} == {
        "popular",
        "list:stocked",
        "top:late",
        "list:stocked:late",
        *(f"similar:{item}" for item in "abcd"),
    }
    assert sorted(listed(settings, "top:late")) == ["a", "b"]
