"""Lists as the textbook makes them, by predicted rating alone. They are here for comparison."""

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import DISMISS, Indices, indices
from freshrec_workers.data.rows import line_entries
from freshrec_workers.models.ranking.choice import best_of
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.lists import Lists, empty_lists
from freshrec_workers.models.rating.predictors import Predictors

_COSTLY = ("user-knn", "item-knn", "blend")
_LARGE = 250_000  # Ratings.


def by_prediction(
    stats: ItemStats, settings: EngineSettings, predictors: Predictors, users: Indices, model: str
) -> Lists:
    """Ranks the whole catalogue. In a large store that would take a neighbourhood model seconds for each
    list, so unless its budget is lifted it then ranks the most liked items."""
    data, lists = stats.data, empty_lists(len(users), settings.k)
    rows, [[most_liked], [count]] = data.rows, stats.totals.top_items.best()
    shown = np.flatnonzero(~data.item_descriptions.hidden.values[: len(data.items)])
    bounded = model in _COSTLY and settings.knn_budget and data.scale.count > _LARGE
    for n, user in enumerate(users):
        marks = line_entries(rows.marked[user], rows.marks)
        excluded = [marks["other"][(marks["kind"] == DISMISS) & marks["in_force"]]]
        if settings.exclude_seen:
            excluded.append(line_entries(rows.users[user], rows.entries)["other"])
        for pool in [most_liked[:count], shown] if bounded else [shown]:
            items = indices(pool[~np.isin(pool, np.concatenate(excluded))])
            if len(items) >= settings.k:
                break
        scores = predictors.predict(np.full_like(items, user), items, model).astype(np.float32)
        best = best_of(scores, settings.k)
        lists.items[n, : len(best)], lists.scores[n, : len(best)] = items[best], scores[best]
        lists.sizes[n] = len(best)
    return lists
