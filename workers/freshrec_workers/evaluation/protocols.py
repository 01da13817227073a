"""When lists are taken in a replay, and which items count as their hits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from freshrec_workers.data.arrays import PURCHASE, Array
from freshrec_workers.evaluation.history import History, first_events

Protocol = Literal["next", "steps", "repeats"]

PROBES = 4000  # Events before which `next` and `repeats` take a list.
STEP = 100  # Events that a list of `steps` must last.


@dataclass(frozen=True)
class Step:
    """Lists are taken once the events before `start` are learned. Both dicts are by user."""

    start: int
    hits: dict[int, set[str]]
    purchases: dict[int, set[str]]  # Those of the hits that were bought.


def steps_of(history: History, protocol: Protocol, hits: Array, start: int, seed: int = 0) -> Iterator[Step]:
    """The steps of the events from `start`, given which events are `hits`."""
    first_met = first_events(history.users.astype(np.int64) * len(history.item_ids) + history.items)
    bought = history.fact_kinds() == PURCHASE
    if protocol == "steps":
        for at in range(start, len(history), STEP):
            part = slice(at, at + STEP)
            yield _step(history, bought, at, at + np.flatnonzero(hits[part] & (first_met[part] >= at)))
        return
    allowed = hits if protocol == "repeats" else hits & (first_met == np.arange(len(history)))
    drawn = np.random.default_rng(seed).permutation(start + np.flatnonzero(allowed[start:]))[:PROBES]
    for at in np.sort(drawn).tolist():
        yield _step(history, bought, at, [at])


def _step(history: History, bought: Array, start: int, events: Array | list[int]) -> Step:
    step = Step(start, {}, {})
    for at in events:
        user, item = int(history.users[at]), history.item_ids[history.items[at]]
        step.hits.setdefault(user, set()).add(item)
        if bought[at]:
            step.purchases.setdefault(user, set()).add(item)
    return step
