"""Everything that models read, in one place."""

import hashlib

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.descriptions import Descriptions
from freshrec_workers.data.ids import is_visitor
from freshrec_workers.data.matrix import Matrix
from freshrec_workers.data.rows import Rows
from freshrec_workers.data.scale import Scale
from freshrec_workers.data.table import Table


class Data:
    def __init__(self, scale: tuple[float, float] | None) -> None:
        self.users = Table()
        self.items = Table()
        self.visitors = self.users.column("visitor", np.bool_)
        # Whether some of a user's facts are only in the store. See `store/user_cache.py`.
        self.partial = self.users.column("partial", np.bool_)
        self.item_keys = self.items.column("key", np.uint64)
        self.matrix = Matrix(self.users, self.items)
        self.scale = Scale(scale)
        self.user_descriptions = Descriptions(self.users)
        self.item_descriptions = Descriptions(self.items)
        self.purged = self.matrix.purged
        self.learned: dict[str, Array] = {}
        self.clock = 0  # Changes to entries so far, in this process.

    @property
    def rows(self) -> Rows:
        return self.matrix.rows

    def keep(self, name: str, values: Array) -> Array:
        """Have a small array of learned state saved and loaded, in place."""
        self.learned[name] = values
        return values

    def learn_scale(self, changes: Array) -> bool:
        """The rows have just taken these changes. Say whether that has made likes of other ratings."""
        return self.scale.learn(changes, self.rows)

    def add_users(self, ids: list[str]) -> Indices:
        added = self.users.add(ids)
        self.visitors.values[added] = list(map(is_visitor, ids))
        self.matrix.renew()
        return added

    def add_items(self, ids: list[str]) -> Indices:
        added = self.items.add(ids)
        self.item_keys.values[added] = np.frombuffer(b"".join(map(item_key, ids)), "<u8")
        self.matrix.renew()
        return added


def item_key(item: str) -> bytes:
    """Eight bytes that stand for an item in every process, as its index cannot."""
    return hashlib.blake2b(item.encode(), digest_size=8).digest()
