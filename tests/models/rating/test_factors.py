import numpy as np
import pytest

from freshrec_workers.data.arrays import FACT, indices
from freshrec_workers.models.rating.factors import als
from freshrec_workers.models.rating.factors.svd import truncated_svd
from tests.models.rating.formulas import SCALE, Stream, planted, rated

WIDTH = SCALE[1] - SCALE[0]


def rmse(stream, events, model="mf"):
    return np.sqrt(
        np.mean([(stream.predict(e["user"], e["item"], model) - e["rating"]) ** 2 for e in events])
    )


def test_a_step_equals_a_kalman_update_with_dense_matrices():
    stream = Stream(planted(0, users=20, items=10, each=8), factors=5)
    learned = stream.predictors.factors.learned
    user, item = learned.users.states[0].copy(), learned.items.states[0].copy()
    p, q = learned.users.vectors[0].copy(), learned.items.vectors[0].copy()
    offset = learned.overall["offset"][0]
    rating = float(stream.predict_matrix("mf")[0, 0]) + 0.3
    ids = {"user": stream.data.users.ids[0], "item": stream.data.items.ids[0]}
    stream.apply([ids | {"rating": rating, "ts": int(user["ts"]) / 1e6 + 900}])

    kept = 0.993 / 2
    novelty = (item["fame"] - user["usual_fame"]) * (1 - 1 / (user["count"] + 1))
    state = np.array([p[0], kept * user["mood"], user["slope"], user["fame"], q[0], *p[1:], *q[1:]])
    gradient = np.array([1, 1, q[0], novelty, 1 + user["slope"], *q[1:], *p[1:]])
    level = [user["bias_var"] + (1 - kept) * 0.005, kept**2 * user["mood_var"] + (1 - kept**2) * 0.22]
    factors = [user["factor_var"] + 0.0005 * (2.2 - user["factor_var"])] * 5 + [item["factor_var"]] * 5
    covariance = np.diag([*level, user["slope_var"], user["fame_var"], item["bias_var"] + 0.0005, *factors])
    covariance[0, 1] = covariance[1, 0] = kept * user["both_var"]
    predicted = offset + state[:4] @ gradient[:4] + q[0] + p[1:] @ q[1:]
    gain = covariance @ gradient / (1 + gradient @ covariance @ gradient)
    state += gain * ((rating - stream.data.scale.mean) / WIDTH - predicted)
    covariance -= np.outer(gain, gradient @ covariance)

    user, p, q = learned.users.states[0], learned.users.vectors[0], learned.items.vectors[0]
    found = [p[0], user["mood"], user["slope"], user["fame"], q[0], *p[1:], *q[1:]]
    np.testing.assert_allclose(found, state, atol=1e-6)
    found = [user[f"{name}_var"] for name in ("bias", "mood", "slope", "fame", "both")]
    np.testing.assert_allclose(found, [*covariance.diagonal()[:4], covariance[0, 1]], rtol=1e-4)


def test_predictions_equal_the_formula():
    stream = Stream(planted(0, users=20, items=10, each=8))
    stream.polish()
    learned = stream.predictors.factors.learned
    users, p, q = learned.users.states[:20], learned.users.vectors[:20], learned.items.vectors[:10]
    mood = users["mood"] * 0.993 / (1 + np.sqrt((learned.overall["now"] - users["ts"]) / 900e6))
    level = learned.overall["offset"] + p[:, 0] + users["shift"] + mood - users["fame"] * users["usual_fame"]
    x = level[:, None] + np.outer(1 + users["slope"], q[:, 0]) + p[:, 1:] @ q[:, 1:].T
    x += np.outer(users["fame"], np.log1p((~np.isnan(stream.dense()[0])).sum(axis=0)))
    expected = (stream.data.scale.mean + WIDTH * x).clip(*SCALE)
    np.testing.assert_allclose(stream.predict_matrix("mf"), expected, atol=1e-5)


