"""Conditions such as `price<20`, for a query's `where` and for `load --where`. They are data, never code."""

import re
from functools import lru_cache
from typing import NamedTuple

from freshrec.errors import FreshrecError

CHARACTERS = 4096

_OPERATOR = re.compile(r"<=|>=|!=|<>|==|=|<|>")
_MEMBERSHIP = re.compile(r"\s(not\s)?in(\s|$)", re.IGNORECASE)
_JOINER = re.compile(r"\s(and|or)\s", re.IGNORECASE)
_LISTED = re.compile(r"""\s*+("[^"]*+"(?=\s*+(?:,|$))|'[^']*+'(?=\s*+(?:,|$))|[^,]*+)\s*+(,|$)""")
_NUMBER = re.compile(r"[-+]?(\d++(\.\d*+)?|\.\d++)([eE][-+]?\d{1,2})?", re.ASCII)
_SPELLINGS = {"==": "=", "<>": "!="}


class InvalidConditionError(FreshrecError, ValueError):
    """A condition cannot be read. The message starts with the condition."""


class Value(NamedTuple):
    """A value without its quotes. `number` is set if it is a number, and was not quoted."""

    text: str
    number: float | None


class Condition(NamedTuple):
    """`operator` is one of =, !=, <, <=, > and >=. Only the first two can have several values: `in` is
    "equal to any of them", and `not in` is "equal to none"."""

    name: str
    operator: str
    values: tuple[Value, ...]


@lru_cache(1024)
def parse_condition(text: str) -> Condition:
    """
    >>> parse_condition("price <= 20")
    Condition(name='price', operator='<=', values=(Value(text='20', number=20.0),))
    >>> [value.text for value in parse_condition("brand in Acme, 'Smith, Jones'").values]
    ['Acme', 'Smith, Jones']
    """
    if len(text) > CHARACTERS:
        raise InvalidConditionError(f"{text[:40]!r}... is longer than {CHARACTERS} characters")
    # An operator comes first, so that a name may hold the word: "Price in USD<20".
    operator, membership = _OPERATOR.search(text), _MEMBERSHIP.search(text)
    if operator and not (membership and re.search("['\"]", text[membership.end() : operator.start()])):
        name, rest = text[: operator.start()], text[operator.end() :].strip()
        condition = Condition(name.strip(), _SPELLINGS.get(operator[0], operator[0]), (_value(rest),))
        joined = membership and _JOINER.search(name, membership.end())
        if condition.name and not joined and (_is_quoted(rest) or not _is_malformed(rest, operator[0])):
            return condition
    elif membership:
        name, rest = text[: membership.start()].strip(), text[membership.end() :].strip()
        values = _listed(rest[1:-1] if rest[:1] + rest[-1:] in ("()", "[]") else rest)
        if name and all(values):
            return Condition(name, "!=" if membership[1] else "=", tuple(map(_value, values)))
    raise InvalidConditionError(
        f"{text!r} is not one comparison: write it as 'price<20', with =, !=, <, <=, > or >=, "
        "or as 'brand in Acme,Zeta', and give each further condition apart"
    )


def as_number(text: str) -> float | None:
    """The number that a text plainly is, if any."""
    return float(text) if _NUMBER.fullmatch(text) else None


def _is_malformed(value: str, operator: str) -> bool:
    """Whether an unquoted value is really a mistyped operator, a range or a second comparison."""
    if joiner := _JOINER.search(value):
        return bool(_OPERATOR.search(value, joiner.end()))
    if operator[0] in "<>" and operator != "<>":
        return not value or bool(_OPERATOR.search(value))
    return bool(_OPERATOR.match(value))


def _listed(text: str) -> list[str]:
    values, at = [], 0
    while match := _LISTED.match(text, at):
        values.append(match[1].strip())
        if not match[2]:
            break
        at = match.end()
    return values


def _is_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] in "'\"" and text.find(text[0], 1) == len(text) - 1


def _value(text: str) -> Value:
    return Value(text[1:-1], None) if _is_quoted(text) else Value(text, as_number(text))
