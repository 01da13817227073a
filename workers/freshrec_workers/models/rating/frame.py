"""The scale as kernels take it, and scratch space that the models share."""

from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.kernel import inline_kernel
from freshrec_workers.data.scale import Scale
from freshrec_workers.models.model import Model

_UNLIMITED = 1 << 60

# Sums over the items that a user shares with the one in hand. All zero between uses.
OVERLAP = np.dtype([("first", "f8"), ("second", "f8"), ("met", "i8")])


class Frame(NamedTuple):
    low: float
    high: float
    mean: float
    width: float


def frame_of(scale: Scale) -> Frame:
    low, high = float(scale.low), float(scale.high)
    return Frame(low, high, min(max(scale.mean, low), high), high - low or 1.0)


def limit(setting: int) -> int:
    """A budget or a size, for which 0 means that there is none."""
    return min(setting, _UNLIMITED) or _UNLIMITED


@inline_kernel
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


class Space(NamedTuple):
    overlaps: Array
    met: Array  # A list of users, with room to write past its end.
    keys: Array  # A list of keys, exactly as long as the table of users.
    places: Array  # For each item, its place in the marked row, from 1.


class Scratch(Model):
    """Space that a kernel leaves as it found it, so that no call costs time in proportion to a table."""

    def __init__(self, data: Data) -> None:
        self._users = data.users
        self._overlaps = data.users.column("overlap", OVERLAP)
        self._met = data.users.column("met", np.int32, 2)
        self._keys = data.users.column("keys", np.int64)
        self._places = data.items.column("place", np.int32)
        self.added(indices([]), indices([]))

    def added(self, users: Indices, items: Indices) -> None:
        keys = self._keys.values[: len(self._users)]
        self.space = Space(self._overlaps.values, self._met.values.ravel(), keys, self._places.values)
