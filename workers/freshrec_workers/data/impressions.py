"""The recommendations that each user was last shown. They are no interactions, so are not in the row."""

from typing import NamedTuple

import numpy as np

from freshrec import limits
from freshrec_workers.data.arrays import SHOWN, Array
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.pairs import put_mark
from freshrec_workers.data.ragged import first_at, make_space, remove, shift

_KEPT = limits.IMPRESSIONS_PER_USER


class Impressions(NamedTuple):
    """`line_entries(users[user], pool)` are a user's impressions as MARKs, oldest first."""

    users: Array
    pool: Array


@bare_kernel
def add_impression(line: np.void, pool: Array, used: Array, fact: np.void) -> bool:
    """Keep an impression if it is new and among the newest, and say whether it was."""
    full = line["size"] >= _KEPT
    if full and fact["ts"] <= pool[line["start"]]["ts"]:
        return False
    for at in range(first_at(line, pool, fact["ts"]), first_at(line, pool, fact["ts"] + 1)):
        if pool[at]["other"] == fact["item"] and pool[at]["origin"] == fact["origin"]:
            return False
    make_space(line, pool, used, 1)
    place = first_at(line, pool, fact["ts"] + 1)
    shift(line, pool, place, 1)
    put_mark(pool[place], fact["item"], SHOWN, np.nan, fact["ts"], fact["origin"])
    if full:
        remove(line, pool, line["start"])
    return True


@bare_kernel
def drop_impressions(line: np.void, pool: Array, item: int, until: int, origin: int) -> bool:
    """Drop those of an item up to a time, of one origin or, with 0, of any. Say whether there were some."""
    size = line["size"]
    for at in range(line["start"] + size - 1, line["start"] - 1, -1):
        if (
            pool[at]["other"] == item
            and pool[at]["ts"] <= until
            and (not origin or pool[at]["origin"] == origin)
        ):
            shift(line, pool, at + 1, -1)
    return line["size"] < size
