"""What the scheduler is told, and what it answers."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from freshrec_workers.data.arrays import Indices, indices

LIVE_EVENTS = 100  # With a longer batch or backlog, lists are put off, so that a user's events share one.

_NONE = indices([])


class Changes(NamedTuple):
    """What this worker's batch, another worker's or the clock has changed. Each index is there once."""

    users: Indices = _NONE
    items: Indices = _NONE
    facts: int = 0
    described_items: Sequence[int] = ()  # Those of `items` that were described, expired or forgotten.
    forgotten_users: Sequence[int] = ()


class Load(NamedTuple):
    """The events in this batch, and about how many are waiting in Kafka."""

    events: int = 0
    backlog: int = 0

    @property
    def behind(self) -> bool:
        return self.backlog >= LIVE_EVENTS

    @property
    def live(self) -> bool:
        """Whether the batch's lists go into the commit of its events."""
        return self.events <= LIVE_EVENTS and not self.behind


class Kind(Enum):
    """What a job's keys are."""

    USERS = auto()
    ITEMS = auto()
    TAGS = auto()


class Task(Enum):
    REFRESH = auto()  # Rank and publish the keys' lists.
    REPAIR = auto()  # The same, for lists that hold an item which they must not.
    READ_BACK = auto()  # Read lists from Redis, to learn what they hold.
    POPULAR = auto()  # Rank and publish a stranger's lists.
    NEIGHBOURHOODS = auto()  # Find and store users' most similar users, for the rating models.
    SAVE_PROFILES = auto()  # Store users' means, signatures and factors, or items' factors.
    REWRITE = auto()  # Store anew the users who have lost facts to expiry or to an item's removal.
    # The scheduler does these two itself, as they only fill its queues.
    PROPAGATE = auto()  # Find whose lists these users' events affect.
    FIND_HOLDERS = auto()  # Find the lists that hold withdrawn items, and neighbourhoods with erased users.


class Job(NamedTuple):
    task: Task
    kind: Kind
    keys: Indices


# What a job published or read. For each list that a key has, and for each key: the items, or None if absent.
JobLists = Sequence[Sequence[Sequence[str] | None]]
