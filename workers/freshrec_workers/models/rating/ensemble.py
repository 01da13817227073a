"""The blend of the predictors: the factors' prediction, corrected by how far the others stand from it.

    blend = mf + w . (b - mf, g_u (user_knn - b), g_i (item_knn - b), g_u (b - mf), g_i (b - mf))

b is the baseline, and each gate g = support / (support + constant) says how much weight stood behind a
neighbourhood's vote. w is learned by recursive least squares, from predictions taken before each rating.
"""

from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import Array
from freshrec_workers.data.data import Data
from freshrec_workers.data.kernel import inline_kernel, kernel
from freshrec_workers.models.rating.frame import Frame, clip

FIRST_WEIGHTS = (-0.05, 0.05, 0.55, 0.25, 0.2)
FIRST_VARIANCE = 2.0  # In units of the noise's variance, for terms in widths of the scale.
WANDER = 1e-4  # With each rating, the weights' covariance goes this far back to the first one.
USER_GATE, ITEM_GATE = 1.0, 0.4
_TERMS = len(FIRST_WEIGHTS)


class Parts(NamedTuple):
    baseline: Array
    user_knn: Array  # VOTEs.
    item_knn: Array
    mf: Array


class RatingEnsemble:
    def __init__(self, data: Data) -> None:
        self.weights = data.keep("rating_blend_weights", np.array(FIRST_WEIGHTS))
        self._covariance = data.keep("rating_blend_covariance", FIRST_VARIANCE * np.eye(_TERMS))

    def predict(self, parts: Parts, frame: Frame) -> Array:
        return _predict(parts, self.weights, frame)

    def learn(self, parts: Parts, ratings: Array, frame: Frame) -> None:
        _learn(parts, ratings, self.weights, self._covariance, frame)

    def unlearn(self, share: float) -> None:
        """Go this share of the way back to knowing nothing."""
        self.weights += share * (FIRST_WEIGHTS - self.weights)
        self._covariance += share * (FIRST_VARIANCE * np.eye(_TERMS) - self._covariance)


@inline_kernel
def _terms(parts: Parts, n: int) -> tuple[float, ...]:
    base, user, item = parts.baseline[n], parts.user_knn[n], parts.item_knn[n]
    by_user, by_item = (
        user["support"] / (user["support"] + USER_GATE),
        item["support"] / (item["support"] + ITEM_GATE),
    )
    gap = base - parts.mf[n]
    return (
        gap,
        by_user * (user["value"] - base),
        by_item * (item["value"] - base),
        by_user * gap,
        by_item * gap,
    )


@kernel
def _predict(parts: Parts, weights: Array, frame: Frame) -> Array:
    values = np.empty(len(parts.mf))
    for n in range(len(values)):
        terms, value = _terms(parts, n), parts.mf[n]
        for at in range(_TERMS):
            value += weights[at] * terms[at]
        values[n] = clip(value, frame.low, frame.high)
    return values


@kernel
def _learn(parts: Parts, ratings: Array, weights: Array, covariance: Array, frame: Frame) -> None:
    gain = np.empty(_TERMS)
    for n in range(len(ratings)):
        terms, error, variance = _terms(parts, n), clip(ratings[n], frame.low, frame.high) - parts.mf[n], 1.0
        for row in range(_TERMS):
            error -= weights[row] * terms[row]
            gain[row] = 0.0
            for column in range(_TERMS):
                gain[row] += covariance[row, column] * terms[column] / frame.width
            variance += gain[row] * terms[row] / frame.width
        for row in range(_TERMS):
            weights[row] += gain[row] * error / frame.width / variance
            for column in range(_TERMS):
                settled = covariance[row, column] - gain[row] * gain[column] / variance
                covariance[row, column] = settled + WANDER * (FIRST_VARIANCE * (row == column) - settled)
