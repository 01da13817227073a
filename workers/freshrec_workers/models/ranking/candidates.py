"""The items that are in the running for each of a few lists."""

from typing import NamedTuple

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_helper, bare_kernel, inline_kernel
from freshrec_workers.data.rows import Rows, is_dismissal, line_entries
from freshrec_workers.data.strength import Grading, strength

BATCH = 8  # One bit of `barred` each.
ALL = 2**BATCH - 1
OWN = 100


class Candidates(NamedTuple):
    """List n is for `users[n]`, or for nobody (-1). Its candidates are `items[n, : sizes[n]]`."""

    users: Indices
    own: Indices  # Each list's newest entries, newest first,
    strengths: Array  # how well they were liked,
    own_sizes: Indices  # and how many there are.
    items: Indices
    sizes: Indices
    barred: (
        Array  # By item: bit n is set if it is hidden, is excluded from list n, or is a candidate already.
    )
    wanted: int


@inline_kernel
def is_barred(barred: Array, n: int, item: int) -> bool:
    return barred[item] >> n & 1 != 0


@bare_helper
def offer(items: Indices, sizes: Indices, barred: Array, n: int, item: int) -> bool:
    """Make an item a candidate for list n, and say whether it could be."""
    taken = not is_barred(barred, n, item) and sizes[n] < items.shape[1]
    if taken:
        barred[item] |= 1 << n
        items[n, sizes[n]] = item
        sizes[n] += 1
    return taken


@bare_kernel
def offer_best(candidates: Candidates, n: int, ranked: Indices, quota: int) -> None:
    """Take the first `quota` of these items that can be taken."""
    items, sizes, barred = candidates.items, candidates.sizes, candidates.barred
    for item in ranked:
        if quota <= 0:
            break
        quota -= offer(items, sizes, barred, n, item)


@bare_kernel
def offer_top(candidates: Candidates, top_items: Indices, depths: Array, quota: int) -> None:
    """Take items from each row of `TopItems.best`, for every list."""
    for n in range(len(candidates.users)):
        for row, depth in enumerate(depths):
            offer_best(candidates, n, top_items[row, :depth], max(quota, candidates.wanted))


@bare_kernel
def begin(candidates: Candidates, rows: Rows, grading: Grading, exclude_seen: bool) -> None:
    """Read each user's own entries, and bar what their list must not hold."""
    users, own, strengths, own_sizes, _, sizes, barred, _ = candidates
    for n, user in enumerate(users):
        sizes[n] = own_sizes[n] = 0
        if user < 0:
            continue
        row = line_entries(rows.users[user], rows.entries)
        own_sizes[n] = min(len(row), OWN)
        for back in range(own_sizes[n]):
            entry = row[len(row) - 1 - back]
            own[n, back], strengths[n, back] = entry["other"], strength(entry["rating"], grading)
        for at in range(len(row) if exclude_seen else 0):
            barred[row[at]["other"]] |= 1 << n
        for mark in line_entries(rows.marked[user], rows.marks):
            barred[mark["other"]] |= is_dismissal(mark) << n


@bare_kernel
def fill(candidates: Candidates, catalogue: int) -> None:
    """Top up the lists that are short, with the newest items."""
    items, sizes, barred = candidates.items, candidates.sizes, candidates.barred
    for n in range(len(candidates.users)):
        item = catalogue - 1
        while item >= 0 and sizes[n] < candidates.wanted:
            offer(items, sizes, barred, n, item)
            item -= 1


@bare_kernel
def end(candidates: Candidates, rows: Rows, hidden: Array) -> int:
    """Leave only the hidden items barred, and return the most candidates that a list has."""
    barred, most = candidates.barred, 0
    for n, user in enumerate(candidates.users):
        most = max(most, candidates.sizes[n])
        for item in candidates.items[n, : candidates.sizes[n]]:
            barred[item] = 0
        if user >= 0:
            for entry in line_entries(rows.users[user], rows.entries):
                barred[entry["other"]] = ALL * hidden[entry["other"]]
            for mark in line_entries(rows.marked[user], rows.marks):
                barred[mark["other"]] = ALL * hidden[mark["other"]]
    return most
