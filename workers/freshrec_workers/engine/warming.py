"""Runs every kernel once, so that no event waits for the compiler."""

import numpy as np

from freshrec.events import Event
from freshrec.query import Query
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import FACT, indices
from freshrec_workers.data.erasures import Erasures
from freshrec_workers.engine import queries, questions
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.explanation import explain
from freshrec_workers.engine.intake import Intake
from freshrec_workers.engine.suspects import suspects
from freshrec_workers.models.rating.predictors import MODELS

_POLISHES = 3


def warm_up(settings: EngineSettings) -> None:
    engine = Engine(settings)
    engine.restore(np.empty(0, FACT), relearn=False)
    intake, scale = Intake(engine, Erasures(b"key")), settings.scale or (1.0, 5.0)
    intake.apply([Event("item", item=str(n), tags=["tag"], ts=0.0) for n in range(30)])
    intake.apply([Event("user", user="0", tags=["tag"], ts=0.0)])
    draws = np.random.default_rng(0).integers(40, size=(1500, 3)).tolist()
    events = [Event(None, str(u), str(i), scale[r % 2], float(ts)) for ts, (u, i, r) in enumerate(draws, 1)]
    intake.apply(events[:-1])
    intake.apply(events[-1:])
    intake.apply([Event("delete", "1", "1", ts=2000.0), Event("erase", "2", ts=2000.0)])
    intake.apply([Event(None, "1", "late", ts=0.5)])
    some = indices([0, 1])
    engine.ranker.top(some)
    engine.predictors.neighbours.refresh(some)
    queries.popular(engine, "tag")
    queries.similar(engine, some)
    queries.recommend(engine, Query(user="0", items=["1"], among=["2"], where=["price<1"]))
    queries.audience(engine, "0", 10)
    for _ in range(_POLISHES):
        engine.polish()
    engine.ranker.derive()
    engine.ranker.stats.timeline.reweigh(0, 0.0)
    for model in MODELS:
        questions.predict(engine, "0", "0", model)
    explain(engine, "0", "late")
    suspects(engine)
