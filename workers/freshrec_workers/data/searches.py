"""Binary searches: one at a time, or many in step, so that their waits for memory overlap."""

from typing import Any

import numpy as np

from freshrec_workers.data.arrays import Array
from freshrec_workers.data.kernel import bare_helper, bare_kernel, inline_kernel
from freshrec_workers.data.prefetch import prefetch

# The first entry that is not older than `ts` is one of the `size` from `start`, or else it is the last.
SEARCH = np.dtype([("start", "i8"), ("size", "i8"), ("ts", "i8")])
TO_THE_END = 64


@bare_helper
def lower_bound(values: Array, low: int, high: int, value: Any) -> int:
    """The first place from `low` up to `high` whose value is not less than this one, or else `high`."""
    while low < high:
        middle = (low + high) // 2
        if values[np.uint64(middle)] < value:
            low = middle + 1
        else:
            high = middle
    return low


@inline_kernel
def aim(search: np.void, line: np.void, ts: int) -> None:
    search["start"], search["size"], search["ts"] = line["start"] * (line["size"] > 0), line["size"], ts


@bare_kernel
def narrow(searches: Array, pool: Array, halvings: int) -> None:
    for _ in range(halvings):
        open_ = 0
        for search in searches:
            start, size = search["start"], search["size"]
            first_half = (size + 1) >> 1
            older = (size > 1) & (pool[np.uint64(start + max(first_half - 1, 0))]["ts"] < search["ts"])
            start, size = start + older * first_half, first_half - older * (size & 1)
            search["start"], search["size"] = start, size
            prefetch(pool, start + ((size - 1) >> 1))
            open_ += size > 1
        if not open_:
            break
