"""Searches settings on the history, one at a time, and tries the result on the events that follow it."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from freshrec.errors import FreshrecError
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array
from freshrec_workers.evaluation.evaluate import Advance
from freshrec_workers.evaluation.history import History
from freshrec_workers.evaluation.metrics import Mean
from freshrec_workers.evaluation.progressive import progressive_errors
from freshrec_workers.evaluation.protocols import Protocol
from freshrec_workers.evaluation.replay import HISTORY_SHARE, replay
from freshrec_workers.evaluation.systems import system_for
from freshrec_workers.models.rating.predictors import MODELS

Goal = Literal["ratings", "lists"]
Space = Mapping[str, Sequence[Any]]

_SEARCH_STEP = 5  # Ratings predicted at once while searching. The check takes them one by one.


@dataclass(frozen=True)
class Gain:
    """A measure with the starting settings and the tuned ones. `error` is the gain's standard error."""

    measure: str
    before: float
    after: float
    gain: float  # Above 0 is better.
    error: float


@dataclass(frozen=True)
class Tuning:
    goal: Goal
    changes: dict[str, Any]
    trials: int
    finished: bool  # False if time ran out before the search did.
    unseen: list[Gain]  # The goal's first.


def tune(
    history: History,
    settings: EngineSettings,
    goal: Goal,
    space: Space,
    seconds: float,
    advance: Advance = lambda share, label: None,
    protocol: Protocol = "next",
) -> Tuning:
    known = history[: int(len(history) * HISTORY_SHARE)]
    if goal == "ratings" and not (_ends_with_ratings(known) and _ends_with_ratings(history)):
        raise FreshrecError("There are too few recent ratings to tune their prediction: try --for lists.")

    def losses(changes: dict[str, Any]) -> Array:
        return _losses(known, _changed(settings, changes), goal, protocol, _SEARCH_STEP)

    changes, trials, finished = search(losses, settings.model_dump(), space, seconds, advance)
    advance(1, "Checking on later events")
    other: list[Goal] = ["lists"] if goal == "ratings" else ["ratings"] if _ends_with_ratings(history) else []
    unseen = [_gain(history, settings, changes, measured, protocol) for measured in (goal, *other)]
    return Tuning(goal, changes, trials, finished, unseen)


def search(
    losses: Callable[[dict[str, Any]], Array],
    start: Mapping[str, Any],
    space: Space,
    seconds: float,
    advance: Advance,
) -> tuple[dict[str, Any], int, bool]:
    """Return the changes, the number of trials, and whether the search came to its end.

    A change is kept if it lowers the mean loss by more than the standard error of that gain.
    Rounds go on until one keeps nothing.
    """
    began = time.monotonic()
    changes: dict[str, Any] = {}
    best, tried, improved = losses(changes), [changes], True
    while improved:
        improved = False
        for name, values in space.items():
            for value in values:
                trial = {key: new for key, new in (changes | {name: value}).items() if new != start[key]}
                if trial in tried:
                    continue
                if (spent := time.monotonic() - began) > seconds:
                    return changes, len(tried), False
                advance(spent / seconds, f"Trying {name} = {value}")
                tried.append(trial)
                found = losses(trial)
                gain = Mean.of(best - found)
                if (gain.value or 0) > (gain.error or 0):
                    changes, best, improved = trial, found, True
    return changes, len(tried), True


def _losses(history: History, settings: EngineSettings, goal: Goal, protocol: Protocol, step: int) -> Array:
    """For the last fifth of the events: each rating's squared error, or each list's nDCG negated."""
    if goal == "lists":
        found = replay(history, system_for(protocol, settings), settings.scale, protocol=protocol)
        return -np.array(found.scores[settings.ranker].ndcgs)
    errors = progressive_errors(history, settings, int(len(history) * HISTORY_SHARE), step)
    blend = errors[:, MODELS.index("blend")]
    return blend[~np.isnan(blend)] ** 2


def _gain(
    history: History, settings: EngineSettings, changes: dict[str, Any], goal: Goal, protocol: Protocol
) -> Gain:
    old = _losses(history, settings, goal, protocol, step=1)
    new = _losses(history, _changed(settings, changes), goal, protocol, step=1) if changes else old
    error = Mean.of(old - new).error or 0.0
    if goal == "lists":
        return Gain("nDCG@10", float(-old.mean()), float(-new.mean()), float((old - new).mean()), error)
    before, after = float(old.mean() ** 0.5), float(new.mean() ** 0.5)
    # The squares differ by (before - after)(before + after).
    return Gain("RMSE", before, after, before - after, error / (before + after) if error else 0.0)


def _changed(settings: EngineSettings, changes: dict[str, Any]) -> EngineSettings:
    return EngineSettings(**settings.model_dump() | changes)


def _ends_with_ratings(history: History) -> bool:
    return int(np.count_nonzero(~np.isnan(history.ratings[int(len(history) * HISTORY_SHARE) :]))) > 1
