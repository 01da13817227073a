"""Which column holds what: from flags, from the usual names, or by position."""

import re
from collections.abc import Iterable, Mapping

from freshrec_workers.files.options import FileError

_USERS = "user customer member visitor client account reviewer reader viewer person profile buyer shopper"
_ITEMS = "item movie product book song track article film game anime video content business recipe artist"


def _names(words: str, *endings: str) -> set[str]:
    return {word + ending for word in words.split() for ending in endings or ("",)}


# Names in their plain form. A later group counts only where the header has none from an earlier one.
NAMES = {
    "user": [
        _names("user", "", "id"),
        _names(_USERS, "id", "no", "number", "key") | {"uid"},
        _names(_USERS, "", "name") | {"sessionid", "email"},
    ],
    "item": [
        _names("item", "", "id"),
        _names(_ITEMS, "id", "no", "number", "code", "key") | _names("iid sku stockcode asin isbn"),
        _names(_ITEMS, "", "name", "title") | {"title"},
    ],
    "rating": [
        _names("rating ratings"),
        _names("user book movie item product star review", "rating", "score")
        | _names("score stars overall rate grade vote ratingvalue"),
    ],
    "time": [
        _names("ts timestamp datetime unixtime unixreviewtime"),
        _names("time date epoch")
        | _names(
            "created rated rating event invoice order purchase review transaction unix",
            *("at", "on", "time", "date", "timestamp", "ts"),
        ),
    ],
    "type": [_names("type eventtype feedbacktype")],
    "title": [_names("title"), _names(_ITEMS, "title", "name") | {"name"}, _names("description")],
    "tags": [_names("tag", "", "s"), _names("genre genres category categories keywords labels")],
}

QUANTITY = ("quantity", "qty")


def plain(name: str) -> str:
    """A name without case, spaces, punctuation or a unit in brackets."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name.casefold())


def count_known(cells: Iterable[str], also: Iterable[str] = ()) -> int:
    """How many cells are names of columns: usual ones, or among `also`."""
    groups = [{plain(name) for name in also} - {""}, *(group for role in NAMES.values() for group in role)]
    return sum(any(name in group for group in groups) for name in map(plain, cells))


def find(flag: str, given: str, names: list[str] | None, width: int) -> int:
    """The index of the column that a flag names."""
    for form in (str, plain):
        found = [at for at, name in enumerate(names or []) if form(name) == form(given) and form(given)]
        if len(found) == 1:
            return found[0]
    if given.isdecimal() and 1 <= int(given) <= width:
        return int(given) - 1
    raise FileError(f"{flag} {given!r} names no single column: {_choices(names, width)}.")


def assign(given: Mapping[str, str | None], names: list[str] | None, width: int) -> dict[str, int]:
    """A column for each role of `given` that has one. With no header, roles stand in that order."""
    columns = {
        role: find(f"--{role}", flag, names, width)
        for role, flag in given.items()
        if flag is not None and flag != "none"
    }
    if len(set(columns.values())) < len(columns):
        raise FileError("Two flags name the same column: give each its own.")
    for position, (role, flag) in enumerate(given.items()):
        if flag is not None:
            continue
        free = [at for at in range(width) if at not in columns.values()]
        found = [position] if names is None and position in free else []
        for group in NAMES[role] if names else []:
            found = found or [at for at in free if names and plain(names[at]) in group]
        if len(found) > 1 and names and role not in ("title", "tags"):
            either = " or ".join(repr(names[at]) for at in found)
            raise FileError(f"The {role} could be column {either}: choose with --{role}.")
        if found:
            columns[role] = found[0]
    return {role: columns[role] for role in given if role in columns}


def require(role: str, columns: Mapping[str, int], names: list[str] | None, width: int) -> None:
    if role not in columns:
        raise FileError(
            f"No column is known to hold the {role}: name it with --{role}; {_choices(names, width)}."
        )


def _choices(names: list[str] | None, width: int) -> str:
    if names is None:
        return f"there is no header, so give a position from 1 to {width}"
    return "the columns are " + ", ".join(repr(name[:40]) for name in names[:30])
