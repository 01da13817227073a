"""Finds bursts of look-alike accounts in an item's postings, by Page's cumulative sum.

An account is in step with the one before it if both gave the same extreme, they joined at about the same
time, and that extreme was rare for this item. That alone is how any new hit looks, so it is evidence only if
the account also looks made: its other items are obscure and unrelated to those of the accounts before it,
or its row is as long as theirs while few rows are. A proven burst takes all who are in step within it.
"""

from typing import Any, NamedTuple

import numpy as np

from freshrec_workers.data.arrays import Array
from freshrec_workers.data.kernel import bare_helper, bare_kernel, inline_kernel, kernel
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.data.strength import Grading
from freshrec_workers.models.ranking.census import COHORTS, accounts_in, cohort_of, share_near

CLEAR, IN_STEP, SCATTERED, SAME_SIZE = range(4)

# `target` is the item over which the `verdict` was given.
ACCOUNT = np.dtype([("joined", "i8"), ("target", "i4"), ("band", "i2"), ("verdict", "i2")])

PROOF = 14.0  # The evidence that convicts a burst, and what each kind of account adds to it.
_STRONG, _WEAK, _ORDINARY, _OUT_OF_STEP = 4.7, 1.5, -1.5, -2.0
SHORTEST_ROW = 5  # A shorter one shows nothing of its owner.
_COMMON_BAND = 0.35
_WELL_KNOWN = 0.05  # Praise for an item that this share of accounts has rated is no surprise.
_PROFILE = 48  # Entries by which an account is judged,
_COMPARED = 6  # and accounts before it with which they are compared.


class Evidence(NamedTuple):
    accounts: Array
    census: Array
    met: Array  # For each item, the number of the last profile that held it; in the last place, the count.


@inline_kernel
def extreme(rating: float, grading: Grading) -> int:
    """1 for the top eighth of the scale or no rating, -1 for the bottom eighth, else 0."""
    margin = (grading.high - grading.low) / 8
    return 1 if not rating < grading.high - margin else -1 if rating <= grading.low + margin else 0


@bare_helper
def joined_together(joined: int, other: int, census: np.void) -> bool:
    """Close in time, or else in order, where a few accounts are several cohorts apart in a small store."""
    starts, apart = census["cohort_starts"], 1 + 8 * COHORTS // max(accounts_in(census), COHORTS)
    if abs(joined - other) <= (starts[-1] - starts[0]) // COHORTS:
        return True
    return abs(cohort_of(joined, census) - cohort_of(other, census)) <= apart


@inline_kernel
def is_little_known(raters: int, cohort: int, census: np.void) -> bool:
    """Whether so many raters were few among the accounts that there were when this cohort joined."""
    return raters <= 3 + _WELL_KNOWN * accounts_in(census) * (cohort + 1) / COHORTS


@inline_kernel
def _in_step(one: tuple[int, int, Any], other: tuple[int, int, Any], census: np.void) -> bool:
    return one[0] == other[0] and joined_together(one[1], other[1], census)


@bare_kernel
def _is_scattered(row: Array, items: Array, met: Array, census: np.void) -> bool:
    """Whether much of a row is not shared with the last few, and is about as obscure as a blind pick."""
    by_item, by_entry = census["by_item"] / census["items"], census["by_entry"] / census["entries"]
    number = met[-1] = met[-1] + 1
    profile, unshared, counted, fame = row[:: len(row) // _PROFILE + 1], 0, 0, 0.0
    for entry in profile:
        since, raters = number - met[entry["other"]], items[entry["other"]]["size"]
        met[entry["other"]] = number
        # Somebody must be the first to rate an item, and a burst may hide behind hits that it shares.
        if raters > 1 and since > 1:
            unshared, counted, fame = (
                unshared + (since > _COMPARED),
                counted + 1,
                fame + np.log(np.float32(raters)),
            )
    line = (by_item + by_entry) / 2
    return by_entry - by_item > 0.5 and unshared >= max(4, len(profile) // 3) and fame < line * counted


@kernel
def judge(
    rows: Rows, evidence: Evidence, postings: Array, earlier: int, grading: Grading
) -> tuple[Array, int]:
    """A verdict for each posting, given that `earlier` honest ones came before, and the steps taken."""
    accounts, census, met = evidence.accounts, evidence.census[0], evidence.met
    users, entries, items = rows.users, rows.entries, rows.items
    verdicts, steps = np.zeros(len(postings), np.int8), len(postings)
    score, peak, start, peak_at = 0.0, 0.0, 0, 0
    last: tuple[int, int, Any] = (0, 0, 0)  # The extreme, joining time and band of the last account,
    anchor = last  # and of the last suspect.
    met[-1] += _COMPARED
    for at, posting in enumerate(postings):
        user, direction, weight = posting["other"], extreme(posting["rating"], grading), _OUT_OF_STEP
        if direction:
            this = direction, accounts[user]["joined"], np.int64(accounts[user]["band"])
            other = anchor if score > 0 and _in_step(this, anchor, census) else last
            obscure = is_little_known(earlier + start, cohort_of(this[1], census), census)
            if (obscure or direction < 0) and _in_step(this, other, census):
                weight, verdicts[at] = _ORDINARY, IN_STEP
                if users[user]["size"] >= SHORTEST_ROW:
                    steps += min(users[user]["size"], _PROFILE)
                    share = share_near(census, other[2])
                    if _is_scattered(line_entries(users[user], entries), items, met, census):
                        weight, verdicts[at] = _STRONG if obscure else _WEAK, SCATTERED
                    elif abs(this[2] - other[2]) <= 1 and (share <= _COMMON_BAND or peak >= PROOF):
                        # A large burst makes its own length a common one.
                        weight, verdicts[at] = min(np.log(0.9 / min(share, _COMMON_BAND)), _WEAK), SAME_SIZE
            last, anchor = this, this if weight > 0 else anchor
        score += weight
        if score > peak:
            peak, peak_at = score, at
        if score <= 0 or score < peak - PROOF or at == len(postings) - 1:
            for unproven in range(peak_at + 1 if peak >= PROOF else start, at + 1):
                verdicts[unproven] = CLEAR
            if peak >= PROOF:
                earlier -= peak_at + 1 - start
            score, peak, start = 0.0, 0.0, at + 1
    return verdicts, steps
