"""The kernels that read facts back out of the rows."""

from typing import Any

import numpy as np

from freshrec_workers.data.arrays import FACT, RATE, Array, Indices
from freshrec_workers.data.entries import type_of
from freshrec_workers.data.impressions import Impressions
from freshrec_workers.data.kernel import bare_helper, bare_kernel, kernel
from freshrec_workers.data.merging import PURGE, Bounds, expired_until
from freshrec_workers.data.rows import Rows, line_entries, marks_on


@kernel
def facts_of(rows: Rows, impressions: Impressions, user: int) -> Array:
    """The fewest facts that give this user's state when merged in order."""
    row, line = line_entries(rows.users[user], rows.entries), rows.marked[user]
    shown = line_entries(impressions.users[user], impressions.pool)
    facts, count = np.empty(len(row) + line["size"] + len(shown), FACT), 0
    for entry in row:
        start, stop = marks_on(line, rows.marks, entry["other"])
        if start == stop:
            kind = type_of(entry["rating"])
            rating = entry["rating"] if kind == RATE else np.float32(np.nan)
            _put(facts[count], user, entry["other"], kind, rating, entry["ts"], 0)
            count += 1
    for marks in (line_entries(line, rows.marks), shown):
        for mark in marks:
            _put(facts[count], user, mark["other"], mark["kind"], mark["rating"], mark["ts"], mark["origin"])
            count += 1
    return facts[:count]


@bare_kernel
def find_expired(
    rows: Rows, impressions: Impressions, bounds: Bounds, users: int, purges: Array, mentioned: Array
) -> int:
    """Count the expired facts, but for removed items' entries, and write a PURGE for as many as fit.

    Also set `mentioned` for each item that a mark or an impression which stays is about.
    """
    count = 0
    for user in range(users):
        for entry in line_entries(rows.users[user], rows.entries):
            if entry["ts"] >= bounds.cutoff:
                break
            count = _purge(purges, count, user, entry["other"])
        shown = line_entries(impressions.users[user], impressions.pool)
        for marks in (line_entries(rows.marked[user], rows.marks), shown):
            for mark in marks:
                if mark["ts"] <= expired_until(bounds, mark["other"]):
                    count = _purge(purges, count, user, mark["other"])
                else:
                    mentioned[mark["other"]] = True
    return count


@bare_kernel
def find_removed(rows: Rows, bounds: Bounds, items: Indices, purges: Array) -> int:
    """Write a PURGE for each entry of these items, if they have been removed, and return the count."""
    count = 0
    for item in items:
        for posting in line_entries(rows.items[item], rows.postings):
            # A newer entry may stand on older facts as well.
            if posting["ts"] <= bounds.removed[item] or rows.marked[posting["other"]]["size"]:
                count = _purge(purges, count, posting["other"], item)
    return count


@bare_helper
def _purge(purges: Array, count: int, user: int, item: int) -> int:
    if count < len(purges):
        _put(purges[count], user, item, PURGE, np.nan, 0, 0)
    return count + 1


@bare_helper
def _put(fact: np.void, user: int, item: int, kind: int, rating: Any, ts: int, origin: int) -> None:
    fact["user"], fact["item"], fact["kind"] = user, item, kind
    fact["rating"], fact["ts"], fact["origin"] = rating, ts, origin
