"""What every sketch does: files users in hash tables, and estimates how alike those in a bucket are."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.kernel import bare_kernel, inline_kernel
from freshrec_workers.models.model import Model

BUCKET = 16  # Users in a bucket: one line of the cache.
_FEWEST_BUCKETS, _MOST_BUCKETS = 256, 1 << 16
_USERS_PER_BUCKET = 64


class View(NamedTuple):
    """A sketch, for kernels."""

    tables: Array  # Table, bucket, place. Users are numbered from 1.
    codes: Array  # A user's 16-bit code for each table.
    prints: Array  # 64-bit words for each user, divided into lanes.
    lane_bits: int
    lanes: int


class Sketch(Model, ABC):
    """The tables are bounded: a user takes a place from whoever had it, and old places are not given up.

    Neither does harm beyond a missed or wasted candidate, since each is rescored exactly.
    """

    def __init__(self, data: Data, tables: int) -> None:
        self._data = data
        self._tables = np.zeros((tables, _FEWEST_BUCKETS, BUCKET), np.int32)
        self._filed_at = data.users.column("filed_at", np.int32)  # The size of the row at the time.

    @abstractmethod
    def summaries(self) -> tuple[Array, Array, int, int]:
        """The codes, the prints, the bits in a lane, and the lanes in a print."""

    @property
    def view(self) -> View:
        return View(self._tables, *self.summaries())

    def added(self, users: Indices, items: Indices) -> None:
        while self._tables.shape[1] < min(len(self._data.users) / _USERS_PER_BUCKET, _MOST_BUCKETS):
            # A bucket is a code's low bits, so a second copy leaves everyone where they will be sought.
            self._tables = np.concatenate([self._tables] * 2, axis=1)

    def learn(self, changes: Array) -> None:
        self._file(changes["user"].copy())

    def derive(self) -> None:
        self._tables[:] = 0
        self._filed_at.values[: len(self._data.users)] = 0
        self._file(indices(np.arange(len(self._data.users))))

    def _file(self, users: Indices) -> None:
        _file(self._tables, self.summaries()[0], self._data.rows.users, self._filed_at.values, users)


@bare_kernel
def _file(tables: Array, codes: Array, lines: Array, filed_at: Array, users: Indices) -> None:
    for user in users:
        # A few more items change few codes, so a user is filed again only when their row is a third larger.
        size = lines[user]["size"]
        if 3 * abs(size - filed_at[user]) > filed_at[user]:
            filed_at[user] = size
            for table in range(len(tables) if size else 0):
                place = (user + 1) * (2 * table + 1) * 2654435761 >> 20 & (BUCKET - 1)
                tables[table, codes[user, table] & (tables.shape[1] - 1), place] = user + 1


@bare_kernel
def bucket_mates(view: View, user: int, most: int, overlaps: Array, found: Array) -> int:
    """List about `most` of those who share a bucket with a user, each once, and count them."""
    count = 0
    for table in range(len(view.tables)):
        if count >= most:
            break
        for place in range(BUCKET):
            other = view.tables[table, view.codes[user, table] & (view.tables.shape[1] - 1), place] - 1
            if other >= 0:
                found[count] = other
                count += overlaps[other]["met"] == 0
                overlaps[other]["met"] = 1
    for other in found[:count]:
        overlaps[other]["met"] = 0
    return count


@bare_kernel
def estimate(view: View, one: int, other: int) -> float:
    """The share of lanes in which two prints agree, less what chance gives: (P - 2^-b) / (1 - 2^-b).

    For minhash that is the Jaccard index, with the correction of Li and König (WWW 2010) for rows that
    are small beside the range of the hash. For projections it is 1 - 2 angle / pi.
    """
    top = np.uint64(0)
    for bit in range(view.lane_bits - 1, 64, view.lane_bits):
        top |= np.uint64(1) << np.uint64(bit)
    differing = np.uint64(0)
    for word in range(view.prints.shape[1]):
        x = view.prints[one, word] ^ view.prints[other, word]
        differing += _ones((((x & ~top) + ~top) | x) & top)  # Any bit of a lane carries into its top bit.
    chance = 1 / (1 << view.lane_bits)
    return (1 - differing / view.lanes - chance) / (1 - chance)


@inline_kernel
def _ones(x: np.uint64) -> np.uint64:
    x -= (x >> np.uint64(1)) & np.uint64(0x5555555555555555)
    x = (x & np.uint64(0x3333333333333333)) + ((x >> np.uint64(2)) & np.uint64(0x3333333333333333))
    x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (x * np.uint64(0x0101010101010101)) >> np.uint64(56)
