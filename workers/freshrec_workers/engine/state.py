"""Where the intake keeps what only a shard's holder needs, such as visitors' events before they log in."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

Key = tuple[int, bytes]  # A shard, and a name that holds no id.


class Shards(NamedTuple):
    of: Callable[[str], int]  # The shard of an id, as events give it.
    held: Sequence[int]
    atomic: bool = True  # Whether they are stored as one. In a Redis Cluster each can fall behind alone.


ONE_SHARD = Shards(lambda id_: 0, (0,))


class StateStore(Protocol):
    """A key-value store for the held shards. Its writes are saved together with the batch that made them."""

    def get(self, keys: list[Key]) -> list[bytes | None]: ...

    def put(self, key: Key, value: bytes, ts: int) -> None:
        """`ts` is the event time from which the value's age counts."""

    def delete(self, key: Key) -> None: ...

    def older_than(self, ts: int) -> list[Key]:
        """Keys whose time is before this one: all of them, or as many as one batch should take."""


class UserSource:
    """Where the intake asks for users who may not be in memory. This one has none to give."""

    def meet(self, ids: list[str]) -> None:
        """Add those of these unknown users who are stored, perhaps without their older facts."""

    def fetch(self, ids: Iterable[str]) -> None:
        """See to it that those of these users who are stored are in memory, with all that is stored."""

    def absent(self, shards: Iterable[int]) -> Iterable[str]:
        """The ids of these shards' users who are not in memory."""
        return ()


class MemoryState:
    """The `StateStore` of an engine with no services."""

    def __init__(self) -> None:
        self.values: dict[Key, tuple[bytes, int]] = {}

    def get(self, keys: list[Key]) -> list[bytes | None]:
        return [self.values[key][0] if key in self.values else None for key in keys]

    def put(self, key: Key, value: bytes, ts: int) -> None:
        self.values[key] = value, ts

    def delete(self, key: Key) -> None:
        self.values.pop(key, None)

    def older_than(self, ts: int) -> list[Key]:
        return [key for key, (_, its_ts) in self.values.items() if its_ts < ts]
