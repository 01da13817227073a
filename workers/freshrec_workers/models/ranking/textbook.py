"""Scores as the textbook has them: predicted ratings, and nothing else. They are here for comparison."""

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.pipeline import FeatureMatrix
from freshrec_workers.models.rating.predictors import Predictors

_COSTLY = ("user-knn", "item-knn", "blend")
_LARGE = 250_000  # Ratings.


def proposals(stats: ItemStats, settings: EngineSettings, model: str, allowed: Array) -> Indices:
    """Every allowed item. In a large store a neighbourhood model would take seconds over those, so unless
    its budget is lifted it gets the most liked ones, if there are enough."""
    if model in _COSTLY and settings.knn_budget and stats.data.scale.count > _LARGE:
        [most_liked], [count] = stats.totals.top_items.best()
        items = most_liked[:count][allowed[most_liked[:count]]]
        if len(items) >= settings.k:
            return items
    return indices(np.flatnonzero(allowed))


def predictions(predictors: Predictors, model: str, user: int, items: Indices) -> FeatureMatrix:
    """A matrix for one list, whose one feature is the predicted rating."""
    ratings = predictors.predict(np.full_like(items, user), items, model).astype(np.float32)
    own = np.zeros((1, 1), np.int32), np.zeros((1, 1), np.float32), indices([0])
    sizes, barred = indices([len(items)]), np.zeros(0, np.uint8)
    candidates = Candidates(indices([user]), *own, items.reshape(1, -1), sizes, barred, 0)
    origins = np.full((1, 1, len(items)), -1, np.int32)
    return FeatureMatrix(candidates, ratings.reshape(1, 1, -1), origins, indices([0]))
