"""What a user can say about a file, and what they are told when it cannot be read."""

from dataclasses import dataclass, field
from typing import Literal

from freshrec.errors import FreshrecError
from freshrec.settings import Settings

ROLES = ("user", "item", "rating", "time", "type", "visitor", "count")


class FileError(FreshrecError):
    """A file cannot be read, or could be read in more than one way."""


@dataclass(frozen=True)
class FileOptions:
    """A column is a name, a position from 1, or "none". What is left unset is worked out from the file."""

    user: str | None = None
    item: str | None = None
    rating: str | None = None
    time: str | None = None
    type: str | None = None
    visitor: str | None = None
    count: str | None = None
    not_rated: str | None = None
    where: tuple[str, ...] = ()
    source: str | None = None
    header: bool | None = None
    time_format: str | None = None
    time_zone: str | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    sheet: str | None = None
    items_id: str | None = None
    items_title: str | None = None
    items_tags: str | None = None
    items_hidden: str | None = None
    items_attributes: str | None = None
    items_header: bool | None = None
    items_encoding: str | None = None
    items_sheet: str | None = None
    settings: Settings = field(default_factory=lambda: Settings.model_validate({}))

    @property
    def columns(self) -> dict[str, str | None]:
        return {role: getattr(self, role) for role in ROLES}
