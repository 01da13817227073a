"""Queries against a plain reference: what an answer holds, that it is full, and its order."""

import operator
import random
import time
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshrec.errors import FreshrecError, SettingsError
from freshrec.query import Query
from freshrec_workers import Recommender
from freshrec_workers.data.arrays import indices
from freshrec_workers.engine import queries
from freshrec_workers.models.ranking import attribute_index, tag_index
from freshrec_workers.models.ranking.timeline import COUNTS
from freshrec_workers.models.ranking.totals import LIKES
from tests.models.ranking.streams import described, event, fed, planted

ITEMS = [f"i{n}" for n in range(4000)]  # Enough for each way in which a filter's candidates are found.
TAG_SHARES = {"half": 0.5, "tenth": 0.11, "few": 0.02, "rare": 0.002}
TYPES = ["view", "cart", "like", "purchase", "dislike"]
COMPARE = {"<": operator.lt, ">=": operator.ge, "=": operator.eq, "!=": operator.ne}
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=120)


class Shop:
    """A recommender, and beside it what it was told, in plain dicts."""

    def __init__(self, **settings):
        self.chance, self.said, self.met = random.Random(0), {}, {}
        self.store = fed([self.describe(item) for item in ITEMS], **settings)
        for _ in range(4):
            self.store.apply([self.interact() for _ in range(1200)])
            self.store.recommend(
                tags="half", where=["price<1", "brand=a"]
            )  # The indexes must follow from here.
            self.store.apply([self.describe(item) for item in self.chance.sample(ITEMS, 150)])
        for item in self.chance.sample(ITEMS[:300], 20):
            self.store.apply([described(item, op="remove")])
            self.said[item]["hidden"] = True

    def describe(self, item):
        draw = self.chance.random
        attributes = {"price": int(draw() * 100), "brand": "aabc"[int(draw() * 4)]}
        said = self.said[item] = {
            "tags": [tag for tag, share in TAG_SHARES.items() if draw() < share],
            "attributes": {name: value if draw() < 0.9 else None for name, value in attributes.items()},
            "hidden": draw() < 0.03,
            "expires": "2001-01-01" if draw() < 0.03 else None,
        }
        return described(item, **said)

    def interact(self):
        user, item = f"u{self.chance.randrange(60)}", ITEMS[int(1500 * self.chance.random() ** 3)]
        if item in self.met.setdefault(user, {}):
            return event(user, item, op="shown")
        kind = self.met[user][item] = self.chance.choice([*TYPES, "rating", "dismiss"])
        return event(
            user, item, **{"rating": {"rating": 4}, "dismiss": {"op": kind}}.get(kind, {"type": kind})
        )

    def allowed(self, user=None, exclude_seen=True, items=(), exclude=(), **filters):
        barring = {True: {*TYPES, "rating"}, False: set()}.get(
            exclude_seen if isinstance(exclude_seen, bool) else None
        )
        barring = {"dismiss", *({"rating", "dislike", *exclude_seen} if barring is None else barring)}
        out = {*items, *exclude, *(item for item, kind in self.met.get(user, {}).items() if kind in barring)}
        return {item for item, said in self.said.items() if item not in out and passes(said, **filters)}


def passes(said, tags=(), any_tags=(), not_tags=(), where=()):
    has = said["tags"].__contains__
    if said["hidden"] or said["expires"] or not all(map(has, tags)) or any(map(has, not_tags)):
        return False
    for name, sign, text in map(str.split, where):
        value = said["attributes"][name]
        if value is None or not (
            value in text.split(",") if sign == "in" else COMPARE[sign](value, type(value)(text))
        ):
            return False
    return not any_tags or any(map(has, any_tags))


@cache
def shop(**settings):
    return Shop(**settings)


some_tags = st.lists(st.sampled_from([*TAG_SHARES, "half", "unknown"]), max_size=2)
some_items = st.lists(st.sampled_from([*ITEMS[:200], "unknown"]), max_size=4)
conditions = st.builds("price {} {}".format, st.sampled_from(list(COMPARE)), st.integers(0, 100))
conditions |= st.sampled_from(["brand = a", "brand != b", "brand in b,c", "brand >= b"])
arguments = st.fixed_dictionaries(
    {"user": st.sampled_from([None, "stranger", "u0", "u1", "u2", "u3"])},
    optional={
        "items": some_items,
        "exclude": some_items,
        "exclude_seen": st.booleans() | st.lists(st.sampled_from(TYPES), max_size=2),
        "tags": some_tags,
        "any_tags": some_tags,
        "not_tags": some_tags,
        "where": st.lists(conditions, max_size=2),
    },
)
shops = st.sampled_from([{}, {"diversity": 0.5, "k": 7}])
models = st.sampled_from([None, None, None, "trending", "baseline"])


