"""The vectors of the users, or of the items: a bias and then the factors, each pulled towards a prior.

A row's prior is its own offset, plus the mean over its tags of the damped mean of each tag's rows. A row
that has no rating yet stands at its prior.
"""

from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.descriptions import Descriptions
from freshrec_workers.data.kernel import bare_helper, bare_kernel, inline_kernel
from freshrec_workers.data.table import Column, Table

_TAGS = 8  # Of a row's tags, the first that count.
_TAG_DAMPING = 2.0


class Side(NamedTuple):
    vectors: Array
    states: Array  # Each has a `count` of the ratings learned from.
    offsets: Array  # For a user, their implicit feedback. For an item, noise that breaks the symmetry.
    tags: Array  # A row's tags, numbered from 1. Empty while no row has any.
    lent: Array  # What a row's tags hold of it: its vector less its offset, and 1 for itself.
    tag_sums: Array


class SideColumns:
    def __init__(self, table: Table, descriptions: Descriptions, state: np.dtype, length: int) -> None:
        self._table, self._descriptions, self._length = table, descriptions, length
        self._vectors = table.column("factors", np.float32, length, stored=True)
        self._states = table.column("factor_state", state, stored=True)
        self._offsets = table.column("factor_offsets", np.float32, length)
        self._tag_sums = descriptions.tag_table.column("factor_sums", np.float64, length + 1)
        # Stand-ins, so that tags cost no memory until there are some.
        self._tags = Column(np.int32, (_TAGS,), 0, stored=False, exact=False)
        self._lent = Column(np.float32, (length + 1,), 0, stored=False, exact=False)

    @property
    def side(self) -> Side:
        own = self._vectors.values, self._states.values, self._offsets.values
        return Side(*own, self._tags.values, self._lent.values, self._tag_sums.values)

    def retag(self, rows: Indices) -> None:
        """Move these rows from the tags that they had to those that they have."""
        if not len(rows) or not len(self._descriptions.tag_table):
            return
        if not len(self._tags.values):
            self._tags = self._table.column("factor_tags", np.int32, _TAGS)
            self._lent = self._table.column("factors_lent", np.float32, self._length + 1)
        _retag(self.side, rows, *self._descriptions.tags)

    def withdraw(self, rows: Indices) -> None:
        for row in rows.tolist() if len(self._tags.values) else ():
            lend(self.side, row, False)


@bare_helper
def write_prior(side: Side, row: int, out: Array) -> None:
    for f in range(len(out)):
        out[f] = side.offsets[row, f]
    count = _tag_count(side, row)
    for at in range(count):
        sums = side.tag_sums[side.tags[row, at] - 1]
        share = 1 / (count * (sums[-1] + _TAG_DAMPING))
        for f in range(len(out)):
            out[f] += share * sums[f]


@inline_kernel
def vector_of(side: Side, row: int, spare: Array) -> Array:
    """A row's vector, which is written into `spare` if the row has no rating yet."""
    if side.states[row]["count"]:
        return side.vectors[row]
    write_prior(side, row, spare)
    return spare


@bare_kernel
def lend(side: Side, row: int, member: bool) -> None:
    """Bring a row's tags up to date with its vector, or take it out of them."""
    count, length = _tag_count(side, row), side.vectors.shape[1]
    member = member and side.states[row]["count"] > 0
    if not count:
        return
    vector, offset, lent = side.vectors[row], side.offsets[row], side.lent[row]
    for at in range(count):
        sums = side.tag_sums[side.tags[row, at] - 1]
        for f in range(length):
            sums[f] += np.float64(vector[f] - offset[f] if member else 0) - lent[f]
        sums[length] += member - lent[length]
    for f in range(length):
        lent[f] = vector[f] - offset[f] if member else 0
    lent[length] = member


@bare_helper
def _tag_count(side: Side, row: int) -> int:
    count = 0
    while len(side.tags) and count < _TAGS and side.tags[row, count]:
        count += 1
    return count


@bare_kernel
def _retag(side: Side, rows: Indices, spans: Array, pool: Indices) -> None:
    for row in rows:
        lend(side, row, False)
        for at in range(_TAGS):
            side.tags[row, at] = pool[spans[row, 0] + at] + 1 if spans[row, 0] + at < spans[row, 1] else 0
        lend(side, row, True)
