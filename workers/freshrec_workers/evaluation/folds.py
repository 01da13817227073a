"""Cross-validation of batch fits: each fold's ratings are predicted by models fitted on all the others."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from freshrec.errors import FreshrecError
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import FACT, MICROSECONDS, RATE, Array
from freshrec_workers.data.data import Data
from freshrec_workers.models.rating.factors.svd import truncated_svd
from freshrec_workers.models.rating.predictors import MODELS, Predictors

BATCH_MODELS = (*MODELS, "svd", "als")
_ALS_PASSES = 4
_BLEND_SHARE, _BLEND_RATINGS = 0.1, 3000  # What is held back from a first fit, for the blend to learn from.


class Errors(NamedTuple):
    rmse: float
    mae: float


def cross_validate(
    users: Array,
    items: Array,
    ratings: Array,
    times: Array,
    settings: EngineSettings,
    folds: int = 5,
    seed: int = 0,
) -> dict[str, Errors]:
    """The errors of each of BATCH_MODELS. Users and items are codes from 0, and times are seconds."""
    facts = newest_ratings(users, items, ratings, times)
    errors = [
        fit_and_predict(train, test, settings) - test["rating"][:, None]
        for train, test in split(facts, folds, seed)
    ]
    columns = zip(BATCH_MODELS, np.concatenate(errors).T, strict=True)
    return {model: Errors(float(np.sqrt(np.mean(e**2))), float(np.mean(abs(e)))) for model, e in columns}


def newest_ratings(users: Array, items: Array, ratings: Array, times: Array) -> Array:
    """One FACT for each rated pair, oldest first, so that no pair is in two folds."""
    facts = np.zeros(len(users), FACT)
    facts["user"], facts["item"], facts["kind"], facts["rating"] = users, items, RATE, ratings
    facts["ts"] = np.rint(np.asarray(times, float) * MICROSECONDS)
    facts = facts[~np.isnan(facts["rating"])]
    newest_first = facts[np.argsort(facts["ts"], kind="stable")[::-1]]
    _, firsts = np.unique(
        newest_first["user"].astype(np.int64) << 32 | newest_first["item"], return_index=True
    )
    return newest_first[np.sort(firsts)[::-1]]


def split(facts: Array, folds: int, seed: int) -> Iterator[tuple[Array, Array]]:
    """Each fold's training facts, in their order, and its test facts, by user."""
    if not 2 <= folds <= len(facts):
        raise FreshrecError(
            f"Cannot make {folds} folds of {len(facts):,} ratings: ask for 2 or more, with a rating for each"
        )
    fold_of = np.random.default_rng(seed).permutation(len(facts)) % folds
    for fold in range(folds):
        yield facts[fold_of != fold], _by_user(facts[fold_of == fold])


def fit_and_predict(train: Array, test: Array, settings: EngineSettings) -> Array:
    """A row for each test fact, with a column for each of BATCH_MODELS. Its rating is not read."""
    data = Data(settings.scale)
    # A fold's ratings come from all times, so the mood of a user's last sitting says nothing about them.
    predictors = Predictors(data, settings.model_copy(update={"drift": 0.0, "sketch": "none"}))
    counts = (max(train[field].max(), test[field].max()) + 1 for field in ("user", "item"))
    user_ids, item_ids = (list(map(str, range(count))) for count in counts)
    predictors.added(data.add_users(user_ids), data.add_items(item_ids))
    data.matrix.reserve(train)

    held_back = np.zeros(len(train), bool)
    size = min(int(_BLEND_SHARE * len(train)), _BLEND_RATINGS)
    held_back[np.random.default_rng(0).choice(len(train), size, replace=False)] = True
    _take(data, predictors, train[~held_back])
    predictors.factors.fit(max(settings.polish_passes - 1, 0))
    predictors.teach_ensemble(_by_user(train[held_back]))
    _take(data, predictors, train[held_back])
    predictors.factors.fit(min(settings.polish_passes, 1))

    users, items = test["user"].copy(), test["item"].copy()
    online = predictors.predict_all(users, items)
    residuals = _by_user(train)
    residuals["rating"] -= predictors.predict(residuals["user"].copy(), residuals["item"].copy(), "baseline")
    left, right = truncated_svd(residuals, (len(user_ids), len(item_ids)), settings.factors)
    by_svd = online[:, MODELS.index("baseline")] + np.einsum("nf,nf->n", left[users], right[items])
    predictors.factors.start_from(left, right)
    predictors.factors.fit(_ALS_PASSES)
    by_als = predictors.predict(users, items, "mf")
    return np.column_stack([online, by_svd.clip(data.scale.low, data.scale.high), by_als])


def _take(data: Data, predictors: Predictors, facts: Array) -> None:
    changes = data.matrix.merge(facts, np.empty(len(facts), np.uint8), limited=False)
    data.learn_scale(changes)
    predictors.factors.learn(changes)


def _by_user(facts: Array) -> Array:
    return facts[np.argsort(facts["user"], kind="stable")]
