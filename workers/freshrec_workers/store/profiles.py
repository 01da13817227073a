"""Packs columns into one value for each user or item, without knowing any model."""

from collections.abc import Iterable

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.table import Table
from freshrec_workers.store.records import MEAN


class Profiles:
    def __init__(self, table: Table, names: Iterable[str], *head: tuple[str, np.dtype]) -> None:
        """Pack the table's columns of these names. `head` are fields that come first, and that the caller
        fills."""
        self.columns = {name: table.columns[name] for name in sorted(names) if name in table.columns}
        fields = [
            (name, column.values.dtype, column.values.shape[1:]) for name, column in self.columns.items()
        ]
        self.dtype = np.dtype([*head, *fields])

    def gather(self, keys: Indices) -> Array:
        profiles = np.empty(len(keys), self.dtype)
        for name, column in self.columns.items():
            profiles[name] = column.values.take(keys, axis=0)
        return profiles

    def adopt(self, keys: Indices, values: list[bytes | None]) -> None:
        """Take in stored values, but for those that are missing or of another size."""
        whole = [at for at, value in enumerate(values) if value and len(value) == self.dtype.itemsize]
        keys, profiles = keys[whole], np.frombuffer(b"".join([values[at] or b"" for at in whole]), self.dtype)
        for name, column in self.columns.items():
            column.values[keys] = profiles[name]


def exact_profiles(data: Data) -> Profiles:
    """The packing of what follows from a user's row: their mean, and the exact columns."""
    return Profiles(
        data.users, [name for name, column in data.users.columns.items() if column.exact], ("mean", MEAN)
    )


def profiles_of(exact: Profiles, data: Data, users: Indices) -> Array:
    profiles, rows = exact.gather(users), data.rows.users
    rated = rows["rated"][users]
    profiles["mean"] = rows["total"][users] / np.where(rated, rated, np.nan)
    return profiles
