"""What can be asked of an engine by id, besides lists."""

from freshrec.errors import FreshrecError
from freshrec_workers.data.arrays import indices
from freshrec_workers.engine.engine import Engine


def predict(engine: Engine, user: str, item: str, model: str) -> float:
    data = engine.data
    if not data.scale.count and data.rows.items["size"][: len(data.items)].any():
        raise FreshrecError(
            "There are only interactions here, and no ratings to predict one from; "
            "to rank some items for a user, ask recommend with among"
        )
    pair = indices([data.users.index.get(user, -1), data.items.index.get(item, -1)])
    return float(engine.predictors.predict(pair[:1], pair[1:], model)[0])


def weights(engine: Engine) -> dict[str, float]:
    return engine.ranker.weights()
