"""Finds bursts of look-alike accounts in an item's postings, by a cumulative sum (Page's CUSUM test).

An account is in step with the one before it if both gave the same extreme, they joined at about the same
time, and that extreme was rare for this item. That alone is how any new hit looks, so it is evidence only if
the account also looks made up: its other items are obscure and unrelated to those of the accounts before it,
or its row is as long as theirs while few rows are.

A sign-up form that asks for ten picks makes look-alike accounts too. But those spread over many items, so a
burst counts only if it holds most of the look-alikes that joined during it.
"""

from typing import Any, NamedTuple

import numpy as np

from freshrec_workers.data.arrays import NEVER, Array
from freshrec_workers.data.entries import is_like
from freshrec_workers.data.kernel import bare_helper, bare_kernel
from freshrec_workers.data.ragged import first_at
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.data.strength import Grading
from freshrec_workers.models.ranking.population import (
    COHORTS,
    accounts_in,
    cohort_of,
    popularities,
    share_near,
)

CLEAR, IN_STEP, SCATTERED, SAME_SIZE = range(4)
VERDICT = np.dtype([("verdict", "i2"), ("burst", "i4")])  # `burst` is the number of accounts in it.

# `joined` is the time of an account's first entry, and `target` the item over which its verdict was given.
ACCOUNT = np.dtype([("joined", "i8"), ("target", "i4"), ("band", "i2"), *VERDICT.descr], align=True)

# The evidence that flags a burst, and what each kind of account adds to it, as log-likelihood ratios.
PROOF = 14.0
_STRONG, _WEAK, _ORDINARY, _OUT_OF_STEP = 4.7, 1.5, -1.5, -2.0
_FAKES_OF_ONE_SIZE = 0.9  # The share of fakes that are taken to be as long as the one before.
_COMMON_BAND = 0.35  # A length that this share of accounts have is no evidence.

SHORTEST_ROW = 5  # Fewer entries show nothing of their owner.
_EXTREME_ONE_IN = 8  # The top and the bottom eighth of the scale are its extremes.
_FEW_RATERS, _WELL_KNOWN = 3, 0.05  # Praise is no surprise once so many, plus this share of accounts, rated.
_NEAR_IN_ORDER = 8  # Accounts that are so few apart in the order of joining have joined together.
_PROFILE = 48  # Entries by which an account is judged,
_COMPARED = 6  # and accounts before it with which they are compared.
_FEWEST_UNSHARED, _UNSHARED_ONE_IN = 4, 3  # A scattered row has this many items that those accounts lack.
_LEAST_SKEW = 0.5  # Where real picks are hardly more popular than random ones, obscure picks prove nothing.
_SCANS_PER_STEP = 16  # Accounts that can be scanned in the time that one entry is looked up.


class Evidence(NamedTuple):
    accounts: Array
    population: Array
    met: Array  # For each item, the number of the last profile that held it; in the last place, the count.


@bare_helper
def extreme(rating: float, grading: Grading) -> int:
    """1 for a push: a top rating or an interaction. -1 for a bottom rating or a dislike. Otherwise 0."""
    if np.isnan(rating):
        return 1 if is_like(rating, grading.like_from) else -1
    margin = (grading.high - grading.low) / _EXTREME_ONE_IN
    return 1 if rating >= grading.high - margin else -1 if rating <= grading.low + margin else 0


@bare_kernel
def joined_together(joined: int, other: int, population: np.void) -> bool:
    """Close in time, or else in order, where a few accounts are several cohorts apart in a small store."""
    starts = population["cohort_starts"]
    if abs(joined - other) <= (starts[-1] - starts[0]) // COHORTS:
        return True
    apart = 1 + _NEAR_IN_ORDER * COHORTS // max(accounts_in(population), COHORTS)
    beyond = cohort_of(min(joined, other), population) + apart
    return beyond >= len(starts) or max(joined, other) < starts[beyond]


@bare_helper
def is_little_known(raters: int, cohort: int, population: np.void) -> bool:
    """Whether this many raters were few among the accounts that there were when this cohort joined."""
    return raters <= _FEW_RATERS + _WELL_KNOWN * accounts_in(population) * (cohort + 1) / COHORTS


@bare_helper
def _in_step(one: tuple[int, int, Any], other: tuple[int, int, Any], population: np.void) -> bool:
    return one[0] == other[0] and joined_together(one[1], other[1], population)


@bare_helper
def _is_obscure(popularity: float, population: np.void) -> bool:
    """Whether a popularity is nearer to that of a random pick than to that of a real one."""
    random, real = popularities(population)
    return popularity < (random + real) / 2


