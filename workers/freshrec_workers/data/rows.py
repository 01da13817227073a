"""The sparse matrix, by user and by item, as kernels read it."""

from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import DISMISS, NEVER, Array
from freshrec_workers.data.kernel import inline_kernel
from freshrec_workers.data.ragged import scan
from freshrec_workers.data.searches import lower_bound


class Rows(NamedTuple):
    """Each item that a user rated or interacted with is one entry, in their row and in its postings.

    An entry's time is that of the newest rating or interaction. A pair with more facts than
    its entry tells has them all among the user's marks, which are in order of item (see `pairs`).
    """

    users: Array  # A LINE per user, into `entries`.
    entries: Array
    items: Array  # A LINE per item, into `postings`.
    postings: Array
    marked: Array  # A LINE per user, into `marks`.
    marks: Array


@inline_kernel
def line_entries(line: np.void, pool: Array) -> Array:
    """A user's row or an item's postings, oldest first."""
    return pool[line["start"] : line["start"] + line["size"]]


@inline_kernel
def mean(line: np.void, otherwise: float) -> float:
    """A user's or an item's mean rating."""
    return line["total"] / line["rated"] if line["rated"] else otherwise


@inline_kernel
def find(users: Array, entries: Array, items: Array, postings: Array, user: int, item: int) -> int:
    """The position in `entries` of a pair, or -1."""
    # Most pairs are absent, and the shorter line shows that sooner.
    if items[item]["size"] < users[user]["size"] and scan(items[item], postings, user) < 0:
        return -1
    return scan(users[user], entries, item)


@inline_kernel
def marks_on(line: np.void, marks: Array, item: int) -> tuple[int, int]:
    """Where a user's marks on an item start and stop in the pool."""
    end = line["start"] + line["size"]
    start = high = lower_bound(marks["other"], line["start"], end, item)
    while high < end and marks[high]["other"] == item:
        high += 1
    return start, high


@inline_kernel
def marked_at(line: np.void, marks: Array, item: int, kind: int) -> int:
    """The time of a user's newest mark of this kind on an item, or NEVER."""
    ts, (start, stop) = NEVER, marks_on(line, marks, item)
    for at in range(start, stop):
        if marks[at]["kind"] == kind:
            ts = marks[at]["ts"]
    return ts


@inline_kernel
def is_dismissal(mark: np.void) -> bool:
    return mark["kind"] == DISMISS and mark["in_force"]
