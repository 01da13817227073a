"""How much an entry says for its item, whatever its type and the scale. Every model asks here."""

from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import CART, DISLIKE, LIKE, PURCHASE, VIEW
from freshrec_workers.data.entries import type_of
from freshrec_workers.data.kernel import bare_helper
from freshrec_workers.data.scale import Scale

_OF_TYPE = np.zeros(DISLIKE + 1)
_OF_TYPE[[VIEW, CART, LIKE, PURCHASE]] = 0.6, 0.9, 1.0, 1.0


class Grading(NamedTuple):
    """The scale, as kernels take it."""

    low: float
    high: float
    like_from: float
    slope: float


def grading_of(scale: Scale) -> Grading:
    width = scale.high - scale.low
    return Grading(float(scale.low), float(scale.high), float(scale.like_from), 2 / width if width else 0.0)


@bare_helper
def strength(rating: float, grading: Grading) -> float:
    """From 1 for a like to 0 for a dislike. A rating's falls in a straight line, from 1 for the top quarter
    of the scale to 0 for the bottom quarter."""
    short = (grading.like_from - rating) * grading.slope
    return type_strength(rating) if np.isnan(rating) else 1.0 - min(max(short, 0.0), 1.0)


@bare_helper
def type_strength(rating: float) -> float:
    """The strength of an entry that has no rating."""
    return _OF_TYPE[np.uint32(type_of(rating))]
