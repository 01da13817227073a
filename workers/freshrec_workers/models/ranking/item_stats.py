"""What everyone has done, with each account counted as far as it is trusted."""

from collections.abc import Callable

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.data import Data
from freshrec_workers.models.model import Model
from freshrec_workers.models.ranking.bursts import CLEAR
from freshrec_workers.models.ranking.shilling import ShillingDetector
from freshrec_workers.models.ranking.timeline import Timeline
from freshrec_workers.models.ranking.totals import LIKES, ItemTotals


class ItemStats(Model):
    """`trust` is 1, or 0 for a suspect. The timeline and the totals always reflect it."""

    def __init__(self, data: Data, settings: EngineSettings, convicted: Callable[[int], None]) -> None:
        """`convicted` hears when each new suspect joined."""
        self.data, self._convicted = data, convicted
        self.trust = data.users.column("trust", np.float32, fill=1)
        depth = max(400, 2 * settings.k)
        self.timeline = Timeline(data, self.trust, depth)
        self.totals = ItemTotals(data, self.trust, depth)
        self.detector = ShillingDetector(data) if settings.defence else None

    def added(self, users: Indices, items: Indices) -> None:
        self._note(items)

    def described(self, users: Indices, items: Indices) -> None:
        self._note(items)

    def learn(self, changes: Array) -> None:
        self.timeline.learn(changes)
        self.totals.learn(changes)
        if self.detector:
            self._reweigh(self.detector, self.detector.learn(changes))
            self.timeline.close_up()

    def derive(self) -> None:
        if self.detector:
            self.detector.derive()
            users = slice(len(self.data.users))
            self.trust.values[users] = self.detector.accounts.values["verdict"][users] == CLEAR
        self.timeline.derive()
        self.totals.derive()

    def polish(self) -> bool:
        if self.detector and self.detector.busy:
            self._reweigh(self.detector, self.detector.catch_up())
            return True
        return self.timeline.settle() or self.timeline.close_up(idle=True)

    def heat(self, items: Indices) -> Array:
        """A cheap, rough order of the items: by their decayed counts, and then by their likes."""
        recent = self.timeline.sums.values[items] * self.timeline.decay()
        return np.sqrt(np.maximum(recent, 0)).sum(axis=1) + 1e-3 * self.totals.sums.values[items, LIKES]

    def _note(self, items: Indices) -> None:
        self.timeline.top_items.note(items)
        self.totals.top_items.note(items)

    def _reweigh(self, defence: ShillingDetector, users: list[int]) -> None:
        for user in users:
            trust = float(defence.accounts.values[user]["verdict"] == CLEAR)
            if change := trust - float(self.trust.values[user]):
                self.trust.values[user] = trust
                self.timeline.reweigh(user, change)
                self.totals.reweigh(user, change)
                if change < 0:
                    self._convicted(defence.accounts.values[user]["joined"])
