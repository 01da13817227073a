"""Users or items: their ids, and the arrays that hold a value for each."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.pages import mapped_zeros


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
        reused = [self._free.pop() for _ in range(min(len(ids), len(self._free)))]
        for index, id_ in zip(reused, ids, strict=False):
            self.ids[index], self.index[id_] = id_, index
        if reused:
            at = np.array(reused)
            for column in self.columns.values():
                column.values[at] = column.fill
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
        for column in self.columns.values():
            if not column.outlives:
                column.values[retired] = column.fill

    def recycle(self) -> None:
        """Let the retired indices be given out again. Call it once nothing needs to know whose they were."""
        self._free += self._retired
        self._retired.clear()
