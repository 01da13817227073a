"""The items that are in the running for each of a few lists."""

from typing import NamedTuple

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.kernel import bare_helper, bare_kernel, inline_kernel

BATCH = 8  # Lists that are made together. Each has one bit of `barred`.
ALL = 2**BATCH - 1
OWN = 100  # How many of a list's own items the signals read.


class Candidates(NamedTuple):
    """List n is for `users[n]`, or for nobody (-1). Its candidates are `items[n, : sizes[n]]`."""

    users: Indices
    own: Indices  # Each list's context items and then its user's entries, newest first,
    strengths: Array  # how well they were liked,
    own_sizes: Indices  # and how many there are.
    items: Indices
    sizes: Indices
    barred: Array  # By item: bit n is set if list n may not hold it, or has it as a candidate already.
    wanted: int  # Each list gets at least this many candidates, if there are that many.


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
def fill(candidates: Candidates, catalogue: int) -> None:
    """Top up the lists that are short, with the newest items."""
    items, sizes, barred = candidates.items, candidates.sizes, candidates.barred
    for n in range(len(candidates.users)):
        item = catalogue - 1
        while item >= 0 and sizes[n] < candidates.wanted:
            offer(items, sizes, barred, n, item)
            item -= 1
