"""Scalar agreement.

w = exp(-d), with d the mean of |r_ui - r_vi| over common items, over the scale's width.

Two interactions with no rating agree fully, unless just one is a dislike. A rating and an interaction
are not compared.
"""

from typing import NamedTuple

import numpy as np

from freshrec_workers.data.entries import is_like


class Agreement(NamedTuple):
    width: float
    like_from: float

    def terms(self, mine: float, theirs: float, my_mean: float, flat: bool) -> tuple[float, float]:
        if np.isnan(mine) and np.isnan(theirs):
            return self.width * (is_like(mine, self.like_from) != is_like(theirs, self.like_from)), 1.0
        if np.isnan(mine) or np.isnan(theirs):
            return 0.0, 0.0
        return abs(mine - theirs), 1.0

    def weight(self, first: float, second: float, me: np.void, them: np.void) -> float:
        return np.exp(-first / second / self.width) if second else 0.0
