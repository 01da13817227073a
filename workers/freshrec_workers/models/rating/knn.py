"""What user-knn and item-knn share: choosing neighbours, and averaging over them."""

from typing import NamedTuple

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array
from freshrec_workers.data.kernel import inline_kernel
from freshrec_workers.models.rating.baseline import is_stray
from freshrec_workers.models.rating.frame import Frame, limit
from freshrec_workers.models.rating.top import FAINTEST

# A prediction, the sum of |weight| behind it, and the steps that it took.
VOTE = np.dtype([("value", "f8"), ("support", "f8"), ("steps", "i8")])


class Choice(NamedTuple):
    size: int
    threshold: float
    negative: bool
    budget: int
    damping: float


def choice_of(settings: EngineSettings) -> Choice:
    threshold = max(settings.knn_threshold - FAINTEST, FAINTEST)
    size, budget = limit(settings.knn_size), limit(settings.knn_budget)
    return Choice(size, threshold, settings.knn_negative, budget, settings.knn_damping)


@inline_kernel
def qualifies(weight: float, choice: Choice) -> bool:
    return (abs(weight) if choice.negative else weight) >= choice.threshold


@inline_kernel
def is_skewed(row: np.void, frame: Frame) -> bool:
    """Whether an outlier has taken a user's mean far off the scale, so that they must advise nobody."""
    return is_stray(row["total"] - row["rated"] * frame.mean, row["rated"], frame)


def unsupported(baselines: Array) -> Array:
    """Votes that stand at the baseline until neighbours are found."""
    votes = np.zeros(len(baselines), VOTE)
    votes["value"] = baselines
    return votes