@pytest.mark.parametrize("count", [0, 2, 300])
def test_a_refit_is_ridge_regression_towards_the_prior(count):
    rng, space, found = np.random.default_rng(count), als.space_for(6), np.zeros(6, np.float32)
    space.design[:], space.prior[:] = rng.normal(size=space.design.shape), rng.normal(size=6)
    als.solve(space, count, 0.7, found)
    x, y = space.design[:6, :count].astype(float), space.design[6, :count]
    penalty = np.diag([1 / 0.45, *[0.7] * 5])
    np.testing.assert_allclose(
        found, np.linalg.solve(x @ x.T + penalty, x @ y + penalty @ space.prior), atol=1e-4
    )


def test_a_pass_of_als_leaves_each_item_at_the_minimum_of_the_loss():
    stream = Stream(planted(0, users=40, items=20, each=10), factors=3)
    stream.predictors.factors.fit(1)
    learned, (ratings, _) = stream.predictors.factors.learned, stream.dense()
    for item, column in enumerate(ratings.T):
        raters = np.flatnonzero(~np.isnan(column))
        users, p = learned.users.states[raters], learned.users.vectors[raters]
        x = np.column_stack([1 + users["slope"], p[:, 1:]])
        y = (column[raters] - stream.data.scale.mean) / WIDTH - learned.overall["offset"] - p[:, 0]
        y -= users["fame"] * (np.log1p(len(raters)) - users["usual_fame"])
        pull = 4.5 * np.sqrt(learned.overall["misfit"][0] / 0.03 * (len(raters) + 30) / 100) / 0.7
        penalty = np.diag([1 / 0.45, pull, pull, pull])
        expected = np.linalg.solve(x.T @ x + penalty, x.T @ y + penalty @ learned.items.offsets[item])
        np.testing.assert_allclose(learned.items.vectors[item], expected, atol=1e-5)


def test_a_users_offset_is_the_implicit_feedback_of_their_row():
    stream = Stream(planted(0, users=40, items=20, each=10))
    stream.predictors.factors.fit(2)
    stream.apply([{"user": "u0", "item": f"i{item}", "ts": 10**5} for item in range(5)])
    stream.apply([{"op": "delete", "user": "u1", "item": f"i{item}", "ts": 10**5} for item in range(9)])
    learned, held = stream.predictors.factors.learned, stream.dense()[1] > 0
    expected = held @ learned.implied[:20] / np.sqrt(held.sum(axis=1, keepdims=True))
    assert abs(expected).max() > 1e-3
    np.testing.assert_allclose(learned.users.offsets[:40], expected, atol=1e-5)


def test_interactions_alone_tell_a_users_taste():
    rng = np.random.default_rng(0)
    rows = {}
    for user in range(200):
        own, other = ("a", "b") if user % 2 else ("b", "a")
        rows[f"u{user}"] = {f"{own}{item}": 5 for item in rng.choice(20, 12)} | {
            f"{other}{rng.integers(20)}": 1
        }
    stream = Stream(rated(rows), 500, polish_passes=30)
    stream.polish()
    stream.apply([{"user": "new", "item": f"a{item}", "ts": 10**5} for item in range(10)])
    assert stream.predict("new", "a15", "mf") > stream.predict("new", "b15", "mf") + 0.5


def test_polishing_approaches_a_batch_fit_marks_its_rows_and_settles():
    events = planted(0)
    stream = Stream(events[:-500], 500)
    online = rmse(stream, events[-500:])
    stream.data.users.dirty.values[:] = stream.data.items.dirty.values[:] = False
    assert stream.polish() > 1
    assert stream.column("dirty").all() and stream.data.items.dirty.values[:60].all()
    polished = rmse(stream, events[-500:])
    stream.predictors.factors.fit(20)
    assert polished < 0.8 * online
    assert polished < 1.05 * rmse(stream, events[-500:])
    assert stream.polish() == 0

    stream.data.users.dirty.values[:] = stream.data.items.dirty.values[:] = False
    stream.apply(events[-1:])
    assert stream.polish() == 1
    assert stream.column("dirty").sum() <= 2


