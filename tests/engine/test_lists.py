"""What a list holds, through `Recommender`."""

import msgspec
import numpy as np
import pytest

from freshrec.errors import FreshrecError
from freshrec_workers import Recommender
from freshrec_workers.data.arrays import indices
from freshrec_workers.models.ranking.ranker import RANKERS
from tests.models.ranking.streams import described, event, fed, planted
from tests.reference import expected_state, random_events

TAGGED = [described(f"t{taste}-{rank}", tags=[f"taste {taste}"]) for taste in range(4) for rank in range(40)]


@pytest.fixture
def store():
    return fed(planted(), k=10)


def share_of(taste, items):
    return np.mean([item.startswith(f"t{taste}-") for item in items])


def test_users_get_items_of_their_own_taste(store):
    assert np.mean([share_of(user % 4, store.recommend(f"u{user}").items[:5]) for user in range(120)]) > 0.8


def test_a_disliked_item_pulls_in_nothing_like_it_but_a_liked_one_does(store):
    store.apply([event("hater", "t0-3", 1), event("lover", "t0-3", 5)])
    hated, loved = store.recommend("hater"), store.recommend("lover")
    assert "t0-3" not in hated.items + loved.items
    assert share_of(0, hated.items) <= 0.3 < 0.6 <= share_of(0, loved.items)
    assert set(hated.because) == {None}
    assert loved.because[0] == "t0-3"


def test_a_neighbours_like_enters_a_silent_users_list(store):
    store.apply([event(user, f"shared-{n}", 5) for user in "AB" for n in range(5)])
    store.apply([event("B", "y", 5)])
    top = store.recommend("A")
    assert top.because[top.items.index("y")].startswith("shared-")


def test_a_hidden_item_leaves_every_list_full_and_returns():
    store = fed(TAGGED + planted(), k=10)
    store.apply([event("A", "t0-1", 5)])

    def lists():
        found = store.recommend("A"), store.popular(), store.popular("taste 0"), store.similar("t0-1")
        return [top.items for top in found]

    before = lists()
    assert all("t0-0" in items for items in before)
    store.apply([described("t0-0", hidden=True)])
    assert all("t0-0" not in items and len(items) == 10 for items in lists())
    store.apply([described("t0-0", hidden=False)])
    assert all("t0-0" in items for items in lists())


@pytest.mark.parametrize("model", RANKERS)
def test_a_small_catalogue_gives_short_lists_and_then_empty_ones(model):
    store = fed([event("A", "x", 5), event("B", "y", 4), event("B", "z", 1)])
    top = store.recommend("A", model)
    assert sorted(top.items) == ["y", "z"]
    assert np.abs(top.scores).max() < 100
    store.apply([event("A", "y", 3), event("A", "z")])
    assert store.recommend("A", model).items == []


def test_an_empty_store_has_an_empty_popular_list():
    assert Recommender().recommend("anyone").items == []


def test_a_dismissal_removes_the_item_and_changes_nothing_else(store):
    leader, popular = store.recommend("u1").items[0], store.popular()
    store.apply([event("u1", leader, op="dismiss"), event("new", popular.items[0], op="dismiss")])
    assert leader not in store.recommend("u1").items
    assert len(store.recommend("u1").items) == 10
    assert (store.popular().items, store.popular().scores) == (popular.items, popular.scores)
    assert store.recommend("new").items[:9] == popular.items[1:]


def test_reading_stores_nothing_and_changes_no_later_list():
    events = planted()
    read, unread = Recommender(), Recommender()
    for start in range(0, len(events), 50):
        read.apply(events[start : start + 50])
        unread.apply(events[start : start + 50])
        assert read.recommend(f"stranger {start}").items == read.popular().items
        read.recommend("u0"), read.similar("t0-0"), read.explain("nobody")
    assert read.engine.data.users.ids == unread.engine.data.users.ids
    assert read.recommend("u5").scores == unread.recommend("u5").scores


def test_a_new_item_that_a_few_active_users_like_reaches_lists_at_once(store):
    store.apply([event(f"u{user}", "new", 5) for user in (100, 104, 108, 112)])
    assert sum("new" in store.recommend(f"u{user}").items for user in range(0, 100, 4)) > 12


def test_a_new_item_reaches_a_list_by_its_tags_alone(store):
    store.apply([described("old", tags=["rare"]), described("new", tags=["rare"]), event("A", "old", 5)])
    top = store.recommend("A")
    assert top.because[top.items.index("new")] == "old"
    assert store.similar("old").items[0] == "new"


def test_one_event_after_ten_quiet_years_leaves_the_lists_as_they_were(store):
    before = store.popular().items
    store.apply([event("A", "today", 5, ts=1_000_000_000 + 10 * 365 * 86400)])
    assert "today" not in store.popular().items[:5]
    assert len(set(before) & set(store.popular().items)) >= 9


def test_a_user_with_tags_alone_gets_what_similar_newcomers_liked():
    tags = [{"op": "user", "user": f"u{user}", "tags": [f"land {user % 4}"], "ts": 1} for user in range(120)]
    store = fed([*tags, *planted(), {"op": "user", "user": "A", "tags": ["land 2"], "ts": 1}], k=10)
    assert share_of(2, store.recommend("A").items) >= 0.6 > share_of(2, store.popular().items)
    before = store.recommend("A").items
    store.engine.ranker.derive()
    assert len(set(before) & set(store.recommend("A").items)) >= 9


