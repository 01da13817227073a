"""The kernels that merge facts into the rows."""

from typing import Any, NamedTuple

import numpy as np

from freshrec_workers.data.arrays import CHANGE, DELETE, NEVER, REVOKE, SHOWN, Array
from freshrec_workers.data.entries import is_entry, rating_of, type_of
from freshrec_workers.data.impressions import Impressions, add_impression, drop_impressions
from freshrec_workers.data.kernel import bare_helper, bare_kernel, exact_kernel, kernel
from freshrec_workers.data.pairs import add_mark, is_news, is_unchanged, put_mark, settle
from freshrec_workers.data.prefetch import prefetch, prefetch_newest
from freshrec_workers.data.ragged import has_room, insert, locate, make_space, remove, shift
from freshrec_workers.data.rows import Rows, find, marked_at, marks_on

# What became of a fact. An EXPIRED one is past the retention, or older than its item's removal.
UNCHANGED, CHANGED, OVER_LIMIT, EXPIRED = range(4)

PURGE = -1  # A kind of fact that is never stored: it drops what has expired of its pair.

_AHEAD, _NEWEST = 4, 32  # Memory is fetched this many facts ahead, and this many entries of a row.


class Bounds(NamedTuple):
    """Facts count from the `cutoff` on, and after their item's time in `removed`."""

    cutoff: int
    removed: Array
    purged: Array  # Set for each user who loses a fact to them.
    most_per_user: int


@bare_helper
def expired_until(bounds: Bounds, item: int) -> int:
    """The latest time at which a fact about this item is expired."""
    return max(bounds.cutoff, bounds.removed[item] + 1) - 1


@bare_kernel
def merge(
    rows: Rows,
    impressions: Impressions,
    used: Array,
    bounds: Bounds,
    facts: Array,
    outcomes: Array,
    changes: Array,
    first: int,
    count: int,
) -> tuple[int, int]:
    """Merge from `first` until a pool is full; return how far that got, and the count of changes.

    `used` says how full the pools of entries, postings, marks and impressions are.
    """
    users, entries, items, postings, marked, marks = rows
    for index in range(first, len(facts)):
        _look_ahead(rows, facts, index)
        fact = facts[index]
        user, item, kind = fact["user"], fact["item"], fact["kind"]
        row, column, mark_line, until = users[user], items[item], marked[user], expired_until(bounds, item)
        if not (
            has_room(row, entries, used[0:])
            and has_room(column, postings, used[1:])
            and has_room(mark_line, marks, used[2:])
            and (kind != SHOWN or has_room(impressions.users[user], impressions.pool, used[3:]))
        ):
            return index, count
        if kind != PURGE and fact["ts"] <= until:
            outcomes[index] = EXPIRED
            continue
        start, stop = marks_on(mark_line, marks, item)
        if kind == SHOWN:
            revoked = fact["origin"] and _is_revoked(marks[start:stop], fact)
            line = impressions.users[user]
            outcomes[index] = not revoked and add_impression(line, impressions.pool, used[3:], fact)
            continue
        if kind in (PURGE, REVOKE):
            last = until if kind == PURGE else fact["ts"]
            drop_impressions(impressions.users[user], impressions.pool, item, last, fact["origin"])

        at = find(users, entries, items, postings, user, item)
        old, old_ts = (entries[at]["rating"], entries[at]["ts"]) if at >= 0 else (np.float32(np.nan), NEVER)
        oldest = marks[start]["ts"] if start < stop else old_ts
        bounds.purged[user] |= oldest != NEVER and oldest <= until
        unknown = at < 0 and start == stop
        if unknown and row["size"] + mark_line["size"] >= bounds.most_per_user:
            outcomes[index] = OVER_LIMIT
            continue
        if unknown and is_entry(kind) and not fact["origin"]:
            outcomes[index], new, new_ts = CHANGED, rating_of(fact), fact["ts"]
        else:
            outcomes[index], new, new_ts = _merge_marks(mark_line, marks, used[2:], fact, old, old_ts, until)
        if is_unchanged(old, old_ts, new, new_ts):
            continue
        if at >= 0:
            remove(row, entries, at)
            _unpost(column, postings, user, old, old_ts)
            if not np.isnan(old):
                _recount(row, entries)
        if new_ts != NEVER:
            insert(row, entries, used[0:], item, new, new_ts)
            insert(column, postings, used[1:], user, new, new_ts)
            if not np.isnan(new):
                column["rated"] += 1
                column["total"] += new
                _count(row, new)
        change = changes[count]
        change["user"], change["item"] = user, item
        change["old"], change["new"], change["old_ts"], change["ts"] = old, new, old_ts, new_ts
        count += 1
    return len(facts), count


