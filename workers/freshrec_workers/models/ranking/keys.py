"""Packs a positive weight of any size and a number into one integer, for `rating.top.keep_top`."""

import numpy as np

from freshrec_workers.data.kernel import bare_helper


@bare_helper
def key_of(weight: float, number: int) -> int:
    """The bits of positive floats are in the same order as their values."""
    return int(np.int64(np.float32(weight).view(np.int32)) << 32 | number)


@bare_helper
def weight_in(key: int) -> float:
    return np.float64(np.int32(key >> 32).view(np.float32))
