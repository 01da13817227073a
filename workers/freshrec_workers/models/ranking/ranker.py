"""Makes every kind of list: propose, drop what is seen or hidden, score, blend, and keep the best."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from freshrec.errors import SettingsError
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.data import Data
from freshrec_workers.models.model import Model
from freshrec_workers.models.ranking.candidates import ALL, BATCH
from freshrec_workers.models.ranking.choice import POOL, Variety, mmr_rerank, top_k
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.linear import GATES, LinearRanker
from freshrec_workers.models.ranking.lists import Lists, empty_lists
from freshrec_workers.models.ranking.pipeline import CandidatePipeline, FeatureMatrix
from freshrec_workers.models.ranking.sampler import TrainingSampler
from freshrec_workers.models.ranking.signals.factors import ItemEmbeddings
from freshrec_workers.models.ranking.signals.registry import SIGNALS
from freshrec_workers.models.ranking.signals.together import ItemCoOccurrence
from freshrec_workers.models.ranking.tag_index import TagIndex
from freshrec_workers.models.ranking.textbook import by_prediction
from freshrec_workers.models.rating.predictors import MODELS, Predictors

LEARNED = "learned"
FEATURES = tuple(feature for signal in SIGNALS for feature in signal.features)
RANKERS = (LEARNED, *FEATURES, *MODELS)

_SIMILAR = {
    **ItemCoOccurrence.features,
    "factors": 0.5,
    "tags": 3.0,
    "words": 1.5,
    "vectors": 1.5,
    "trending": 0.02,
}
_SIMILAR_SIGNALS = ("trending", "factors", "tags", "words", "vectors")
_TIE_BREAK = 1e-4  # The weight of trending where one feature ranks, and may say nothing.
_FULL_PENALTY = 6.0  # At a diversity of 1.
_NOBODY = indices([-1])


def check_ranker(name: str) -> None:
    if name not in RANKERS:
        raise SettingsError(f"There is no ranker {name!r}: choose one of {', '.join(RANKERS)}")


class Breakdown(NamedTuple):
    """For each of some items: what each signal adds to its score, and the own item behind that, or -1."""

    items: Indices
    signals: list[str]
    parts: Array
    origins: Indices


class Ranker(Model):
    def __init__(self, data: Data, settings: EngineSettings, predictors: Predictors) -> None:
        check_ranker(settings.ranker)
        self._data, self._settings, self._predictors = data, settings, predictors
        self.linear = LinearRanker(
            data, {name: w for signal in SIGNALS for name, w in signal.features.items()}
        )
        self.stats = ItemStats(data, settings, convicted=self.linear.unlearn)
        self.signals = [signal(self.stats, settings) for signal in SIGNALS]
        self._models: list[Model] = [self.stats, *self.signals]
        self._learners = [model for model in self._models if type(model).learn is not Model.learn]
        self._barred = data.items.column("barred", np.uint8)
        self._barred.outlives = True  # A retired index stays barred.
        self._pipeline_for = cache(lambda wanted: CandidatePipeline(data, self._barred, self.signals, wanted))
        self.pipeline = self._pipeline_for(settings.k)
        for_pages = [signal for signal in self.signals if signal.name in _SIMILAR_SIGNALS]
        self._page_pipeline = CandidatePipeline(
            data, self._barred, [ItemCoOccurrence(self.stats, settings), *for_pages], settings.k
        )
        self.sampler = TrainingSampler(self.stats, self.pipeline, self.linear, settings.exclude_seen)
        self._tag_index = TagIndex(data)
        self._factors = next((signal for signal in self.signals if isinstance(signal, ItemEmbeddings)), None)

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

    def top(self, users: Indices, model: str | None = None) -> Lists:
        """Each user's list, by the `ranker` setting or another of RANKERS."""
        model = model or self._settings.ranker
        check_ranker(model)
        if model in MODELS:
            return by_prediction(self.stats, self._settings, self._predictors, users, model)
        return self._rank(self.pipeline, users, model)

    def popular(self, count: int | None = None) -> Lists:
        """The list for a stranger: `count` items, or k."""
        # Rounded up, so that few pipelines are ever made.
        wanted = self._settings.k if count is None else 1 << (count - 1).bit_length()
        lists = self._rank(self._pipeline_for(wanted), _NOBODY, self._for_strangers())
        items, scores, because = (column[:, :count] for column in lists[:3])
        return Lists(items, scores, because, np.minimum(lists.sizes, count or wanted))

    def popular_in(self, tags: Indices) -> Lists:
        """For each tag, the stranger's order among the items that carry it."""
        lists = empty_lists(len(tags), self._settings.k)
        for n, tag in enumerate(tags.tolist()):
            items = self._tag_index.shown_with(tag)
            if len(items) > self.pipeline.width:
                heat = self.stats.heat(items)
                items = items[np.argpartition(-heat, self.pipeline.width)[: self.pipeline.width]]
            matrix = self.pipeline.among(-1, items, exclude_seen=True, propose=False)
            top_k(matrix, self._weights(matrix, self._for_strangers()), lists, n)
        return lists

    def similar(self, items: Indices) -> Lists:
        """For each item, those that are taken alongside it or share its tags."""
        lists, names = empty_lists(len(items), self._settings.k), self._page_pipeline.features
        weights = np.tile(np.array([_SIMILAR.get(name, 0) for name in names], np.float32), (BATCH, 1))
        for start, batch in _batches(items):
            top_k(self._page_pipeline.for_items(batch), weights, lists, start)
        lists.because.fill(-1)
        return lists

    def weights(self) -> dict[str, float]:
        """The blend's weight for each feature, and what each gate adds to it, as "feature * gate"."""
        return {
            feature if gate == GATES[0] else f"{feature} * {gate}": weight
            for feature, by_gate in zip(self.linear.features, self.linear.weights.T.tolist(), strict=True)
            for gate, weight in zip(GATES, by_gate, strict=True)
        }

    def breakdown(self, user: int, also: Indices) -> Breakdown:
        """The scores of a user's candidates, and of `also` those items if their list may hold them."""
        if user >= 0 and (model := self._settings.ranker) in MODELS:
            items = self.pipeline.among(user, also, self._settings.exclude_seen, propose=False).items_of(0)
            ratings = self._predictors.predict(np.full_like(items, user), items, model)
            return Breakdown(items, [model], ratings[:, None], np.full((len(items), 1), -1, np.int32))
        matrix = self.pipeline.among(user, also, self._settings.exclude_seen, propose=True)
        size, weights = matrix.candidates.sizes[0], self._weights(matrix, self._for_strangers())[0]
        parts = np.zeros((len(self.signals), size))
        np.add.at(parts, matrix.owners, weights[:, None] * matrix.features[:, 0, :size])
        names = [signal.name for signal in self.signals]
        return Breakdown(matrix.items_of(0), names, parts.T, matrix.origins[:, 0, :size].T.copy())

    def _for_strangers(self) -> str:
        """A predictor knows nothing of a stranger, who then gets the blend's list."""
        return LEARNED if self._settings.ranker in MODELS else self._settings.ranker

    def _rank(self, pipeline: CandidatePipeline, users: Indices, model: str) -> Lists:
        diversity = self._settings.diversity
        lists = empty_lists(len(users), pipeline.wanted * (POOL if diversity else 1))
        for start, batch in _batches(users):
            matrix = pipeline.for_users(batch, self._settings.exclude_seen)
            top_k(matrix, self._weights(matrix, model), lists, start)
        if not diversity or not self._factors:
            return lists
        varied, tags = empty_lists(len(users), pipeline.wanted), self._data.item_descriptions.tags
        mmr_rerank(lists, Variety(diversity * _FULL_PENALTY, self._factors.vectors.values, tags), varied)
        return varied

    def _weights(self, matrix: FeatureMatrix, model: str) -> Array:
        if model == LEARNED:
            return self.linear.weigh(matrix, self.stats)
        alone = [1.0 if name == model else _TIE_BREAK * (name == "trending") for name in self.linear.features]
        return np.tile(np.array(alone, np.float32), (len(matrix.candidates.users), 1))

    def _bar_hidden(self, items: Indices) -> None:
        self._barred.values[items] = ALL * self._data.item_descriptions.hidden.values[items]
        self._tag_index.stale |= len(items) > 0


def _batches(values: Indices) -> Iterator[tuple[int, Indices]]:
    return (
        (start, np.ascontiguousarray(values[start : start + BATCH])) for start in range(0, len(values), BATCH)
    )
