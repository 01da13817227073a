"""The answers: a list of items, and an item's audience.

They are dataclasses, which web frameworks turn into JSON as they are, and which msgspec decodes quickly.
"""

from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Literal

import msgspec

Source = Literal["user", "similar", "tag", "popular", "none"]

_encode = msgspec.json.Encoder().encode


@dataclass(slots=True)
class ItemDetails:
    title: str | None = None
    tags: list[str] = field(default_factory=list)
    attributes: dict[str, str | bool | int | float] = field(default_factory=dict)


@dataclass(slots=True)
class TopList:
    """Items, best first. `source` says which list this is; "none" means that nothing is published yet.
    `details` has one entry for each item, if the query asked for them."""

    items: list[str]
    scores: list[float]
    because: list[str | None] = field(default_factory=list)
    updated: float = 0.0
    source: Source = "user"
    details: list[ItemDetails] | None = None

    def without(self, *items: str) -> "TopList":
        kept = [item not in items for item in self.items]
        return replace(
            self,
            items=list(compress(self.items, kept)),
            scores=list(compress(self.scores, kept)),
            because=list(compress(self.because, kept)),
            details=self.details and list(compress(self.details, kept)),
        )


@dataclass(slots=True)
class Audience:
    """The users who are most likely to like an item, best first."""

    users: list[str]
    scores: list[float]
    updated: float = 0.0


def to_json(top: TopList) -> bytes:
    """A list as Redis holds it."""
    fields: dict[str, Any] = {"items": top.items, "scores": top.scores}
    if top.because or top.source == "user":
        fields["because"] = top.because
    fields["updated"] = top.updated
    if top.details is not None:
        fields["details"] = top.details
    return _encode(fields)
