"""The handlers that ask the engine for lists, predictions and their reasons."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from freshrec.events import to_id
from freshrec.lists import Audience, TopList
from freshrec.query import AudienceQuery, Id, InvalidQueryError, Query, check_query
from freshrec_workers.api.routing import Arguments
from freshrec_workers.data.ids import visitor_id
from freshrec_workers.engine import explanation, queries, questions
from freshrec_workers.engine import suspects as suspicion
from freshrec_workers.engine.engine import Engine

Model = Literal["mean", "baseline", "user-knn", "item-knn", "mf", "blend"]


class Person(Arguments, kw_only=True):
    user: Annotated[Id | None, Meta(description="A user's id. Give this or `visitor`.")] = None
    visitor: Annotated[Id | None, Meta(description="The id of someone who is not logged in.")] = None

    def id(self) -> str:
        """The id by which the engine knows them."""
        if self.user is not None:
            return to_id(self.user, "user")
        if self.visitor is not None:
            return visitor_id(to_id(self.visitor, "visitor"))
        raise InvalidQueryError("user: missing; give a user or a visitor")


class PredictArguments(Person):
    item: Id
    model: Annotated[Model, Meta(description="What predicts the rating.")] = "blend"


class ExplainArguments(Person):
    item: Annotated[Id | None, Meta(description="One item, in the list or not. Unset, the whole list.")] = (
        None
    )


class Prediction(msgspec.Struct, omit_defaults=True, kw_only=True):
    user: Id | None = None
    visitor: Id | None = None
    item: Id
    model: str
    rating: float


class Explanations(msgspec.Struct, omit_defaults=True, kw_only=True):
    user: Id | None = None
    visitor: Id | None = None
    items: list[explanation.Explanation]


class Suspects(msgspec.Struct):
    suspects: list[suspicion.Suspect]


def recommend(engine: Engine, query: Query) -> TopList:
    """A list for any page. Every argument is optional, and any may be combined."""
    return queries.recommend(engine, check_query(query))


def audience(engine: Engine, query: AudienceQuery) -> Audience:
    """The users who are most likely to like an item that they have not met."""
    return queries.audience(engine, to_id(query.item, "item"), query.k)


def predict(engine: Engine, asked: PredictArguments) -> Prediction:
    """The rating that a user would give an item."""
    rating = questions.predict(engine, asked.id(), to_id(asked.item, "item"), asked.model)
    return Prediction(**msgspec.structs.asdict(asked), rating=rating)


def explain(engine: Engine, asked: ExplainArguments) -> Explanations:
    """What each signal adds to the scores in a user's list, or to one item's."""
    found = explanation.explain(engine, asked.id(), None if asked.item is None else to_id(asked.item, "item"))
    return Explanations(user=asked.user, visitor=asked.visitor, items=found)


def weights(engine: Engine, _: Arguments) -> dict[str, float]:
    """The learned ranker's weight for each feature."""
    return {name: float(weight) for name, weight in engine.ranker.weights().items()}


def suspects(engine: Engine, _: Arguments) -> Suspects:
    """The accounts that no longer count in other users' lists, with the reason."""
    return Suspects(suspicion.suspects(engine))
