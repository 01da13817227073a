"""Which column holds what: from flags, or from the usual names."""

import re
from collections.abc import Iterable, Mapping

from freshrec_workers.files.options import FileError
from freshrec_workers.files.sheet import Sheet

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
        {"parentasin"},
        _names(_ITEMS, "", "name", "title") | {"title"},
    ],
    "rating": [
        _names("rating ratings"),
        _names("user book movie item product star review", "rating", "score")
        | _names("score stars overall ratingvalue"),
        _names("rate grade vote"),
    ],
    "time": [
        _names("ts timestamp datetime unixtime unixreviewtime"),
        _names("time date epoch")
        | _names(
            "created rated rating event invoice order purchase review transaction unix",
            *("at", "on", "time", "date", "timestamp", "ts"),
        ),
    ],
    "title": [_names("title"), _names(_ITEMS + " prod", "title", "name") | {"name"}, _names("description")],
    "tags": [_names("tag", "", "s"), _names("genre genres category categories keywords labels"), {"class"}],
}
_HEADER_WORDS = {name for groups in NAMES.values() for group in groups for name in group}
# These are no sign of a header: "Action" may be a genre.
NAMES |= {
    "type": [
        _names("event feedback action behavior behaviour interaction activity", "type", "name"),
        _names("type event feedback action behavior behaviour interaction"),
    ],
    "visitor": [_names("visitor anonymous guest cookie", "id") | {"visitor"}],
    "count": [_names("play listen click view", "s", "count") | {"count"}],
    "hidden": [_names("hidden ishidden")],
    "expires": [_names("expires expiresat")],
    "vector": [_names("vector embedding")],
}

QUANTITY = ("quantity", "qty")


def plain(name: str) -> str:
    """A name without case, spaces, punctuation, a unit in brackets or a type such as ":token"."""
    return re.sub(r":(token|float)(_seq)?$|\(.*\)|\[.*\]|[\W_]", "", name.casefold())


def count_known(cells: Iterable[str], also: Iterable[str] = ()) -> int:
    """How many cells are names of columns: usual ones, or among `also`."""
    known = _HEADER_WORDS | set(map(plain, also)) - {""}
    return sum(plain(cell) in known for cell in cells)


def find(flag: str, given: str, sheet: Sheet) -> int:
    """The index of the column that a flag names."""
    for form in (str, plain):
        found = [at for at, name in enumerate(sheet.names or []) if form(name) == form(given) and form(given)]
        if len(found) == 1:
            return found[0]
    if given.isdecimal() and 1 <= int(given) <= sheet.width:
        return int(given) - 1
    raise FileError(f"{flag} {given!r} names no single column: {choices(sheet)}.")


def assign(given: Mapping[str, str | None], sheet: Sheet, flags: str = "--") -> dict[str, int]:
    """The columns that flags name, and for the other roles of `given` those with a usual name."""
    columns = {
        role: find(flags + role, flag, sheet) for role, flag in given.items() if flag and flag != "none"
    }
    if len(set(columns.values())) < len(columns):
        raise FileError("Two flags name the same column: give each its own.")
    for role in [role for role, flag in given.items() if flag is None]:
        free = {at: plain(name) for at, name in enumerate(sheet.names or []) if at not in columns.values()}
        if role == "user" and "visitor" not in columns and given.get("visitor") is None:
            # A visitor's column is the user's only if there is no other.
            known = {at: name for at, name in free.items() if name not in NAMES["visitor"][0]}
            free = known if _usual(role, known) else free | dict.fromkeys(free.keys() - known, "user")
        found = _usual(role, free)
        if len(found) > 1 and role in ("user", "item", "rating", "time", "type", "visitor"):
            either = " or ".join(repr(sheet.label(at)) for at in found)
            raise FileError(f"The {role} could be column {either}: choose with --{role}.")
        columns |= {role: found[0]} if found else {}
    return columns


def _usual(role: str, names: dict[int, str]) -> list[int]:
    return next(filter(None, ([at for at in names if names[at] in group] for group in NAMES[role])), [])


def choices(sheet: Sheet) -> str:
    if sheet.names is None:
        return f"there is no header, so give a position from 1 to {sheet.width}"
    return "the columns are " + ", ".join(repr(name[:40]) for name in sheet.names[:30])
