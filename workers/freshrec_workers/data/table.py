"""Users or items: their ids, and the arrays that hold a value for each."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.pages import mapped_zeros, release


class Column:
    """One value, or one vector, per user or item. Growth replaces `values`, so never keep the array."""

    def __init__(
        self, dtype: DTypeLike, shape: tuple[int, ...], fill: Any, stored: bool, exact: bool
    ) -> None:
        self.values: Array = np.zeros((0, *shape), dtype)
        self.fill = fill
        self.stored = stored or exact
        self.exact = exact
        self.outlives = False  # Whether a retired index keeps its value until it is given out again.

    def grow(self, size: int, capacity: int) -> None:
        old, self.values = self.values, mapped_zeros((capacity, *self.values.shape[1:]), self.values.dtype)
        self.values[:size] = old[:size]

    def reset(self, at: Indices) -> None:
        """Write the fill as raw bytes, since NumPy would set a record field by field."""
        values, row = self.values, f"V{self.values.strides[0]}"
        blank = np.full((1, *values.shape[1:]), self.fill, values.dtype)
        values.reshape(len(values), -1).view(row).put(at, blank.ravel().view(row))


class Table:
    """Gives each id a dense index. Columns are longer than the table; only `[:len(table)]` means anything.

    A retired index has the id "" until it is given out again.
    """

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.index: dict[str, int] = {}
        self.columns: dict[str, Column] = {}
        self._capacity = 64
        self._retired: list[int] = []
        self._free: list[int] = []
        self.dirty = self.column("dirty", np.bool_)

    def __len__(self) -> int:
        return len(self.ids)

    def column(
        self,
        name: str,
        dtype: DTypeLike,
        *shape: int,
        fill: Any = 0,
        stored: bool = False,
        exact: bool = False,
    ) -> Column:
        """Add a column.

        A `stored` one holds learned state: it is saved with its dirty rows, and loaded again. It must
        hold no index, since those differ between processes. An `exact` one is saved too, but follows
        from the rows alone, so `Model.derive` makes it anew and `verify` compares the two.
        """
        if name in self.columns:
            raise ValueError(f"there is already a column named {name}")
        column = self.columns[name] = Column(dtype, shape, fill, stored, exact)
        column.grow(0, self._capacity)
        column.values[: len(self)] = fill
        return column

    def add(self, ids: list[str]) -> Indices:
        """Give indices to ids that the table does not hold yet."""
        if not ids:
            return indices([])
        reused = [self._free.pop() for _ in range(min(len(ids), len(self._free)))]
        for index, id_ in zip(reused, ids, strict=False):
            self.ids[index], self.index[id_] = id_, index
        if reused:
            at = indices(reused)
            for column in self.columns.values():
                column.reset(at)
        return indices([*reused, *self._append(ids[len(reused) :])])

    def _append(self, ids: list[str]) -> range:
        added = range(len(self), len(self) + len(ids))
        if added.stop > self._capacity:
            # Pages that nothing has written cost no memory, so doubling wastes none.
            self._capacity = 2 * added.stop
            for column in self.columns.values():
                column.grow(added.start, self._capacity)
        for column in self.columns.values():
            if column.fill:
                column.values[added.start : added.stop] = column.fill
        self.ids += ids
        self.index.update(zip(ids, added, strict=True))
        return added

    def retire(self, retired: Indices) -> None:
        """Forget ids, and all that their columns hold."""
        for index in retired.tolist():
            del self.index[self.ids[index]]
            self.ids[index] = ""
            self._retired.append(index)
        for column in self.columns.values() if len(retired) else ():
            if not column.outlives:
                column.reset(retired)

    def recycle(self) -> None:
        """Let the retired indices be given out again. Call it once nothing needs to know whose they were."""
        if self._retired:
            # The lowest go first, so that the end of the table can fall out of use.
            self._free = sorted(self._free + self._retired, reverse=True)
            self._retired.clear()

    def live(self) -> Indices:
        """The indices that have an id, in order."""
        live = np.ones(len(self), np.bool_)
        live[self._free + self._retired] = False
        return indices(np.flatnonzero(live))

    def release_unused(self) -> int:
        """Give back the memory of the retired indices at the end, and return how many indices come before.

        Their single values, which mark them as retired, read as before. Their vectors may turn to zeros,
        whatever the fill, so a reader of all rows must skip those that are retired.
        """
        used = int(self.live().max(initial=-1)) + 1
        for column in self.columns.values():
            if column.values.ndim > 1 or not (column.fill or column.outlives):
                release(column.values, used, len(self))
        return used
