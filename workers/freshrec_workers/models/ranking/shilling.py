"""Keeps a verdict on each account, by examining the items whose newest raters are in step."""

import heapq

import numpy as np

from freshrec_workers.data.arrays import NEVER, Array
from freshrec_workers.data.data import Data
from freshrec_workers.data.kernel import bare_helper, bare_kernel, kernel
from freshrec_workers.data.ragged import first_at
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.data.strength import Grading, grading_of
from freshrec_workers.models.ranking.bursts import (
    ACCOUNT,
    CLEAR,
    SHORTEST_ROW,
    Evidence,
    extreme,
    is_little_known,
    joined_together,
    judge,
)
from freshrec_workers.models.ranking.census import (
    BANDS_PER_DOUBLING,
    CENSUS,
    COHORTS,
    cohort_starts,
    move_band,
    resize_item,
)

# `streak` rises with each rater who is in step. Postings from `since` on are `due` to be examined.
# `convicted` counts the accounts whose verdict was given over this item.
_WATCH = np.dtype(
    [("joined", "i8"), ("since", "i8"), ("size", "i4"), ("convicted", "i4"), ("streak", "i4"), ("due", "i4")]
)

_STREAK = 3
_LOOK_BACK = 32
_YOUNG_ROW = 64  # A profile may follow its push, so items are examined again as a row grows to this.
_GROWN = int(BANDS_PER_DOUBLING * np.log2(_YOUNG_ROW))
_CREDIT, _MOST_CREDIT, _CALL = 30, 200_000, 1000  # In steps: what an event earns, and what a look costs.


