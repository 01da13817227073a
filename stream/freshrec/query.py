"""The one kind of question that every list answers, with its rules and limits."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from freshrec import limits
from freshrec.conditions import CHARACTERS, InvalidConditionError, parse_condition
from freshrec.errors import FreshrecError, InvalidEventError
from freshrec.events import plain_reason, to_id

DEPTH = 1000  # Every page lies within this many first places.
MOST_ITEMS = 1000  # In `items`, and in `among`.
MOST_EXCLUDED = 10_000
MOST_TAGS = 100
MOST_CONDITIONS = 20
MOST_AUDIENCE = 10_000

Id = Annotated[str, Meta(min_length=1, max_length=limits.ID_BYTES)] | int
Ids = Annotated[list[Id], Meta(max_length=MOST_ITEMS)]
Tags = Annotated[
    list[Annotated[str, Meta(min_length=1, max_length=limits.TAG_BYTES)]], Meta(max_length=MOST_TAGS)
]
Conditions = Annotated[list[Annotated[str, Meta(max_length=CHARACTERS)]], Meta(max_length=MOST_CONDITIONS)]
EventType = Literal["view", "cart", "like", "purchase", "dislike"]

_PLURAL = frozenset(("items", "among", "tags", "any_tags", "not_tags", "where", "exclude"))


class InvalidQueryError(FreshrecError, ValueError):
    """A query breaks the rules. The message starts with the argument's name."""


class Query(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """What `recommend` takes. Every argument is optional, and any may be combined."""

    user: Annotated[Id | None, Meta(description="Whose history counts.")] = None
    visitor: Annotated[Id | None, Meta(description="The same, for someone who is not logged in.")] = None
    items: Annotated[
        Ids, Meta(description="What is on the page or in the basket, oldest first. They lead the ranking.")
    ] = []
    among: Annotated[Ids | None, Meta(description="Rank just these, such as search results.")] = None
    tags: Annotated[Tags, Meta(description="Only items with all of these tags.")] = []
    any_tags: Annotated[Tags, Meta(description="Only items with one of these tags.")] = []
    not_tags: Annotated[Tags, Meta(description="Only items with none of these tags.")] = []
    where: Annotated[
        Conditions, Meta(description="Conditions on attributes, such as price<20 or brand in Acme,Zeta.")
    ] = []
    exclude: Annotated[list[Id], Meta(max_length=MOST_EXCLUDED, description="Items to leave out.")] = []
    exclude_seen: Annotated[
        bool | list[EventType] | None,
        Meta(description="The setting, for this query: true, false, or the types to leave out."),
    ] = None
    k: Annotated[
        Annotated[int, Meta(ge=1, le=DEPTH)] | None,
        Meta(description="How many items. By default the setting, or all of `among`."),
    ] = None
    offset: Annotated[int, Meta(ge=0, lt=DEPTH, description="How many first places to skip.")] = 0
    details: Annotated[bool, Meta(description="Also give each item's title, tags and attributes.")] = False


class AudienceQuery(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """What `audience` takes."""

    item: Annotated[Id, Meta(description="The item to find users for.")]
    k: Annotated[int, Meta(ge=1, le=MOST_AUDIENCE, description="How many users.")] = 100


def to_query(arguments: Mapping[str, Any]) -> Query:
    """Make a checked query, or raise `InvalidQueryError`. None means that an argument is not given.

    >>> query = to_query({"user": 42, "tags": "garden", "k": None})
    >>> query.user, query.tags
    ('42', ['garden'])
    """
    try:
        query = msgspec.convert(arguments, Query)
    except msgspec.ValidationError:
        query = _converted(arguments, Query)
    return check_query(query)


def to_audience_query(arguments: Mapping[str, Any]) -> AudienceQuery:
    query = _converted(arguments, AudienceQuery)
    query.item = _id(query.item, "item")
    return query


def check_query(query: Query) -> Query:
    """Check what the types of a decoded query cannot say, and make its ids strings, in place."""
    if query.user is not None:
        query.user = _id(query.user, "user")
    if query.visitor is not None:
        query.visitor = _id(query.visitor, "visitor")
    for name in ("items", "among", "exclude", "tags", "any_tags", "not_tags"):
        if ids := getattr(query, name):
            setattr(query, name, [_id(id_, name) for id_ in ids])
    try:
        for condition in query.where:
            parse_condition(condition)
    except InvalidConditionError as error:
        raise InvalidQueryError(f"where: {error}") from None
    if query.offset + (query.k or 0) > DEPTH:
        raise InvalidQueryError(f"offset: a page must lie within the first {DEPTH} places, with its k")
    return query


def _id(value: str | int, name: str) -> str:
    if type(value) is str and value.isascii():
        return value
    try:
        return to_id(value, name)
    except InvalidEventError as error:
        raise InvalidQueryError(str(error)) from None


def _converted(arguments: Mapping[str, Any], kind: Any) -> Any:
    """The slower way, for values as Python programs have them, and for a clear refusal."""
    if not isinstance(arguments, Mapping):
        raise InvalidQueryError("query: expected an object with the arguments")
    for name in arguments.keys() - set(known := kind.__struct_fields__):
        nearest = get_close_matches(str(name)[:40], known, n=1)
        remedy = f"did you mean {nearest[0]}?" if nearest else f"use {', '.join(known)}"
        raise InvalidQueryError(f"{str(name)[:40]!r} is no argument; {remedy}")
    plain = {name: _plain(name, value) for name, value in arguments.items() if value is not None}
    try:
        return msgspec.convert(plain, kind)
    except msgspec.ValidationError as error:
        reason = plain_reason(error).replace("event: ", "query: ", 1)
        if reason.startswith("exclude_seen"):
            reason = "exclude_seen: expected true, false, or a list of view, cart, like, purchase and dislike"
        raise InvalidQueryError(reason) from None
    except UnicodeError:
        raise InvalidQueryError("query: not valid Unicode") from None


def _plain(name: str, value: Any) -> Any:
    """NumPy's values as Python's, any collection as a list, and one value as a list where several may be."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return [one.tolist() if hasattr(one, "tolist") else one for one in value]
    return [value] if name in _PLURAL or (name == "exclude_seen" and isinstance(value, str)) else value
