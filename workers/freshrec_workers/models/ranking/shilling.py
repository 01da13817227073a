"""Detects shilling attacks: keeps a verdict on each account, by examining items whose raters are in step."""

import heapq

import numpy as np

from freshrec_workers.data.arrays import NEVER, Array
from freshrec_workers.data.budget import Budget
from freshrec_workers.data.data import Data
from freshrec_workers.data.kernel import bare_helper, bare_kernel, kernel
from freshrec_workers.data.ragged import first_at
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.data.strength import Grading, grading_of
from freshrec_workers.models.ranking.bursts import (
    ACCOUNT,
    CLEAR,
    SHORTEST_ROW,
    VERDICT,
    Evidence,
    extreme,
    is_little_known,
    joined_together,
    judge,
)
from freshrec_workers.models.ranking.population import (
    BANDS_PER_DOUBLING,
    COHORTS,
    POPULATION,
    cohort_starts,
    move_band,
    resize_item,
)

# For each item: when its last extreme rater `joined`, and a `streak` that rises with each who is in step.
# Its postings from `since` on are `due` to be examined. `flagged` counts the suspects whose target it is.
_WATCH = np.dtype(
    [("joined", "i8"), ("since", "i8"), ("size", "i4"), ("flagged", "i4"), ("streak", "i4"), ("due", "i4")]
)

_STREAK = 3  # Raters in step who make an item worth examining.
_LOOK_BACK = 32  # Postings before the new ones that are examined with them.
_YOUNG_ROW = 64  # A profile may follow its push, so its items are examined again as a row grows to this,
_GROWN_BAND = int(BANDS_PER_DOUBLING * np.log2(_YOUNG_ROW))
_REVISIT_BANDS = 4  # each time that it has grown by this many bands.

# A burst makes its target look known, until it is flagged. So the target's raters are divided by this much,
# when it gets a new one, and when the row of an earlier one grows.
_SLACK_AT_PUSH, _SLACK_LATER = 2, 16

# The budget is in steps, each about one look-up: what an event earns, the most that is saved up, what a spell
# of idle time gives, and what the call of a kernel costs.
_EARNED, _MOST_SAVED, _IDLE_STEPS, _CALL = 30, 200_000, 50_000, 1000


