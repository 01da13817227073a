"""Bounds the cost of background work, so that it never crowds out the events."""

from collections.abc import Callable
from math import inf

Clock = Callable[[], float]


class Budget:
    """A token bucket. Events earn credit, in a unit of the caller's choice, and work spends it.

    Work may be paid for afterwards, when its cost is known, so the balance can fall below zero.
    """

    def __init__(self, most: float = inf, balance: float = 0.0, most_debt: float = inf) -> None:
        self.most, self.balance, self._most_debt = most, balance, most_debt

    def earn(self, amount: float) -> None:
        self.balance = min(self.balance + amount, self.most)

    def spend(self, amount: float) -> None:
        self.balance = max(self.balance - amount, -self._most_debt)

    def refill(self, at_least: float) -> None:
        """Raise the balance to this much, as when there is idle time."""
        self.balance = max(self.balance, min(at_least, self.most))


class TimeBudget:
    """Keeps a recurring job to a `share` of the time, with at least `pause` seconds between its runs."""

    def __init__(self, clock: Clock, share: float, pause: float = 0.0) -> None:
        self._clock, self._share, self._pause = clock, share, pause
        self.ready_at = -inf

    @property
    def ready(self) -> bool:
        return self._clock() >= self.ready_at

    def spend_since(self, began: float) -> None:
        """Pay for a run that has just ended."""
        now = self._clock()
        self.ready_at = max(began + (now - began) / self._share, now + self._pause)
