"""The models behind lists: it passes each change on to them, and makes lists from them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from freshrec.query import Query
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.data import Data
from freshrec_workers.models.model import Model
from freshrec_workers.models.ranking.candidates import ALL, BATCH
from freshrec_workers.models.ranking.item_filter import ItemFilter
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.linear import GATES, LinearRanker
from freshrec_workers.models.ranking.lists import Lists
from freshrec_workers.models.ranking.pages import Pager
from freshrec_workers.models.ranking.sampler import TrainingSampler
from freshrec_workers.models.ranking.scorer import PREDICTORS, RANKERS, Scorer, Source, check_ranker
from freshrec_workers.models.ranking.signals.factors import ItemEmbeddings
from freshrec_workers.models.ranking.signals.neighbours import NeighbourVotes
from freshrec_workers.models.ranking.signals.registry import SIGNALS
from freshrec_workers.models.ranking.visibility import Request, seen_mask
from freshrec_workers.models.rating.predictors import Predictors

__all__ = ["RANKERS", "Breakdown", "Met", "Ranker", "check_ranker"]

Met = Callable[[Indices, Array], None]  # Hears of the neighbours behind some lists, and their weights.

_UNFILTERED = Query()


class Breakdown(NamedTuple):
    """For each of some items: what each signal adds to its score, and the own item behind that, or -1."""

    items: Indices
    signals: list[str]
    parts: Array
    origins: Indices


class Ranker(Model):
    def __init__(self, data: Data, settings: EngineSettings, predictors: Predictors) -> None:
        check_ranker(settings.ranker)
        self._data, self._settings = data, settings
        self.linear = LinearRanker(
            data, {name: w for signal in SIGNALS for name, w in signal.features.items()}
        )
        self.stats = ItemStats(data, settings, self.linear.unlearn)
        self.signals = [signal(self.stats, settings) for signal in SIGNALS]
        self.filter = ItemFilter(data)
        self._models: list[Model] = [self.stats, *self.signals, self.filter]
        self._learners = [model for model in self._models if type(model).learn is not Model.learn]
        self._barred = data.items.column("barred", np.uint8)
        self._barred.outlives = True  # A retired index stays barred.
        self._scorer = Scorer(self.stats, settings, self._barred, self.signals, self.linear, predictors)
        self.pipeline = self._scorer.pipeline
        self.sampler = TrainingSampler(self.stats, self.pipeline, self.linear, settings.exclude_seen)
        self._neighbours = next(signal for signal in self.signals if isinstance(signal, NeighbourVotes))
        vectors = next(signal for signal in self.signals if isinstance(signal, ItemEmbeddings)).vectors
        self._pager = Pager(self._scorer, settings, vectors, data.item_descriptions)
        self.seen = seen_mask(settings.exclude_seen)

    def added(self, users: Indices, items: Indices) -> None:
        for model in self._models:
            model.added(users, items)

    def before(self, run: Array, upcoming: Array, backlog: int) -> None:
        self.sampler.teach(run, upcoming, backlog)

    def shown(self, impressions: Array) -> None:
        for model in self._models:
            model.shown(impressions)

    def learn(self, changes: Array) -> None:
        for model in self._learners:
            model.learn(changes)

    def described(self, users: Indices, items: Indices) -> None:
        self._bar_hidden(items)
        for model in self._models:
            model.described(users, items)

    def forget(self, users: Indices, items: Indices) -> None:
        for model in self._models:
            model.forget(users, items)

    def derive(self) -> None:
        self._bar_hidden(np.arange(len(self._data.items), dtype=np.int32))
        for model in self._models:
            model.derive()

    def polish(self) -> bool:
        return any(model.polish() for model in self._models)

    def request(self) -> Request:
        """The request for a user's own list."""
        return Request(self.seen, selection=self.filter.select(_UNFILTERED))

    def top(
        self,
        users: Indices,
        model: str | None = None,
        request: Request | None = None,
        count: int | None = None,
        met: Met | None = None,
    ) -> Lists:
        """The first places of each user's list, by the `ranker` setting or another of RANKERS. A user of -1
        is a stranger."""
        model, request, count = self._model(model), request or self.request(), count or self._settings.k
        if met is None:
            return self._pager.first(users, request, model, count)
        if model in PREDICTORS or request.context.size:  # These lists take no walk from the history.
            met(*self.neighbours_of(users))
            return self._pager.first(users, request, model, count)
        voters = self._neighbours.voters
        return self._pager.first(users, request, model, count, lambda batch: met(*voters(len(batch))))

    def among(self, users: Indices, model: str | None, request: Request, items: Indices, seen: int) -> Lists:
        """These items in the order of each user's list. `seen` replaces the request's mask for them."""
        return self._pager.among(users, request, self._model(model), items, seen)

    def neighbours_of(self, users: Indices) -> tuple[Indices, Array]:
        """The users who vote in these users' lists, with their shares of each list's vote."""
        found = [(indices([]), np.zeros(0, np.float32))]
        for start in range(0, len(users), BATCH):
            self.pipeline.walk(batch := users[start : start + BATCH], self._neighbours)
            found.append(self._neighbours.voters(len(batch)))
        others, shares = map(np.concatenate, zip(*found, strict=True))
        return others, shares

    def weights(self) -> dict[str, float]:
        """The learned weight for each feature, and what each gate adds to it, as "feature * gate"."""
        return {
            feature if gate == GATES[0] else f"{feature} * {gate}": weight
            for feature, by_gate in zip(self.linear.features, self.linear.weights.T.tolist(), strict=True)
            for gate, weight in zip(GATES, by_gate, strict=True)
        }

    def breakdown(self, user: int, also: Indices) -> Breakdown:
        """The scores of a user's candidates, and of `also` those items if their list may hold them."""
        model, request = self._settings.ranker, self.request()
        matrix, weights, names = self._scorer.score(indices([user]), request, model, Source.USUAL, also)
        size = matrix.candidates.sizes[0]
        parts = np.zeros((len(names), size))
        np.add.at(parts, matrix.owners, weights[0, :, None] * matrix.features[:, 0, :size])
        return Breakdown(matrix.items_of(0), names, parts.T, matrix.origins[:, 0, :size].T.copy())

    def _model(self, model: str | None) -> str:
        if model is None:
            return self._settings.ranker
        check_ranker(model)
        return model

    def _bar_hidden(self, items: Indices) -> None:
        self._barred.values[items] = ALL * self._data.item_descriptions.hidden.values[items]
