"""What holders store, what their replicas follow, and what comes out again."""

import json
import random

import msgspec
import pytest

from freshrec_workers.data.ids import visitor_id
from freshrec_workers.store import feed
from freshrec_workers.store.commit import Commit
from freshrec_workers.store.export import ERASED_USER, exported
from freshrec_workers.store.loading import load
from freshrec_workers.store.reading import sample_users, titles
from freshrec_workers.store.users import stored_user
from freshrec_workers.store.verification import verify
from tests.live import assert_stored, everything_in
from tests.reference import DAY, INTERACTIONS, as_state, expected_state, shop_event
from tests.store.holders import Holders


def shop_events(seed, count=600):
    """In no order, and some of them twice."""
    rng = random.Random(seed)
    events = [shop_event(rng, 1000 + at) for at in range(count)]
    events += rng.sample(events, count // 10)
    rng.shuffle(events)
    return events


def rows_of(replica):
    data = replica.data
    rows = {user: as_state(data.matrix.facts_of(at), data.items.ids) for user, at in data.users.index.items()}
    return {user: row for user, row in rows.items() if row}


def descriptions_of(replica):
    data = replica.data
    tables = (data.items, data.item_descriptions), (data.users, data.user_descriptions)
    return [{table.ids[at]: said for at, said in described.of.items()} for table, described in tables]


def export(store, settings):
    return [json.loads(msgspec.json.encode(event)) for batch in exported(store, settings) for event in batch]


@pytest.mark.parametrize("seed", range(3))
def test_a_shops_events_are_stored_exactly_across_shards_and_restarts(seed, settings, redis_client):
    holders, events = Holders(redis_client, settings), shop_events(seed)
    holders.send(events[:300])
    holders.restart()
    holders.send(events[300:], batch=7)
    expected, _ = assert_stored(settings, events)
    assert [rows_of(holder.replica) for holder in holders.all] == [expected, expected]
    assert rows_of(load(holders.store, settings)) == expected
    assert not verify(holders.store).damaged

    for user, facts in expected.items():
        stored, repeats = stored_user(holders.store, user), {}
        for (item, kind), (_, earlier) in facts.items():
            if kind in INTERACTIONS:
                repeats[item] = min(repeats.get(item, 0) + 1 + len(earlier or ()), 8)
        assert {item: count for item, count in stored.repeats.items() if count} == repeats
        kinds = {
            (item, {"like": "interaction"}.get(t, t)) for item, types in stored.types.items() for t in types
        }
        for kind, items in (
            ("rating", stored.ratings),
            ("dismiss", stored.dismissed),
            ("shown", stored.shown),
        ):
            kinds |= {(item, kind) for item in items}
        assert kinds == {pair for pair in facts if pair[1] != "delete"}
        assert all(facts[item, "rating"][1] == rating for item, rating in stored.ratings.items())


def test_an_export_makes_the_same_state_and_holds_nothing_of_an_erased_user(settings, redis_client):
    events = shop_events(3)
    attributes = {f"a{n}": "é" * 4000 for n in range(25)} | {"price": 4.1, "new": True, "gone": None}
    item = {"op": "item", "item": "x", "title": "X", "vector": [0.1, -3], "expires": 4e9, "ts": 5}
    events += [item, {"op": "item", "item": "x", "attributes": attributes, "ts": 6}]
    events += [{"op": "user", "visitor": "tagged", "tags": ["t"], "ts": 1500}]
    events += [
        {"visitor": "shared", "item": "private", "ts": 1001.5},
        {"op": "merge", "visitor": "shared", "user": "leaver", "ts": 1002.5},
        {"op": "merge", "visitor": "shared", "user": "stayer", "ts": 1003.5},
        {"op": "erase", "user": "leaver", "ts": 1004.5},
    ]
    holders = Holders(redis_client, settings)
    holders.send(events)
    assert b"leaver" not in everything_in(redis_client, f"{settings.prefix}:*")
    assert titles(holders.store, ["x", "i1", None]) == {"x": "X"}
    assert set(sample_users(holders.store, 100)) == {f"u{n}" for n in range(6)}
    lines = export(holders.store, settings)
    assert not {"leaver", "private"} & {value for line in lines for value in map(str, line.values())}

    copy = Holders(redis_client, settings.replace(prefix=settings.prefix + "-copy"))
    copy.send(lines)
    assert_stored(copy.settings, events)
    assert descriptions_of(copy.all[0].replica) == descriptions_of(holders.all[0].replica)
    assert stored_user(copy.store, visitor_id("tagged")).tags == ["t"]

    # Merges still take late events, and are still undone by late merges.
    late = [{"visitor": "shared", "item": "late", "ts": 1002}]
    late += [{"op": "merge", "visitor": f"u{n}", "user": "newcomer", "ts": 1599.5} for n in range(5)]
    copy.send(late)
    assert_stored(copy.settings, events + late)
    assert stored_user(copy.store, ERASED_USER) is None


def test_redis_and_replicas_level_off_under_one_visit_visitors_and_short_lived_items(settings, redis_client):
    settings = settings.replace(retention="3d", visitor_retention="2d")
    holders, events, sizes = Holders(redis_client, settings), [], []
    for day in range(16):
        now = (100 + day) * DAY
        today = [{"op": "item", "item": f"i{day}-{n}", "expires": now + 60, "ts": now} for n in range(10)]
        for n in range(40):
            who = {"visitor": f"v{day}-{n}"} if n % 4 else {"user": f"u{day}-{n}" if n else "regular"}
            today.append(who | {"item": f"i{day}-{n % 10}", "type": "view", "ts": now + n})
        today.append({"op": "merge", "visitor": f"v{day}-1", "user": f"u{day}-4", "ts": now + 50})
        holders.send(today)
        events += today
        kept = [key for key in redis_client.scan_iter(f"{settings.prefix}:*", 10_000) if b":feed" not in key]
        fields = sum(redis_client.hlen(key) for key in kept if redis_client.type(key) == b"hash")
        data = holders.all[0].data
        slots = [
            int(number) & 0xFFFFFFFF
            for keys in holders.store.shard_keys
            for number in redis_client.hkeys(keys.names)
        ]
        sizes.append((len(kept), fields, len(data.users), len(data.items), max(slots)))
    assert all(last <= 1.25 * middle for middle, last in zip(sizes[7], sizes[15], strict=True)), sizes
    expected, _ = assert_stored(settings, events)
    loaded = load(holders.store, settings)
    for replica in (loaded, *(holder.replica for holder in holders.all)):
        assert (rows_of(replica), descriptions_of(replica)) == (expected, descriptions_of(loaded))
    assert "i0-0" not in loaded.data.items.index


def test_a_log_is_rewritten_even_if_its_expired_item_lost_its_name_before_a_crash(settings, redis_client):
    settings = settings.replace(retention="3d")
    holders, events = Holders(redis_client, settings), [{"user": "u", "item": "old", "ts": DAY}]
    holders.send(events)
    events.append({"user": "u", "item": "new", "ts": 9 * DAY})
    for holder in holders.all * 3:
        holder.writer.rewrite = lambda commit, users: None
        holder.step(events[1:], expire=True)
    holders.restart()
    holders.settle()
    assert_stored(settings, events)


def test_only_the_model_whose_settings_changed_learns_again(settings, redis_client):
    holders = Holders(redis_client, settings)
    holders.send(shop_events(4))
    for holder in holders.all:
        commit = Commit()
        for values in holder.data.learned.values():
            values.view("u1").flat[0] = 77  # Which learning would hardly give.
        holder.writer.save_learned(commit)
        for state in holder.lease.states.values():
            state.models = holder.replica.models_digest
        holder.lease.send(commit)

    def kept(**changes):
        replica, before = load(holders.store, settings.replace(**changes)), holders.all[0].data.learned
        same = {
            name
            for name, values in replica.data.learned.items()
            if values.tobytes() == before[name].tobytes()
        }
        return {model for model, names in replica.engine.stored.items() if names & set(before) <= same}

    assert (kept(k=3), kept(knn_size=7), kept(scale=(0, 9))) == ({"ratings", "ranking"}, {"ranking"}, set())


def test_a_follower_is_woken_by_an_entry(settings, redis_client):
    holders = Holders(redis_client, settings)
    follower = load(holders.store, settings)
    assert not feed.await_entries(follower, 0.01)
    holders.send([{"user": "a", "item": "x", "ts": 1}])
    assert feed.await_entries(follower, 0.01)
    feed.follow(follower, holders.store.progress())
    assert rows_of(follower) == expected_state([{"user": "a", "item": "x", "ts": 1}])
