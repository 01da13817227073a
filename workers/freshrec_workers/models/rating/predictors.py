"""Every model of ratings, behind one interface."""

import numpy as np

from freshrec.errors import FreshrecError
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import RATE, Array, Indices
from freshrec_workers.data.budget import Budget
from freshrec_workers.data.data import Data
from freshrec_workers.models.model import Model
from freshrec_workers.models.rating.baseline import Damping, baselines, item_means
from freshrec_workers.models.rating.ensemble import Parts, RatingEnsemble
from freshrec_workers.models.rating.factors.factors import BiasedMF
from freshrec_workers.models.rating.frame import Frame, Scratch, frame_of
from freshrec_workers.models.rating.item_knn import ItemKnn
from freshrec_workers.models.rating.neighbours import Neighbours
from freshrec_workers.models.rating.sketches.minhash import Minhash
from freshrec_workers.models.rating.sketches.registry import SKETCHES
from freshrec_workers.models.rating.user_knn import UserKnn

MODELS = ("mean", "baseline", "user-knn", "item-knn", "mf", "blend")

# The blend learns from a sample of the ratings. Each event earns it some steps, fewer in a backlog.
_LIVE_STEPS, _BACKLOG_STEPS, _BACKLOG = 1200, 15, 2000
_STEPS_PER_SAMPLE, _STEPS_PER_CALL = 1000, 15_000


def check_model(name: str) -> None:
    if name not in MODELS:
        raise FreshrecError(f"There is no model {name!r}: choose one of {', '.join(MODELS)}")


class Predictors(Model):
    def __init__(self, data: Data, settings: EngineSettings) -> None:
        self._data = data
        self._damping = Damping(settings.user_damping, settings.item_damping)
        scratch, minhash = Scratch(data), Minhash(data)
        self.sketch = SKETCHES[settings.sketch](data, settings, minhash)
        self.neighbours = Neighbours(data, settings, scratch, self.sketch)
        self.factors = BiasedMF(data, settings)
        self.ensemble = RatingEnsemble(data)
        self._user_knn = UserKnn(data, settings, scratch)
        self._item_knn = ItemKnn(data, settings, scratch, self._damping)
        self._models: list[Model] = [scratch, minhash, self.sketch, self.factors]
        self._budget, self._sample_cost = Budget(), float(_STEPS_PER_CALL)

    def predict(self, users: Indices, items: Indices, model: str = "blend") -> Array:
        """A rating for each pair. -1 is an unknown user or item. Adjacent pairs of one user share work."""
        check_model(model)
        frame = frame_of(self._data.scale)
        if model == "mean":
            return item_means(self._data.rows.items, items, frame)
        if model == "blend":
            return self.ensemble.predict(self._parts(users, items, frame), frame)
        if model == "mf":
            return self.factors.predict(users, items, self._damping, frame)
        values = baselines(self._data.rows, users, items, self._damping, frame)
        if model == "baseline":
            return values
        knn = self._user_knn if model == "user-knn" else self._item_knn
        return knn.votes(users, items, values, frame)["value"].copy()

    def predict_all(self, users: Indices, items: Indices) -> Array:
        """A row for each pair, with a column for each of MODELS."""
        frame = frame_of(self._data.scale)
        means, parts = item_means(self._data.rows.items, items, frame), self._parts(users, items, frame)
        votes = parts.user_knn["value"], parts.item_knn["value"]
        return np.array([means, parts.baseline, *votes, parts.mf, self.ensemble.predict(parts, frame)]).T

    def teach_ensemble(self, facts: Array) -> int:
        """Have the blend learn from ratings that no model has seen. Return the steps that this took."""
        frame = frame_of(self._data.scale)
        parts = self._parts(facts["user"].copy(), facts["item"].copy(), frame)
        self.ensemble.learn(parts, facts["rating"].astype(float), frame)
        return int(parts.user_knn["steps"].sum() + parts.item_knn["steps"].sum())

    def added(self, users: Indices, items: Indices) -> None:
        for model in self._models:
            model.added(users, items)

    def before(self, run: Array, upcoming: Array, backlog: int) -> None:
        self._budget.earn(len(upcoming) * (_BACKLOG_STEPS if backlog > _BACKLOG else _LIVE_STEPS))
        if self._budget.balance <= 0 or not len(upcoming):
            return
        # The first of a run, whose predictions miss the least of what came just before them.
        sample = (
            upcoming[: int(self._budget.balance / self._sample_cost) + 1]
            if self._data.scale.count
            else upcoming[:0]
        )
        sample, steps = sample[sample["kind"] == RATE], 0
        if len(sample):
            steps = self.teach_ensemble(sample) + _STEPS_PER_SAMPLE * len(sample)
            self._sample_cost += (steps / len(sample) - self._sample_cost) / 8
        # Paying afterwards keeps the choice of a rating independent of what it costs to predict.
        self._budget.spend(max(steps + _STEPS_PER_CALL, self._budget.balance))

    def learn(self, changes: Array) -> None:
        for model in self._models:
            model.learn(changes)

    def described(self, users: Indices, items: Indices) -> None:
        self.factors.described(users, items)

    def forget(self, users: Indices, items: Indices) -> None:
        self.factors.forget(users, items)

    def derive(self) -> None:
        for model in self._models:
            model.derive()

    def polish(self) -> bool:
        share = self.factors.refit_some()
        if share:
            self.ensemble.unlearn(share)  # Its weights suited the factors as they were.
        return share > 0

    def _parts(self, users: Indices, items: Indices, frame: Frame) -> Parts:
        values = baselines(self._data.rows, users, items, self._damping, frame)
        by_factors = self.factors.predict(users, items, self._damping, frame)
        by_users = self._user_knn.votes(users, items, values, frame)
        return Parts(values, by_users, self._item_knn.votes(users, items, values, frame), by_factors)
