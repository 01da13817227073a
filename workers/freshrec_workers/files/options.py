"""What a user can say about a file, and what they are told when it cannot be read."""

from dataclasses import dataclass
from typing import Literal

from freshrec.errors import FreshrecError
from freshrec.event_types import USUAL_TYPES, EventTypes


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
    where: tuple[str, ...] = ()
    header: bool | None = None
    time_format: str | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str = "utf-8-sig"
    scale: tuple[float, float] | None = None
    types: EventTypes = USUAL_TYPES
