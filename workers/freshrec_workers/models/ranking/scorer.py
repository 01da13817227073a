"""Finds and scores a request's candidates: by history, by context items, or by predicted rating."""

from collections.abc import Sequence
from enum import Enum
from functools import cache
from typing import NamedTuple

import numpy as np

from freshrec.errors import SettingsError
from freshrec.query import DEPTH
from freshrec.settings import EngineSettings
from freshrec.settings.lists import PREDICTED_RATING
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.table import Column
from freshrec_workers.models.ranking import textbook
from freshrec_workers.models.ranking.candidates import BATCH
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.linear import LinearRanker
from freshrec_workers.models.ranking.pipeline import CandidatePipeline, FeatureMatrix
from freshrec_workers.models.ranking.signals.registry import SIGNALS
from freshrec_workers.models.ranking.signals.signal import Signal
from freshrec_workers.models.ranking.signals.together import ItemCoOccurrence
from freshrec_workers.models.ranking.visibility import NO_ITEMS, Request
from freshrec_workers.models.rating.predictors import MODELS, Predictors

LEARNED = "learned"
FEATURES = tuple(feature for signal in SIGNALS for feature in signal.features)
PREDICTORS = {PREDICTED_RATING: "blend"} | {model: model for model in MODELS}
RANKERS = (LEARNED, *FEATURES, *PREDICTORS)

# The weights of the features that say how well a candidate goes with the context items. Words weigh little,
# or one shared word of a title would outrank what hundreds of users did.
CONTEXT_WEIGHTS = {
    **ItemCoOccurrence.features,
    "factors": 0.5,
    "tags": 1.0,
    "words": 0.25,
    "vectors": 0.5,
    "trending": 0.02,
}
HISTORY_WEIGHT = 0.2  # What the learned ranker's score counts beside those, where there is a history too.
_TIE_BREAK = 1e-4  # The weight of trending where one feature ranks, and may say nothing.


def check_ranker(name: str) -> None:
    if name not in RANKERS:
        choices = ", ".join(ranker for ranker in RANKERS if ranker != "blend")
        raise SettingsError(f"There is no ranker {name!r}: choose one of {choices}")


class ContextCoOccurrence(ItemCoOccurrence):
    """The look around one item, for each of a basket's or a session's newest items."""

    reach = ItemCoOccurrence.reach._replace(own=12, memory=16.0, fewest=60)
    most_slices = reach.own * reach.postings


class Source(Enum):
    """Where candidates come from, besides those that are given."""

    USUAL = "the signals' usual proposals"
    DEEP = "enough proposals for every page"
    NONE = "nowhere"


class Scored(NamedTuple):
    """A candidate's score is the sum of its features, each times its list's weight."""

    matrix: FeatureMatrix
    weights: Array
    signals: list[str]


class Scorer:
    def __init__(
        self,
        stats: ItemStats,
        settings: EngineSettings,
        barred: Column,
        signals: Sequence[Signal],
        linear: LinearRanker,
        predictors: Predictors,
    ) -> None:
        self._stats, self._settings, self._linear, self._predictors = stats, settings, linear, predictors
        contextual: list[Signal] = [ContextCoOccurrence(stats, settings)]
        contextual += [signal for signal in signals if signal.features.keys() & CONTEXT_WEIGHTS]
        self._names, self._context_names = ([s.name for s in group] for group in (signals, contextual))
        self._by_history = cache(lambda wanted: CandidatePipeline(stats, barred, signals, wanted))
        self._by_context = cache(lambda wanted: CandidatePipeline(stats, barred, contextual, wanted, False))
        self.pipeline = self._by_history(settings.k)
        weights = [CONTEXT_WEIGHTS.get(feature, 0) for signal in contextual for feature in signal.features]
        self._context_weights = np.tile(np.array(weights, np.float32), (BATCH, 1))
        self._exploration = linear.features.index("exploration")

    def batch_size(self, users: Indices, request: Request, model: str) -> int:
        """How many of these users `score` can take at once."""
        alone = users.max(initial=-1) >= 0 if request.context.size else model in PREDICTORS
        return 1 if alone else BATCH

    def score(
        self, users: Indices, request: Request, model: str, source: Source, given: Indices = NO_ITEMS
    ) -> Scored:
        """Any source but the usual one is for one list, and gives no new item a lift."""
        if model in PREDICTORS:
            if users[0] >= 0 and not request.context.size:
                return self._by_prediction(int(users[0]), request, model, source, given)
            model = LEARNED  # A predictor knows nothing of a stranger, or of context.
        usual = source is Source.USUAL
        wanted, how = self._settings.k if usual else DEPTH, (given, source is not Source.NONE, not usual)
        if not request.context.size:
            matrix = self._by_history(wanted).run(users, request, *how)
            return Scored(matrix, self._weights(matrix, model, lift=usual), self._names)
        matrix = self._by_context(wanted).run(users, request, *how)
        if users[0] < 0:
            return Scored(matrix, self._context_weights, self._context_names)
        personal = self._by_history(wanted).run(users, request, matrix.items_of(0), propose=False)
        weights = HISTORY_WEIGHT * self._weights(personal, model, lift=False)
        both = FeatureMatrix(
            matrix.candidates,
            np.concatenate([matrix.features, personal.features]),
            np.concatenate([matrix.origins, personal.origins]),
            np.concatenate([matrix.owners, personal.owners + len(matrix.origins)]),
        )
        weights = np.concatenate([self._context_weights[:1], weights], axis=1)
        return Scored(both, weights, self._context_names + self._names)

    def _weights(self, matrix: FeatureMatrix, model: str, lift: bool) -> Array:
        if model == LEARNED:
            if not lift:
                matrix.features[self._exploration] = 0
            return self._linear.weigh(matrix, self._stats)
        alone = [1.0 if name == model else _TIE_BREAK * (name == "trending") for name in FEATURES]
        return np.tile(np.array(alone, np.float32), (len(matrix.candidates.users), 1))

    def _by_prediction(
        self, user: int, request: Request, model: str, source: Source, given: Indices
    ) -> Scored:
        allowed, predictor = self.pipeline.allowed(user, request), PREDICTORS[model]
        items = given[allowed[given]]
        if source is Source.USUAL:
            items = np.concatenate(
                [items, textbook.proposals(self._stats, self._settings, predictor, allowed)]
            )
        elif source is Source.DEEP:
            items = indices(np.flatnonzero(allowed))
        matrix = textbook.predictions(self._predictors, predictor, user, np.unique(items))
        return Scored(matrix, np.ones((1, 1), np.float32), [model])
