"""Everything that `evaluate` measures."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

import numpy as np

from freshrec.errors import FreshrecError
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array
from freshrec_workers.evaluation.aside import Hear, aside
from freshrec_workers.evaluation.folds import cross_validate
from freshrec_workers.evaluation.history import History, first_events
from freshrec_workers.evaluation.metrics import Mean, Scores, rmse
from freshrec_workers.evaluation.progressive import progressive_errors
from freshrec_workers.evaluation.protocols import Protocol
from freshrec_workers.evaluation.replay import replay
from freshrec_workers.evaluation.systems import system_for
from freshrec_workers.evaluation.verdict import YARDSTICKS, verdict
from freshrec_workers.files.summary import Summary
from freshrec_workers.models.rating.predictors import MODELS

PREDICTIONS = 20_000  # At most this many ratings are predicted, evenly spread, unless all are asked for.
_CURVE_POINTS = 20
_MOST_LISTED = 10
_WORTH_A_PROCESS, _WARM_UP = 30_000, 200  # Events.

Advance = Callable[[float, str], None]


@dataclass(frozen=True)
class ListQuality:
    ndcg: Mean
    ndcg_new: Mean
    ndcg_established: Mean
    ndcg_purchases: Mean
    recall: float
    coverage: float
    diversity: float | None
    curve: list[float]  # nDCG in equal parts of the replay.


@dataclass(frozen=True)
class ListedItem:
    item: str
    title: str | None
    share: float  # Of the lists.


@dataclass(frozen=True)
class RatingQuality:
    count: int
    rmse: float | None
    mae: float
    rmse_new: float | None
    rmse_established: float | None
    curve: list[float | None]  # RMSE in equal parts of the ratings.


@dataclass(frozen=True)
class Evaluation:
    """Each dict is by model. `ratings` is empty where the events have none."""

    files: list[Summary]
    protocol: Protocol
    verdict: str
    most_recommended: list[ListedItem]
    like_from: float | None
    lists: dict[str, ListQuality]
    ratings: dict[str, RatingQuality]
    folds: dict[str, dict[str, float]]


def evaluate(
    history: History,
    settings: EngineSettings,
    models: Sequence[str] = (),
    folds: int | None = None,
    seed: int = 0,
    advance: Advance = lambda share, label: None,
    protocol: Protocol = "next",
    all_ratings: bool = False,
) -> Evaluation:
    """`models` are the rankers whose lists are scored beside the settings' own and the yardsticks."""
    rated = not np.isnan(history.ratings).all()
    if folds and not rated:
        raise FreshrecError(
            "Cross-validation predicts ratings, and these events have none: leave out --folds."
        )
    rankers = list(dict.fromkeys([settings.ranker, *YARDSTICKS, *models]))
    every = 1 if all_ratings else ceil(np.count_nonzero(~np.isnan(history.ratings)) / PREDICTIONS)
    with ExitStack() as stack:
        errors: Callable[[Hear], Array] = partial(progressive_errors, history, settings, 0, 1, every=every)
        if rated and len(history) >= _WORTH_A_PROCESS:
            progressive_errors(history[:_WARM_UP], settings)  # Or both processes would compile the kernels.
            errors = stack.enter_context(aside(partial(progressive_errors, history, settings, every=every)))
        scores = replay(
            history,
            system_for(protocol, settings, rankers),
            settings.scale,
            advance=lambda share: advance(share, "Scoring lists"),
            protocol=protocol,
            seed=seed,
        ).scores
        lists = {model: _summarise(found, history) for model, found in scores.items()}
        ratings = (
            _rating_quality(history, errors(lambda share: advance(share, "Predicting ratings")))
            if rated
            else {}
        )
    titles, most_listed = history.titles(), scores[settings.ranker].most_listed(_MOST_LISTED)
    return Evaluation(
        history.summaries,
        protocol,
        verdict(settings.ranker, scores),
        [ListedItem(item, titles.get(item), share) for item, share in most_listed],
        round(history.scale(settings.scale).like_from, 3) if rated else None,
        lists,
        ratings,
        _fold_quality(history, settings, folds, seed, advance) if folds else {},
    )


def _summarise(scores: Scores, history: History) -> ListQuality:
    return ListQuality(
        scores.ndcg(),
        scores.ndcg(new_users=True),
        scores.ndcg(new_users=False),
        Mean.of(scores.purchase_ndcgs),
        float(np.mean(scores.recalls)),
        scores.coverage(history),
        scores.diversity(history),
        [float(part.mean()) for part in _parts(np.array(scores.ndcgs), _CURVE_POINTS // 2)],
    )


def _rating_quality(history: History, errors: Array) -> dict[str, RatingQuality]:
    rated = ~np.isnan(errors[:, 0])
    if not rated.any():
        return {}
    new = (first_events(history.users) == np.arange(len(history)))[rated]
    return {
        model: RatingQuality(
            len(column),
            rmse(column),
            float(np.abs(column).mean()),
            rmse(column[new]),
            rmse(column[~new]),
            [rmse(part) for part in _parts(column, _CURVE_POINTS)],
        )
        for model, column in zip(MODELS, errors[rated].T, strict=True)
    }


def _fold_quality(
    history: History, settings: EngineSettings, folds: int, seed: int, advance: Advance
) -> dict[str, Any]:
    advance(0, "Cross-validating")
    found = cross_validate(history.users, history.items, history.ratings, history.ts, settings, folds, seed)
    return {model: errors._asdict() for model, errors in found.items()}


def _parts(values: Array, count: int) -> list[Array]:
    return np.array_split(values, min(count, len(values)))