@SEEDED
@given(shops, models, arguments, st.sampled_from([1, 10, 60, 1000]))
def test_an_answer_holds_only_items_that_pass_and_is_full_when_enough_do(config, model, query, k):
    top, allowed = shop(**config).store.recommend(model=model, k=k, **query), shop(**config).allowed(**query)
    assert set(top.items) <= allowed
    assert len(set(top.items)) == len(top.items) == min(k, len(allowed))
    assert top.scores == sorted(top.scores, reverse=True)


@SEEDED
@given(shops, models, arguments, st.integers(0, 120), st.integers(1, 80))
def test_a_page_is_a_slice_of_the_longest_list(config, model, query, offset, k):
    store = shop(**config).store
    whole = store.recommend(model=model, k=1000, **query)
    page = store.recommend(model=model, k=k, offset=offset, **query)
    assert (page.items, page.scores) == (whole.items[offset : offset + k], whole.scores[offset : offset + k])


@SEEDED
@given(shops, models, arguments, st.randoms(use_true_random=True), st.integers())
def test_among_orders_items_as_the_list_does(config, model, query, chance, seed):
    chance.seed(seed)
    store = shop(**config).store
    whole = store.recommend(model=model, k=1000, **query).items
    chosen = [item for place, item in enumerate(whole) if chance.random() < (0.5 if place < 70 else 0.05)]
    among = chance.sample(chosen, len(chosen)) + chance.sample(ITEMS[:300], 40)
    ranked = store.recommend(model=model, among=among, **query).items
    assert [item for item in ranked if item in chosen] == chosen
    assert sorted(ranked) == sorted(shop(**config).allowed(**{"exclude_seen": False} | query) & set(among))


@settings(SEEDED, max_examples=40)
@given(arguments)
def test_a_batch_gives_each_user_their_own_answer_and_leaves_no_trace(query):
    store, users = shop().store, ["nobody", *(f"u{n}" for n in range(10))]
    query.pop("user")
    before = [top.items for top in store.recommend_many(users)]
    batch = [top.items for top in store.recommend_many(users, **query)]
    assert batch == [store.recommend(user, **query).items for user in users]
    assert [top.items for top in store.recommend_many(users)] == before


@pytest.mark.parametrize("query", [{"tags": "half"}, {"tags": "tenth"}, {"where": "price<30"}])
def test_a_filtered_list_finds_the_best_of_the_items_that_pass(query):
    store = shop().store
    everything = store.recommend("u1", k=200).items
    best = store.recommend("u1", among=everything, exclude_seen=True, k=5, **query).items
    assert len(set(best) & set(store.recommend("u1", k=10, **query).items)) >= 4


def test_the_best_of_a_filter_are_found_though_no_signal_proposes_them():
    events = [described(f"old{n}", tags=["old"]) for n in range(1000)] + [
        event("A", "old7"),
        event("B", "old7"),
    ]
    events += [event(f"u{user}", f"hit{n}") for n in range(900) for user in range(n % 5, 40, 5)]
    assert fed(events, defence=False).popular("old").items[0] == "old7"


def test_a_filters_most_active_items_are_those_of_a_plain_sort():
    ranker = shop().store.engine.ranker
    selection, stats = ranker.filter.select(Query(tags=["half"])), ranker.stats
    recent = stats.timeline.sums.values[:, :COUNTS] * stats.timeline.decay()
    heat = np.sqrt(np.maximum(recent, 0)).sum(axis=1) + 1e-3 * stats.totals.sums.values[:, LIKES]
    found = selection.most_active(stats, 400)
    assert len(set(found) & set(selection.items)) == 400
    assert heat[found] == pytest.approx(np.sort(heat[selection.items])[::-1][:400], rel=1e-4, abs=1e-6)


