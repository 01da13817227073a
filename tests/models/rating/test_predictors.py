import numpy as np
import pytest

from freshrec.errors import FreshrecError
from freshrec.settings import EngineSettings
from freshrec.settings.ratings import SEARCH
from freshrec_workers.data.arrays import FACT, indices
from freshrec_workers.data.data import Data
from freshrec_workers.models.rating import ensemble
from freshrec_workers.models.rating.frame import Frame
from freshrec_workers.models.rating.knn import VOTE
from freshrec_workers.models.rating.predictors import MODELS
from tests.models.rating.formulas import Stream, planted, rated
from tests.reference import random_events


@pytest.mark.parametrize("model", MODELS)
def test_unknown_ids_get_the_baseline(model):
    stream = Stream(rated({"A": {"x": 5, "y": 1}, "B": {"x": 4, "y": 2, "z": 3}}))
    assert stream.predict("nobody", "nothing", model) == 3
    assert stream.predict("nobody", "x", model) == (4.5 if model == "mean" else 3.5)
    assert stream.predict("A", "nothing", model) == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize("model", MODELS)
def test_no_data_and_no_pairs_are_answered(model):
    assert Stream().predict("A", "x", model) == 2.75
    assert Stream().predictors.predict(indices([]), indices([]), model).shape == (0,)
    assert Stream(rated({"A": {"x": None}}), scale=None).predict("A", "x", model) == 0.5


def test_an_unknown_model_is_refused_by_name():
    with pytest.raises(FreshrecError, match=r"'svd'.*user-knn"):
        Stream().predict("A", "x", "svd")


def test_predict_all_has_a_column_for_each_model():
    stream = Stream(random_events(0))
    expected = np.column_stack([stream.predict_matrix(model).ravel() for model in MODELS])
    np.testing.assert_array_equal(stream.predictors.predict_all(*stream.pairs()), expected)


def test_a_stream_gives_the_same_models_whether_or_not_they_were_asked():
    events = random_events(0, count=600)
    quiet, asked = Stream(events, 20), Stream()
    for start in range(0, len(events), 20):
        asked.apply(events[start : start + 20])
        asked.predictors.predict_all(*asked.pairs())
    np.testing.assert_array_equal(quiet.predict_matrix("blend"), asked.predict_matrix("blend"))
    assert tuple(quiet.predictors.ensemble.weights) != ensemble.FIRST_WEIGHTS


def test_stored_state_and_the_rows_restore_every_prediction():
    tags = [{"op": "item", "item": f"i{n}", "tags": [f"t{n % 2}"], "ts": 1} for n in range(14)]
    stream, restored = Stream(tags + random_events(0)), Stream(tags)
    restored.engine.add(stream.data.users.ids, [])
    for old, new in ((stream.data.users, restored.data.users), (stream.data.items, restored.data.items)):
        for name, column in old.columns.items():
            if column.stored and not column.exact:
                new.columns[name].values[: len(old)] = column.values[: len(old)]
    for name, values in stream.data.learned.items():
        restored.data.learned[name][:] = values
    facts = [stream.data.matrix.facts_of(user) for user in range(len(stream.data.users))]
    restored.engine.restore(np.concatenate(facts), relearn=False)
    np.testing.assert_allclose(restored.predict_matrix("blend"), stream.predict_matrix("blend"), atol=1e-5)


@pytest.mark.parametrize("stray", [None, 1e9, -1e9])
@pytest.mark.parametrize("scale", [(0, 1), (1, 5), (0, 100), (-10, 10)])
def test_any_scale_is_learned_alike_and_a_stray_does_no_harm(scale, stray):
    events = planted(0, scale=scale)
    strays = rated({"u0": {"i0": stray}}, 10**5) if stray else []
    stream = Stream(events[:2000] + strays + events[2000:-300], 100, scale=None)
    stream.polish()
    values = stream.predictors.predict_all(*stream.pairs())
    assert (scale[0] <= values).all() and (values <= scale[1]).all()
    for model, most in (("mf", 0.45), ("user-knn", 0.7), ("item-knn", 0.7), ("blend", 0.6)):
        errors = [stream.predict(e["user"], e["item"], model) - e["rating"] for e in events[-300:]]
        assert np.sqrt(np.mean(np.square(errors))) < most * np.std([e["rating"] for e in events])


@pytest.mark.parametrize(
    "settings", [{}, {"factor_rate": 100, "drift": 100, "regularisation": 1e-9, "factors": 1}]
)
def test_wild_ratings_cannot_make_anything_diverge(settings):
    rng = np.random.default_rng(0)
    events = [
        {
            "user": f"u{rng.integers(3)}",
            "item": f"i{rng.integers(3)}",
            "rating": rng.choice([0.5, 5]).item(),
            "ts": ts,
        }
        for ts in range(1, 20_000)
    ]
    stream = Stream(events, 2000, **settings)
    for _ in range(2):
        learned = stream.predictors.factors.learned
        assert abs(learned.users.vectors).max() < 1e4 and abs(learned.items.vectors).max() < 1e4
        assert np.isfinite(stream.predictors.predict_all(*stream.pairs())).all()
        stream.polish()


def test_the_blend_learns_the_weights_of_ridge_regression():
    rng, count = np.random.default_rng(0), 200
    base, mf, ratings = rng.uniform(2, 4, (3, count))
    users, items = votes = np.zeros((2, count), VOTE)
    votes["value"], votes["support"] = rng.uniform(2, 4, (2, count)), rng.uniform(0, 3, (2, count))
    by_user, by_item = users["support"] / (users["support"] + 1), items["support"] / (items["support"] + 0.4)
    gap = base - mf
    terms = [
        gap,
        by_user * (users["value"] - base),
        by_item * (items["value"] - base),
        by_user * gap,
        by_item * gap,
    ]
    x, penalty = np.array(terms) / 4, np.eye(5) / ensemble.FIRST_VARIANCE
    expected = np.linalg.solve(x @ x.T + penalty, x @ (ratings - mf) / 4 + penalty @ ensemble.FIRST_WEIGHTS)

    model, parts, frame = (
        ensemble.RatingEnsemble(Data(None)),
        ensemble.Parts(base, users, items, mf),
        Frame(1.0, 5.0, 3.0, 4.0),
    )
    model.learn(parts, ratings, frame)
    np.testing.assert_allclose(model.weights, expected, atol=0.01)  # Forgetting makes the difference.
    np.testing.assert_allclose(model.predict(parts, frame), (mf + model.weights @ terms).clip(1, 5))


def test_the_blend_samples_fewer_ratings_in_a_backlog(monkeypatch):
    stream, sampled = Stream(planted(0), 1000), []
    teach = stream.predictors.teach_ensemble
    monkeypatch.setattr(
        stream.predictors, "teach_ensemble", lambda facts: sampled.append(len(facts)) or teach(facts)
    )
    upcoming = np.array([(n % 150, n % 60, 0, 3, 0, 0) for n in range(100)], FACT)
    counts = []
    for backlog in (0, 10**6):
        sampled.clear()
        for _ in range(100):
            stream.predictors.before(upcoming, upcoming, backlog)
        counts.append(sum(sampled))
    assert 0 < 20 * counts[1] < counts[0] < 5000


def test_tune_can_search_around_each_default():
    for name, values in SEARCH.items():
        assert getattr(EngineSettings(), name) in values
        assert [getattr(EngineSettings(**{name: value}), name) for value in values] == list(values)