def test_similar_and_tag_lists_keep_to_their_subject(store):
    assert share_of(1, store.similar("t1-9").items) >= 0.7
    assert "t1-9" not in store.similar("t1-9").items
    store.apply(TAGGED)
    assert share_of(3, store.popular("taste 3").items) == 1
    assert "t3-0" in store.popular("taste 3").items[:3]
    store.apply([described("t3-0", tags=["other"])])
    assert "t3-0" not in store.popular("taste 3").items
    assert store.popular("other").items == ["t3-0"]


def test_a_shop_can_recommend_repeats_but_not_dismissed_or_disliked_ones():
    store = fed(planted(), k=10, exclude_seen=False)
    store.apply(
        [event("A", "t0-9"), event("A", "t0-0"), event("A", "t0-0", op="dismiss"), event("A", "t0-1", 1)]
    )
    items = store.recommend("A").items
    assert "t0-9" in items
    assert not {"t0-0", "t0-1"} & set(items)


def test_diversity_mixes_tastes():
    events = TAGGED + planted()
    own = [
        np.mean([share_of(user % 4, store.recommend(f"u{user}").items) for user in range(40)])
        for store in (fed(events, k=10, diversity=diversity) for diversity in (0, 0.4, 1))
    ]
    assert own[0] >= own[1] > own[2]


@pytest.mark.parametrize("settings", [{}, {"diversity": 0.5}, {"ranker": "together"}, {"ranker": "baseline"}])
def test_explanations_add_up_to_the_lists_scores_and_name_only_own_items(settings):
    events = TAGGED + planted()
    store = fed(events, k=10, **settings)
    for user in ("u7", "nobody"):
        top, explained = store.recommend(user), store.explain(user)
        own = {e["item"] for e in events if e.get("user") == user} | {None}
        assert [(one.rank, one.item) for one in explained] == list(enumerate(top.items, 1))
        assert [one.because for one in explained] == (top.because or [None] * 10)
        sums = [sum(part.value for part in one.contributions) for one in explained]
        np.testing.assert_allclose(sums, top.scores, atol=1e-3)
        assert {part.because for one in explained for part in one.contributions} <= own
        assert b'"u' not in msgspec.json.encode(explained)


def test_one_item_is_explained_whether_listed_or_not(store):
    first = store.explain("u0")[0]
    assert store.explain("u0", first.item) == [first]
    [other] = store.explain("u0", "t2-20")
    assert other.rank is None
    assert other.score < store.recommend("u0").scores[-1]
    store.apply([event("u0", "t2-20", 3)])
    with pytest.raises(FreshrecError, match="seen or dismissed"):
        store.explain("u0", "t2-20")
    with pytest.raises(FreshrecError, match="Nothing is known of item"):
        store.explain("u0", "unheard of")


def test_a_predictor_ranks_by_its_prediction(store):
    top = store.recommend("u3", model="user-knn")
    np.testing.assert_allclose(top.scores, [store.predict("u3", i, "user-knn") for i in top.items], atol=1e-4)
    assert top.scores == sorted(top.scores, reverse=True)


def test_an_unknown_ranker_is_named_with_the_choices(store):
    with pytest.raises(FreshrecError, match=r"'hottest'.*learned"):
        store.recommend("u0", model="hottest")
    with pytest.raises(FreshrecError, match="'hottest'"):
        Recommender(ranker="hottest")


def test_lists_stay_full_for_a_user_who_has_seen_every_leader_and_for_long_lists():
    events = [event(f"u{n % 50}", f"i{n % 1501}") for n in range(4000)]
    store = fed(events + [event("A", f"i{n}") for n in range(1476)])
    assert len(set(store.recommend("A").items) & {f"i{n}" for n in range(1476, 1501)}) == 20
    assert len(set(fed(events, k=1000).recommend("u0").items)) == 1000
    assert len(set(store.recommend(k=700).items)) == 700


@pytest.mark.parametrize("seed", range(6))
def test_any_stream_gives_lists_that_keep_the_rules(seed):
    events = random_events(seed, count=500, users=20, items=30, times=200, erases=0.02)
    hidden = {f"i{n}" for n in range(seed)}
    store = fed(events + [described(item, hidden=True) for item in hidden], step=7 * seed + 1, k=12)
    state, data = expected_state(events), store.engine.data
    users = list(data.users.index)
    for user, top in zip(users, store.recommend_many(users), strict=True):
        out = hidden | {item for item, kind in state.get(user, {}) if kind != "delete"}
        assert len(set(top.items)) == len(top.items) == min(12, len(set(data.items.ids) - out))
        assert not out & set(top.items)
        assert np.isfinite(top.scores).all()
        assert top.scores == sorted(top.scores, reverse=True)
        assert top.items == store.recommend(user).items
    assert store.engine.ranker.top(indices([])).sizes.size == 0


@pytest.mark.parametrize("model", ["mean", "user-knn"])
def test_a_predictor_ranks_the_whole_catalogue_however_obscure_its_best_item(model):
    events = [event(f"u{n % 50}", f"i{n % 1501}", 1 + n % 4) for n in range(9000)]
    events += [event(user, item, rating) for user in "AB" for item, rating in (("x", 4), ("y", 1))]
    store = fed([*events, event("B", "obscure", 5)], scale=(1, 10))  # So that nothing is a like.
    assert store.recommend("A", model).items[0] == "obscure"
