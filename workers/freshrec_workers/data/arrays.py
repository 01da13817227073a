"""The record types that kernels pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.int32]

NEVER = np.iinfo(np.int64).min
MICROSECONDS = 1_000_000

# What a fact says about a user and an item. These numbers are stored. A REVOKE takes back what one merge
# brought from a visitor, up to its time.
RATE, LIKE, DISMISS, DELETE, VIEW, CART, PURCHASE, DISLIKE, REVOKE, SHOWN = range(10)
TYPE_KINDS = {"view": VIEW, "cart": CART, "like": LIKE, "purchase": PURCHASE, "dislike": DISLIKE}
ENTRY_KINDS = sum(1 << kind for kind in (RATE, *TYPE_KINDS.values()))  # A mask of those that make an entry.

# An event about a user and an item, with indices for ids. Times are Unix microseconds throughout.
# `origin` is 0, or else the number of the merge that brought the fact from a visitor.
FACT = np.dtype(
    [("user", "i4"), ("item", "i4"), ("kind", "i4"), ("rating", "f4"), ("ts", "i8"), ("origin", "u4")]
)

# A row's entry before and after a fact changed it. A rating is NaN for an interaction with no
# rating (see `entries`); a time is NEVER where there was, or is, no entry.
CHANGE = np.dtype(
    [("user", "i4"), ("item", "i4"), ("old", "f4"), ("new", "f4"), ("old_ts", "i8"), ("ts", "i8")]
)


def indices(values: Any) -> Indices:
    return np.asarray(values, np.int32)


def positions(values: Any) -> Array:
    """Indices for NumPy to index by. On a few of them, it is ten times slower with any other integer type."""
    return np.asarray(values, np.intp)


def runs_of(values: Array) -> tuple[list[int], list[int]]:
    """Where each run of equal values starts, and where it stops. There must be a value."""
    edges = ((values[1:] != values[:-1]).nonzero()[0] + 1).tolist() if len(values) > 1 else []
    return [0, *edges], [*edges, len(values)]
