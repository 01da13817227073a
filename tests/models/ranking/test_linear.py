"""The blend's kernels against NumPy, and what it learns from."""

import numpy as np
from scipy.special import softmax

from freshrec_workers.data.arrays import indices
from freshrec_workers.models.ranking import blend
from freshrec_workers.models.ranking.choice import Variety, best_of, mmr_rerank
from freshrec_workers.models.ranking.lists import Lists, empty_lists
from tests.models.ranking.streams import described, event, fed, planted

rng = np.random.default_rng(0)


def test_gradient_hessian_and_step_match_numpy():
    features, gates = rng.normal(size=(6, 3, 90)).astype(np.float32), rng.random((3, len(blend.GATES)))
    by_gate, sizes = rng.normal(0, 0.2, (len(blend.GATES), 6)), indices([90, 40, 70])
    liked = rng.choice(np.int8([-1, 0, 1]), (3, 90), p=[0.1, 0.8, 0.1])
    like_counts, weights = np.array([12, 6, 9]), blend.weights_for(gates, by_gate)
    gradient, hessian = np.zeros(by_gate.size), np.zeros((by_gate.size,) * 2, np.float32)
    assert blend._accumulate(features, sizes, weights, gates, liked, like_counts, gradient, hessian) == 3

    want_gradient, want_hessian = np.zeros_like(gradient), np.zeros(hessian.shape)
    for n, size in enumerate(sizes):
        kept = np.flatnonzero(liked[n, :size] >= 0)
        x, hit = np.kron(gates[n][:, None], features[:, n, kept]).T, liked[n, kept] > 0
        head = np.argsort(-x @ by_gate.ravel())[: blend.HEAD]
        x, hit = x[head], hit[head]
        chances = softmax(x @ by_gate.ravel())
        worth = hit.sum() / (1 / np.log2(np.arange(min(like_counts[n], 10)) + 2)).sum()
        want_gradient += worth * (x[hit].mean(axis=0) - chances @ x)
        want_hessian += worth * np.cov(x.T, aweights=chances, ddof=0)
    np.testing.assert_allclose(gradient, want_gradient, atol=1e-4)
    np.testing.assert_allclose(np.tril(hessian), np.tril(want_hessian), atol=1e-4)
    precision = rng.uniform(1, 2, by_gate.size)
    want_step = np.linalg.solve(want_hessian + np.diag(precision), want_gradient)
    np.testing.assert_allclose(blend._solve(hessian, precision, gradient), want_step, atol=1e-4)


def test_gates_tell_strangers_sessions_and_absences_apart():
    store = fed([event("away", "x"), *(event("busy", f"i{n}") for n in range(1020))])
    milestones = store.engine.ranker.stats.timeline.milestones()
    expected = [[1, 1, 0, 0, 0]] + [
        [1, 0, size / (size + 20), 1 / (1 + (away / 100) ** 2), np.log((away + 50) / 1000) / 3]
        for size, away in ((1, 1024), (1020, 16))
    ]
    np.testing.assert_allclose(
        blend.gates_of(indices([-1, 0, 1]), *store.engine.data.rows[:2], milestones), expected
    )


def test_best_of_matches_a_stable_sort():
    scores = rng.integers(-20, 20, 300).astype(np.float32) / 3
    for wanted in (1, 50, 400):
        assert best_of(scores, wanted).tolist() == np.argsort(-scores, kind="stable")[:wanted].tolist()


def test_vary_matches_greedy_marginal_relevance():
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


def test_the_blend_learns_what_predicts_this_stream_from_a_backlog_as_from_live_events():
    events, prior = chains(1500), fed([]).weights()
    for store in (fed(events), fed(events, step=20)):
        weights = store.weights()
        assert (
            weights["together"] + weights["together-lift"] > prior["together"] + prior["together-lift"] + 0.2
        )
        store.apply([event("A", "i100")])
        assert store.recommend("A").items[0] in ("i99", "i101")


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
