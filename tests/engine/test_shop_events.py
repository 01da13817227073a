"""Types, visitors, removal and retention, against the reference."""

import random
import time
from itertools import permutations

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshrec import limits
from freshrec.errors import InvalidEventError
from freshrec.events import to_event
from freshrec.settings import EngineSettings
from freshrec_workers import Recommender
from freshrec_workers.data.erasures import Erasures
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.intake import Intake
from freshrec_workers.engine.state import Shards
from tests.engine.test_ratings import after, assert_derived_from, state_of
from tests.reference import DAY, VISITOR, expected_descriptions, expected_state, shop_event

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@st.composite
def arrivals(draw, step=1):
    """A shop's events at distinct times, and the batches in which they arrive: in any order, some twice."""
    seeds = draw(st.lists(st.integers(0, 2**32), min_size=40, max_size=200))
    events = [
        shop_event(random.Random(seed + at), 1000 + at * step, 3, 4, 3) for at, seed in enumerate(seeds)
    ]
    chance = random.Random(draw(st.integers(0, 2**32)))
    arriving, batches = events + chance.choices(events, k=len(events) // 2), []
    chance.shuffle(arriving)
    while arriving:
        batches.append([arriving.pop() for _ in arriving[: chance.choice([1, 5, 60])]])
    return events, batches


@seeded
@given(arrivals())
def test_any_order_and_repetition_gives_the_same_state(stream):
    events, batches = stream
    engine = Recommender()
    for batch in batches:
        engine.apply(batch)
    engine._local.intake.expire()
    assert state_of(engine) == expected_state(events)
    assert_derived_from(engine, expected_state(events))
    data = engine.engine.data
    for (_, item), fields in expected_descriptions(events).items():
        index = data.items.index[item]
        said = list(data.item_descriptions.of[index].tags), data.item_descriptions.hidden.values[index]
        assert said == (fields.get("tags", []), "removed" in fields)


@seeded
@given(arrivals())
def test_merges_are_exact_across_shards_whatever_the_order_of_their_messages(stream):
    events, batches = stream
    shard_of = lambda id_: int(id_[1:]) % 2  # noqa: E731
    intakes = [
        Intake(Engine(EngineSettings(), lists=False), Erasures(b"k"), None, Shards(shard_of, [n]))
        for n in (0, 1)
    ]
    inboxes, chance = [[], []], random.Random(len(batches))
    while batches or any(inboxes):
        batch = [to_event(event) for event in batches.pop()] if batches else []
        for shard, intake in enumerate(intakes):
            # Every worker hears of items. An inbox is read late, but in order.
            own = [event for event in batch if event.op in ("item", "remove") or shard_of(event.key) == shard]
            count = chance.randint(0, len(inboxes[shard]))
            messages, inboxes[shard] = inboxes[shard][:count], inboxes[shard][count:]
            inboxes[1 - shard] += intake.apply(own, messages=messages).messages
    for intake in intakes:
        intake.expire()
    assert state_of(intakes[0]) | state_of(intakes[1]) == expected_state(events)


@seeded
@given(arrivals(step=DAY))
def test_retention_forgets_what_the_reference_does(stream):
    events, _ = stream
    engine = Recommender(retention="25d", visitor_retention="9d")
    for at in range(0, len(events), 7):
        engine.apply(events[at : at + 7])
    engine._local.intake.expire()
    expected = expected_state(events, visitor_retention=9 * DAY, retention=25 * DAY)
    assert state_of(engine) == expected
    assert_derived_from(engine, expected)


def view(ts, item="x", **who):
    return {"item": item, "type": "view", "ts": ts} | (who or {"visitor": "v"})


def merge(user, ts):
    return {"op": "merge", "visitor": "v", "user": user, "ts": ts}


def items_by_user(engine):
    return {user: sorted({item for item, _ in facts}) for user, facts in state_of(engine).items()}


def test_two_people_who_share_a_device_keep_their_own_histories():
    for events in permutations([view(1, "a"), merge("A", 2), view(3, "b"), merge("C", 4), merge("B", 4)]):
        assert items_by_user(after(*events, view(5, "c"))) == {"A": ["a"], "B": ["b"], VISITOR + "v": ["c"]}


def test_an_erase_reaches_what_was_merged_and_gives_it_to_nobody():
    shown = {"op": "shown", "visitor": "v", "item": "y", "ts": 1}
    for events in permutations(
        [view(1), merge("secret", 2), {"op": "erase", "user": "secret", "ts": 3}, shown]
    ):
        engine = after(*events, merge("B", 4))
        assert state_of(engine) == {}
        assert b"secret" not in msgspec.msgpack.encode(list(engine._local.state.values.items()))


def test_a_visitor_cannot_change_the_user_of_the_same_id():
    attempts = [{"op": op, "visitor": "A", "item": "x", "ts": 2} for op in ("delete", "dismiss")]
    engine = after(view(1, user="A"), *attempts, {"op": "erase", "visitor": "A", "ts": 3})
    assert state_of(engine) == {"A": {("x", "view"): (1, None)}}
    with pytest.raises(InvalidEventError, match="Unicode"):
        engine.apply([view(4, user=VISITOR + "A")])


def test_a_device_that_names_both_ids_every_time_keeps_few_merges():
    engine = after(view(0, "first"))
    for start in range(1, 1000, 50):
        engine.apply([view(ts, user="A", visitor="v") for ts in range(start, start + 50)])
    engine.apply([view(0.5, "late")])
    assert items_by_user(engine) == {"A": ["first", "late", "x"]}
    assert sum(len(value) for value, _ in engine._local.state.values.values()) < 1500


def test_a_visitor_past_the_limit_is_refused_until_they_log_in(monkeypatch):
    monkeypatch.setattr(limits, "FACTS_PER_VISITOR", 3)
    engine = after(view(1, "a"), view(2, "b"), view(3, "c"), view(3, "c"))
    with pytest.raises(InvalidEventError, match="visitor: has the most events"):
        engine.apply([view(4, "d")])
    engine.apply([merge("A", 5)])
    engine.apply([view(6, "e")])
    assert items_by_user(engine) == {"A": ["a", "b", "c"], VISITOR + "v": ["e"]}


def test_a_regular_visitor_who_never_logs_in_loses_their_oldest_events_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "FACTS_PER_VISITOR", 3)
    engine = after(*(view(at * 20 * DAY, item) for at, item in enumerate("abcde")))
    assert items_by_user(engine) == {VISITOR + "v": ["c", "d", "e"]}


