"""Settings for lists."""

import re
from functools import cached_property
from typing import Any

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from freshrec.event_types import TYPES
from freshrec.query import DEPTH, EventType, Query, to_query
from freshrec.settings.base import Group

MOST_LISTS = 20
PREDICTED_RATING = "predicted-rating"


class ListSettings(Group):
    k: int = Field(20, ge=1, le=DEPTH)
    """Items in a list."""
    exclude_seen: bool | list[EventType] = True
    """Leave out what the user has rated or interacted with. With a list of types, such as `["purchase"]`,
    leave out only those, and what they rated or disliked. Dismissed items always stay out."""
    lists: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Queries to publish for each user and for a stranger, such as
    `lists.garden = {tags = ["garden"], k = 10}`."""
    ranker: str = "learned"
    """What orders a user's list: `learned` for the learned ranker, one feature such as `trending`, or
    `predicted-rating` for the highest predicted ratings."""
    diversity: float = Field(0.0, ge=0, le=1)
    """From 0 to 1: how much relevance a list gives up to avoid items that are like those above them."""
    defence: bool = True
    """Keep new accounts, and bursts of look-alike ones, from steering other users' lists."""

    @cached_property
    def named_queries(self) -> dict[str, Query]:
        return {name: to_query(arguments) for name, arguments in self.lists.items()}

    @field_validator("exclude_seen", mode="wrap")
    @classmethod
    def _bool_or_types(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        # A flag or a variable is text: `purchase,cart` or `["purchase"]`.
        if isinstance(value, str) and value.startswith(("[", *TYPES)):
            value = re.findall(r"[^\s,\[\]\"']+", value)
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"should be true, false, or a list of some of {', '.join(TYPES)}") from None

    @field_validator("ranker")
    @classmethod
    def _not_ambiguous(cls, ranker: str) -> str:
        if ranker == "blend":
            raise ValueError(
                f'"blend" could mean two things; use "learned" for the learned ranker, which is the default, '
                f'or "{PREDICTED_RATING}" to rank by predicted rating'
            )
        return ranker

    @field_validator("lists")
    @classmethod
    def _queries(cls, lists: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        if len(lists) > MOST_LISTS:
            raise ValueError(f"should name at most {MOST_LISTS} lists")
        for name, arguments in lists.items():
            if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
                raise ValueError(f"{name!r} should be a name of up to 64 letters, digits, - and _")
            if arguments.keys() & {"user", "visitor"}:
                raise ValueError(f"{name} is published for every user, so it cannot name one")
            try:
                to_query(arguments)
            except ValueError as error:
                raise ValueError(f"in {name}, {error}") from None
        return lists


# What `freshrec tune --for lists` tries.
SEARCH: dict[str, tuple[float | str, ...]] = {
    "ranker": ("learned", "attention-400", "trending", "neighbours", "popular"),
}
