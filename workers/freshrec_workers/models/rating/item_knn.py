"""Item-item prediction, over the other items j of the user's row that are most like i.

    r    = b_ui + sum s_ij e_uj / sum |s_ij|,  with the residual e_uj = r_uj - b_uj
    s_ij = n / (n + shrinkage) * sum e_vi e_vj / sqrt(sum e_vi^2 sum e_vj^2),  over their n common raters v

Nothing is kept between calls, so a new item has neighbours as soon as it has raters. The rows of the
item's raters are read newest first, until the budget is spent.
"""

from typing import NamedTuple

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.rows import Rows
from freshrec_workers.models.rating.baseline import Damping, damped, item_bias, user_bias
from freshrec_workers.models.rating.frame import Frame, Scratch, clip
from freshrec_workers.models.rating.knn import Choice, choice_of, is_skewed, qualifies, unsupported
from freshrec_workers.models.rating.overlap import STEPS_PER_ROW, mark
from freshrec_workers.models.rating.top import FAINTEST, keep_top, number_of, to_key

# For a place in the user's row: sums over the raters that it has in common with the item in hand.
_PAIR = np.dtype([("product", "f8"), ("mine", "f8"), ("theirs", "f8"), ("raters", "f8")])
# A rater's residual on an item of the user's row.
_SHARED = np.dtype([("residual", "f8"), ("place", "u8")])
# A rater's bias and span of _SHARED, which serve all of a user's predictions in one call.
_RATER = np.dtype([("bias", "f8"), ("start", "i4"), ("stop", "i4"), ("round", "i8")])


class _Space(NamedTuple):
    places: Array
    pairs: Array
    keys: Array
    raters: Array
    shared: Array
    cursor: (
        Array  # The round, before which what is known of raters is void, and how much of `shared` is used.
    )


class ItemKnn:
    def __init__(self, data: Data, settings: EngineSettings, scratch: Scratch, damping: Damping) -> None:
        self._data, self._scratch = data, scratch
        self._rule = choice_of(settings), settings.knn_shrinkage, damping
        self._pairs = data.items.column("pair", _PAIR)
        self._keys = data.items.column("pair_keys", np.int64, 2)
        self._raters = data.users.column("rater", _RATER)
        self._shared = np.zeros(1 << 18, _SHARED)
        self._cursor = np.zeros(2, np.int64)

    def votes(self, users: Indices, items: Indices, baselines: Array, frame: Frame) -> Array:
        if len(self._shared) <= len(self._pairs.values):
            self._shared = np.zeros(2 * len(self._pairs.values), _SHARED)
        columns = (
            self._scratch.space.places,
            self._pairs.values,
            self._keys.values.ravel(),
            self._raters.values,
        )
        space, votes = _Space(*columns, self._shared, self._cursor), unsupported(baselines)
        _vote(self._data.rows, users, items, *self._rule, frame, space, votes)
        return votes


@bare_kernel
def _vote(
    rows: Rows,
    users: Indices,
    items: Indices,
    choice: Choice,
    shrinkage: float,
    damping: Damping,
    frame: Frame,
    space: _Space,
    votes: Array,
) -> None:
    stop = 0
    while stop < len(users):
        start, user = stop, users[stop]
        while stop < len(users) and users[stop] == user:
            stop += 1
        if user < 0 or not rows.users[user]["rated"]:
            continue
        me = rows.users[user]
        own = rows.entries[me["start"] : me["start"] + me["size"]]
        level = frame.mean + user_bias(me, rows.entries, rows.items, damping, frame)
        mark(own, space.places, True)
        space.cursor[0], space.cursor[1] = space.cursor[0] + 1, 0
        for n in range(start, stop):
            if items[n] < 0:
                continue
            vote = votes[n]
            touched, vote["steps"] = _sum_pairs(rows, items[n], choice.budget, damping, frame, space)
            count = _correlate(own, items[n], touched, choice, shrinkage, frame, space)
            total = 0.0
            for key in space.keys[: keep_top(space.keys, count, choice.size)]:
                entry, value = own[number_of(key)], space.pairs[number_of(key)]["product"]
                total += value * (
                    entry["rating"] - level - item_bias(rows.items[entry["other"]], damping, frame)
                )
                vote["support"] += abs(value)
            if count:
                baseline = level + item_bias(rows.items[items[n]], damping, frame)
                vote["value"] = clip(
                    baseline + total / (vote["support"] + choice.damping), frame.low, frame.high
                )
            for key in space.keys[:count]:
                space.pairs[number_of(key)]["product"] = 0.0
        mark(own, space.places, False)