def test_thinning_keeps_the_merges_that_part_two_sessions():
    sessions = [view(start + ts, "x", user="A", visitor="v") for start in (0, 2 * DAY) for ts in range(50)]
    engine = Recommender()
    for batch in (sessions, [merge("B", DAY)], [view(25.5, "of A"), view(DAY - 1, "of B")]):
        engine.apply(batch)
    assert items_by_user(engine) == {"A": ["of A", "x"], "B": ["of B"]}


SHOWN = [{"op": "shown", "visitor": "v", "item": "y", "ts": ts} for ts in range(2, 30)]
ERASE = {"op": "erase", "visitor": "v"}


@pytest.mark.parametrize("size", [1, 7, 100])
@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([view(1, "a"), *SHOWN, view(40, "b"), merge("A", 50)], {"A": "aby"}),
        ([view(ts, item) for ts, item in enumerate("abcdef")] * 3 + [merge("A", 9)], {"A": "abcdef"}),
        ([view(0, "a"), *(merge("AB"[ts % 2], ts) for ts in range(1, 30))], {"B": "a"}),
        ([e for n in range(9) for e in (view(n, str(n)), merge("A", n + 0.5))], {"A": "012345678"}),
        ([view(1, "a"), merge("A", 2), view(3, "b"), ERASE | {"ts": 4}, merge("B", 5)], {"A": "a"}),
        ([view(1, "a"), ERASE | {"ts": 2}, view(3, "b"), merge("A", 4), ERASE | {"ts": 5}], {"A": "b"}),
    ],
)
def test_a_backlog_gives_a_visit_to_the_same_users_as_live_traffic(events, expected, size, monkeypatch):
    monkeypatch.setattr(limits, "FACTS_PER_VISITOR", 10)
    monkeypatch.setattr(limits, "IMPRESSIONS_PER_USER", 2)
    engine = Recommender()
    for at in range(0, len(events), size):
        engine.apply(events[at : at + size])
    assert {user: "".join(items) for user, items in items_by_user(engine).items()} == expected


def test_a_merge_takes_the_visitors_tags_though_newer_ones_follow_in_its_batch():
    engine = after({"op": "user", "visitor": "v", "tags": ["old"], "ts": 1})
    engine.apply([merge("A", 2), {"op": "user", "visitor": "v", "tags": ["new"], "ts": 3}])
    data = engine.engine.data
    tags = {data.users.ids[user]: said.tags for user, said in data.user_descriptions.of.items()}
    assert tags == {"A": ("old",), VISITOR + "v": ("new",)}


