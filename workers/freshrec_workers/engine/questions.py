"""What can be asked of an engine by id, whether through `Recommender` or of a live worker."""

from collections.abc import Callable
from typing import Any

from freshrec_workers.data.arrays import indices
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.explanation import explain
from freshrec_workers.engine.suspects import suspects


def predict(engine: Engine, user: str, item: str, model: str) -> float:
    pair = indices([engine.data.users.index.get(user, -1), engine.data.items.index.get(item, -1)])
    return float(engine.predictors.predict(pair[:1], pair[1:], model)[0])


def weights(engine: Engine) -> dict[str, float]:
    return engine.ranker.weights()


QUESTIONS: dict[str, Callable[..., Any]] = {
    "predict": predict,
    "weights": weights,
    "explain": explain,
    "suspects": suspects,
}
