"""What everyone has done, with each account counted as far as it is trusted."""

from collections.abc import Callable

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.models.model import Model
from freshrec_workers.models.ranking.bursts import CLEAR
from freshrec_workers.models.ranking.reputation import PROBATION, PROBATION_SHARE, reputation, trust_of
from freshrec_workers.models.ranking.shilling import ShillingDetector
from freshrec_workers.models.ranking.timeline import Timeline, probation_served
from freshrec_workers.models.ranking.totals import ItemTotals

_TOP_DEPTH = 400  # Top items that are kept, so that some are left for a user who has seen many.
_REVIEWS = 2  # This many times in a probation, the odds are measured and young accounts' trust is set anew.


class ItemStats(Model):
    """`trust` is each account's weight in other users' lists: 0 for a suspect, a fraction for a new account
    among established ones (see `reputation`), and otherwise 1. The totals always reflect it."""

    def __init__(self, data: Data, settings: EngineSettings, on_flagged: Callable[[int], None]) -> None:
        """`on_flagged` hears when each new suspect joined."""
        self.data, self._on_flagged = data, on_flagged
        self.trust = data.users.column("trust", np.float32, fill=1)
        depth = max(_TOP_DEPTH, 2 * settings.k)
        self.timeline = Timeline(data, self.trust, depth, wary=settings.defence)
        self.totals = ItemTotals(data, self.trust, depth)
        self.detector = ShillingDetector(data) if settings.defence else None
        self._unreviewed = 0  # Changes since the last review.

    def added(self, users: Indices, items: Indices) -> None:
        self._note(items)

    def described(self, users: Indices, items: Indices) -> None:
        self._note(items)

    def learn(self, changes: Array) -> None:
        self.timeline.learn(changes)
        self.totals.learn(changes)
        if self.detector:
            self._follow_verdicts(self.detector, self.detector.learn(changes))
            self._unreviewed += len(changes)
            if self._unreviewed * _REVIEWS >= min(self.timeline.size // PROBATION_SHARE, PROBATION):
                self._review()
            self._set_trust(changes["user"].copy())

    def derive(self) -> None:
        if self.detector:
            self.detector.derive()
            users = slice(len(self.data.users))
            self.trust.values[users] = self.detector.accounts.values["verdict"][users] == CLEAR
        self.timeline.derive()
        self.totals.derive()
        if self.detector:
            self._review()

    def polish(self) -> bool:
        if self.detector and self.detector.busy:
            self._follow_verdicts(self.detector, self.detector.catch_up())
            return True
        return self.timeline.merge_late()

    def _note(self, items: Indices) -> None:
        self.timeline.top_items.note(items)
        self.totals.top_items.note(items)

    def _review(self) -> None:
        """Accounts age while they do nothing. Those that were young at the last review have recent slots."""
        self.timeline.survey()
        slots = self.timeline.slots[-(PROBATION + 2 * self._unreviewed) :]
        self._set_trust(slots["user"][(slots["reputation"] < 1) & (slots["user"] >= 0)])
        self._unreviewed = 0

    def _set_trust(self, users: Indices) -> None:
        """Bring these users' trust up to date. The array is overwritten."""
        timeline, changes = self.timeline, np.empty(len(users), np.float32)
        lines = self.data.rows[:2]
        if count := _set_trust(self.trust.values, *lines, timeline.slots, timeline.odds, users, changes):
            self.totals.reweigh(users[:count], changes)

    def _follow_verdicts(self, detector: ShillingDetector, users: list[int]) -> None:
        for user in users:
            account, before = detector.accounts.values[user], float(self.trust.values[user])
            if (clear := account["verdict"] == CLEAR) == (before > 0):
                continue
            self.trust.values[user], change = clear, float(clear) - before
            self.timeline.reweigh(user, change)
            self.totals.reweigh(indices([user]), np.array([change], np.float32))
            if clear:
                self._set_trust(indices([user]))
            else:
                self._on_flagged(account["joined"])


@bare_kernel
def _set_trust(
    trust: Array, lines: Array, entries: Array, slots: Array, odds: float, users: Indices, changes: Array
) -> int:
    """Move the users whose trust changes to the front, put the amounts in `changes`, and count them."""
    count = 0
    for user in users:
        row = lines[user]
        served = probation_served(slots, len(slots), entries[row["start"]]["ts"]) if row["size"] else 1.0
        due = trust_of(reputation(served, row["size"]), odds)
        if trust[user] and trust[user] != due:
            users[count], changes[count], trust[user] = user, due - trust[user], due
            count += 1
    return count
