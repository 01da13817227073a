"""The one rule for what a list may hold, and the items that its ranking starts from.

A list never holds an item that is hidden or fails the filter, that the request excludes or has as its
context, that the user dismissed, or that they met in a way which `exclude_seen` names.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import DISLIKE, ENTRY_KINDS, RATE, TYPE_KINDS, Array, Indices, indices
from freshrec_workers.data.entries import types_of
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.rows import Rows, is_dismissal, line_entries
from freshrec_workers.data.strength import Grading, strength
from freshrec_workers.models.ranking.candidates import ALL, OWN, Candidates
from freshrec_workers.models.ranking.selection import Selection

ExcludeSeen = bool | Sequence[str]

NO_ITEMS = indices([])
NO_CONTEXT = np.zeros((1, 0), np.int32)


class Request(NamedTuple):
    """A query with indices for ids, for a batch of users."""

    seen: int  # A mask of the kinds of entry that keep an item out.
    context: Indices = NO_CONTEXT  # Items that lead the ranking, oldest first: a row for all, or one each.
    excluded: Indices = NO_ITEMS
    selection: Selection | None = None  # What passes the filter. None stands for all that is not hidden.
    visitor: int = -1  # A visitor whose entries count as the user's newest.

    def for_batch(self, start: int, stop: int) -> "Request":
        return self if len(self.context) == 1 else self._replace(context=self.context[start:stop])


def seen_mask(exclude_seen: ExcludeSeen) -> int:
    if isinstance(exclude_seen, bool):
        return ENTRY_KINDS * exclude_seen
    return sum(1 << kind for kind in {RATE, DISLIKE, *map(TYPE_KINDS.__getitem__, exclude_seen)})


@bare_kernel
def begin(
    candidates: Candidates,
    rows: Rows,
    grading: Grading,
    seen: int,
    context: Indices,
    excluded: Indices,
    visitor: int,
    with_history: bool,
) -> None:
    """Bar what each list must not hold, and read its own items: the context, then perhaps the history."""
    own, strengths, barred = candidates.own, candidates.strengths, candidates.barred
    for item in excluded:
        barred[item] = ALL
    for n, user in enumerate(candidates.users):
        count = 0
        for item in context[n % len(context), ::-1]:
            barred[item] |= 1 << n
            if count < OWN:
                own[n, count], strengths[n, count] = item, 1
                count += 1
        for person in (visitor, np.int64(user)):
            if person < 0:
                continue
            row = line_entries(rows.users[person], rows.entries)
            for back in range(min(len(row), OWN - count) if with_history else 0):
                entry = row[len(row) - 1 - back]
                own[n, count], strengths[n, count] = entry["other"], strength(entry["rating"], grading)
                count += 1
            for at in range(len(row) if seen else 0):
                barred[row[at]["other"]] |= (types_of(row[at]["rating"]) & seen != 0) << n
            for mark in line_entries(rows.marked[person], rows.marks):
                barred[mark["other"]] |= is_dismissal(mark) << n
        candidates.sizes[n], candidates.own_sizes[n] = 0, count


@bare_kernel
def end(
    candidates: Candidates, rows: Rows, blocked: Array, context: Indices, excluded: Indices, visitor: int
) -> int:
    """Leave only the blocked items barred, and return the most candidates that a list has."""
    barred, most = candidates.barred, 0
    for item in excluded:
        barred[item] = ALL * blocked[item]
    for n, user in enumerate(candidates.users):
        most = max(most, candidates.sizes[n])
        for item in candidates.items[n, : candidates.sizes[n]]:
            barred[item] = 0
        for item in context[n % len(context)]:
            barred[item] = ALL * blocked[item]
        for person in (visitor, np.int64(user)):
            if person >= 0:
                for entry in line_entries(rows.users[person], rows.entries):
                    barred[entry["other"]] = ALL * blocked[entry["other"]]
                for mark in line_entries(rows.marked[person], rows.marks):
                    barred[mark["other"]] = ALL * blocked[mark["other"]]
    return most
