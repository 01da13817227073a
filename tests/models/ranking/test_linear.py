"""The learned ranker's kernels against NumPy, and what it learns from."""

import numpy as np
import pytest
from scipy.special import softmax

from freshrec_workers.data.arrays import indices
from freshrec_workers.models.ranking import linear
from freshrec_workers.models.ranking.choice import Variety, best_of, mmr_rerank
from freshrec_workers.models.ranking.lists import Lists, empty_lists
from freshrec_workers.models.ranking.timeline import AGES
from tests.models.ranking.streams import described, event, fed, planted

rng = np.random.default_rng(0)


def test_gradient_hessian_and_step_match_numpy():
    features, gates = rng.normal(size=(6, 3, 90)).astype(np.float32), rng.random((3, len(linear.GATES)))
    by_gate, sizes = rng.normal(0, 0.2, (len(linear.GATES), 6)), indices([90, 40, 70])
    features[2], learned = 0, indices([0, 2, 3, 5])
    labels = rng.choice(np.float32([-1, 0, 0.3, 1]), (3, 90), p=[0.1, 0.8, 0.05, 0.05])
    size, weights = len(learned) * len(by_gate), linear.weights_for(gates, by_gate)
    gradient, hessian = np.zeros(size), np.zeros(size * (size + 1) // 2, np.float32)
    assert linear._accumulate(features, learned, sizes, weights, gates, labels, gradient, hessian) == 3

    want_gradient, want_hessian = np.zeros(size), np.zeros((size, size))
    for n, count in enumerate(sizes):
        kept = np.flatnonzero(labels[n, :count] >= 0)
        head = kept[np.argsort(-weights[n] @ features[:, n, kept])[: linear.HEAD]]
        chances, label = softmax(weights[n] @ features[:, n, head]), labels[n, head]
        x = np.kron(features[learned][:, n, head].T, gates[n])
        want_gradient += label @ (x - chances @ x)
        want_hessian += label.sum() * np.cov(x.T, aweights=chances, ddof=0)
    np.testing.assert_allclose(gradient, want_gradient, atol=1e-4)
    np.testing.assert_allclose(hessian, want_hessian[np.tril_indices(size)], atol=1e-4)
    precision = rng.uniform(1, 2, size)
    want_step = np.linalg.solve(want_hessian + np.diag(precision), want_gradient)
    np.testing.assert_allclose(linear._solve(hessian, precision, gradient), want_step, atol=1e-4)


def test_gates_tell_strangers_sessions_and_absences_apart():
    ranker = fed([event("away", "x"), *(event("busy", f"i{n}") for n in range(1020))]).engine.ranker
    matrix = ranker.pipeline.for_users(indices([-1, 0, 1, 0]), True)
    matrix.candidates.own[3, 0] = 5  # As a query's item would stand.
    expected = [[1, 1, 0, 0, 0, 0, 0]] + [
        [
            1,
            0,
            size / (size + 20),
            1 / (1 + (age / 100) ** 2),
            np.log((age + 50) / 1000) / 3,
            1 / (1 + (age / 16) ** 2),
            (2 * age / linear.DORMANT_FROM) ** 2,
        ]
        for size, age in ((1, 1024), (100, AGES[0]), (1, AGES[0]))
    ]
    np.testing.assert_allclose(linear._gates(matrix, ranker.stats), expected)


def test_a_bounded_feature_stays_within_what_hits_have_shown():
    features, peaks = np.full((2, 1, 3), [1, 3, 9], np.float32), np.float32([[2, 8, 4], [2, 8, 4]])
    linear._clip(features, indices([1]), peaks)
    assert features[:, 0].tolist() == [[1, 3, 9], [1, 3, 4 + linear.HEADROOM]]


def test_best_of_matches_a_stable_sort():
    scores = rng.integers(-20, 20, 300).astype(np.float32) / 3
    for wanted in (1, 50, 400):
        assert best_of(scores, wanted).tolist() == np.argsort(-scores, kind="stable")[:wanted].tolist()


def test_mmr_matches_greedy_marginal_relevance():
    data = fed([described(f"i{n}", tags=["all", f"tag {n % 3}"]) for n in range(30)]).engine.data
    vectors, scores = data.items.columns["ranking_factors"].values, np.sort(rng.random(30, np.float32))[::-1]
    items, varied = indices([range(30)]), empty_lists(1, 8)
    mmr_rerank(
        Lists(items, scores[None].copy(), items, indices([30])),
        Variety(0.7, vectors, data.item_descriptions.tags),
        varied,
    )
    jaccard = np.where(items % 3 == items.T % 3, 1, 1 / 3)
    likeness, chosen = (np.maximum(vectors[:30] @ vectors[:30].T, 0) + jaccard) / 2, []
    for place in range(8):
        left = scores - 0.7 * likeness[:, chosen].max(axis=1, initial=0)
        left[chosen] = -np.inf
        chosen.append(left.argmax())
        assert np.isclose(varied.scores[0, place], left.max(), atol=1e-6)
    assert varied.items[0].tolist() == varied.because[0].tolist() == chosen


def chains(users):
    """Each user goes a few steps along one long chain of items."""
    starts = np.random.default_rng(1).integers(300, size=users)
    rows = sorted(
        (u + 40 * step, f"u{u}", f"i{(s + step) % 300}") for u, s in enumerate(starts) for step in range(4)
    )
    return [event(user, item) for _, user, item in rows]


def test_the_ranker_learns_what_predicts_this_stream_from_a_backlog_as_from_live_events():
    events, prior = chains(1500), fed([]).weights()
    for store in (fed(events), fed(events, step=20)):
        weights = store.weights()
        assert sum(weights[name] - prior[name] for name in prior if name.startswith("transitions")) > 0.2
        store.apply([event("A", "i100")])
        assert store.recommend("A").items[0] in ("i99", "i101")


@pytest.mark.parametrize(("again", "never"), [("cart", "view"), ("view", "cart")])
def test_the_ranker_learns_which_type_comes_back(again, never):
    def visit(user, items):
        kinds = rng.permutation([again, never, never]).tolist()
        return [event(user, item, type=kind) for item, kind in zip(items, kinds, strict=True)], items[
            kinds.index(again)
        ]

    store = fed([], exclude_seen=False)
    for n in range(300):
        events, item = visit(f"u{n}", [f"i{at}" for at in rng.choice(300, 3, replace=False)])
        store.apply([*events, *(event(f"other{n}", f"noise{n}-{at}") for at in range(12))])
        store.apply([event(f"u{n}", item, type="purchase")])
    for n in range(5):
        events, item = visit(f"new{n}", ["i1", "i2", "i3"])
        store.apply(events)
        assert store.recommend(f"new{n}").items[0] == item


def test_a_loop_and_copies_teach_no_more_than_the_repeats_that_count():
    store, looped = fed(planted(), exclude_seen=False), [event("u0", "t0-0", type="view") for _ in range(600)]
    looped += [event("player", "t0-0") for _ in range(600)]
    before = store.engine.ranker.linear.samples[0]
    for one in looped + looped[-1:] * 100:
        store.apply([one])
    assert store.engine.ranker.linear.samples[0] - before <= 8


def test_features_are_taken_before_the_event():
    """Every item is liked once, so nothing that is known beforehand can point to it."""
    store = fed([event(f"u{n % 10}", f"i{n}") for n in range(2000)], step=10)
    assert store.engine.ranker.linear.samples[0] == 0


def test_events_from_long_ago_teach_nothing():
    old, store = chains(300), fed(planted())
    before = store.weights()
    store.apply(old)
    assert store.weights() == before


def test_the_same_stream_gives_the_same_weights_and_they_are_kept():
    events = planted()
    first, second = fed(events), fed(events)
    assert first.weights() == second.weights() != fed([]).weights()
    fresh = fed([])
    for name, values in first.engine.data.learned.items():
        fresh.engine.data.learned[name][...] = values
    assert fresh.weights() == first.weights()