@bare_kernel
def _merge_marks(
    line: np.void, marks: Array, used: Array, fact: np.void, old: Any, old_ts: int, until: int
) -> tuple[int, np.float32, int]:
    """Merge a fact into a pair that needs marks. Return the outcome, and the entry's rating and time."""
    make_space(line, marks, used, 2)
    start, stop = marks_on(line, marks, fact["item"])
    if start == stop and old_ts != NEVER:
        shift(line, marks, start, 1)
        put_mark(marks[start], fact["item"], type_of(old), old, old_ts, 0)
        stop += 1
    while start < stop and marks[start]["ts"] <= until:
        shift(line, marks, start + 1, -1)
        stop -= 1
    news = fact["kind"] != PURGE and is_news(marks[start:stop], fact)
    if news:
        stop = add_mark(line, marks, start, stop, fact)
    rating, ts = settle(marks[start:stop])
    if stop - start == 1 and ts != NEVER and not marks[start]["origin"]:
        shift(line, marks, stop, -1)  # The entry says it all.
    return CHANGED if news else UNCHANGED, rating, ts


@bare_helper
def _is_revoked(own: Array, fact: np.void) -> bool:
    revoked = False
    for mark in own:
        revoked |= mark["kind"] == REVOKE and mark["origin"] == fact["origin"] and mark["ts"] >= fact["ts"]
    return revoked


@bare_helper
def _look_ahead(rows: Rows, facts: Array, index: int) -> None:
    """Fetch the lines of a later fact, and the newest entries of one whose lines have come by now."""
    far, near = facts[min(index + 2 * _AHEAD, len(facts) - 1)], facts[min(index + _AHEAD, len(facts) - 1)]
    prefetch(rows.users, far["user"])
    prefetch(rows.marked, far["user"])
    prefetch(rows.items, far["item"])
    prefetch_newest(rows.users[near["user"]], rows.entries, _NEWEST)
    prefetch_newest(rows.items[near["item"]], rows.postings, 1)


@bare_kernel
def _unpost(column: np.void, postings: Array, user: int, rating: Any, ts: int) -> None:
    remove(column, postings, locate(column, postings, user, ts))
    if not np.isnan(rating):
        column["rated"] -= 1
        column["total"] -= rating


@exact_kernel
def _count(row: np.void, rating: Any) -> None:
    """Welford's update, which leaves the spread of equal ratings at exactly zero."""
    before = row["total"] / row["rated"] if row["rated"] else rating
    row["rated"] += 1
    row["total"] += rating
    row["spread"] += (rating - before) * (rating - row["total"] / row["rated"])


@exact_kernel
def _recount(row: np.void, entries: Array) -> None:
    """Sum a row anew. Subtracting would leave a trace of the rating that went."""
    rated, total, spread = 0, 0.0, 0.0
    for at in range(row["start"], row["start"] + row["size"]):
        if not np.isnan(entries[at]["rating"]):
            rated += 1
            total += entries[at]["rating"]
    for at in range(row["start"], row["start"] + row["size"]):
        if not np.isnan(entries[at]["rating"]):
            spread += (entries[at]["rating"] - total / rated) ** 2
    row["rated"], row["total"], row["spread"] = rated, total, spread


@kernel
def clear(rows: Rows, impressions: Impressions, cleared: Array) -> Array:
    """Empty these users' rows, marks and impressions, and return the changes."""
    size = 0
    for user in cleared:
        size += rows.users[user]["size"]
    changes, count = np.empty(size, CHANGE), 0
    for user in cleared:
        row = rows.users[user]
        for entry in rows.entries[row["start"] : row["start"] + row["size"]]:
            _unpost(rows.items[entry["other"]], rows.postings, user, entry["rating"], entry["ts"])
            change, count = changes[count], count + 1
            change["user"], change["item"], change["old"] = user, entry["other"], entry["rating"]
            change["old_ts"], change["new"], change["ts"] = entry["ts"], np.nan, NEVER
        row["size"] = rows.marked[user]["size"] = impressions.users[user]["size"] = 0
        _recount(row, rows.entries)
    return changes


@kernel
def upcoming(rows: Rows, bounds: Bounds, facts: Array) -> Array:
    """Those of the facts that are about to add an entry, each pair once."""
    users, entries, items, postings, marked, marks = rows
    chosen, count = np.empty_like(facts), 0
    pairs = np.full(2 * len(facts) + 1, -1, np.int64)  # An open-addressed set.
    for index, fact in enumerate(facts):
        _look_ahead(rows, facts, index)
        user, item, ts = fact["user"], fact["item"], fact["ts"]
        if not is_entry(fact["kind"]) or find(users, entries, items, postings, user, item) >= 0:
            continue
        pair = user * 2**31 + item
        slot = (user * 2654435761 + item * 40503) % len(pairs)
        while pairs[slot] != -1 and pairs[slot] != pair:
            slot = (slot + 1) % len(pairs)
        deleted_at = marked_at(marked[user], marks, item, DELETE)
        if pairs[slot] == -1 and ts >= deleted_at and ts > expired_until(bounds, item):
            pairs[slot], chosen[count] = pair, fact
            count += 1
    return chosen[:count]
