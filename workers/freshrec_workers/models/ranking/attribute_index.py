"""Items' attributes in columns, so that a condition is one comparison over an array."""

import operator
from collections.abc import Callable
from math import nan
from typing import Any

import numpy as np

from freshrec.conditions import Condition, Value, as_number
from freshrec.events import Attribute
from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.descriptions import BLANK

MOST_COLUMNS = 32  # The attributes that conditions named most recently are kept, at 32 bytes an item each.
_EXACT = 2**53  # From here on a float cannot tell whole numbers apart, so they are equal only as text.
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ABSENT = 0
_PREFIX = 16  # Bytes of a text that order it at once. They hold a date with its time to the minute.


class AttributeColumn:
    """By item: the value as a number or NaN, the hash of its text, and its first bytes if it is text."""

    def __init__(self) -> None:
        self.numbers, self.hashes = np.zeros(0), np.zeros(0, np.int64)
        self.prefixes = np.zeros(0, f"S{_PREFIX}")

    def reserve(self, size: int) -> None:
        if size > len(self.numbers):
            more = (0, size + size // 4 - len(self.numbers))
            self.numbers = np.pad(self.numbers, more, constant_values=nan)
            self.hashes = np.pad(self.hashes, more)
            self.prefixes = np.pad(self.prefixes, more, constant_values=b"")

    def put(self, items: list[int], values: list[Attribute | None]) -> None:
        self.numbers[items] = [as_number(value) if type(value) is str else value for value in values]
        self.hashes[items] = [_ABSENT if value is None else _hash(str(value)) for value in values]
        self.prefixes[items] = [_prefix(value) if type(value) is str else b"" for value in values]


class AttributeIndex:
    """A column is made when a condition first names its attribute, and then follows each change."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self._columns: dict[str, AttributeColumn] = {}  # The most recently used is last.
        self._names: dict[str, None] = {}  # Every attribute that an item may have.

    def reset(self) -> None:
        self._columns.clear()
        metadata = self._data.item_descriptions.of.values()
        self._names = dict.fromkeys(name for one in metadata for name in one.timed_attributes)

    def note(self, items: Indices) -> None:
        metadata, changed = self._data.item_descriptions.of, items.tolist()
        for item in changed:
            self._names |= dict.fromkeys(metadata.get(item, BLANK).timed_attributes)
        for name, column in self._columns.items():
            self._read(column, name, changed)

    def prepare(self) -> None:
        """Make the columns now, so that no query waits for one."""
        for name in list(self._names)[:MOST_COLUMNS]:
            self._column(name)

    def narrow(self, passing: Array, condition: Condition) -> None:
        """Clear the items that fail the condition, as all do that lack its attribute."""
        if condition.name not in self._names:
            passing[:] = False
            return
        column, size = self._column(condition.name), len(passing)
        numbers, hashes = column.numbers[:size], column.hashes[:size]
        if compare := _ORDERINGS.get(condition.operator):
            [(text, number)] = condition.values
            if number is None:
                self._narrow_by_text(passing, condition.name, compare, text)
            else:
                passing &= compare(numbers, number)
            return
        equal = _is_any(numbers, [value.number for value in condition.values if _is_exact(value)])
        equal |= _is_any(hashes, [_hash(value.text) for value in condition.values if not _is_exact(value)])
        passing &= equal if condition.operator == "=" else ~equal & (hashes != _ABSENT)

    def _narrow_by_text(
        self, passing: Array, name: str, compare: Callable[[Any, Any], Any], text: str
    ) -> None:
        """UTF-8 sorts as its characters do, so only texts that start like this one need a closer look."""
        prefixes, prefix = self._columns[name].prefixes[: len(passing)], _prefix(text)
        passing &= prefixes.view(np.uint8)[::_PREFIX] != 0
        alike = np.flatnonzero(passing & (prefixes == prefix)).tolist() if len(prefix) == _PREFIX else []
        passing &= compare(prefixes, prefix)
        metadata = self._data.item_descriptions.of
        passing[alike] = [compare(metadata[item].timed_attributes[name][0], text) for item in alike]

    def _column(self, name: str) -> AttributeColumn:
        column = self._columns.pop(name, None)
        if column is None:
            column = AttributeColumn()
            self._read(column, name, list(self._data.item_descriptions.of))
            if len(self._columns) == MOST_COLUMNS:
                del self._columns[next(iter(self._columns))]
        self._columns[name] = column
        column.reserve(len(self._data.items))
        return column

    def _read(self, column: AttributeColumn, name: str, items: list[int]) -> None:
        metadata = self._data.item_descriptions.of
        column.reserve(len(self._data.items))
        column.put(
            items, [metadata.get(item, BLANK).timed_attributes.get(name, (None,))[0] for item in items]
        )


def _hash(text: str) -> int:
    """Never _ABSENT. `true` and `false` are the same in any letter case."""
    folded = text.lower() if len(text) < 6 else text
    return hash(folded if folded in ("true", "false") else text) | 1


def _prefix(text: str) -> bytes:
    return text[:_PREFIX].encode(errors="surrogatepass")[:_PREFIX]


def _is_exact(value: Value) -> bool:
    return value.number is not None and abs(value.number) < _EXACT


def _is_any(column: Array, values: list[float | None] | list[int]) -> Array:
    if len(values) > 1:
        return np.isin(column, np.array(values, column.dtype), kind="sort")
    return column == values[0] if values else np.zeros(len(column), np.bool_)
