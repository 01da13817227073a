import numpy as np
import pytest

from freshrec_workers import Recommender
from freshrec_workers.data.arrays import CHANGE
from freshrec_workers.data.scale import Scale


def changes(ratings, users=None):
    """By default each rating is from an account of its own."""
    made = np.zeros(len(ratings), CHANGE)
    made["old"], made["new"], made["user"] = np.nan, ratings, range(len(ratings)) if users is None else users
    return made


def learned(ratings, users=None):
    scale = Scale(None)
    scale.learn(changes(ratings, users))
    return scale


@pytest.mark.parametrize(
    ("values", "least_like"),
    [
        ([0, 1], 1),
        (range(1, 6), 4),
        (np.arange(1, 11) / 2, 4),
        (range(11), 8),
        (range(101), 75),
        ([-10, 5, 10], 5),
    ],
)
def test_the_scale_is_the_range_of_the_ratings_and_a_like_its_top_quarter(values, least_like):
    values = np.array(values, float)
    scale = learned(np.tile(values, 50))
    assert (scale.low, scale.high) == (values[0], values[-1])
    assert values[values >= scale.like_from][0] == least_like
    assert scale.mean == pytest.approx(values.mean())


@pytest.mark.parametrize("strays", [[6], [0, 6, 6], [99] * 20, [1e9, -1e9]])
def test_a_few_strays_move_neither_the_scale_nor_the_mean(strays):
    ratings = np.array([1, 2, 3, 4, 5] * 200 + strays, float)
    scale = learned(ratings)
    assert (scale.low, scale.high) == (1, 5)
    assert scale.mean == pytest.approx(ratings.clip(1, 5).mean())


@pytest.mark.parametrize("accounts", [1, 12])
@pytest.mark.parametrize("stray", [14, 6, -3])
def test_a_few_accounts_cannot_move_it_however_many_ratings_they_give(accounts, stray):
    users = np.concatenate([np.arange(500) // 5, 100 + np.arange(5000) % accounts])
    scale = learned([1, 2, 3, 4, 5] * 100 + [stray] * 5000, users)
    assert (scale.low, scale.high) == (1, 5)


@pytest.mark.parametrize(
    ("values", "bounds"),
    [([5, 4, 1], (1, 5)), ([5, 4, 4], (1, 5)), ([10, 8, 2], (1, 10)), ([1, 1, 0], (0, 1))],
)
def test_reviews_that_are_nearly_all_good_give_the_whole_scale(values, bounds):
    scale = learned(np.repeat(values, [70, 27, 3]))
    assert (scale.low, scale.high) == bounds
    assert values[1] >= scale.like_from


@pytest.mark.parametrize("seed", range(5))
def test_it_follows_from_the_stored_ratings_alone(seed):
    rng, store, stored = np.random.default_rng(seed), Recommender(), {}
    for ts in range(1, 400):
        user, item, rating = int(rng.integers(20)), int(rng.integers(4)), round(rng.normal(0, 5), 1)
        if ts % 25 == 0:
            store.apply([{"op": "erase", "user": user, "ts": ts}])
            stored = {pair: kept for pair, kept in stored.items() if pair[0] != user}
        elif ts % 4 == 0:
            store.apply([{"op": "delete", "user": user, "item": item, "ts": ts}])
            stored.pop((user, item), None)
        else:
            store.apply([{"user": user, "item": item, "rating": rating, "ts": ts}])
            stored[user, item] = rating
        got, anew = store.engine.data.scale, learned(list(stored.values()), [user for user, _ in stored])
        assert (got.low, got.high, got.like_from, got.count) == (
            anew.low,
            anew.high,
            anew.like_from,
            len(stored),
        )
        assert got.mean == pytest.approx(anew.mean, abs=1e-6)


def test_it_says_when_other_ratings_have_become_likes():
    scale = learned([1, 2, 3, 4, 5] * 10)
    assert not scale.learn(changes([3, 4], [50, 51]))
    assert scale.learn(changes([10] * 10, range(60, 70)))
    assert 7 < scale.like_from < 8


def test_a_flickering_scale_seldom_asks_for_a_recount():
    scale = learned(np.tile([1, 5, 100, 100], 2500), np.zeros(10_000))
    recounts = [scale.learn(changes([100 * 1.5**n], [0])) for n in range(1, 20)]
    assert scale.high > 1e4
    assert 1 <= sum(recounts) <= 4
