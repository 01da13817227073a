"""The rules for the facts about one user and one item. The result does not depend on their order of arrival.

A pair with a single fact, the user's own rating or interaction, is an entry and nothing more. Any other pair
keeps its facts as marks, oldest first, and its entry is computed from them. A fact that came with a visitor
has that merge's number as its `origin`. It can be revoked, so it hides the facts that it outdates but never
deletes those of another origin.
"""

from typing import Any

import numpy as np

from freshrec_workers.data.arrays import DELETE, DISLIKE, DISMISS, NEVER, RATE, REVOKE, VIEW, Array
from freshrec_workers.data.entries import MOST_REPEATS, interactions, is_entry, same, strongest
from freshrec_workers.data.kernel import bare_helper, bare_kernel
from freshrec_workers.data.ragged import shift


@bare_helper
def put_mark(mark: np.void, item: int, kind: int, rating: float, ts: int, origin: int) -> None:
    mark["other"], mark["kind"], mark["ts"], mark["origin"] = item, kind, ts, origin
    mark["rating"] = rating if kind == RATE else np.nan


@bare_kernel
def is_news(own: Array, fact: np.void) -> bool:
    """Whether a fact is neither a copy of one of a pair's marks nor outdated by them."""
    kind, ts, origin = fact["kind"], fact["ts"], fact["origin"]
    newer_of_user = newer_of_origin = 0
    copy = False
    for mark in own:
        if mark["ts"] < ts:
            continue
        of_origin = mark["origin"] == origin
        if of_origin and mark["kind"] == REVOKE:
            return False
        if mark["ts"] > ts:
            if mark["kind"] == DELETE and kind != REVOKE and (of_origin or not mark["origin"]):
                return False
            newer_of_user += mark["kind"] == kind and not mark["origin"]
            newer_of_origin += mark["kind"] == kind and of_origin
        elif of_origin and mark["kind"] == kind and (kind != RATE or mark["rating"] == fact["rating"]):
            copy = True
        elif kind == DELETE or mark["kind"] == DELETE or kind == mark["kind"] == RATE:
            copy = False  # Of two that contradict each other at one time, the later to arrive wins.
    return not copy and max(newer_of_user, newer_of_origin) < _kept(kind)


@bare_kernel
def add_mark(line: np.void, marks: Array, start: int, stop: int, fact: np.void) -> int:
    """Put a fact among a pair's marks, delete those that it outdates, and return where they now stop."""
    kind, origin, place = fact["kind"], fact["origin"], stop
    while place > start and marks[place - 1]["ts"] > fact["ts"]:
        place -= 1
    shift(line, marks, place, 1)
    put_mark(marks[place], fact["item"], kind, fact["rating"], fact["ts"], origin)
    stop, newer = stop + 1, 0
    for at in range(stop - 1, start - 1, -1):
        mark = marks[at]
        # A revoke also reaches impressions, which a delete does not, so it outlasts one.
        deleted = kind == REVOKE or (kind == DELETE and mark["kind"] != REVOKE)
        outdated = deleted or (mark["kind"] == kind and newer >= _kept(kind))
        if at < place and outdated and (mark["origin"] == origin or not origin):
            shift(line, marks, at + 1, -1)
            stop -= 1
        else:
            newer += mark["kind"] == kind and mark["origin"] == origin
    return stop


@bare_kernel
def settle(own: Array) -> tuple[np.float32, int]:
    """Note which of a pair's marks are in force. Return its entry's rating and time, which may be NEVER."""
    rating, ts, disliked_at, wanted_at = np.float32(np.nan), NEVER, NEVER, NEVER
    types = repeats = 0
    deleted = False
    for at in range(len(own) - 1, -1, -1):
        mark, kind = own[at], own[at]["kind"]
        mark["in_force"] = not (deleted or _is_repeated(own, at))
        deleted |= kind == DELETE
        if not (mark["in_force"] and is_entry(kind)):
            continue
        if kind == DISLIKE:
            disliked_at = max(disliked_at, mark["ts"])
            continue
        ts = max(ts, mark["ts"])
        if kind == RATE:
            mark["in_force"] = np.isnan(rating)
            rating = mark["rating"] if mark["in_force"] else rating
        else:
            types, repeats = types | 1 << kind, repeats + 1
            wanted_at = wanted_at if kind == VIEW else max(wanted_at, mark["ts"])
    if not np.isnan(rating):
        return rating, ts
    if disliked_at != NEVER and disliked_at >= wanted_at:  # A later view does not take a dislike back.
        return interactions(DISLIKE, 1, types), max(ts, disliked_at)
    return interactions(strongest(types), repeats, types) if repeats else rating, ts


@bare_helper
def is_unchanged(old: Any, old_ts: int, new: Any, new_ts: int) -> bool:
    return old_ts == new_ts and (new_ts == NEVER or same(old, new))


@bare_helper
def _kept(kind: int) -> int:
    """How many facts of a kind a pair keeps."""
    return 1 if kind in (RATE, DISLIKE, DISMISS, DELETE, REVOKE) else MOST_REPEATS


@bare_helper
def _is_repeated(own: Array, at: int) -> bool:
    """Whether the same fact also came from another origin."""
    later = at + 1
    while later < len(own) and own[later]["ts"] == own[at]["ts"] and own[later]["kind"] != own[at]["kind"]:
        later += 1
    return later < len(own) and own[later]["ts"] == own[at]["ts"]
