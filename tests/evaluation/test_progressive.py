from dataclasses import replace

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers import Recommender
from freshrec_workers.evaluation.progressive import progressive_errors
from freshrec_workers.models.rating.predictors import MODELS
from tests.evaluation.histories import history_of, tastes


def test_the_errors_are_those_of_a_recommender_that_predicts_each_event_and_then_applies_it():
    events = [
        (user, item, None if n % 9 == 8 else rating) for n, (user, item, rating) in enumerate(tastes(400))
    ]
    described = [{"op": "item", "item": f"i{n}", "tags": [f"t{n % 2}"], "ts": 0} for n in range(40)]
    history = replace(history_of(events), descriptions=described)
    recommender, want = Recommender(), []
    recommender.apply(described)
    for event in history.events():
        want.append([recommender.predict(event["user"], event["item"], model) for model in MODELS])
        recommender.apply([event])
    found = progressive_errors(history, EngineSettings())
    np.testing.assert_allclose(found, np.array(want) - history.ratings[:, None], atol=1e-4)


def test_a_sample_of_the_ratings_is_predicted_from_all_the_events_before_them():
    history = history_of(tastes(400))
    whole, sample = (progressive_errors(history, EngineSettings(), every=every) for every in (1, 7))
    mean = MODELS.index("mean")
    np.testing.assert_allclose(sample[::7, mean], whole[::7, mean], atol=1e-5)
    assert np.isnan(np.delete(sample, np.s_[::7], axis=0)).all()


def test_no_prediction_depends_on_its_own_rating_or_a_later_one():
    history = history_of(tastes(300))
    changed = replace(history, ratings=np.where(np.arange(300) >= 200, 6 - history.ratings, history.ratings))
    before, after = (progressive_errors(h, EngineSettings()) + h.ratings[:, None] for h in (history, changed))
    np.testing.assert_allclose(before[:201], after[:201], atol=1e-6)
    assert not np.allclose(before[201:], after[201:], atol=1e-3)
