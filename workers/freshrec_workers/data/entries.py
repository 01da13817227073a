"""What an entry's `rating` field says: a rating, or else the interactions that stand in its place.

An entry with no rating holds a NaN, which the models of ratings pass over. The spare bits of that NaN hold
the entry's type, its number of interactions and its other types ("NaN boxing"), so types cost no memory.
A plain NaN is one like. Only this module knows the bits.
"""

from typing import Any

import numpy as np

from freshrec import limits
from freshrec_workers.data.arrays import CART, DISLIKE, ENTRY_KINDS, LIKE, PURCHASE, RATE, SHOWN, VIEW, Array
from freshrec_workers.data.kernel import bare_helper, bare_kernel

MOST_REPEATS = limits.REPEATS

_QUIET_NAN = 0x7FC00000
_TYPE_MASK, _REPEATS_MASK, _REPEATS_SHIFT, _TYPES_SHIFT = 7, MOST_REPEATS - 1, 3, 6


@bare_helper
def is_entry(kind: int) -> bool:
    """Whether a kind of fact is a rating or an interaction."""
    return kind >= 0 and ENTRY_KINDS >> kind & 1 != 0


@bare_kernel
def newest_entry(facts: Array, newest: int) -> tuple[int, bool]:
    """The latest of `newest` and the ratings' and interactions' times, and whether any fact is SHOWN."""
    shown = False
    for fact in facts:
        newest = max(newest, fact["ts"]) if is_entry(fact["kind"]) else newest
        shown |= fact["kind"] == SHOWN
    return newest, shown


@bare_helper
def type_of(rating: float) -> int:
    """RATE, or the type that an entry's interactions count as."""
    return (_bits(rating) & _TYPE_MASK) ^ LIKE if np.isnan(rating) else RATE


@bare_helper
def repeats_of(rating: float) -> int:
    """The number of interactions, from 1 to MOST_REPEATS. A rating counts once."""
    return (_bits(rating) >> _REPEATS_SHIFT & _REPEATS_MASK) + 1 if np.isnan(rating) else 1


@bare_helper
def types_of(rating: float) -> int:
    """A mask with bit `1 << kind` set for each type among the interactions, or for RATE alone."""
    others = _bits(rating) >> _TYPES_SHIFT & 0xFF if np.isnan(rating) else 0
    return others | 1 << type_of(rating)


@bare_helper
def is_like(rating: float, like_from: float) -> bool:
    """Whether an entry is a rating in the top quarter of the scale, or any interaction but a dislike."""
    return type_of(rating) != DISLIKE if np.isnan(rating) else rating >= like_from


@bare_helper
def interactions(kind: int, repeats: int, types: int) -> np.float32:
    """The `rating` of an entry that counts as `kind`, given the number and the mask of its interactions."""
    count, others = min(repeats, MOST_REPEATS) - 1, types & ~(1 << kind)
    bits = _QUIET_NAN | kind ^ LIKE | count << _REPEATS_SHIFT | others << _TYPES_SHIFT
    return np.int32(bits).view(np.float32)


@bare_helper
def strongest(types: int) -> int:
    """Of a mask of types, the one that says most for the item."""
    for kind in (PURCHASE, LIKE, CART):
        if types >> kind & 1:
            return kind
    return VIEW


@bare_helper
def rating_of(fact: np.void) -> np.float32:
    """The `rating` of an entry that this FACT alone makes."""
    return fact["rating"] if fact["kind"] == RATE else interactions(fact["kind"], 1, 0)


@bare_helper
def same(one: float, other: float) -> bool:
    return _bits(one) == _bits(other)


@bare_helper
def _bits(rating: float) -> Any:
    return np.int64(np.float32(rating).view(np.int32))
