"""A few events do not steer everyone's lists, while real trends do."""

import numpy as np
import pytest

from tests.models.ranking.streams import event, fed

USERS = [f"u{n}" for n in range(300)]
CHANCES = 1 / np.arange(5, 405) / (1 / np.arange(5, 405)).sum()


def traffic(count, seed=0, users=USERS):
    """Regulars of three tastes. What is in fashion moves on, so a ranker learns to follow trends."""
    rng = np.random.default_rng(seed)
    who, ranks = rng.integers(len(users), size=count), rng.choice(len(CHANCES), count, p=CHANCES)
    items = np.where(rng.random(count) < 0.2, 1000 + np.arange(count) // 300, ranks // 3 * 3 + who % 3)
    ratings = rng.choice([1, 2, 3, 4, 5], count, p=[0.05, 0.05, 0.2, 0.3, 0.4])
    return [event(users[u], f"i{i}", int(r)) for u, i, r in zip(who, items, ratings, strict=True)]


def reach(store, item):
    return np.mean([item in top.items for top in store.recommend_many(USERS[100:])])


@pytest.fixture
def store():
    return fed(traffic(8000), k=10)


PUSHES = {
    "one like": lambda item: [event("fake", item, 5)],
    "a dozen ratings": lambda item: [event(f"fake{n}", item, 5) for n in range(12)],
    "visitors' purchases": lambda item: [
        event(None, item, visitor=f"v{n}", type="purchase") for n in range(12)
    ],
    "baskets of hits": lambda item: [
        event(f"fake{n}", None, items=[f"i{n}", "i1025", "i1026", item]) for n in range(12)
    ],
    "repeats": lambda item: [event("fake", item, type="view") for _ in range(3000)],
    "regulars' dislikes": lambda item: [event(user, item, type="dislike") for user in USERS[:60]],
    "regulars' low ratings": lambda item: [event(user, item, 1 + n % 2) for n, user in enumerate(USERS[:60])],
}


@pytest.mark.parametrize("item", ["unknown", "i300"])
@pytest.mark.parametrize("push", PUSHES)
def test_a_push_reaches_few_lists(store, push, item):
    store.apply(PUSHES[push](item))
    assert reach(store, item) < 0.05
    assert item not in store.popular().items


def test_a_rush_of_new_accounts_hardly_lifts_an_item_that_regulars_know(store):
    before = reach(store, "i60")
    store.apply([event(f"fake{n}", "i60", 5) for n in range(24)])
    assert reach(store, "i60") < before + 0.05


def test_the_same_push_works_with_the_defence_off():
    assert (
        reach(fed(traffic(8000) + PUSHES["a dozen ratings"]("unknown"), k=10, defence=False), "unknown") > 0.5
    )


def test_new_accounts_cannot_bury_an_item(store):
    control = fed(traffic(8000) + [event(f"fake{n}", "other", 1) for n in range(12)], k=10)
    before = reach(control, "i1025")
    store.apply([event(f"fake{n}", "i1025", 1) for n in range(12)])
    assert reach(store, "i1025") > 0.9 * before > 0.1


@pytest.mark.parametrize("user", ["u0", "new"])
def test_a_lone_rating_is_below_items_with_many_likes_whatever_was_learned(store, user):
    store.apply([event(user, "lone", 5)])
    assert "lone" not in store.popular().items
    linear = store.engine.ranker.linear
    linear.weights[0, linear.features.index("attention-6400")] = -1  # As where all items are alike.
    assert "lone" not in store.popular().items


def test_a_new_item_that_regulars_like_reaches_lists_at_once(store):
    store.apply([event(user, "hit", 5) for user in USERS[:8]])
    assert reach(store, "hit") > 0.3


def test_a_site_of_one_visit_users_gets_its_trends():
    visits = [one | {"user": f"once{n // 2}"} for n, one in enumerate(traffic(8000))]
    store = fed(visits + [event(f"fan{n}", "hit", 5) for n in range(12)], k=10)
    assert "hit" in store.popular().items


def test_a_young_store_of_short_rows_is_not_taken_for_a_site_of_one_visit_users():
    regulars = traffic(6000, users=[f"u{n}" for n in range(1500)])
    store = fed(regulars + PUSHES["a dozen ratings"]("unknown"), k=10)
    assert reach(store, "unknown") < 0.05


def test_an_account_gains_trust_as_it_ages(store):
    store.apply([event("new", "i1", 5)])
    trust, user = store.engine.ranker.stats.trust, store.engine.data.users.index["new"]
    assert trust.values[user] < 0.1
    store.engine.ranker.derive()
    assert trust.values[user] < 0.1
    store.apply(traffic(6000, seed=1))
    assert trust.values[user] == 1
