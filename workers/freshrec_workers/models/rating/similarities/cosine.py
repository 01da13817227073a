"""The cosine of two rows, in which an interaction with no rating counts as 1, and a dislike adds nothing.

w = sum over common items of r_ui r_vi / (|r_u| |r_v|)
"""

from typing import NamedTuple

import numpy as np

from freshrec_workers.data.entries import is_like
from freshrec_workers.data.kernel import inline_kernel
from freshrec_workers.data.rows import mean


class Cosine(NamedTuple):
    width: float
    like_from: float

    def terms(self, mine: float, theirs: float, my_mean: float, flat: bool) -> tuple[float, float]:
        return value_of(mine) * value_of(theirs), 0.0

    def weight(self, first: float, second: float, me: np.void, them: np.void) -> float:
        return first / np.sqrt(_squares(me) * _squares(them)) if first else 0.0


@inline_kernel
def value_of(rating: float) -> float:
    return 1.0 * is_like(rating, 0.0) if np.isnan(rating) else np.float64(rating)


@inline_kernel
def _squares(row: np.void) -> float:
    return row["spread"] + row["total"] * mean(row, 0.0) + row["size"] - row["rated"]
