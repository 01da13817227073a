"""Lists are good, open to new items and small tastes, moving on, and honest in `because`."""

from collections import Counter

import numpy as np
import pytest

from benchmarks.peers.voting import Trending
from freshrec_workers.evaluation.replay import replay
from freshrec_workers.evaluation.systems import RecommenderSystem
from tests.evaluation.histories import history_of
from tests.models.ranking.streams import described, event, fed, planted

USERS = [f"u{n}" for n in range(120)]
FANS = set(USERS[::4])
SAID = {
    "tags": lambda taste, n: [f"taste {taste}"],
    "title": lambda taste, n: f"{['teapot', 'lantern', 'cushion', 'clock'][taste]} no{taste}x{n}",
    "attributes": lambda taste, n: {"about": f"Ein Artikel von Marke{taste}", "image": "https://a.example/b"},
    "vector": lambda taste, n: (
        np.eye(300)[taste] + np.random.default_rng([taste, n]).normal(1, 0.02, 300)
    ).tolist(),
}


def shop(field, **settings):
    catalogue = [described(f"t{t}-{n}", **{field: SAID[field](t, n)}) for t in range(4) for n in range(40)]
    everyone = [
        event(f"u{t + 4 * (n + k) % 120}", f"t{t}-{n}", 5)
        for t in range(4)
        for n in range(40)
        for k in range(3)
    ]
    return fed(catalogue + planted() + everyone, **settings)


def reached(store, item):
    return {
        user for user, found in zip(USERS, store.recommend_many(USERS), strict=True) if item in found.items
    }


def shown(user, items):
    return event(user, None, op="shown", items=items)


def test_lists_keep_their_quality_on_sessions_that_follow_paths_within_tastes():
    rng, rows = np.random.default_rng(0), []
    for user in range(700):
        taste, item = user % 5, int(rng.integers(60))
        for step in range(rng.integers(3, 12)):
            rows.append((user + 3 * step, f"u{user}", f"t{taste}-{item}", None))
            item = (item + 1) % 60 if rng.random() < 0.5 else int(rng.zipf(1.5) % 60)
    history = history_of([row[1:] for row in sorted(rows)])
    own, trending = (
        max(scores.ndcg().value for scores in replay(history, system, protocol="next").scores.values())
        for system in (RecommenderSystem(k=10), Trending(history))
    )
    assert own > 0.48 and own > 4 * trending


@pytest.mark.parametrize("field", SAID)
def test_a_new_item_reaches_those_who_like_its_kind_and_fades_when_ignored(field):
    store = shop(field, k=10)
    store.apply([described("new", **{field: SAID[field](0, 99)})])
    first = reached(store, "new")
    assert 2 <= len(first) <= 15 and len(first - FANS) <= 1
    assert all(item.startswith("t0-") for item in store.similar("new").items[:5])

    store.apply([shown("loop", ["new"]) for _ in range(150)])
    assert reached(store, "new") == first
    store.apply([shown(f"passer{n}", ["new"]) for n in range(300)])
    assert len(reached(store, "new")) <= len(first) / 4
    store.apply([event(f"passer{n}", None, op="erase") for n in range(300)])
    store.polish()
    assert reached(store, "new") == first


def test_new_items_get_one_place_in_a_list_and_the_explanation_adds_up():
    store = shop("tags", k=20)
    store.apply([described(f"new{n}", tags=["taste 0"]) for n in range(30)])
    for user in sorted(FANS):
        explained = store.explain(user)
        assert sum(any(part.signal == "exploration" for part in one.contributions) for one in explained) <= 1
        assert [one.score for one in explained] == sorted((one.score for one in explained), reverse=True)
        assert [sum(part.value for part in one.contributions) for one in explained] == pytest.approx(
            [one.score for one in explained], abs=1e-3
        )
        assert not any(one.item.startswith("new") for one in explained[:5])


def test_an_item_that_is_shown_and_ignored_makes_way_until_it_is_taken():
    store = fed(planted(), k=10, exclude_seen=False)
    before, others = store.recommend("u0").items, store.recommend("u4").items
    store.apply([shown("u0", before[:2]) for _ in range(2)])
    assert store.recommend("u0").items == before
    store.apply([shown("u0", before[:2]) for _ in range(4)])
    assert not set(before[:2]) & set(store.recommend("u0").items)
    assert store.recommend("u4").items == others
    store.apply([event("u0", before[0], 5)])
    taken, ignored = (
        {part.signal for part in store.explain("u0", item)[0].contributions} for item in before[:2]
    )
    assert "fatigue" in ignored - taken


@pytest.mark.parametrize("field", ["tags", "title"])
def test_a_small_taste_counts_and_a_dislike_helps_nothing_like_it(field):
    store = shop(field, k=10)
    rare = [
        described(f"rare{n}", **{field: ["jewels"] if field == "tags" else f"necklace r{n}"})
        for n in range(15)
    ]
    store.apply(rare + [event(f"u{n}", f"rare{n}") for n in range(15)])
    store.apply(
        [
            event(user, f"rare{n}", type=kind)
            for user, kind in (("fan", "like"), ("foe", "dislike"))
            for n in range(5)
        ]
    )
    fan, foe = (
        sum(item.startswith("rare") for item in store.recommend(user).items) for user in ("fan", "foe")
    )
    assert fan >= 3 and foe == 0
    assert store.recommend("foe").items == store.popular().items


def test_a_dislike_gives_no_vote_and_a_view_a_weaker_one():
    kinds = {"bought": "purchase", "viewed": "view", "disliked": "dislike"}
    events = [
        event(f"{item}{n}", it, type=kind if it == item else "like")
        for n in range(5)
        for item, kind in kinds.items()
        for it in ("x", item)
    ]
    store = fed([*events, event("me", "x")])
    votes = {one.item: {part.signal: part.value for part in one.contributions} for one in store.explain("me")}
    assert votes["bought"]["transitions"] > votes["viewed"]["transitions"] > 0
    assert not {"transitions", "together", "neighbours"} & set(votes["disliked"])


def test_because_names_only_what_goes_with_the_item_and_no_one_item_for_most_of_a_list():
    rng = np.random.default_rng(0)
    events = [described(f"mug{n}", title="blue china mug") for n in range(20)]
    for user in range(300):
        items = [f"i{n}" for n in rng.choice(200, 12, replace=False)]
        events += [
            event(f"u{user}", item)
            for item in items + ["printer", "ink"] * (user % 10 == 0) + [f"mug{user % 20}"] * (user < 80)
        ]
    store = fed(events + [event("me", item) for item in [*(f"i{n}" for n in range(12)), "printer"]], k=20)
    found = store.recommend("me")
    named = dict(zip(found.items, found.because, strict=True))
    assert named["ink"] == "printer"
    assert sum(own is not None for item, own in named.items() if item.startswith("i") and item != "ink") <= 3

    store.apply([event("me", "mug0")])
    found = store.recommend("me", "words")
    assert sum(item.startswith("mug") for item in found.items) > 6
    assert 3 <= Counter(found.because)["mug0"] <= 6