class ShillingDetector:
    """Its methods return each user whose verdict has changed."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self.accounts = data.users.column("account", ACCOUNT)
        self._watches = data.items.column("watch", _WATCH)
        self._met = data.items.column("met in profile", np.int64)
        self._census = np.zeros(1, CENSUS)
        self._due: list[tuple[int, int]] = []  # A heap, with the least known item first.
        self._credit, self._sorted_users = _MOST_CREDIT, 0

    def learn(self, changes: Array) -> list[int]:
        rows, grading = self._data.rows, grading_of(self._data.scale)
        found = np.empty((2, len(changes) + _YOUNG_ROW), np.int32)
        due, cleared = _watch(rows, self._evidence(), self._watches.values, changes, grading, found)
        due_items, watches = found[0, :due].tolist(), self._watches.values
        if abs(self._accounts() - self._sorted_users) > self._sorted_users // COHORTS:
            self._sort_cohorts()
            # What looked odd in a smaller store may be usual now.
            again = np.flatnonzero(watches["convicted"][: len(self._data.items)])
            due_items += again[watches["due"][again] == 0].tolist()
            watches["since"][again], watches["due"][again] = NEVER, True
        for item in due_items:
            heapq.heappush(self._due, (watches["size"].item(item) - watches["convicted"].item(item), item))
        self._credit = min(self._credit + _CREDIT * len(changes), _MOST_CREDIT)
        return found[1, :cleared].tolist() + self._work()

    @property
    def busy(self) -> bool:
        return bool(self._due)

    def catch_up(self) -> list[int]:
        """Do some of what was put off."""
        self._credit = max(self._credit, _MOST_CREDIT // 4)
        return self._work()

    def derive(self) -> None:
        rows, users, items = self._data.rows, len(self._data.users), len(self._data.items)
        self.accounts.values[:users] = self._watches.values[:items] = self._census[:] = 0
        self._due.clear()
        _take_census(rows, self._evidence(), self._watches.values[:items], users)
        self._sort_cohorts()
        for item in np.flatnonzero(rows.items["size"][:items] > _STREAK).tolist():
            self._examine(item, NEVER)
        self._credit = _MOST_CREDIT

    def _accounts(self) -> int:
        return -self._census["bands"].item(0)

    def _sort_cohorts(self) -> None:
        accounts = self.accounts.values[: len(self._data.users)]
        self._sorted_users = self._accounts()
        if self._sorted_users:
            self._census["cohort_starts"] = cohort_starts(accounts["joined"][accounts["band"] > 0])

    def _work(self) -> list[int]:
        changed = []
        while self._due and self._credit > 0:
            _, item = heapq.heappop(self._due)
            watch = self._watches.values[item]
            watch["due"] = False
            changed += self._examine(item, int(watch["since"]))
        return changed

    def _examine(self, item: int, since: int) -> list[int]:
        rows, grading = self._data.rows, grading_of(self._data.scale)
        changed, steps = _examine(rows, self._evidence(), self._watches.values, item, since, grading)
        if not len(changed):  # Keeping up with a burst is worth any time.
            self._credit = max(self._credit - steps - _CALL, -_MOST_CREDIT)
        return changed.tolist()

    def _evidence(self) -> Evidence:
        return Evidence(self.accounts.values, self._census, self._met.values)


@bare_helper
def _recount_user(row: np.void, entries: Array, account: np.void, census: np.void) -> None:
    account["band"] = move_band(census, account["band"], row["size"])
    if row["size"]:
        account["joined"] = entries[row["start"]]["ts"]


@bare_helper
def _recount_item(column: np.void, watch: np.void, census: np.void) -> None:
    resize_item(census, watch["size"], column["size"])
    watch["size"] = column["size"]


@bare_helper
def _rule(account: np.void, watches: Array, verdict: int, item: int) -> None:
    watches[account["target"]]["convicted"] -= account["verdict"] != CLEAR
    account["verdict"], account["target"] = verdict, item
    watches[item]["convicted"] += verdict != CLEAR


@bare_helper
def _is_suspect(watch: np.void, direction: int, slack: int, census: np.void) -> bool:
    """Whether an extreme is worth a look. The `slack` allows for raters who are not convicted yet."""
    raters = (watch["size"] - watch["convicted"]) // slack
    rare = direction < 0 or (direction > 0 and is_little_known(raters, COHORTS - 1, census))
    return rare and watch["streak"] >= _STREAK


@bare_helper
def _call_up(watches: Array, item: int, since: int, found: Array, count: int) -> int:
    watch = watches[item]
    if not watch["due"] and count < found.shape[1]:
        watch["due"], watch["since"], found[0, count] = True, since, item
        count += 1
    watch["since"] = min(watch["since"], since)
    return count


@bare_kernel
def _take_census(rows: Rows, evidence: Evidence, watches: Array, users: int) -> None:
    for user in range(users):
        _recount_user(rows.users[user], rows.entries, evidence.accounts[user], evidence.census[0])
    for item, watch in enumerate(watches):
        _recount_item(rows.items[item], watch, evidence.census[0])


@bare_kernel
def _watch(
    rows: Rows, evidence: Evidence, watches: Array, changes: Array, grading: Grading, found: Array
) -> tuple[int, int]:
    """Put in `found`, and count, the items that became due and the users who took back their push."""
    users, entries, items, accounts, census = (
        rows.users,
        rows.entries,
        rows.items,
        evidence.accounts,
        evidence.census[0],
    )
    due = cleared = 0
    for change in changes:
        user, item, ts = change["user"], change["item"], change["ts"]
        account, watch, band = accounts[user], watches[item], accounts[user]["band"]
        _recount_user(users[user], entries, account, census)
        _recount_item(items[item], watch, census)
        if account["verdict"] and account["target"] == item:
            due = _call_up(watches, item, change["old_ts"] if change["old_ts"] != NEVER else ts, found, due)
            if ts == NEVER:
                _rule(account, watches, CLEAR, item)
                found[1, cleared] = user
                cleared += 1
        elif ts != NEVER:
            direction = extreme(change["new"], grading)
            in_step = direction != 0 and joined_together(account["joined"], watch["joined"], census)
            watch["streak"] = (
                min(watch["streak"] + 1, 2 * _STREAK) if in_step else max(watch["streak"] - 1, 0)
            )
            watch["joined"] = account["joined"] if direction else watch["joined"]
            if in_step and _is_suspect(watch, direction, 2, census):
                due = _call_up(watches, item, ts, found, due)
        if account["band"] // 4 > band // 4 and users[user]["size"] >= SHORTEST_ROW and band < _GROWN:
            for entry in line_entries(users[user], entries)[:_YOUNG_ROW]:
                if _is_suspect(watches[entry["other"]], extreme(entry["rating"], grading), 16, census):
                    due = _call_up(watches, entry["other"], entry["ts"], found, due)
    return due, cleared


@kernel
def _examine(
    rows: Rows, evidence: Evidence, watches: Array, item: int, since: int, grading: Grading
) -> tuple[Array, int]:
    """Judge the item's postings from a little before `since`. Return whose verdict changed, and the steps."""
    accounts, items, column = evidence.accounts, rows.items, rows.items[item]
    postings = line_entries(column, rows.postings)
    # Far enough back to see a known burst whole.
    convicted = watches[item]["convicted"]
    reach = _LOOK_BACK + 2 * convicted
    start = max(first_at(column, rows.postings, since) - column["start"] - reach, 0)
    verdicts, steps = judge(rows, evidence, postings[start:], max(start - convicted, 0), grading)
    changed, count = np.empty(len(verdicts), np.int32), 0
    for at, verdict in enumerate(verdicts):
        user = postings[start + at]["other"]
        account = accounts[user]
        was = account["verdict"] != CLEAR
        # Of several items that a burst shares, the least known is the likely target.
        if verdict and (not was or column["size"] <= items[account["target"]]["size"]):
            _rule(account, watches, verdict, item)
        # A burst that this look cuts in two cannot be cleared by it.
        elif was and account["target"] == item and (not start or at >= reach * 3 // 4):
            _rule(account, watches, CLEAR, item)
        if was != (account["verdict"] != CLEAR):
            changed[count] = user
            count += 1
    return changed[:count], steps
