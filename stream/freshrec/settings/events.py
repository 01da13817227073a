"""Settings that say what events mean, and how long they are kept."""

import re
from functools import cached_property
from typing import Annotated

from pydantic import AfterValidator, Field

from freshrec.event_types import TYPES, EventTypes
from freshrec.events import NAMED_OPS
from freshrec.settings.base import Group

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def seconds_in(duration: str) -> float:
    """
    >>> seconds_in("1.5h")
    5400.0
    """
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", duration)
    if not match or not 0 < float(match[1]) * _UNITS[match[2]] < 1e11:
        raise ValueError("should be a positive number and one of s, m, h, d or w, such as 400d")
    return float(match[1]) * _UNITS[match[2]]


def _duration(text: str) -> str:
    seconds_in(text)
    return text


def check_meanings(types: dict[str, str]) -> dict[str, str]:
    for spelling, meaning in types.items():
        if meaning not in (*TYPES, *NAMED_OPS):
            raise ValueError(f"{spelling!r} should be mapped to one of {', '.join([*TYPES, *NAMED_OPS])}")
    return types


Duration = Annotated[str, AfterValidator(_duration)]
TypeMapping = Annotated[dict[str, str], AfterValidator(check_meanings)]


class EventSettings(Group):
    types: TypeMapping = Field(default_factory=dict)
    """Your own spellings of `type`, each mapped to a type, an op or `ignore`, such as
    `types."Order Completed" = "purchase"`."""
    retention: Duration | None = None
    """Events this much older than the newest interaction are forgotten, such as `400d`. Unset, none are."""
    visitor_retention: Duration = "30d"
    """A visitor is forgotten this long after their last event, and a merge reaches no further back."""

    @cached_property
    def event_types(self) -> EventTypes:
        return EventTypes(self.types)