@bare_kernel
def _is_scattered(row: Array, items: Array, met: Array, population: np.void) -> bool:
    """Whether much of a row is not shared with the last few, and is about as obscure as a random pick."""
    number = met[-1] = met[-1] + 1
    profile, unshared, counted, popularity = row[:: len(row) // _PROFILE + 1], 0, 0, 0.0
    for entry in profile:
        since, raters = number - met[entry["other"]], items[entry["other"]]["size"]
        met[entry["other"]] = number
        # Somebody must be the first to rate an item, and a burst may hide behind hits that it shares.
        if raters > 1 and since > 1:
            unshared, counted = unshared + (since > _COMPARED), counted + 1
            popularity += np.log(np.float32(raters))
    random, real = popularities(population)
    unrelated = unshared >= max(_FEWEST_UNSHARED, len(profile) // _UNSHARED_ONE_IN)
    return unrelated and real - random > _LEAST_SKEW and _is_obscure(popularity / counted, population)


@bare_kernel
def _has_moved_on(row: np.void, entries: Array, items: Array, since: int, population: np.void) -> bool:
    """Whether an account has made several entries after this time, and on such items as real users pick."""
    stop = row["start"] + row["size"]
    start, popularity = max(first_at(row, entries, since + 1), stop - _PROFILE), 0.0
    for at in range(start, stop):
        popularity += np.log(np.float32(items[entries[at]["other"]]["size"]))
    return stop - start >= SHORTEST_ROW and not _is_obscure(popularity / (stop - start), population)


@bare_kernel
def _confirm(rows: Rows, evidence: Evidence, postings: Array, verdicts: Array) -> int:
    """These postings have enough evidence. Clear those of them who are not to blame, and return the steps."""
    accounts, population = evidence.accounts, evidence.population[0]
    first, last, lowest, highest, members = -(NEVER + 1), NEVER, len(population["bands"]), 0, 0
    for at, posting in enumerate(postings):
        if verdicts[at]["verdict"] > IN_STEP:
            account, members = accounts[posting["other"]], members + 1
            first, last = min(first, account["joined"]), max(last, account["joined"])
            lowest, highest = min(lowest, account["band"]), max(highest, account["band"])
    look_alikes, user = 0, len(accounts)
    while user and look_alikes < 2 * members:  # From the newest, which mostly ends it soonest.
        user -= 1
        look_alikes += (
            first <= accounts[user]["joined"] <= last and lowest <= accounts[user]["band"] <= highest
        )
    size = 0
    for at, posting in enumerate(postings):
        verdict, row, joined = (
            verdicts[at],
            rows.users[posting["other"]],
            accounts[posting["other"]]["joined"],
        )
        if look_alikes >= 2 * members or not joined_together(
            joined, min(max(joined, first), last), population
        ):
            verdict["verdict"] = CLEAR
        size += verdict["verdict"] != CLEAR
        # Rows of one length stay evidence, whatever they hold.
        if verdict["verdict"] in (IN_STEP, SCATTERED):
            moved_on = _has_moved_on(row, rows.entries, rows.items, postings[-1]["ts"], population)
            verdict["verdict"] *= not moved_on
    for verdict in verdicts:
        verdict["burst"] = size
    return (len(accounts) - user) // _SCANS_PER_STEP


@bare_kernel
def judge(
    rows: Rows, evidence: Evidence, postings: Array, earlier: int, grading: Grading, found: Array
) -> int:
    """Give each posting a VERDICT in `found`, given that `earlier` honest ones came first. Return steps."""
    accounts, population, met = evidence.accounts, evidence.population[0], evidence.met
    users, entries, items = rows.users, rows.entries, rows.items
    score, peak, start, peak_at, steps = 0.0, 0.0, 0, 0, len(postings)
    last: tuple[int, int, Any] = (0, 0, 0)  # The extreme, joining time and band of the last account,
    anchor = last  # and of the last one that added evidence.
    met[-1] += _COMPARED
    for at, posting in enumerate(postings):
        user, direction = posting["other"], extreme(posting["rating"], grading)
        weight, verdict = _OUT_OF_STEP, CLEAR
        if direction:
            this = direction, accounts[user]["joined"], np.int64(accounts[user]["band"])
            other = anchor if score > 0 and _in_step(this, anchor, population) else last
            little_known = is_little_known(earlier + start, cohort_of(this[1], population), population)
            if (little_known or direction < 0) and _in_step(this, other, population):
                weight, verdict = _ORDINARY, IN_STEP
                if users[user]["size"] >= SHORTEST_ROW:
                    steps += min(users[user]["size"], _PROFILE)
                    # A large burst makes its own length a common one.
                    share = min(share_near(population, int(this[2])), _COMMON_BAND if peak >= PROOF else 1.0)
                    surprising = direction < 0 or _is_obscure(np.log(max(earlier + start, 1)), population)
                    same_size = min(abs(this[2] - other[2]), abs(this[2] - last[2])) <= 1
                    if _is_scattered(line_entries(users[user], entries), items, met, population):
                        weight, verdict = _STRONG if little_known else _WEAK, SCATTERED
                    elif same_size and share <= _COMMON_BAND and surprising:
                        weight, verdict = min(np.log(_FAKES_OF_ONE_SIZE / share), _WEAK), SAME_SIZE
            last, anchor = this, this if weight > 0 else anchor
        score, found[at]["verdict"] = score + weight, verdict
        if score > peak:
            peak, peak_at = score, at
        if score <= 0 or score < peak - PROOF or at == len(postings) - 1:
            stop = peak_at + 1 if peak >= PROOF else start
            if stop > start:
                steps += _confirm(rows, evidence, postings[start:stop], found[start:stop])
            for unproven in range(stop, at + 1):
                found[unproven]["verdict"] = CLEAR
            for proven in range(start, stop):
                earlier -= found[proven]["verdict"] != CLEAR
            score, peak, start = 0.0, 0.0, at + 1
    return steps