class ShillingDetector:
    """Its methods return each user whose verdict has changed."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self.accounts = data.users.column("account", ACCOUNT)
        self._watches = data.items.column("watch", _WATCH)
        self._met = data.items.column("met in profile", np.int64)
        self.population = np.zeros(1, POPULATION)
        self._due: list[tuple[int, int]] = []  # A heap, with the least known item first.
        self._budget = Budget(most=_MOST_SAVED, balance=_MOST_SAVED, most_debt=_MOST_SAVED)
        self._sorted_users = 0

    def learn(self, changes: Array) -> list[int]:
        rows, grading = self._data.rows, grading_of(self._data.scale)
        found = np.empty((2, len(changes) + _YOUNG_ROW), np.int32)
        due, cleared = _watch(rows, self._evidence(), self._watches.values, changes, grading, found)
        due_items, watches = found[0, :due].tolist(), self._watches.values
        if abs(self._accounts() - self._sorted_users) > self._sorted_users // COHORTS:
            self._sort_cohorts()
            # What looked odd in a smaller store may be usual now.
            again = np.flatnonzero(watches["flagged"][: len(self._data.items)])
            due_items += again[watches["due"][again] == 0].tolist()
            watches["since"][again], watches["due"][again] = NEVER, True
        for item in due_items:
            heapq.heappush(self._due, (watches["size"].item(item) - watches["flagged"].item(item), item))
        self._budget.earn(_EARNED * len(changes))
        return found[1, :cleared].tolist() + self._work()

    @property
    def busy(self) -> bool:
        return bool(self._due)

    def catch_up(self) -> list[int]:
        """Do some of what was put off."""
        self._budget.refill(_IDLE_STEPS)
        return self._work()

    def derive(self) -> None:
        rows, users, items = self._data.rows, len(self._data.users), len(self._data.items)
        self.accounts.values[:users] = self._watches.values[:items] = self.population[:] = 0
        self._due.clear()
        _count_all(rows, self._evidence(), self._watches.values[:items])
        self._sort_cohorts()
        for item in np.flatnonzero(rows.items["size"][:items] > _STREAK).tolist():
            self._examine(item, NEVER)
        self._budget.refill(_MOST_SAVED)

    def _accounts(self) -> int:
        return -self.population["bands"].item(0)

    def _sort_cohorts(self) -> None:
        accounts = self.accounts.values[: len(self._data.users)]
        self._sorted_users = self._accounts()
        if self._sorted_users:
            self.population["cohort_starts"] = cohort_starts(accounts["joined"][accounts["band"] > 0])

    def _work(self) -> list[int]:
        changed = []
        while self._due and self._budget.balance > 0:
            _, item = heapq.heappop(self._due)
            watch = self._watches.values[item]
            watch["due"] = False
            changed += self._examine(item, int(watch["since"]))
        return changed

    def _examine(self, item: int, since: int) -> list[int]:
        rows, grading = self._data.rows, grading_of(self._data.scale)
        changed, steps = _examine(rows, self._evidence(), self._watches.values, item, since, grading)
        if not len(changed):  # Keeping up with a burst is worth any time.
            self._budget.spend(steps + _CALL)
        return changed.tolist()

    def _evidence(self) -> Evidence:
        return Evidence(self.accounts.values[: len(self._data.users)], self.population, self._met.values)


@bare_helper
def _recount_user(row: np.void, entries: Array, account: np.void, population: np.void) -> None:
    account["band"] = move_band(population, account["band"], row["size"])
    if row["size"]:
        account["joined"] = entries[row["start"]]["ts"]


@bare_helper
def _recount_item(column: np.void, watch: np.void, population: np.void) -> None:
    resize_item(population, watch["size"], column["size"])
    watch["size"] = column["size"]


@bare_helper
def _set_verdict(account: np.void, watches: Array, verdict: int, item: int) -> None:
    watches[account["target"]]["flagged"] -= account["verdict"] != CLEAR
    account["verdict"], account["target"] = verdict, item
    watches[item]["flagged"] += verdict != CLEAR


@bare_helper
def _is_worth_examining(watch: np.void, direction: int, slack: int, population: np.void) -> bool:
    raters = (watch["size"] - watch["flagged"]) // slack
    rare = direction < 0 or (direction > 0 and is_little_known(raters, COHORTS - 1, population))
    return rare and watch["streak"] >= _STREAK


@bare_helper
def _make_due(watches: Array, item: int, since: int, found: Array, count: int) -> int:
    watch = watches[item]
    if not watch["due"] and count < found.shape[1]:
        watch["due"], watch["since"], found[0, count] = True, since, item
        count += 1
    watch["since"] = min(watch["since"], since)
    return count


@bare_kernel
def _count_all(rows: Rows, evidence: Evidence, watches: Array) -> None:
    for user, account in enumerate(evidence.accounts):
        _recount_user(rows.users[user], rows.entries, account, evidence.population[0])
    for item, watch in enumerate(watches):
        _recount_item(rows.items[item], watch, evidence.population[0])


@bare_kernel
def _watch(
    rows: Rows, evidence: Evidence, watches: Array, changes: Array, grading: Grading, found: Array
) -> tuple[int, int]:
    """Put in `found`, and count, the items that became due and the users who took back their push."""
    users, entries, items = rows.users, rows.entries, rows.items
    accounts, population = evidence.accounts, evidence.population[0]
    due = cleared = 0
    for change in changes:
        user, item, ts = change["user"], change["item"], change["ts"]
        account, watch, band = accounts[user], watches[item], accounts[user]["band"]
        _recount_user(users[user], entries, account, population)
        _recount_item(items[item], watch, population)
        if account["verdict"]:  # Whatever a suspect does may clear them.
            due = _make_due(watches, account["target"], account["joined"], found, due)
        if account["verdict"] and account["target"] == item:
            if ts == NEVER:
                _set_verdict(account, watches, CLEAR, item)
                found[1, cleared] = user
                cleared += 1
        elif ts != NEVER:
            direction = extreme(change["new"], grading)
            in_step = direction != 0 and joined_together(account["joined"], watch["joined"], population)
            watch["streak"] = min(max(watch["streak"] + (1 if in_step else -1), 0), 2 * _STREAK)
            watch["joined"] = account["joined"] if direction else watch["joined"]
            if in_step and _is_worth_examining(watch, direction, _SLACK_AT_PUSH, population):
                due = _make_due(watches, item, ts, found, due)
        grew = account["band"] // _REVISIT_BANDS > band // _REVISIT_BANDS
        if grew and users[user]["size"] >= SHORTEST_ROW and band < _GROWN_BAND:
            for entry in line_entries(users[user], entries)[:_YOUNG_ROW]:
                direction = extreme(entry["rating"], grading)
                if _is_worth_examining(watches[entry["other"]], direction, _SLACK_LATER, population):
                    due = _make_due(watches, entry["other"], entry["ts"], found, due)
    return due, cleared


@kernel
def _examine(
    rows: Rows, evidence: Evidence, watches: Array, item: int, since: int, grading: Grading
) -> tuple[Array, int]:
    """Judge the item's postings from a little before `since`. Return whose verdict changed, and the steps."""
    accounts, items, column = evidence.accounts, rows.items, rows.items[item]
    flagged = watches[item]["flagged"]
    reach = _LOOK_BACK + 2 * flagged  # Far enough back to see a known burst whole.
    start = max(first_at(column, rows.postings, since) - column["start"] - reach, 0)
    postings = line_entries(column, rows.postings)[start:]
    verdicts, changed, count = np.empty(len(postings), VERDICT), np.empty(len(postings), np.int32), 0
    steps = judge(rows, evidence, postings, max(start - flagged, 0), grading, verdicts)
    for at, posting in enumerate(postings):
        account, verdict = accounts[posting["other"]], verdicts[at]["verdict"]
        was = account["verdict"] != CLEAR
        # Of several items that a burst shares, the least known is the likely target.
        if verdict and (not was or column["size"] <= items[account["target"]]["size"]):
            _set_verdict(account, watches, verdict, item)
            account["burst"] = verdicts[at]["burst"]
        # The first postings may be the end of a burst that began before them, so they are not cleared.
        elif was and account["target"] == item and (not start or at >= reach * 3 // 4):
            _set_verdict(account, watches, CLEAR, item)
        if was != (account["verdict"] != CLEAR):
            changed[count] = posting["other"]
            count += 1
    return changed[:count], steps