def test_a_filter_that_is_asked_again_follows_the_catalogue():
    store = fed([described("a", tags=["sale"]), described("b", tags=["sale"])])
    for change, expected in [
        (described("a", hidden=True), "b"),
        (event("ann", "c"), "bc"),
        (described("b", tags=["adult"]), "c"),
        (described("a", hidden=False), "ac"),
        (described("c", op="remove"), "a"),
    ]:
        store.recommend(not_tags="adult")
        store.apply([change])
        assert sorted(store.recommend(not_tags="adult").items) == list(expected)


def test_unknown_ids_come_last_in_their_order_unless_a_filter_needs_to_know_them():
    store = fed([described("x", tags=["t"]), event("A", "x"), event("B", "y"), event("B", "x")])
    among = ["new 2", "y", 7, "x", "new 1", "new 2"]
    top = store.recommend("A", among=among, exclude="new 1", details=True)
    assert (set(top.items[:2]), top.items[2:]) == ({"x", "y"}, ["new 2", "7"])
    assert len(top.scores) == len(top.because) == len(top.details) == 4
    assert store.recommend(among=among, offset=3, k=1).items == ["7"]
    assert store.recommend("A", among=among, tags="t").items == ["x"]
    assert store.recommend("A", among=[]).items == []


def test_context_items_lead_and_the_history_still_counts():
    store = fed(planted(), k=10)
    basket = store.recommend("u0", items=["t1-2", "t1-5", "unknown"])
    assert sum(item.startswith("t1-") for item in basket.items) >= 7
    assert {"t1-2", "t1-5"} & set(basket.because)
    strangers = store.recommend(items=["t1-2", "t1-5"], k=30)
    assert store.recommend("u0", items=["t1-2", "t1-5"], exclude_seen=False, k=30).items != strangers.items
    assert store.recommend(items="t1-2").items == store.similar("t1-2").items
    assert store.recommend("u0", items="unknown").items == store.recommend("u0").items


def test_what_users_did_outranks_a_shared_word_which_still_places_a_new_item():
    titles = {"t1-2": "Prison redemption", "namesake": "Raid redemption", "new": "Redemption"}
    titles |= {f"filler{n}": f"word{n}" for n in range(200)}
    store = fed([*(described(item, title=title) for item, title in titles.items()), *planted()], k=10)
    assert all(item.startswith("t1-") for item in store.similar("t1-2").items[:3])
    assert set(store.similar("new").items[:2]) == {"t1-2", "namesake"}


def test_a_visitor_is_never_the_user_with_the_same_id():
    store = fed([*planted(), event(None, "t2-0", visitor="u1"), event(None, "t2-1", visitor="u1")])
    assert store.recommend(visitor="u0").items == store.popular().items
    assert set(store.recommend(visitor="u1").because) <= {"t2-0", "t2-1", None}
    both = store.recommend("u0", visitor="u1", k=200).items
    assert set(both) == set(store.recommend("u0", k=200).items) - {"t2-0", "t2-1"}
    assert all(user.startswith("u") for user in store.audience("t2-5", k=1000).users)
    with pytest.raises(FreshrecError, match="user"):
        store.recommend("\udcffu1")


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("v=12", "int float digits"),
        ("v='12'", "int digits"),
        ("v<12.5", "int float digits yes"),
        ("v=TRUE", "yes"),
        ("v!=12", "yes word date large larger"),
        ("v in Acme, 12.0", "word int float digits"),
        ("v not in Acme,12,true", "date large larger"),
        ("v=acme", ""),
        ("v>=2024-03-01", "date word"),
        ("v>2024-05-01T10:20:29", "date word"),
        ("v<2024-05-01T10:20:30", "digits"),
        (f"v={2**60 + 1}", "larger"),
        ("other=1", ""),
    ],
)
def test_conditions_compare_numbers_as_numbers_and_the_rest_as_text(condition, expected):
    values = {
        "int": 12,
        "float": 12.0,
        "digits": "12",
        "yes": True,
        "word": "Acme",
        "date": "2024-05-01T10:20:30",
    }
    values |= {"large": 2**60, "larger": 2**60 + 1, "none": None}
    store = fed([described(item, attributes={"v": value}) for item, value in values.items()])
    assert set(store.recommend(where=condition).items) == set(expected.split())


