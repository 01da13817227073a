"""Asks the processor for memory ahead of its use. In a large store, waiting for it is most of a refresh."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from freshrec_workers.data.arrays import Array
from freshrec_workers.data.kernel import bare_helper

_ENTRIES_A_CACHE_LINE = 4
_FOR_READING, _INTO_EVERY_CACHE, _AS_DATA = map(cgutils.int32_t, (0, 3, 1))


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """The start of `array[index]`. It never faults, wherever the index points."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = context.make_array(array)(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(values.strides, 0))
        address = builder.gep(builder.bitcast(values.data, cgutils.voidptr_t), [offset])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _FOR_READING, _INTO_EVERY_CACHE, _AS_DATA])
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@bare_helper
def prefetch_entries(pool: Array, start: int, stop: int) -> None:
    for at in range(start, stop, _ENTRIES_A_CACHE_LINE):
        prefetch(pool, at)
    prefetch(pool, stop - 1)


@bare_helper
def prefetch_newest(line: np.void, pool: Array, count: int) -> None:
    """A line's newest entries, and the place of its next."""
    stop = line["start"] + line["size"]
    prefetch_entries(pool, stop - min(line["size"], count), stop + 1)
