"""The stored values that hold arrays or descriptions."""

import msgspec
import numpy as np

from freshrec_workers.data.arrays import Array
from freshrec_workers.data.descriptions import Description

# A fact in a user's log or in a feed. The item is its key, not its index.
STORED_FACT = np.dtype([("item", "<u8"), ("ts", "<i8"), ("rating", "<f4"), ("kind", "u1"), ("origin", "<u4")])

# A user's number stands for them in feeds and neighbourhoods, so dropping it from `names` takes an erased
# user out of all those at once. See `numbers`.
NUMBER = np.dtype("<i8")
NEIGHBOUR = np.dtype([("number", NUMBER), ("similarity", "<f4")])

# A log that a commit wrote: its user, how many of the entry's facts are theirs, and the log's new length.
WRITTEN_LOG = np.dtype([("number", NUMBER), ("facts", "<i4"), ("length", "<i4")])

# A user's profile begins with this, and goes on with their signature.
MEAN = np.dtype("<f8")


class FeedEntry(msgspec.Struct, array_like=True):
    """What one commit changed in one shard. `previous` is the token of the entry before."""

    previous: str = ""
    token: str = ""
    forgotten: list[int] = []
    logs: bytes = b""  # WRITTEN_LOGs.
    facts: bytes = b""
    users: dict[int, Description] = {}
    items: dict[str, Description] = {}
    forgotten_items: list[str] = []


def as_values(records: Array) -> list[bytes]:
    """Each record's bytes."""
    return records.view(f"V{records.itemsize}").tolist()


def whole_facts(log: bytes | None) -> bytes:
    """A log without the part of a fact that damage has left at its end."""
    return log[: len(log) - len(log) % STORED_FACT.itemsize] if log else b""


def as_written(rating: float) -> float:
    """A rating is stored in single precision, where 4.1 is 4.0999999."""
    return float(str(np.float32(rating)))


decode_entry = msgspec.msgpack.Decoder(FeedEntry).decode
decode_description = msgspec.msgpack.Decoder(Description).decode