def test_polishing_undoes_deleted_ratings():
    stream = Stream(
        planted(0, users=20, items=10, each=8) + rated({"u0": {"odd": 5}}, 10**4), polish_passes=500
    )
    assert stream.predict("u1", "odd", "mf") > stream.predict("u1", "unknown", "mf") + 0.1
    stream.apply([{"op": "delete", "user": "u0", "item": "odd", "ts": 10**5}])
    stream.polish()
    assert stream.predict("u1", "odd", "mf") == pytest.approx(stream.predict("u1", "unknown", "mf"), abs=0.1)


def test_a_mood_counts_at_once_and_fades_with_time():
    usual = [{"user": "A", "item": f"i{day}", "rating": 4, "ts": 86_400 * day} for day in range(1, 60)]
    sitting = rated({"A": {f"j{item}": 2 for item in range(6)}}, ts=86_400 * 60)
    stream, still = Stream(usual + sitting), Stream(usual + sitting, drift=0)
    during = stream.predict("A", "next", "mf")
    stream.apply(rated({"B": {"x": 4}}, ts=86_400 * 90))
    assert during < still.predict("A", "next", "mf") - 0.3
    assert stream.predict("A", "next", "mf") > during + 0.2


@pytest.mark.parametrize("tagged_first", [True, False])
def test_tags_give_a_prediction_to_an_item_or_a_user_with_no_ratings(tagged_first):
    rows = {f"u{u}": {f"i{i}": 2 + 2 * (i % 2) + u % 2 - 0.5 for i in range(20)} for u in range(20)}
    tags = [{"op": "item", "item": f"i{n}", "tags": [f"t{n % 2}"], "ts": 1} for n in range(22)]
    tags += [{"op": "user", "user": f"u{n}", "tags": [f"t{n % 2}"], "ts": 1} for n in range(22)]
    stream = Stream(tags + rated(rows) if tagged_first else rated(rows) + tags)
    stream.polish()
    assert stream.predict("u0", "i21", "mf") > stream.predict("u0", "i20", "mf") + 1
    assert stream.predict("u21", "i0", "mf") > stream.predict("u20", "i0", "mf") + 0.4


def test_a_tag_holds_the_sum_of_its_rows_through_retagging_and_erasing():
    tags = [{"op": "user", "user": f"u{n}", "tags": ["all", f"t{n % 2}"], "ts": 1} for n in range(20)]
    stream = Stream(tags + planted(0, users=20, items=10, each=8))
    stream.apply(
        [{"op": "user", "user": "u0", "tags": ["t1"], "ts": 2}, {"op": "erase", "user": "u1", "ts": 10**6}]
    )
    side, descriptions = stream.predictors.factors.learned.users, stream.data.user_descriptions
    for tag, number in descriptions.tag_table.index.items():
        members = indices([user for user, said in descriptions.of.items() if tag in said.tags])
        expected = [*(side.vectors - side.offsets)[members].sum(axis=0), len(members)]
        np.testing.assert_allclose(side.tag_sums[number], expected, atol=1e-5)


def test_an_items_first_factors_follow_from_its_id():
    one, other = Stream(), Stream()
    one.engine.add([], ["x", "y"])
    other.engine.add([], ["y", "x"])
    first, second = (stream.predictors.factors.learned.items.offsets[:2] for stream in (one, other))
    np.testing.assert_array_equal(first, second[::-1])
    assert (first[0] != first[1]).any()


@pytest.mark.parametrize(("shape", "rank"), [((30, 20), 3), ((2, 3), 5)])
def test_truncated_svd_equals_the_dense_one(shape, rank):
    dense = np.random.default_rng(0).integers(-2, 3, shape)
    facts = np.array([(*at, 0, value, 0, 0) for at, value in np.ndenumerate(dense) if value], FACT)
    left, right = truncated_svd(facts, shape, rank)
    u, values, v = np.linalg.svd(dense, full_matrices=False)
    np.testing.assert_allclose(left @ right.T, u[:, :rank] * values[:rank] @ v[:rank], atol=1e-3)
