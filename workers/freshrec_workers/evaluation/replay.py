"""The replay by which lists are judged, whoever makes them.

The first 80% of the events is history. Lists are taken among the rest, where the protocol says.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from freshrec.errors import FreshrecError
from freshrec_workers.evaluation.history import History, first_events
from freshrec_workers.evaluation.metrics import CUTOFF, Scores
from freshrec_workers.evaluation.protocols import Protocol, steps_of

HISTORY_SHARE = 0.8


class System(ABC):
    """Something that learns from events and makes lists. It may make several kinds: its `models`."""

    models: Sequence[str] = ("default",)

    def prepare(self, events: History, first: bool) -> Any:
        """Put events into the form that `apply` takes. This is not timed. By default they are dicts,
        and the `first` call has the items' descriptions ahead of them."""
        return (events.descriptions if first else []) + events.events()

    @abstractmethod
    def apply(self, prepared: Any) -> None:
        """Learn from the history, and then from the events between two lists."""

    @abstractmethod
    def lists(self, users: list[str], model: str) -> Sequence[Sequence[str]]:
        """Each user's items, best first. Some users may be unknown."""


@dataclass(frozen=True)
class Replay:
    scores: dict[str, Scores]  # By model.
    cpu_seconds: float  # Of this process, within the system's `apply` and `lists` alone.


def replay(
    history: History,
    system: System,
    scale: tuple[float, float] | None = None,
    start: int | None = None,
    advance: Callable[[float], None] = lambda share: None,
    protocol: Protocol = "steps",
    seed: int = 0,
) -> Replay:
    """Score a system on the events from `start`, by default the last 20%. `advance` hears the share done."""
    start = int(len(history) * HISTORY_SHARE) if start is None else start
    steps = list(steps_of(history, protocol, history.likes(scale), start, seed))
    if not any(step.hits for step in steps):
        raise FreshrecError(
            "Nobody likes an item new to them in the last fifth of the events, so no list can be scored: "
            "give more events, or check the scale."
        )
    arrived = np.empty(len(history.user_ids), int)
    arrived[history.users] = first_events(history.users)
    scores = {model: Scores() for model in system.models}
    spent = 0.0

    def timed(call: Callable[..., Any], *arguments: Any) -> Any:
        nonlocal spent
        before = time.process_time()
        result = call(*arguments)
        spent += time.process_time() - before
        return result

    timed(system.apply, system.prepare(history[:start], first=True))
    learned = start
    for done, step in enumerate(steps):
        if step.start > learned:
            timed(system.apply, system.prepare(history[learned : step.start], first=False))
            learned = step.start
        for model in system.models:
            users = list(step.hits)
            lists = timed(system.lists, [history.user_ids[user] for user in users], model) if users else []
            for user, items in zip(users, lists, strict=True):
                new_user = bool(arrived[user] >= step.start)
                scores[model].add(items[:CUTOFF], step.hits[user], new_user, step.purchases.get(user))
        advance((done + 1) / len(steps))
    timed(system.apply, system.prepare(history[learned:], first=False))
    return Replay(scores, spent)
