"""The stored format: every private key, and what it holds."""

import msgspec
import numpy as np

from freshrec.events import Event
from freshrec_workers.data.descriptions import Description

FORMAT = 1

# A fact in a user's log or in a feed. The item is its key, not its index.
STORED_FACT = np.dtype([("item", "<u8"), ("ts", "<i8"), ("rating", "<f4"), ("kind", "u1")])

# A user's number is serial * shards + shard. It is never given out again, so dropping it from
# `names` takes an erased user out of every feed and neighbourhood at once.
NUMBER = np.dtype("<u4")
NEIGHBOUR = np.dtype([("number", NUMBER), ("similarity", "<f4")])

# A user's profile begins with this, and goes on with the models' stored columns.
MEAN = np.dtype("<f8")


class StateKeys:
    def __init__(self, prefix: str) -> None:
        self.prefix = state = f"{prefix}:state:"
        self.meta = state + "meta"  # Meta, as JSON.
        self.tokens = state + "tokens"  # Partition: the token of its last commit.
        self.shards = state + "shards"  # Partition: ShardState.
        self.names = state + "names"  # User number: id.
        self.profiles = state + "profiles"  # User id: mean, signature and factors.
        self.neighbours = state + "neighbours"  # User id: NEIGHBOURs.
        self.user_descriptions = state + "user-descriptions"  # User id: Description.
        self.due = state + "due"  # User number: nothing. Those whose list is behind their own events.
        self.item_names = state + "item-names"  # Item key: id.
        self.item_profiles = state + "item-profiles"  # Item id: factors.
        self.item_descriptions = state + "item-descriptions"  # Item id: Description.
        self.learned = state + "learned"  # Name: an array that belongs to no user or item.
        self.erasures = state + "erasures"  # A sorted set of hash key and hash, scored by time.
        self.tags = state + "tags"  # Tag: nothing. Those with a published list, even if no item has them now.
        self.rejected = state + "rejected"  # Reason: count.
        self.rejects = state + "rejects"  # The latest Rejects, newest first.
        self.barriers = state + "barriers"  # "lists" and "idle": how often `wait` has asked for each.
        self.workers = state + "workers"  # Worker: its report.
        self.row = state + "row:"  # And a user id: a log of STORED_FACTs, to be merged in order.
        self.feed = state + "feed:"  # And a shard: a stream of FeedEntries.
        self.inbox = state + "inbox:"  # And a shard: EventBatches that arrived on other partitions.


class Meta(msgspec.Struct, frozen=True):
    format: int
    id: str
    topic: str
    topic_id: str
    shards: int
    erasure_key: str
    rebuilds: int = 0


class Stretch(msgspec.Struct, array_like=True):
    """Entries of a feed that are trimmed together."""

    began: float
    last: int = 0
    size: int = 0


class ShardState(msgspec.Struct, array_like=True):
    """How far a partition has come. One that was added after the store was made holds no users."""

    offset: int | None = None
    read_to: int = 0  # The furthest offset yet, so that a replay counts no reject twice.
    serial: int = 0
    feed_length: int = 0
    feed_token: str = ""
    models: str = ""  # A digest of what made the stored columns; empty while they are being rewritten.
    lists: str = ""  # A digest of the settings that made the lists; empty while some are stale.
    swept: int | None = None  # A digest of the hidden items, once no list holds any of them.
    barrier: int = 0
    idle_barrier: int = 0
    users: int = 0
    items: int = 0
    ratings: int = 0
    ignored_fields: list[str] = []
    owner: str = ""
    feed_stretches: list[Stretch] = []
    last_record: tuple[int, int] | None = None  # The offset and the checksum of the last record read.
    interactions: int = 0
    visitors: int = 0


class FeedEntry(msgspec.Struct, array_like=True):
    """What one commit changed in one shard. `previous` is the token of the entry before."""

    previous: str = ""
    token: str = ""
    forgotten: list[int] = []
    numbers: bytes = b""  # The user of each fact.
    facts: bytes = b""
    users: dict[int, Description] = {}
    items: dict[str, Description] = {}


class EventBatch(msgspec.Struct, array_like=True):
    """Checked events from one partition, each with its offset."""

    partition: int
    offsets: list[int]
    events: list[Event]
    read_to: int = 0  # Those before this offset have been read before.


class Reject(msgspec.Struct):
    """Where to find a rejected record. Its content stays in Kafka, where no erase has to look for it."""

    reason: str
    partition: int
    offset: int
    time: float


encode = msgspec.msgpack.Encoder().encode
decode_state = msgspec.msgpack.Decoder(ShardState).decode
decode_entry = msgspec.msgpack.Decoder(FeedEntry).decode
decode_batch = msgspec.msgpack.Decoder(EventBatch).decode
decode_reject = msgspec.msgpack.Decoder(Reject).decode
decode_description = msgspec.msgpack.Decoder(Description).decode
