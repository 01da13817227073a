"""What a batch of events changed."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from freshrec.events import Event
from freshrec_workers.data.arrays import FACT, Array
from freshrec_workers.engine.messages import Message

NO_FACTS = np.empty(0, FACT)


@dataclass(slots=True)
class Applied:
    """The changes are in the order in which they were made. A visitor's id is marked, as in `data/ids.py`."""

    erasures: list[tuple[int, bytes, bytes, int]] = field(default_factory=list)  # Shard, key, hash and time.
    forgotten: dict[int, str] = field(default_factory=dict)  # Users' retired indices, and whose they were.
    forgotten_items: dict[int, str] = field(default_factory=dict)
    described_users: list[int] = field(default_factory=list)
    described_items: list[int] = field(default_factory=list)
    facts: Array = field(default_factory=lambda: NO_FACTS)
    messages: list[Message] = field(default_factory=list)  # For shards that other processes hold.
    more_to_expire: bool = False

    entered: Array = field(default_factory=lambda: NO_FACTS)  # The first few facts that added an entry.
    refused: list[tuple[Event, str]] = field(default_factory=list)  # Events past a limit, with the reason.
    unknown_types: Counter[str] | None = None  # Spellings that were counted as views.
    ignored: Counter[str] | None = None  # Events that the `types` setting ignores, by type.
    ahead: list[float] = field(
        default_factory=list
    )  # For each event dated in the future, by how many seconds.
