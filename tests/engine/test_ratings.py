"""What is stored does not depend on the order of arrival, or on how often an event comes."""

import random
from itertools import permutations

import numpy as np
import pytest

from freshrec import limits
from freshrec.errors import InvalidEventError
from freshrec_workers import Recommender
from freshrec_workers.data.arrays import FACT
from freshrec_workers.data.entries import repeats_of, type_of
from freshrec_workers.data.rows import is_dismissal
from tests.live import item_key
from tests.reference import (
    KINDS,
    as_state,
    expected_descriptions,
    expected_entry,
    expected_signature,
    expected_state,
    kind_of,
    random_events,
)


def state_of(engine):
    data = engine.engine.data
    facts = {user: data.matrix.facts_of(index) for user, index in data.users.index.items()}
    return {user: state for user, own in facts.items() if (state := as_state(own, data.items.ids))}


def after(*events, **settings):
    engine = Recommender(**settings)
    for event in events:
        engine.apply([event])
    return engine


def rate(rating, ts, user="A", item="x"):
    return {"user": user, "item": item, "rating": rating, "ts": ts}


def op(name, ts, **fields):
    return {"op": name, "user": "A", "ts": ts} | ({} if name == "erase" else {"item": "x"}) | fields


def assert_derived_from(engine, state):
    """Rows, postings, sums and signatures, against NumPy."""
    data = engine.engine.data
    rows, by_item = data.rows, {}
    for user, facts in state.items():
        index = data.users.index[user]
        line = rows.users[index]
        row = rows.entries[line["start"] :][: line["size"]]
        entries = {item: entry for item, _ in facts if (entry := expected_entry(facts, item))}
        for item, (ts, _, _) in entries.items():
            by_item.setdefault(item, {})[user] = ts
        assert entries == {
            data.items.ids[other]: (ts / 1e6, KINDS[type_of(rating)], repeats_of(rating))
            for other, rating, ts in row.tolist()
        }
        marks = rows.marks[rows.marked[index]["start"] :][: rows.marked[index]["size"]]
        dismissed = {data.items.ids[mark["other"]] for mark in marks if is_dismissal(mark)}
        assert dismissed == {item for item, kind in facts if kind == "dismiss"}
        assert (np.diff(row["ts"]) >= 0).all()
        ratings = np.array([rating for (_, kind), (_, rating) in facts.items() if kind == "rating"])
        assert (line["rated"], line["total"]) == (len(ratings), ratings.sum())
        assert line["spread"] == pytest.approx(ratings.var() * len(ratings) if len(ratings) else 0, abs=1e-9)
        signature = data.users.columns["signature"].values[index]
        np.testing.assert_array_equal(signature, expected_signature(list(map(item_key, entries))))
    for item, index in data.items.index.items():
        line = rows.items[index]
        postings = rows.postings[line["start"] :][: line["size"]]
        assert {data.users.ids[other]: ts / 1e6 for other, _, ts in postings.tolist()} == by_item.get(
            item, {}
        )
        assert (np.diff(postings["ts"]) >= 0).all()
        assert line["total"] == np.nansum(postings["rating"])


@pytest.mark.parametrize("seed", range(20))
def test_any_order_and_repetition_of_events_at_distinct_times_gives_the_same_state(seed):
    chance = random.Random(seed)
    events = random_events(seed, count=600, users=12, items=40, erases=0.01)
    for ts in range(1, 40):
        said = chance.choice([{"title": f"t{ts}"}, {"tags": [f"t{ts % 5}"]}, {"hidden": ts % 2 == 0}])
        events.append({"op": "item", "item": f"i{ts % 4}", "ts": 1000.5 + 15 * ts} | said)
        events.append({"op": "user", "user": f"u{ts % 6}", "tags": [f"t{ts}"], "ts": 1000.25 + 15 * ts})
    arriving = events + chance.choices(events, k=300)
    chance.shuffle(arriving)
    engine = Recommender()
    while arriving:
        size = chance.choice([1, 7, 150])
        engine.apply(arriving[:size])
        del arriving[:size]

    assert state_of(engine) == expected_state(events)
    assert_derived_from(engine, expected_state(events))
    data = engine.engine.data
    kinds = {"item": (data.items, data.item_descriptions), "user": (data.users, data.user_descriptions)}
    assert sum(len(descriptions.of) for _, descriptions in kinds.values()) == len(
        expected_descriptions(events)
    )
    for (kind, id_), fields in expected_descriptions(events).items():
        table, descriptions = kinds[kind]
        said, (start, stop) = descriptions.of[table.index[id_]], descriptions.tags.spans[table.index[id_]]
        tags = [descriptions.tag_table.ids[tag] for tag in descriptions.tags.pool[start:stop]]
        assert (said.title, tags, said.hidden) == (
            fields.get("title"),
            fields.get("tags", []),
            fields.get("hidden", False),
        )


