import random

import numpy as np
import pytest

from freshrec.errors import SettingsError
from freshrec_workers.models.rating.similarities.registry import SIMILARITIES
from freshrec_workers.models.rating.sketches.registry import SKETCHES
from freshrec_workers.models.rating.top import keep_top, number_of, sort_top, to_key, weight_of
from tests.models.rating.formulas import Stream, planted, rated, similarities
from tests.reference import random_events


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("seed", range(4))
def test_neighbours_equal_the_formula_after_any_stream(similarity, seed):
    events = random_events(seed, count=250, users=25, items=15, erases=0.01)
    random.Random(seed).shuffle(events)
    stream = Stream(events, similarity=similarity, neighbours=6)
    expected = similarities(similarity, *stream.dense())
    np.fill_diagonal(expected, 0)
    for user, row in enumerate(expected):
        others, weights = stream.neighbours(user)
        np.testing.assert_allclose(weights, np.sort(row[row > 1e-8])[::-1][:6], atol=1e-6)
        np.testing.assert_allclose(weights, row[others], atol=1e-6)
        assert stream.column("neighbours")[user].tolist() == [*others, *[-1] * (6 - len(others))]


def test_pearson_takes_each_norm_over_the_whole_row():
    # On the common items x, y and z, the deviations are (1, -0.5, 0) and (2, 1, 1).
    a, b = {"x": 4, "y": 2.5, "z": 3, "a": 2.5}, {"x": 5, "y": 4, "z": 4, "b": 1, "c": 1}
    stream = Stream(rated({"A": a, "B": b}))
    assert stream.neighbours(0)[1] == pytest.approx([1.5 / np.sqrt(1.5 * 14)])


@pytest.mark.parametrize("value", [None, 5, 0.5])
def test_users_whose_ratings_do_not_vary_are_compared_by_what_they_share(value):
    rows = {"A": "wxyz", "B": "wxyz", "C": "wabc", "D": "abc"}
    stream = Stream(rated({user: dict.fromkeys(items, value) for user, items in rows.items()}))
    others, weights = stream.neighbours(0)
    assert (others.tolist(), weights.tolist()) == ([1, 2], [1, 0.25])


def test_one_who_disliked_an_item_is_no_neighbour_of_those_who_loved_it():
    stream = Stream(rated({"A": {"x": 1}, "B": {"x": 5, "y": 4}, "C": {"x": 1.5, "y": 4}}))
    assert stream.neighbours(0)[0].tolist() == [2]


@pytest.mark.parametrize("sketch", SKETCHES)
def test_over_the_budget_weights_stay_exact_and_the_neighbourhood_never_gets_worse(sketch):
    stream = Stream(planted(0, users=300), 1000, neighbours=5, neighbour_budget=2000, sketch=sketch)
    expected = similarities("pearson", *stream.dense())
    np.fill_diagonal(expected, 0)
    best = np.sort(expected)[:, -5:].sum(axis=1)
    found = np.zeros((2, 300))
    for again, user in np.ndindex(found.shape):
        others, weights = stream.neighbours(user)
        assert len(set(others)) == len(others)
        np.testing.assert_allclose(weights, expected[user, others], atol=1e-6)
        found[again, user] = weights.sum()
    assert (found[1] >= found[0] - 1e-6).all()
    assert 0.6 < found[0].sum() / best.sum() < 1
    assert not stream.column("overlap").view(np.uint8).any()


@pytest.mark.parametrize("sketch", SKETCHES)
def test_a_sketch_finds_a_twin_whom_a_partial_walk_misses(sketch):
    rng = random.Random(0)
    twin = {f"i{item}": 1 + item % 5 for item in range(12)}
    # The walk reaches only the newest raters of each item, and the crowd has rated them all since.
    items = ([n % 12, *rng.sample(range(12, 2000), 8)] for n in range(400))
    crowd = {f"u{n}": {f"i{item}": rng.randint(1, 5) for item in row} for n, row in enumerate(items)}
    events = rated({"twin": twin, **crowd, "me": twin})
    stream = Stream(events[12:] + events[:12], 1000, neighbours=5, neighbour_budget=3000, sketch=sketch)
    assert (stream.user("twin") in stream.neighbours(stream.user("me"))[0]) == (sketch != "none")


def test_an_erased_user_leaves_a_neighbourhood_that_is_over_the_budget():
    stream = Stream(planted(1), 1000, neighbours=5, neighbour_budget=2000)
    closest = stream.neighbours(0)[0][0]
    stream.apply([{"op": "erase", "user": stream.data.users.ids[closest], "ts": 10**6}])
    assert closest not in stream.neighbours(0)[0]


def test_an_unknown_similarity_is_refused_by_name():
    with pytest.raises(SettingsError, match=r"pearsen.*pearson, cosine"):
        Stream(similarity="pearsen")


@pytest.mark.parametrize(("count", "wanted"), [(0, 3), (3, 3), (4, 9), (500, 1), (500, 50)])
def test_top_keys_equal_a_full_sort(count, wanted):
    weights = np.random.default_rng(count).integers(0, 9, count) / 8
    keys = np.array([to_key(weight, number) for number, weight in enumerate(weights)], np.int64)
    expected = sorted(zip(weights, range(count), strict=True), reverse=True)[:wanted]
    unsorted = keys.copy()
    assert [(weight_of(key), number_of(key)) for key in keys[: sort_top(keys, count, wanted)]] == expected
    assert set(unsorted[: keep_top(unsorted, count, wanted)]) == set(keys[:wanted])
