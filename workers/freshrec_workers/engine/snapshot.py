"""Copies all that a live engine holds into plain data, and back into a new engine with the same code.

What the models derive from the rows depends a little on the order in which events came, so only a copy of
their memory gives the very same lists. A snapshot is JSON and arrays, and can name nothing but the
engine's own classes. Functions and settings are not copied: the new engine has its own.
"""

import sys
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array
from freshrec_workers.data.pages import mapped_zeros
from freshrec_workers.models.ranking.item_filter import ItemFilter
from freshrec_workers.models.ranking.pipeline import CandidatePipeline
from freshrec_workers.models.ranking.scorer import Scorer

_PACKAGES = ("freshrec_workers.data.", "freshrec_workers.models.", "freshrec_workers.engine.")
# These hold only scratch space, or what they can make again at any time.
_NOT_COPIED = (EngineSettings, CandidatePipeline, Scorer, ItemFilter, np.dtype, range, slice)
_SCALARS = (type(None), bool, int, float, str)
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "deque": deque}


class Copier:
    """Turns objects into nested lists, each of which starts with its kind, and collects their `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[int, Array] = {}
        self._numbers: dict[int, int] = {}  # By identity, so that what was shared is shared again.

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if kind in _SCALARS:
            return value
        if isinstance(value, _NOT_COPIED) or callable(value):
            return ["same"]
        if kind is bytes:
            return ["bytes", b64encode(value).decode()]
        if isinstance(value, np.number | np.bool_):
            return ["number", value.dtype.str, value.item()]
        if kind in _SEQUENCES.values():
            return [kind.__name__, *map(self.copy, value)]
        if kind is dict:
            return ["dict", self.copy(list(value)), self.copy(list(value.values()))]
        if isinstance(value, tuple | msgspec.Struct):
            fields = value if isinstance(value, tuple) else msgspec.structs.astuple(value)
            return ["record", _name_of(kind), *map(self.copy, fields)]
        if id(value) in self._numbers:
            return ["again", self._numbers[id(value)]]
        number = self._numbers[id(value)] = len(self._numbers)
        if kind is np.ndarray:
            self.arrays[number] = value
            return ["array", number]
        return ["object", number, _name_of(kind), {name: self.copy(v) for name, v in vars(value).items()}]


class Restorer:
    """Undoes `Copier`. It fills the new engine's own objects where it can, since others refer to them."""

    def __init__(self, read_array: Callable[[int], Array]) -> None:
        self._read_array = read_array
        self._restored: dict[int, Any] = {}
        self._filled: set[int] = set()

    def restore(self, copy: Any, new: Any = None) -> Any:
        if type(copy) is not list:
            return copy
        match copy:
            case ["same"]:
                return new
            case ["bytes", text]:
                return b64decode(text)
            case ["number", dtype, number]:
                return np.dtype(dtype).type(number)
            case ["again", number]:
                return self._restored[number]
            case ["array", number]:
                return self._restored.setdefault(number, self._array(self._read_array(number), new))
            case ["object", number, name, attributes]:
                kind = _class_named(name)
                made = self._restored[number] = new if type(new) is kind else object.__new__(kind)
                held = vars(made)
                held.update({name: self.restore(value, held.get(name)) for name, value in attributes.items()})
                return made
            case ["record", name, *fields]:
                kind = _class_named(name)
                if not issubclass(kind, tuple | msgspec.Struct):
                    raise ValueError(f"{name} is no record")
                return kind(*self._each(fields, new))
            case ["dict", keys, [_, *values]]:
                made = new if type(new) is dict else {}
                pairs = zip(self.restore(keys), values, strict=True)
                return _refilled(made, {key: self.restore(value, made.get(key)) for key, value in pairs})
        kind, values = _SEQUENCES[copy[0]], self._each(copy[1:], new)
        return _refilled(new, values) if type(new) is kind and kind is not tuple else kind(values)

    def _each(self, copies: list[Any], new: Any) -> list[Any]:
        held = new if isinstance(new, list | tuple) else ()
        return [self.restore(copy, held[at] if at < len(held) else None) for at, copy in enumerate(copies)]

    def _array(self, saved: Array, new: Any) -> Array:
        alike = isinstance(new, np.ndarray) and new.dtype == saved.dtype
        if not (alike and new.shape == saved.shape and id(new) not in self._filled):
            new = mapped_zeros(saved.shape, new.dtype if alike else saved.dtype)
        self._filled.add(id(new))
        new[...] = saved
        return new


def _refilled(container: Any, values: Any) -> Any:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(values)
    return container


def _name_of(kind: type) -> str:
    if not kind.__module__.startswith(_PACKAGES):
        raise TypeError(f"A snapshot cannot hold a {kind.__name__}")
    return f"{kind.__module__}:{kind.__name__}"


def _class_named(name: str) -> Any:
    module, _, own_name = name.partition(":")
    kind = vars(sys.modules[module])[own_name]
    if not isinstance(kind, type) or not kind.__module__.startswith(_PACKAGES):
        raise ValueError(f"{name} is no part of an engine")
    return kind
