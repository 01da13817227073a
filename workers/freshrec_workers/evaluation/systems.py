"""`Recommender` as a system to replay."""

from collections.abc import Sequence
from typing import Any

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, indices
from freshrec_workers.engine.local import LocalIntake
from freshrec_workers.engine.recommender import Recommender
from freshrec_workers.evaluation.history import History
from freshrec_workers.evaluation.metrics import CUTOFF
from freshrec_workers.evaluation.protocols import Protocol
from freshrec_workers.evaluation.replay import System
from freshrec_workers.models.ranking.ranker import check_ranker
from freshrec_workers.models.rating.predictors import MODELS


class RecommenderSystem(System):
    """Scores the `ranker` of the settings, or each of `models`, all on one engine."""

    def __init__(self, models: Sequence[str] = (), **settings: Any) -> None:
        for model in models:
            check_ranker(model)
        self.recommender = Recommender(**settings)
        self.models = models or [self.recommender.engine.settings.ranker]
        self._intake = LocalIntake(self.recommender.engine)

    def prepare(self, events: History, first: bool) -> tuple[History, Array, bool]:
        return events, events.facts(), first

    def apply(self, prepared: tuple[History, Array, bool]) -> None:
        events, facts, first = prepared
        if first:
            self.recommender.apply(events.descriptions)
        self._intake.apply_facts(events.user_ids, events.item_ids, facts)

    def lists(self, users: list[str], model: str) -> list[list[str]]:
        engine = self.recommender.engine
        if model in MODELS:
            return [found.items for found in self.recommender.recommend_many(users, model)]
        # A signal makes its own list for a stranger too, as it would if it were the `ranker`.
        known = [engine.data.users.index.get(user, -1) for user in users]
        distinct, ids = list(dict.fromkeys(known)), engine.data.items.ids
        made = engine.ranker.top(indices(distinct), model)
        rows = zip(distinct, made.items.tolist(), made.sizes.tolist(), strict=True)
        lists = {user: [ids[item] for item in items[:size]] for user, items, size in rows}
        return [lists[user] for user in known]


def system_for(protocol: Protocol, settings: EngineSettings, models: Sequence[str] = ()) -> RecommenderSystem:
    """With these settings, but for what the protocol fixes."""
    fixed = {"k": CUTOFF} | ({"exclude_seen": False} if protocol == "repeats" else {})
    return RecommenderSystem(models, **settings.model_dump() | fixed)
