"""Progressive error: predict each rating, then learn it."""

from collections.abc import Callable

import numpy as np

from freshrec.events import to_event
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.erasures import Erasures
from freshrec_workers.data.table import Table
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.intake import Intake
from freshrec_workers.evaluation.history import History, first_events
from freshrec_workers.models.rating.predictors import MODELS

_PROGRESS_EVERY = 1000


def progressive_errors(
    history: History,
    settings: EngineSettings,
    start: int = 0,
    step: int = 1,
    advance: Callable[[float], None] = lambda share: None,
    every: int = 1,
) -> Array:
    """Prediction less rating: a row for each event from `start`, NaN where it has no rating, and a column
    for each of MODELS. A `step` above 1 predicts that many events before it learns them.
    With `every` above 1, only one step in this many is predicted, and the other rows are NaN.

    The events before `start` are learned and then polished, as by a worker after a load."""
    engine = Engine(settings, lists=False)
    Intake(engine, Erasures(b"")).apply([to_event(event) for event in history.descriptions])
    user_table, item_table = engine.data.users, engine.data.items
    facts = history.facts()
    facts["user"], user_ids = _in_order_of_arrival(history.users, history.user_ids, user_table)
    facts["item"], item_ids = _in_order_of_arrival(history.items, history.item_ids, item_table)
    user_counts, item_counts = (np.maximum.accumulate(facts[name] + 1) for name in ("user", "item"))

    def learn(start: int, stop: int) -> None:
        users = user_ids[len(user_table) : user_counts[stop - 1]]
        items = item_ids[len(item_table) : item_counts[stop - 1]]
        if users or items:
            engine.add(users, items)
        engine.learn(facts[start:stop])

    if start:
        learn(0, start)
        while engine.polish():
            pass
    # An id is unknown, or -1, until the step in which it first comes has been learned.
    step_starts = start + (np.arange(len(facts)) - start) // step * step
    described = np.isin(facts["item"], list(engine.data.item_descriptions.of))
    users = indices(np.where(first_events(history.users) < step_starts, facts["user"], -1))
    items = indices(np.where((first_events(history.items) < step_starts) | described, facts["item"], -1))
    predictions = np.full((len(facts), len(MODELS)), np.nan, np.float32)
    for at in range(start, len(facts), step * every):
        stop = min(at + step, len(facts))
        predictions[at:stop] = engine.predictors.predict_all(users[at:stop], items[at:stop])
        learn(at, min(at + step * every, len(facts)))
        if at % _PROGRESS_EVERY < step * every:
            advance((at - start) / (len(facts) - start))
    return predictions[start:] - history.ratings[start:, None]


def _in_order_of_arrival(numbers: Indices, ids: list[str], table: Table) -> tuple[Indices, list[str]]:
    """The index that each event's id will get in the table, and the ids that it will hold in the end."""
    names = [ids[number] for number in numbers.tolist()]
    index = {name: at for at, name in enumerate(dict.fromkeys(table.ids + names))}
    return indices([index[name] for name in names]), list(index)
