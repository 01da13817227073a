"""Arrays that live long and grow large, mapped straight from the system.

A page then costs nothing until it is written, and goes back as soon as it is released. The allocator would
clear and keep all but the largest.
"""

import mmap
from contextlib import suppress
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from freshrec_workers.data.arrays import Array

_HUGE_FROM = 4 << 20


def mapped_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    pages = mmap.mmap(-1, max(prod(shape) * np.dtype(dtype).itemsize, 1), mmap.MAP_PRIVATE)
    if len(pages) >= _HUGE_FROM:
        with suppress(AttributeError, OSError):  # Not every system has huge pages.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, dtype, pages)


def release(array: Array, start: int, stop: int) -> None:
    """Give back the whole pages of a mapped array that lie between these indices. They may turn to zeros."""
    first, end = -(-start * array.strides[0] // mmap.PAGESIZE), stop * array.strides[0] // mmap.PAGESIZE
    if first < end and isinstance(pages := array.base, mmap.mmap):  # A copy of such an array is not mapped.
        pages.madvise(mmap.MADV_DONTNEED, first * mmap.PAGESIZE, (end - first) * mmap.PAGESIZE)
