"""Runs every kernel once, so that no event waits for the compiler.

The work is cut into jobs that share few kernels, so that `compiling` can give them to several processes.
"""

from collections.abc import Callable

import numpy as np

from freshrec.events import Event
from freshrec.query import Query
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import CHANGE, FACT, indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.descriptions import Description
from freshrec_workers.data.erasures import Erasures
from freshrec_workers.data.ragged import MARK, RaggedArray
from freshrec_workers.data.table import Table
from freshrec_workers.engine import queries, questions
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.explanation import explain
from freshrec_workers.engine.intake import Intake
from freshrec_workers.engine.suspects import suspects
from freshrec_workers.models.rating.predictors import MODELS, Predictors

_POLISHES = 3
_SOME, _NONE = indices([0, 1]), indices([])
_NO_FACTS, _NO_CHANGES = np.zeros(0, FACT), np.zeros(0, CHANGE)


def warm_up(settings: EngineSettings) -> None:
    engine = Engine(settings)
    engine.restore(_NO_FACTS, relearn=False)
    intake = _learn(engine)
    _rank(engine)
    intake.apply([Event("delete", "1", "1", ts=2000.0), Event("erase", "2", ts=2000.0)])
    intake.apply(
        [Event("shown", "0", items=["4", "5"], ts=2000.0), Event(None, "0", "4", ts=2001.0, type="view")]
    )
    intake.apply([Event("remove", item="3", ts=2000.0), Event(None, "1", "late", ts=0.5)])
    intake.expire()
    RaggedArray(Table(), "marks", MARK, np.zeros(1, np.int64), 0).repack(np.zeros(0, np.int32))
    engine.predictors.neighbours.refresh(_SOME)
    queries.recommend(
        engine, Query(user="0", items=["1"], among=["2"], where=["price<1"], exclude_seen=False)
    )
    if selection := engine.ranker.filter.select(Query(tags=["tag"])):
        selection.most_active(engine.ranker.stats, 1)
    queries.audience(engine, "0", 10)
    queries.affected_by(engine, _SOME)
    for _ in range(_POLISHES):
        engine.polish()
    engine.ranker.derive()
    engine.ranker.stats.timeline.reweigh(0, 0.0)
    for model in MODELS:
        questions.predict(engine, "0", "0", model)
    explain(engine, "0", "late")
    suspects(engine)


def _learn(engine: Engine) -> Intake:
    intake, scale = Intake(engine, Erasures(b"key")), engine.settings.scale or (1.0, 5.0)
    described = [Event("item", item=str(n), title=f"a {n % 3}", tags=["tag"], ts=0.0) for n in range(30)]
    intake.apply([*described, Event("item", item="0", vector=[1.0, 2.0], ts=0.0)])
    intake.apply([Event("user", user="0", tags=["tag"], ts=0.0)])
    draws = np.random.default_rng(0).integers(40, size=(1500, 3)).tolist()
    events = [Event(None, str(u), str(i), scale[r % 2], float(ts)) for ts, (u, i, r) in enumerate(draws, 1)]
    intake.apply(events[:-1])
    intake.apply(events[-1:])
    return intake


def _rank(engine: Engine) -> None:
    queries.recommend_for(engine, _SOME)
    queries.popular(engine, "tag")
    queries.similar(engine, _SOME)


def _rows(settings: EngineSettings) -> None:
    data = Data(settings.scale)
    data.add_users(["user"])
    data.add_items(["item"])
    data.matrix.upcoming(_NO_FACTS)
    data.learn_scale(data.matrix.merge_stored(np.zeros(1, FACT)))


def _ranking(settings: EngineSettings) -> None:
    """First without events, which gives another process time to compile `_rows`."""
    empty = Engine(settings)
    empty.add(["0", "1"], ["0", "1"])
    empty.ranker.learn(_NO_CHANGES)
    queries.recommend_for(empty, _SOME)
    _learn(engine := Engine(settings, ratings=False))
    _rank(engine)


def _predictors(settings: EngineSettings) -> Predictors:
    predictors = Predictors(data := Data(settings.scale), settings)
    predictors.added(data.add_users(["0", "1"]), data.add_items(["0", "1"]))
    data.item_descriptions.merge(0, Description(tags=("tag",), tags_ts=0))
    return predictors


def _ratings(settings: EngineSettings) -> None:
    predictors = _predictors(settings)
    predictors.described(_NONE, _SOME)
    predictors.learn(_NO_CHANGES)
    predictors.teach_ensemble(np.zeros(1, FACT))


Job = Callable[[EngineSettings], object]

# The longest come first. A first list needs only these,
FIRST: tuple[Job, ...] = (_ranking, _rows, _ratings)
# and a worker these as well.
LATER: tuple[Job, ...] = (
    lambda settings: _predictors(settings).neighbours.refresh(_SOME),
    lambda settings: _predictors(settings).factors.fit(1),
)
