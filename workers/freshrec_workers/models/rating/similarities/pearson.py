"""Pearson's correlation, with each norm over the user's whole row.

    w = sum over common items of (r_ui - mean_u)(r_vi - mean_v) / sqrt(spread_u spread_v)

That is 0/0 for a user whose ratings are all equal, or who has none. Such a user is compared by the
common items that both like or both do not: w = their number / sqrt(size_u size_v).
"""

from typing import NamedTuple

import numpy as np

from freshrec_workers.data.entries import is_like


class Pearson(NamedTuple):
    width: float
    like_from: float

    def terms(self, mine: float, theirs: float, my_mean: float, flat: bool) -> tuple[float, float]:
        if flat:
            return 1.0 if is_like(mine, self.like_from) == is_like(theirs, self.like_from) else 0.0, 0.0
        # Their mean comes off later, so that a walk need not look it up for each entry.
        product = (mine - my_mean) * theirs
        return (0.0, 0.0) if np.isnan(product) else (product, mine - my_mean)

    def weight(self, first: float, second: float, me: np.void, them: np.void) -> float:
        if me["spread"] <= 0:
            return first / np.sqrt(float(me["size"]) * them["size"])
        if them["spread"] <= 0:
            return 0.0
        return (first - second * them["total"] / them["rated"]) / np.sqrt(me["spread"] * them["spread"])