def test_short_lived_visitors_items_and_tags_reuse_their_indices():
    engine, sizes = Recommender(retention="2d", visitor_retention="1d"), []
    for hour in range(24 * 12):
        item, ts = f"i{hour}", 1e9 + hour * 3600
        described = {"op": "item", "item": item, "tags": [item], "expires": ts + 3600, "ts": ts}
        engine.apply(
            [
                described,
                *(view(ts, item, visitor=f"v{hour}-{n}") for n in range(3)),
                view(ts, item, user=item),
            ]
        )
        data = engine.engine.data
        tables = data.users, data.items, data.item_descriptions.tag_table, engine._local.state.values
        sizes.append(list(map(len, tables)))
    assert sizes[-1] == sizes[24 * 4]


@pytest.mark.parametrize("later", [{"op": "erase"}, {"op": "delete", "item": "x"}])
def test_an_event_dated_ahead_cannot_outlast_what_follows_it_even_as_a_copy(later, monkeypatch):
    now = time.time()
    early = {"user": "A", "item": "x", "rating": 5, "ts": now + 7200}
    engine = after(early, {"user": "A"} | later, early)
    monkeypatch.setattr(time, "time", lambda: now + 9000)
    engine.apply([early])
    assert ("x", "rating") not in state_of(engine).get("A", {})


def test_an_item_is_hidden_once_the_clock_passes_its_expiry(monkeypatch):
    now = time.time()
    engine = after(view(1, user="A"), {"op": "item", "item": "x", "expires": now + 60})
    assert engine.popular().items == ["x"]
    monkeypatch.setattr(time, "time", lambda: now + 61)
    assert engine.popular().items == []
    engine.apply([{"op": "item", "item": "x", "expires": None}])
    assert engine.popular().items == ["x"]


def test_each_attribute_keeps_its_newest_value_and_a_null_takes_it_away():
    changes = [{"price": 1, "brand": "Acme"}, {"price": 2.5, "sale": True}, {"brand": None}]
    events = [{"op": "item", "item": "x", "attributes": given, "ts": ts} for ts, given in enumerate(changes)]
    for arriving in permutations(events):
        assert after(*arriving).engine.data.item_descriptions.of[0].attributes == {"price": 2.5, "sale": True}


def test_types_are_known_by_their_usual_spellings_or_the_setting():
    types = {"Order Completed": "purchase", "Ping": "ignore", "Unsave": "delete"}
    spellings = {
        "a": "AddToCart",
        "b": "order_completed",
        "c": "Ping",
        "d": "Unsave",
        "e": "THUMBS DOWN",
        "f": "poke",
    }
    with pytest.warns(UserWarning, match="poke"):
        engine = after(*(view(1, item, user="A", type=name) for item, name in spellings.items()), types=types)
    kinds = {"a": "cart", "b": "purchase", "d": "delete", "e": "dislike", "f": "view"}
    assert set(state_of(engine)["A"]) == set(kinds.items())


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"user": "A", "items": list(range(1001))}, "items: more than 1000"),
        ({"user": "A", "items": ["x", ""]}, "items: empty"),
        ({"op": "merge", "visitor": "v"}, "user: missing"),
        ({"op": "item", "item": "x", "attributes": dict.fromkeys(map(str, range(101)))}, "more than 100"),
        ({"op": "item", "item": "x", "attributes": {"sizes": [1]}}, "attributes: expected"),
        ({"op": "item", "item": "x", "attributes": {"price": float("nan")}}, "not finite"),
        ({"op": "item", "item": "x", "vector": [0.0] * 4097}, "vector: more than 4096"),
        ({"op": "item", "item": "x", "vector": [float("nan")]}, "vector: not all numbers"),
        ({"op": "item", "item": "x", "expires": "soon"}, "expires: text that is not"),
    ],
)
def test_an_event_past_a_limit_is_rejected_with_the_reason(fields, reason):
    with pytest.raises(InvalidEventError, match=reason):
        to_event(fields)


@pytest.mark.parametrize("similarity", ["pearson", "cosine", "agreement"])
def test_a_dislike_makes_no_close_neighbour_of_someone_who_likes_the_item(similarity):
    events = [
        view(1, user=user, type=kind) for user, kind in (("A", "like"), ("B", "like"), ("C", "dislike"))
    ]
    weights = dict(after(*events, similarity=similarity).neighbours("A"))
    assert weights.get("C", 0) < weights["B"] / 2