@pytest.mark.parametrize("seed", range(10))
def test_on_equal_times_the_later_event_wins_and_an_erase_always(seed):
    events = random_events(seed, times=6, erases=0.01)
    engine = Recommender()
    for at in range(0, len(events), 10):
        engine.apply(events[at : at + 10])
    assert state_of(engine) == expected_state(events)


def test_upcoming_facts_are_those_about_to_add_an_entry():
    history, later = random_events(1, 60), random_events(2, 100, times=100)
    engine = Recommender()
    engine.apply(history)
    data, state, wanted = engine.engine.data, expected_state(history), {}
    for event in later:
        user, item = event["user"], event["item"]
        known = [state[user].get((item, kind), (0,))[0] for kind in KINDS]
        if kind_of(event) in KINDS[:2] and not any(known[:2]) and event["ts"] >= known[3]:
            wanted.setdefault((data.users.index[user], data.items.index[item]), event["ts"] * 10**6)
    facts = [
        (
            data.users.index[e["user"]],
            data.items.index[e["item"]],
            KINDS.index(kind_of(e)),
            1,
            e["ts"] * 10**6,
            0,
        )
        for e in later
    ]
    upcoming = data.matrix.upcoming(np.array(facts, FACT)).tolist()
    assert [((user, item), ts) for user, item, _, _, ts, _ in upcoming] == list(wanted.items()) != []


@pytest.mark.parametrize("events", list(permutations([rate(2, 10), rate(5, 20)])))
def test_a_newer_rating_replaces_an_older_one(events):
    assert state_of(after(*events)) == {"A": {("x", "rating"): (20, 5)}}


@pytest.mark.parametrize("events", list(permutations([rate(4, 10), op("delete", 20), rate(None, 30)])))
def test_a_rating_a_delete_and_an_interaction_leave_the_interaction(events):
    assert state_of(after(*events)) == {"A": {("x", "delete"): (20, None), ("x", "interaction"): (30, None)}}


def test_an_interaction_renews_a_rating_without_overwriting_it():
    rows = after(rate(2, 10), rate(None, 30)).engine.data.rows
    assert rows.entries[rows.users[0]["start"]].tolist() == (0, 2, 30 * 10**6)


def test_a_retry_of_an_older_show_leaves_an_item_hidden():
    shown, hidden = ({"op": "item", "item": "x", "hidden": ts == 20, "ts": ts} for ts in (10, 20))
    assert after(rate(5, 1), rate(5, 2, item="y"), shown, hidden, shown).popular().items == ["y"]


def test_an_event_sent_a_thousand_times_counts_once():
    history, event = random_events(3), rate(5, 5000, "u1", "new")
    once, often = Recommender(), Recommender()
    for engine, times in ((once, 1), (often, 500)):
        engine.apply(history)
        engine.apply([event] * times)
    often.apply([event] * 500)
    assert often.popular().scores == once.popular().scores
    assert often.recommend("u2").scores == once.recommend("u2").scores
    assert often.predict("u2", "new", "mf") == once.predict("u2", "new", "mf")


def test_an_erased_user_stays_erased_until_a_newer_event():
    engine = after(rate(5, 10), op("erase", 20), rate(5, 10), rate(4, 20, item="y"))
    assert "A" not in engine.engine.data.users.index
    assert engine.recommend("A").source == "popular"
    engine.apply([rate(3, 21, item="z")])
    assert state_of(engine) == {"A": {("z", "rating"): (21, 3)}}


def test_events_with_no_time_keep_their_order():
    engine = Recommender()
    engine.apply([rate(5, None), op("erase", None), rate(1, None, item="y"), rate(2, None, item="y")])
    assert [(key, rating) for key, (_, rating) in state_of(engine)["A"].items()] == [(("y", "rating"), 2)]


def test_an_invalid_event_keeps_its_whole_batch_out():
    engine = Recommender()
    with pytest.raises(InvalidEventError, match=r"Event 1 .* item: missing"):
        engine.apply([rate(5, 1), {"user": "A"}])
    assert state_of(engine) == {}


def test_a_full_row_refuses_new_items_but_takes_changes(monkeypatch):
    monkeypatch.setattr(limits, "ITEMS_PER_USER", 2)
    engine = after(rate(1, 1), rate(1, 2, item="y"))
    with pytest.raises(InvalidEventError, match="has the most items allowed"):
        engine.apply([rate(1, 3, item="z"), rate(5, 4)])
    assert state_of(engine) == {"A": {("x", "rating"): (4, 5), ("y", "rating"): (2, 1)}}


def test_numpy_values_count_and_other_fields_are_ignored_with_a_warning():
    with pytest.warns(UserWarning, match="stars"):
        engine = after(rate(np.float32(4), np.int64(7), user=np.int64(1)) | {"stars": 5})
    assert state_of(engine) == {"1": {("x", "rating"): (7, 4)}}
