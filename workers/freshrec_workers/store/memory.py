"""How many users and facts a process may keep in memory."""

import time

import psutil

from freshrec_workers.data.data import Data

FEWEST_USERS = 50  # Always kept, so that work goes on even where the catalogue alone fills the memory.

_CHECK_SECONDS, _CHECKED_A_SECOND = 0.5, 200_000
_CHECK_GROWTH = 0.05  # The share of the room that new users could fill between two checks.
_SHARE = 0.95  # Of the limit. The rest is for a batch in hand, and for arrays while they grow.
_BYTES_A_USER = 350  # Its id, and its places in dictionaries and queues. The columns come on top.
_BYTES_A_FACT = 60  # In a row and in postings, with the spare room of both.
_BYTES_A_LOADED_FACT = 80  # While a load has it both in the rows and in hand.


class MemoryBudget:
    """Estimates what the users cost. All else, such as the catalogue, is measured as the process's memory
    less the highest estimate yet, since evicted users' memory stays with the process until `give_back`."""

    def __init__(self, data: Data, limit: int) -> None:
        self._data, self.limit = data, limit
        self._process = psutil.Process()
        self._highest_cost = self._other = 0
        self._check_changes = 0
        self._checked = 0.0, 0, 0  # The time, the changes and the users at the last check.

    def due(self) -> bool:
        """Whether it is time to check the memory again, which reads every user."""
        now, changes = time.monotonic(), self._data.clock
        seconds = max(_CHECK_SECONDS, len(self._data.users) / _CHECKED_A_SECOND)
        due = changes > self._checked[1] + self._check_changes or (
            now > self._checked[0] + seconds and (changes, len(self._data.users)) != self._checked[1:]
        )
        self._checked = (now, changes, len(self._data.users)) if due else self._checked
        return due

    @property
    def user_bytes(self) -> int:
        return _BYTES_A_USER + sum(column.values.strides[0] for column in self._data.users.columns.values())

    @property
    def exceeded(self) -> bool:
        return self._process.memory_info().rss > _SHARE * self.limit

    def cost(self, users: int, facts: int, loading: bool = False) -> int:
        return users * self.user_bytes + facts * (_BYTES_A_LOADED_FACT if loading else _BYTES_A_FACT)

    def room(self, cost: int = 0) -> int:
        """The bytes that the users may take, given what they cost now."""
        self._highest_cost = max(self._highest_cost, cost)
        self._other = max(self._other, self._process.memory_info().rss - self._highest_cost)
        room = max(int(_SHARE * self.limit) - self._other, 0)
        self._check_changes = int(_CHECK_GROWTH * room) // self.user_bytes
        return room

    def give_back(self) -> None:
        """Return evicted users' memory to the system, unless the process may keep it for the next ones."""
        if self.exceeded:
            self._data.matrix.compact()
            users = self._data.users.release_unused()
            self._highest_cost = self.cost(users, int(self._data.matrix.sizes(slice(users)).sum()))