@bare_kernel
def _sum_pairs(
    rows: Rows, item: int, budget: int, damping: Damping, frame: Frame, space: _Space
) -> tuple[int, int]:
    """Fill `pairs`, and list in `keys` the places that were touched. Return their count, and the steps."""
    line, pairs, shared, keys = rows.items[item], space.pairs, space.shared, space.keys
    level, touched, spent = frame.mean + item_bias(line, damping, frame), 0, 0
    for at in range(line["start"] + line["size"] - 1, line["start"] - 1, -1):
        spent += STEPS_PER_ROW
        if spent > budget:
            break
        posting = rows.postings[at]
        them, rater = rows.users[posting["other"]], space.raters[posting["other"]]
        if np.isnan(posting["rating"]) or spent + them["size"] > budget or is_skewed(them, frame):
            continue
        spent += them["size"]
        if rater["round"] != space.cursor[0]:
            _read_rater(rows, them, rater, damping, frame, space)
        bias = rater["bias"]
        mine = posting["rating"] - level - bias
        for entry in shared[rater["start"] : rater["stop"]]:
            pair, theirs = pairs[entry["place"]], entry["residual"] - bias
            keys[np.uint64(touched)] = entry["place"]
            touched += pair["raters"] == 0
            pair["product"] += mine * theirs
            pair["mine"] += mine * mine
            pair["theirs"] += theirs * theirs
            pair["raters"] += 1
    return touched, spent


@bare_kernel
def _read_rater(
    rows: Rows, them: np.void, rater: np.void, damping: Damping, frame: Frame, space: _Space
) -> None:
    """In one pass over a row, find its user's bias and what it shares with the marked row."""
    entries, lines, places, shared, cursor = (
        rows.entries,
        rows.items,
        space.places,
        space.shared,
        space.cursor,
    )
    if cursor[1] + them["size"] >= len(shared):
        cursor[0], cursor[1] = cursor[0] + 1, 0
    used, total = cursor[1], 0.0
    for at in range(np.uint64(them["start"]), np.uint64(them["start"] + them["size"])):
        item, rating = np.uint32(entries[at]["other"]), entries[at]["rating"]
        if not np.isnan(rating):
            residual = rating - frame.mean - item_bias(lines[item], damping, frame)
            total += residual
            entry = shared[np.uint64(used)]
            entry["residual"], entry["place"] = residual, places[item] - 1
            used += places[item] != 0
    rater["bias"] = damped(total, them["rated"], damping.user, frame)
    rater["round"], rater["start"], rater["stop"] = cursor[0], cursor[1], used
    cursor[1] = used


@bare_kernel
def _correlate(
    own: Array, item: int, touched: int, choice: Choice, shrinkage: float, frame: Frame, space: _Space
) -> int:
    """Clear the touched pairs. For each that qualifies, leave a key, and s_ij in `product`. Count those."""
    count, noise = 0, (FAINTEST * frame.width) ** 2
    for at in range(touched):
        place = space.keys[at]
        pair, entry = space.pairs[place], own[place]
        value = pair["product"] / np.sqrt(pair["mine"] * pair["theirs"])
        value *= pair["raters"] / (pair["raters"] + shrinkage)
        usable = (min(pair["mine"], pair["theirs"]) > noise) & (entry["other"] != item)
        usable &= qualifies(value, choice) & (not np.isnan(entry["rating"]))
        value = value if usable else 0.0
        pair["product"], pair["mine"], pair["theirs"], pair["raters"] = value, 0.0, 0.0, 0.0
        space.keys[count] = to_key(abs(value), place)
        count += usable
    return count
