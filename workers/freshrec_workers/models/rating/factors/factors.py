"""The factor model's state: stepped with each event, and polished in idle time."""

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.rows import Rows
from freshrec_workers.models.model import Model
from freshrec_workers.models.rating.baseline import Damping, baselines
from freshrec_workers.models.rating.factors import als, habits, sgd
from freshrec_workers.models.rating.factors.side import SideColumns
from freshrec_workers.models.rating.frame import Frame, frame_of, limit
from freshrec_workers.models.rating.hashing import normal

_NOISE_LENGTH = 0.05  # Of a new item's factors.
_POLISH_STEPS = 16_000  # About a millisecond.


class BiasedMF(Model):
    def __init__(self, data: Data, settings: EngineSettings) -> None:
        self._data, self._settings = data, settings
        length = settings.factors + 1
        self._users = SideColumns(data.users, data.user_descriptions, habits.USER, length)
        self._items = SideColumns(data.items, data.item_descriptions, sgd.ITEM, length)
        self._implied = data.items.column("implied", np.float32, length, stored=True)
        self._implied_counts = data.users.column("implied_count", np.int32)
        self._overall = data.keep(
            "factors", np.array([(0, 0, sgd.USUAL_NOISE, sgd.USUAL_NOISE, 0)], sgd.OVERALL)
        )
        self._vectors = np.zeros((2, length), np.float32)
        self._space = als.space_for(length)
        self._next_row = 0
        self._owed = 0  # Entries that polishing may still read.
        self._renew()

    def predict(self, users: Indices, items: Indices, damping: Damping, frame: Frame) -> Array:
        values = np.empty(len(users))
        if sgd.predict(self.learned, users, items, frame, self._vectors, values):
            unknown = users < 0
            values[unknown] = baselines(self._data.rows, users[unknown], items[unknown], damping, frame)
        return values

    def added(self, users: Indices, items: Indices) -> None:
        if self._implied.values is not self.learned.implied or (
            self._implied_counts.values is not self.learned.implied_counts
        ):
            self._renew()
        if len(items):
            _seed(self._data.item_keys.values, self.learned.items.offsets, items)

    def learn(self, changes: Array) -> None:
        settings, scale = self._settings, self._data.scale
        count = sgd.learn(self.learned, changes, frame_of(scale), settings.factor_rate, settings.drift)
        # A pass reads each rating twice: in its row, and in its postings.
        self._owed += 2 * settings.polish_passes * count

    def described(self, users: Indices, items: Indices) -> None:
        self._users.retag(users)
        self._items.retag(items)
        self._renew()

    def forget(self, users: Indices, items: Indices) -> None:
        self._users.withdraw(users)
        self._items.withdraw(items)

    def derive(self) -> None:
        data = self._data
        _imply_all(data.rows, self.learned, len(data.users))
        self.described(indices(list(data.user_descriptions.of)), indices(list(data.item_descriptions.of)))

    def refit_some(self) -> float:
        """Polish for about a millisecond. Return what share that was of the polishing due to all ratings."""
        if self._owed <= 0:
            return 0.0
        read = self._sweep(self._owed, _POLISH_STEPS)
        self._owed -= read
        return read / max(2 * self._settings.polish_passes * self._data.scale.count, read)

    def fit(self, passes: int) -> None:
        """Batch ALS from the present state: whole passes over all rows."""
        data = self._data
        lines = data.rows.users[: len(data.users)], data.rows.items[: len(data.items)]
        self._next_row = self._owed = 0
        self._sweep(passes * sum(int(line["size"].clip(1, als.NEWEST).sum()) for line in lines), limit(0))

    def start_from(self, users: Array, items: Array) -> None:
        """Replace the factors with these, whose products are in the units of the ratings."""
        root = np.sqrt(frame_of(self._data.scale).width)
        self.learned.users.vectors[: len(users), 1:] = users / root
        self.learned.items.vectors[: len(items), 1:] = items / root
        self.learned.implied[: len(items)] = 0

    def _sweep(self, entries: int, steps: int) -> int:
        data, settings = self._data, self._settings
        users, items = (table.dirty.values[: len(table)] for table in (data.users, data.items))
        rule = frame_of(data.scale), settings.regularisation, settings.drift, self._space
        self._next_row, read = als.sweep(
            data.rows, self.learned, users, items, self._next_row, entries, steps, *rule
        )
        return read

    def _renew(self) -> None:
        """Point `learned` at the arrays of now, as is needed when a table has grown."""
        implicit = self._implied.values, self._implied_counts.values
        self.learned = sgd.Learned(self._users.side, self._items.side, *implicit, self._overall)


@bare_kernel
def _seed(keys: Array, offsets: Array, items: Indices) -> None:
    size = _NOISE_LENGTH / np.sqrt(offsets.shape[1] - 1)
    for item in items:
        for f in range(1, offsets.shape[1]):
            offsets[item, f] = size * normal(keys[item], -f)


@bare_kernel
def _imply_all(rows: Rows, learned: sgd.Learned, user_count: int) -> None:
    for user in range(user_count):
        row = rows.users[user]
        als.imply_anew(learned, user, rows.entries[row["start"] : row["start"] + row["size"]])
