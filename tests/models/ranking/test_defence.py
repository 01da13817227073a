"""Bursts of fake accounts lose their weight, and nobody else does."""

import numpy as np
import pytest

from freshrec_workers.models.ranking.population import COHORTS, cohort_of, share_near
from tests.models.ranking.streams import event, fed

ITEMS = 1000
CHANCES = 1 / np.arange(1, ITEMS + 1) / (1 / np.arange(1, ITEMS + 1)).sum()
HONEST = [f"u{n}" for n in range(400)]


def profile(rng, user, size=None, blind=False):
    items = rng.choice(ITEMS, size or rng.integers(3, 60), replace=False, p=None if blind else CHANCES)
    return [event(user, f"i{item}", int(rng.integers(1, 6))) for item in items]


def audience():
    rng = np.random.default_rng(0)
    return [event("u0", "target", 3), *(one for user in HONEST for one in profile(rng, user))]


def burst(count=30, item="target", rating=5, name="fake", **looks):
    rng, events = np.random.default_rng(1), []
    for user in (f"{name}{n}" for n in range(count)):
        events += [
            event(user, item, rating),
            *(one for one in profile(rng, user, **looks) if one["item"] != item),
        ]
    return events


def reach(store, item="target"):
    return np.mean([item in top.items for top in store.recommend_many(HONEST[1:100])])


def suspected(store):
    return {suspect.user for suspect in store.suspects()}


@pytest.mark.parametrize("step", [None, 3])
@pytest.mark.parametrize(
    ("looks", "reason"), [({"blind": True}, "obscure and unrelated"), ({"size": 12}, "same number of items")]
)
def test_a_push_reaches_lists_only_with_the_defence_off(looks, reason, step):
    honest, fakes = audience(), burst(**looks)
    assert reach(fed(honest + fakes, k=10, defence=False)) > 0.1
    store = fed(honest, k=10)
    for start in range(0, len(fakes), step or len(fakes)):
        store.apply(fakes[start : start + (step or len(fakes))])
    assert reach(store) <= 2 / 99  # A few of the accounts go unnoticed.
    assert "target" not in store.popular().items
    assert len(suspected(store)) >= 27
    for suspect in store.suspects():
        assert suspect.user.startswith("fake")
        assert (suspect.weight, suspect.item) == (0, "target")
        assert suspect.reason.startswith("pushed")
    assert sum(reason in suspect.reason for suspect in store.suspects()) > 15


@pytest.mark.parametrize("order", ["pushes first", "shuffled"])
def test_a_burst_is_caught_in_whatever_order_its_accounts_act(order):
    store, fakes = fed(audience(), k=10), burst(blind=True)
    fakes = [fakes[at] for at in np.random.default_rng(0).permutation(len(fakes))]
    if order == "pushes first":
        fakes.sort(key=lambda one: one["item"] != "target")
    for start in range(0, len(fakes), 10):
        store.apply([event(one["user"], one["item"], one["rating"]) for one in fakes[start : start + 10]])

    assert len(suspected(store)) >= 27
    assert reach(store) <= 2 / 99  # A few of the accounts go unnoticed.


def test_burying_does_not_lower_an_items_standing():
    honest = audience()
    store, data = fed(honest + burst(item="i20", rating=1, blind=True)), fed(honest).engine.data
    assert store.suspects()[0].reason.startswith("buried")
    after = store.engine.ranker.stats.totals.sums.values[data.items.index["i20"]]
    np.testing.assert_allclose(
        after, data.items.columns["totals"].values[data.items.index["i20"]], atol=1e-9, rtol=0.03
    )


def test_a_flood_of_fakes_does_not_age_honest_trends():
    honest = audience()
    stores = fed(honest), fed(honest + burst(count=100, blind=True), step=500)
    clean, flooded = (store.engine.ranker.stats.timeline for store in stores)
    stores[1].polish()
    before, after = (timeline.sums.values[:20, 5] * timeline.decay()[5] for timeline in (clean, flooded))
    assert (after >= 0.9 * before).all()


def test_suspects_keep_their_ratings_and_their_lists():
    store = fed(audience() + burst(blind=True))
    data = store.engine.data
    assert "fake9" in suspected(store)
    assert data.rows.items[data.items.index["target"]]["size"] == 31
    assert len(store.recommend("fake9").items) == 20
    assert store.recommend("fake9").items != store.popular().items


def test_a_real_hit_rises_among_regulars_and_among_newcomers():
    honest = audience()
    for fans in ([event(user, "target", 5) for user in HONEST[200:240]], burst(count=40)):
        store = fed(honest + fans, k=10)
        assert not store.suspects()
        assert reach(store) > 0.5


