"""Made-up shoppers, who keep the demo's web page moving on any catalogue."""

import random
import time
from collections.abc import Iterator
from itertools import count
from typing import Any

from freshrec import Producer, Reader
from freshrec_workers.local.stack import LocalStack

_SHOPPERS_AT_ONCE = 8
_STEPS_A_VISIT = 12
_STEPS_PER_SECOND = 5
_SHOWN = 8
_TAKES_A_RECOMMENDATION = 0.3  # Otherwise a shopper goes on to an item like the last one.
_GOES_FURTHER = 0.4  # From a view to the cart, and from there to a purchase or a rating.

Step = list[dict[str, Any]]


def send_traffic(stack: LocalStack, top_rating: float | None) -> None:
    """Send events until interrupted, or fail as soon as a process of the stack has died."""
    chance = random.Random(0)
    with Reader(stack.settings) as reader, Producer(stack.settings) as producer:
        visits = (visit(f"made-up-{n}", reader, chance, top_rating) for n in count(1))
        present = [next(visits) for _ in range(_SHOPPERS_AT_ONCE)]
        while True:
            at = chance.randrange(len(present))
            if (events := next(present[at], None)) is None:
                present[at] = next(visits)
            for event in events or ():
                producer.send(event)
            for process in stack.processes:
                process.require_running()
            time.sleep(1 / _STEPS_PER_SECOND)


def visit(user: str, reader: Reader, chance: random.Random, top_rating: float | None) -> Iterator[Step]:
    """At each step the shopper is shown their list, and views an item."""
    nearby, seen = reader.popular().items, set[str]()
    for _ in range(_STEPS_A_VISIT):
        shown = reader.top(user).items[:_SHOWN]
        offered = shown if chance.random() < _TAKES_A_RECOMMENDATION else nearby
        if not (unseen := [item for item in offered if item not in seen]):
            return
        seen.add(item := chance.choice(unseen))
        actions: list[dict[str, Any]] = [{"type": "view"}]
        for action in (
            {"type": "cart"},
            {"type": "purchase"} if top_rating is None else {"rating": top_rating},
        ):
            if chance.random() > _GOES_FURTHER:
                break
            actions.append(action)
        impression: Step = [{"op": "shown", "user": user, "items": shown}] if shown else []
        yield impression + [{"user": user, "item": item, **action} for action in actions]
        nearby = reader.similar(item).items