def test_filters_stay_right_while_items_and_tags_come_and_go_and_indices_are_reused(monkeypatch):
    monkeypatch.setattr(tag_index, "MOST_CHANGED", 16)
    monkeypatch.setattr(attribute_index, "MOST_COLUMNS", 2)
    store = Recommender(retention="100s")
    for day in range(40):
        ts, item = 1e9 + 60 * day, f"i{day}"
        said = described(item, tags=[f"day {day}"], attributes={f"a{day % 3}": day}, ts=ts)
        store.apply([said, event(f"u{day}", item, ts=ts), event(f"u{day}", f"bare{day}", ts=ts)])
        store.apply([described(f"i{day - 1}", op="remove", ts=ts)])
        assert store.recommend(any_tags=[f"day {n}" for n in range(41)]).items == [item]
        for name in range(3):
            assert store.recommend(where=f"a{name}>=0").items == [item] * (name == day % 3)
    assert len(store.engine.data.items) < 30


def test_an_item_leaves_answers_as_it_expires_even_before_the_engine_has_hidden_it(monkeypatch):
    now = time.time()
    store = fed([described("soon", expires=now + 1000), described("stays", title="S")])
    assert len(queries.recommend(store.engine, Query()).items) == 2
    monkeypatch.setattr(time, "time", lambda: now + 2000)
    assert queries.recommend(store.engine, Query()).items == ["stays"]
    assert queries.similar(store.engine, indices([1]))[0].items == []
    assert store.engine.hide_expired().tolist() == [0]


def test_a_copy_of_a_description_reports_an_expiry_that_has_just_passed(monkeypatch):
    now = time.time()
    descriptions = fed([described("soon", expires=now + 1000)]).engine.data.item_descriptions
    assert not descriptions.merge(0, descriptions.of[0])
    monkeypatch.setattr(time, "time", lambda: now + 2000)
    assert descriptions.merge(0, descriptions.of[0])


def test_details_and_the_setting_of_exclude_seen_by_type():
    said = described("viewed", title="Lamp", tags=["home"], attributes={"price": 3})
    events = [event("A", "viewed", type="view"), event("A", "bought", type="buy"), event("A", "rated", 5)]
    top = fed([said, *events, event("A", "bought", type="view")], exclude_seen=["purchase"]).recommend(
        "A", details=True
    )
    assert top.items == ["viewed"]
    assert [(one.title, one.tags, one.attributes) for one in top.details] == [
        ("Lamp", ["home"], {"price": 3})
    ]


def test_an_audience_has_the_items_taste_and_has_not_met_it():
    events = [described(f"t{t}-{r}", tags=[f"taste {t}"]) for t in range(4) for r in range(40)] + planted()
    store = fed([*events, described("new", tags=["taste 2"]), event("u2", "new", op="dismiss")])
    for item, taste in (("t1-12", 1), ("new", 2)):
        found = store.audience(item, k=15)
        assert np.mean([int(user[1:]) % 4 == taste for user in found.users]) > 0.85
        assert found.scores == sorted(found.scores, reverse=True)
    met = {e["user"] for e in events if e["item"] == "t1-0" and "user" in e}
    assert sorted(store.audience("t1-0", k=1000).users) == sorted({f"u{n}" for n in range(120)} - met)
    assert "u2" not in store.audience("new", k=1000).users
    assert store.audience("unknown").users == []


def test_the_users_that_an_event_affects_are_those_whom_the_ranking_met():
    engine, heard = fed(planted()).engine, []
    users = indices([engine.data.users.index[f"u{n}"] for n in range(0, 40, 4)])
    queries.recommend_for(engine, users, met=lambda *found: heard.append(found))
    others, weights = queries.affected_by(engine, users)
    assert others.tolist() == np.concatenate([found[0] for found in heard]).tolist()
    assert weights.sum() == pytest.approx(len(users))
    alike = [int(engine.data.users.ids[other][1:]) % 4 == 0 for other in others]
    assert weights[alike].sum() > 0.8 * len(users)


def test_the_setting_cannot_name_the_blend_but_a_call_can():
    with pytest.raises(SettingsError, match=r"learned.*predicted-rating"):
        Recommender(ranker="blend")
    store = fed(events := planted(), ranker="predicted-rating")
    top = store.recommend("u3")
    assert top.items == fed(events).recommend("u3", model="blend").items
    assert top.scores[0] == pytest.approx(store.predict("u3", top.items[0], model="blend"), abs=1e-4)


def test_interactions_alone_predict_no_rating():
    store = fed([event("A", "x", type="purchase"), event("B", "y")])
    with pytest.raises(FreshrecError, match="no ratings"):
        store.predict("A", "y")
    store.apply([event("B", "y", 4)])
    assert store.predict("A", "y", "mean") == 4