def test_a_user_who_disagrees_with_most_is_trusted_and_follows_their_own_kind():
    events = audience() + [event(user, f"i{n}", 5) for user in HONEST[::3] for n in range(10)]
    events += [event(user, f"i{n}", 1) for user in "AB" for n in range(10)]
    events += [event(user, f"odd {n}", 5) for user, count in (("A", 3), ("B", 4)) for n in range(count)]
    store = fed(events, k=10)
    assert not store.suspects()
    assert "odd 3" in store.recommend("A").items


def test_verdicts_follow_from_the_rows():
    store = fed(audience() + burst(blind=True), step=100)
    store.polish()
    before, totals = suspected(store), store.engine.ranker.stats.totals
    sums = totals.sums.values.copy()
    store.engine.ranker.derive()
    assert suspected(store) == before != set()
    np.testing.assert_allclose(totals.sums.values, sums, atol=1e-9)

    store.apply([event("fake9", "target", op="delete"), event("fake10", None, op="erase")])
    assert suspected(store) == before - {"fake9", "fake10"}
    store.apply([event(f"fake{n}", None, op="erase") for n in range(28)])
    store.polish()
    assert not store.suspects()
    sums = totals.sums.values.copy()
    store.engine.ranker.derive()
    np.testing.assert_allclose(totals.sums.values, sums, atol=1e-9)


@pytest.mark.parametrize("offered", [range(60), range(500, 560), range(0, 900, 30)])
def test_picks_at_sign_up_make_no_suspects(offered):
    rng, events = np.random.default_rng(3), audience()
    for n in range(150):
        events += [event(f"new{n}", f"i{item}", 5) for item in rng.choice(offered, 10, replace=False)]
        events += [event(rng.choice(HONEST), f"i{rng.choice(offered)}", 5)]
    store = fed(events, step=50)
    store.polish()
    assert not store.suspects()
    store.engine.ranker.derive()
    assert not store.suspects()


@pytest.mark.parametrize("looks", [{"blind": True}, {"size": 12}])
def test_later_honest_activity_clears_a_suspect(looks):
    store = fed(audience() + burst(**looks))
    before = suspected(store)
    store.apply(profile(np.random.default_rng(4), "fake9", size=15))
    store.apply(profile(np.random.default_rng(5), "fake10", size=15, blind=True))
    store.polish()
    assert before - suspected(store) == {"fake9"}
    store.engine.ranker.derive()
    assert before - suspected(store) == {"fake9"}


def test_old_users_who_happen_to_be_among_a_burst_are_not_suspects():
    honest, fakes = audience(), burst(blind=True)
    old = [event(user, "target", 5, ts=fakes[len(fakes) // 2]["ts"]) for user in ("u1", "u2")]
    store = fed(honest + fakes + old)
    assert len(suspected(store)) >= 27
    assert not suspected(store) & set(HONEST)
    assert all(f"a burst of {len(suspected(store))} accounts" in one.reason for one in store.suspects())


def test_visitors_who_dislike_are_named_as_such():
    honest = audience()
    fakes = [
        event(None, one["item"], visitor=one["user"], type="dislike" if one["item"] == "i20" else "view")
        for one in burst(item="i20", blind=True)
    ]
    store = fed(honest + fakes)
    assert "fake9" in suspected(store)
    assert store.suspects()[0].reason.startswith("is a visitor who buried")


def test_a_second_wave_is_caught_too():
    rng = np.random.default_rng(2)
    events = audience() + burst(count=60, blind=True)
    events += [one for n in range(40) for one in profile(rng, f"later{n}")]
    store = fed(events + burst(count=20, name="again", blind=True), step=100, k=10)
    assert sum(user.startswith("again") for user in suspected(store)) >= 18


def test_the_population_statistics_match_numpy():
    events = audience()
    store = fed(events + [event(e["user"], e["item"], op="delete") for e in events[::7]], step=500)
    defence, rows = store.engine.ranker.stats.detector, store.engine.data.rows
    population, sizes, counts = (
        defence.population[0],
        rows.users["size"][:400],
        rows.items["size"][rows.items["size"] > 0],
    )
    expected = len(counts), counts.sum(), np.log(counts).sum(), counts @ np.log(counts)
    np.testing.assert_allclose(
        [population[n] for n in ("items", "entries", "by_item", "by_entry")], expected, rtol=1e-6
    )
    bands = np.floor(8 * np.log2(sizes)) + 1
    assert share_near(population, 35) == pytest.approx(np.mean(np.abs(bands - 35) <= 1))
    defence.derive()
    cohorts = [cohort_of(joined, population) for joined in defence.accounts.values["joined"][:400]]
    np.testing.assert_allclose(cohorts, np.arange(400) * COHORTS / 400, atol=1)
