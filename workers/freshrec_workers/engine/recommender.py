"""The engine behind a plain Python interface, for notebooks, tests and `evaluate`."""

import os
import time
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from freshrec.errors import InvalidEventError
from freshrec.events import Event, to_event, to_id
from freshrec.lists import Audience
from freshrec.query import to_audience_query, to_query
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import indices
from freshrec_workers.engine import queries, questions, saved
from freshrec_workers.engine.compiling import compile_kernels
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.explanation import Explanation, explain
from freshrec_workers.engine.local import LocalIntake
from freshrec_workers.engine.suspects import Suspect, suspects
from freshrec_workers.engine.titled import TitledList, UsersLists, titled

Id = str | int


class Recommender:
    """The workers' engine with no services. Settings are keywords, and the environment is not read."""

    def __init__(self, **settings: Any) -> None:
        checked = EngineSettings(**settings)
        compile_kernels()
        self._local = LocalIntake(Engine(checked))

    @property
    def engine(self) -> Engine:
        return self._local.intake.engine

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that it knows and has learned to one file, for `Recommender.load`."""
        saved.save(self._local, Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str], **settings: Any) -> Self:
        """Open what `save` wrote, or learn from a file of `freshrec export`.

        A saved recommender keeps its settings. If keywords change any, its models learn anew from its events.
        """
        if not saved.is_saved(Path(path)):
            recommender = cls(**settings)
            recommender.apply(path)
            return recommender
        compile_kernels()
        recommender = cls.__new__(cls)
        recommender._local = saved.load(Path(path), settings)
        return recommender

    def apply(self, events: Any = None, items: Any = None, **flags: Any) -> None:
        """Learn from events: dicts, a pandas, Polars or Arrow table, or the path of a file or an export.

        `items` is a catalogue, as a table or a path. `flags` are those of `freshrec load`, such as
        `user="CustomerID"`. If a dict or a table's row is invalid, none is applied.
        """
        if _is_table(events) or (events is None and items is not None):
            from freshrec_workers.engine.frames import apply_table  # It takes a while to import DuckDB.

            apply_table(self._local, self.engine.settings, events, items, **flags)
            return
        if events is None or items is not None or flags:
            raise TypeError("apply takes dicts alone, or a table or a path with `items` and flags")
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

    def recommend(self, user: Id | None = None, model: str | None = None, **query: Any) -> TitledList:
        """A user's list, or the popular one for a stranger. `model` ranks in place of the `ranker` setting.

        The keywords are those of `freshrec.query.Query`: visitor, items, among, tags, any_tags, not_tags,
        where, exclude, exclude_seen, k, offset and details.
        """
        self.engine.hide_expired()
        return titled(self.engine, queries.recommend(self.engine, to_query({"user": user, **query}), model))

    def recommend_many(self, users: Iterable[Id], model: str | None = None, **query: Any) -> UsersLists:
        """The same query's answer for each user. `.to_frame()` and `.to_dict()` put them in one table."""
        if isinstance(users, str) or query.keys() & {"user", "visitor"}:
            raise TypeError("recommend_many takes several users' ids; use recommend for one, or a visitor")
        self.engine.hide_expired()
        ids = [to_id(user, "user") for user in users]
        found = indices([self.engine.data.users.index.get(user, -1) for user in ids])
        tops = queries.recommend_for(self.engine, found, to_query(query), model)
        return UsersLists(ids, [titled(self.engine, top) for top in tops])

    def audience(self, item: Id, k: int = 100) -> Audience:
        """The users who are most likely to like an item that they have not met."""
        self.engine.hide_expired()
        query = to_audience_query({"item": item, "k": k})
        return queries.audience(self.engine, str(query.item), query.k)

    def popular(self, tag: str | None = None) -> TitledList:
        """The list for a user of whom nothing is known, among all items or those with a tag."""
        self.engine.hide_expired()
        known = tag in self.engine.data.item_descriptions.tag_table.index
        return titled(self.engine, queries.popular(self.engine, tag if known else None))

    def similar(self, item: Id) -> TitledList:
        """Other items for the page of this one, or the popular list for an unknown item."""
        self.engine.hide_expired()
        index = self.engine.data.items.index.get(to_id(item, "item"))
        if index is None:
            return self.popular()
        return titled(self.engine, queries.similar(self.engine, indices([index]))[0])

    def predict(self, user: Id, item: Id, model: str = "blend") -> float:
        """The rating that the user would give. Unknown ids get the baseline. It needs some ratings."""
        return questions.predict(self.engine, to_id(user, "user"), to_id(item, "item"), model)

    def neighbours(self, user: Id) -> list[tuple[str, float]]:
        """The most similar users, most similar first."""
        index = self.engine.data.users.index.get(to_id(user, "user"))
        if index is None:
            return []
        users, weights, sizes = self.engine.predictors.neighbours.refresh(indices([index]))
        found = zip(users[0, : sizes[0]].tolist(), weights[0].tolist(), strict=False)
        return [(self.engine.data.users.ids[other], weight) for other, weight in found]

    def explain(self, user: Id, item: Id | None = None) -> list[Explanation]:
        """What each signal adds to the score of each item in the user's list, or of one item."""
        return explain(self.engine, to_id(user, "user"), None if item is None else to_id(item, "item"))

    def weights(self) -> dict[str, float]:
        """The learned ranker's weights."""
        return self.engine.ranker.weights()

    def suspects(self) -> list[Suspect]:
        """The accounts that no longer count in other users' lists, with the reason."""
        return suspects(self.engine)

    def polish(self, seconds: float = 1.0) -> None:
        """Do what a worker does with idle time, until nothing is left or the time is up."""
        deadline = time.monotonic() + seconds
        while self.engine.polish() and time.monotonic() < deadline:
            pass


def _is_table(events: Any) -> bool:
    is_frame = hasattr(events, "__arrow_c_stream__") or hasattr(events, "reset_index")
    return is_frame or isinstance(events, str | os.PathLike)


def _without_other_fields(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """Workers ignore them, and `status` names them, in case one is a rating under another name."""
    if not isinstance(fields, Mapping) or not (others := fields.keys() - set(Event.__struct_fields__)):
        return fields
    warnings.warn(f"These fields are ignored: {sorted(map(str, others))}", stacklevel=3)
    return {name: value for name, value in fields.items() if name not in others}
