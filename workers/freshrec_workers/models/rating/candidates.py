"""Finds neighbours for a user who has too many co-raters to visit.

Candidates come from the previous neighbours, a partial walk and the sketch. Each is rescored exactly, so
a neighbour can be missed, but no weight is ever wrong.
"""

import numpy as np

from freshrec_workers.data.arrays import Array
from freshrec_workers.data.kernel import bare_kernel, kernel
from freshrec_workers.data.prefetch import prefetch, prefetch_entries
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.models.rating.frame import Space
from freshrec_workers.models.rating.overlap import (
    STEPS_PER_ROW,
    STEPS_PER_USER,
    clear,
    compare,
    mark,
    walk,
    weigh,
)
from freshrec_workers.models.rating.similarities.registry import Similarity
from freshrec_workers.models.rating.sketches.sketch import View, bucket_mates, estimate
from freshrec_workers.models.rating.top import FAINTEST, number_of, sort_top, to_key

# Shares of the budget. What the previous neighbours leave goes to the new candidates.
_WALK_SHARE, _SKETCH_SHARE, _PREVIOUS_SHARE, _RESCORING_SHARE = 0.4, 0.1, 0.4, 0.6
_STEPS_PER_ESTIMATE = 32
_STEPS_PER_ITEM = 64  # A partial walk reads at most one of the user's items for this many steps.
_FROM_WALK, _FROM_SKETCH = 3, 1  # Candidates for each place in the neighbourhood.
_ROWS_AHEAD, _HEAD = 3, 32  # Past its head, the processor foresees the rest of a row by itself.


@kernel
def rescore_candidates(
    rows: Rows, similarity: Similarity, user: int, previous: Array, budget: int, sketch: View, space: Space
) -> int:
    """Write a key for each candidate with a positive weight into `space.keys`, and count them."""
    me, size = rows.users[user], len(previous)
    own = line_entries(me, rows.entries)
    walked = _from_walk(rows, similarity, user, own, int(_WALK_SHARE * budget), _FROM_WALK * size, space)
    sketched = _from_sketch(sketch, user, int(_SKETCH_SHARE * budget), _FROM_SKETCH * size, space)
    # The two sources take turns, each with its best first.
    fresh, count = np.empty(len(walked) + len(sketched), np.int32), 0
    for at in range(max(len(walked), _FROM_WALK * len(sketched))):
        if at < len(walked):
            fresh[count] = walked[at]
            count += 1
        if at % _FROM_WALK == 0 and at // _FROM_WALK < len(sketched):
            fresh[count] = sketched[at // _FROM_WALK]
            count += 1

    mark(own, space.places, True)
    space.overlaps[user]["met"] = 1
    count, spent = _rescore(rows, similarity, me, own, previous, int(_PREVIOUS_SHARE * budget), 0, space)
    count, _ = _rescore(
        rows, similarity, me, own, fresh, int(_RESCORING_SHARE * budget) - spent, count, space
    )
    mark(own, space.places, False)
    clear(space.overlaps[user])
    for candidates in (previous, fresh):
        for other in candidates:
            clear(space.overlaps[max(other, 0)])
    return count


@kernel
def _from_walk(
    rows: Rows, similarity: Similarity, user: int, own: Array, steps: int, wanted: int, space: Space
) -> Array:
    """The best by a walk over the newest items: all raters of rare ones, and the newest of the rest."""
    newest = own[max(len(own) - steps // _STEPS_PER_ITEM - 1, 0) :]
    sizes = np.empty(len(newest), np.int32)
    for at in range(len(newest)):
        sizes[at] = rows.items[newest[at]["other"]]["size"]
    user_count = len(space.keys)
    entries = max(steps // (1 + STEPS_PER_USER), steps - STEPS_PER_USER * user_count)
    met_count = walk(rows, similarity, user, newest, _depth(sizes, entries), space)
    return _best(space.keys, weigh(rows, similarity, user, met_count, space), wanted)


@bare_kernel
def _depth(sizes: Array, entries: int) -> int:
    """The most postings to take from each item, so that all of them come to at most `entries`."""
    low, high = 0, entries
    while low < high:
        depth, total = (low + high + 1) // 2, 0
        for at in range(len(sizes)):
            total += min(sizes[at], depth)
        low, high = (depth, high) if total <= entries else (low, depth - 1)
    return low


@kernel
def _from_sketch(sketch: View, user: int, steps: int, wanted: int, space: Space) -> Array:
    count = 0
    mates = space.met[: bucket_mates(sketch, user, steps // _STEPS_PER_ESTIMATE, space.overlaps, space.met)]
    for other in mates:
        prefetch(sketch.prints, other)
    for other in mates:
        value = estimate(sketch, user, other)
        space.keys[count] = to_key(value, other)
        count += value > 0 and other != user
    return _best(space.keys, count, wanted)


@kernel
def _best(keys: Array, count: int, wanted: int) -> Array:
    users = np.empty(sort_top(keys, count, wanted), np.int32)
    for at in range(len(users)):
        users[at] = number_of(keys[at])
    return users


@bare_kernel
def _rescore(
    rows: Rows,
    similarity: Similarity,
    me: np.void,
    own: Array,
    candidates: Array,
    steps: int,
    count: int,
    space: Space,
) -> tuple[int, int]:
    """Add keys for those not met yet, as far as the steps go. Return the count, and the steps spent."""
    spent = 0
    for other in candidates:
        prefetch(rows.users, other)
    for at, other in enumerate(candidates):
        coming = rows.users[max(candidates[min(at + _ROWS_AHEAD, len(candidates) - 1)], 0)]
        prefetch_entries(rows.entries, coming["start"], coming["start"] + min(coming["size"], _HEAD))
        if other < 0 or space.overlaps[other]["met"]:
            continue
        them = rows.users[other]
        if spent + STEPS_PER_ROW + them["size"] <= steps:
            spent += STEPS_PER_ROW + them["size"]
            space.overlaps[other]["met"] = 1
            value = compare(similarity, me, them, rows.entries, own, space.places)
            space.keys[count] = to_key(value, other)
            count += value >= FAINTEST
    return count, spent
