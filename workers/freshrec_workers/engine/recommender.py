"""The engine behind a plain Python interface, for notebooks, tests and `evaluate`."""

import time
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from freshrec.errors import InvalidEventError
from freshrec.events import Event, to_event, to_id
from freshrec.lists import TopList
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import indices
from freshrec_workers.engine import questions
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.explanation import Explanation, explain
from freshrec_workers.engine.local import LocalIntake
from freshrec_workers.engine.named import named_lists
from freshrec_workers.engine.suspects import Suspect, suspects

Id = str | int


class Recommender:
    """The workers' engine with no services. Settings are keywords, and the environment is not read."""

    def __init__(self, **settings: Any) -> None:
        self.engine = Engine(EngineSettings(**settings))
        self._local = LocalIntake(self.engine)
        self._users, self._items = self.engine.data.users, self.engine.data.items

    def apply(self, events: Iterable[Mapping[str, Any]]) -> None:
        """Learn from events. If one is invalid, none is applied."""
        scale, types, checked = self.engine.settings.scale, self.engine.settings.event_types, []
        try:
            for fields in events:
                try:
                    checked.append(to_event(fields, scale, types))
                except InvalidEventError:
                    checked.append(to_event(_without_other_fields(fields), scale, types))
        except InvalidEventError as error:
            raise InvalidEventError(
                f"Event {len(checked)} is invalid, so none was applied: {error}"
            ) from None
        self._local.apply(checked)

    def recommend(self, user: Id, model: str | None = None) -> TopList:
        """A user's list, or the popular one for a stranger. `model` ranks by that predictor alone."""
        return self.recommend_many([user], model)[0]

    def recommend_many(self, users: Iterable[Id], model: str | None = None) -> list[TopList]:
        found = [self._users.index.get(to_id(user, "user"), -1) for user in users]
        known = indices([user for user in found if user >= 0])
        lists = iter(named_lists(self.engine.ranker.top(known, model), self._items.ids, "user"))
        popular = self.popular() if len(known) < len(found) else None
        return [popular if popular and user < 0 else next(lists) for user in found]

    def popular(self, tag: str | None = None) -> TopList:
        """The list for a user of whom nothing is known, among all items or those with a tag."""
        if tag is None:
            return named_lists(self.engine.ranker.popular(), self._items.ids, "popular")[0]
        index = self.engine.data.item_descriptions.tag_table.index.get(tag)
        if index is None:
            return self.popular()
        return named_lists(self.engine.ranker.popular_in(indices([index])), self._items.ids, "tag")[0]

    def similar(self, item: Id) -> TopList:
        """Other items for the page of this one, or the popular list for an unknown item."""
        index = self._items.index.get(to_id(item, "item"))
        if index is None:
            return self.popular().without(to_id(item))
        return named_lists(self.engine.ranker.similar(indices([index])), self._items.ids, "similar")[0]

    def predict(self, user: Id, item: Id, model: str = "blend") -> float:
        """The rating that the user would give. Unknown ids get the baseline."""
        return questions.predict(self.engine, to_id(user, "user"), to_id(item, "item"), model)

    def neighbours(self, user: Id) -> list[tuple[str, float]]:
        """The most similar users, most similar first."""
        index = self._users.index.get(to_id(user, "user"))
        if index is None:
            return []
        users, weights, sizes = self.engine.predictors.neighbours.refresh(indices([index]))
        found = zip(users[0, : sizes[0]].tolist(), weights[0].tolist(), strict=False)
        return [(self._users.ids[other], weight) for other, weight in found]

    def explain(self, user: Id, item: Id | None = None) -> list[Explanation]:
        """What each signal adds to the score of each item in the user's list, or of one item."""
        return explain(self.engine, to_id(user, "user"), None if item is None else to_id(item, "item"))

    def weights(self) -> dict[str, float]:
        """The blend's learned weights."""
        return self.engine.ranker.weights()

    def suspects(self) -> list[Suspect]:
        """The accounts that no longer count in other users' lists, with the reason."""
        return suspects(self.engine)

    def polish(self, seconds: float = 1.0) -> None:
        """Do what a worker does with idle time, until nothing is left or the time is up."""
        deadline = time.monotonic() + seconds
        while self.engine.polish() and time.monotonic() < deadline:
            pass


def _without_other_fields(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """Workers ignore them, and `status` names them, in case one is a rating under another name."""
    if not isinstance(fields, Mapping) or not (others := fields.keys() - set(Event.__struct_fields__)):
        return fields
    warnings.warn(f"These fields are ignored: {sorted(map(str, others))}", stacklevel=3)
    return {name: value for name, value in fields.items() if name not in others}
