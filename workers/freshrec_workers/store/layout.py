"""The stored format: every private key, and what it holds. `records` has the values that need NumPy."""

from binascii import crc_hqx
from itertools import count

import msgspec

from freshrec.events import Event
from freshrec_workers.data.ids import id_bytes, visitor_id
from freshrec_workers.engine.messages import Message

FORMAT = 2
VISITOR_MARK = id_bytes(visitor_id(""))

# Redis Cluster's slots are cut into bands, and consecutive shards go to bands far apart.
_SLOTS, _BANDS, _STRIDE = 16384, 12, 5


class StateKeys:
    """The keys that belong to no shard."""

    def __init__(self, prefix: str) -> None:
        self.prefix = state = f"{prefix}:state:"
        self.meta = state + "meta"  # Meta, as JSON.
        self.partitions = state + "partitions"  # Partition: nothing. All that a worker has ever held.
        self.barriers = state + "barriers"  # "lists" and "idle": how often `wait` has asked for each.
        self.workers = state + "workers"  # Worker: its report.
        self.servers = state + "servers"  # Server: its report.
        self.histories = state + "histories"  # In a Redis Cluster: the primaries known to have lost no write.
        self.maintainer = state + "maintainer"  # Exists while a worker migrates, repairs or recovers.


class ShardKeys:
    """One partition's keys. They share a hash tag, so a Redis Cluster keeps them on one node."""

    def __init__(self, prefix: str, shard: int) -> None:
        self.prefix = own = f"{prefix}:state:{{{hash_tag(shard)}}}:"
        self.token = own + "token"  # The token of its last commit.
        self.state = own + "state"  # ShardState.
        self.feed = own + "feed"  # A stream of FeedEntries.
        self.rejected = own + "rejected"  # Reason: count.
        self.rejects = own + "rejects"  # The latest Rejects, newest first.

        # What only the events could make again.
        self.row = (own + "row:").encode()  # And a user id: a log of STORED_FACTs, to be merged in order.
        self.visitor_row = (own + "visitor-row:").encode()  # And a visitor's id, without its mark.
        self.names = own + "names"  # User number: id.
        self.numbers = own + "numbers"  # User id: number.
        self.item_names = own + "item-names"  # Item key: id, for the items in this shard's rows.
        self.user_descriptions = own + "user-descriptions"  # User id: Description.
        self.item_descriptions = own + "item-descriptions"  # Item id: Description.
        self.erasures = own + "erasures"  # A sorted set of hash key and hash, scored by time.
        self.values = own + "values"  # The intake's StateStore, which holds visits.
        self.value_times = own + "value-times"  # A sorted set of its names, scored by time.
        self.inbox = own + "inbox"  # EventBatches from other partitions.

        # Commits keep the size of each of these keys in `sizes`, by which a loss shows.
        self.sizes = own + "sizes"  # The last part of the key: its size.
        hashes = (
            self.names,
            self.numbers,
            self.item_names,
            self.user_descriptions,
            self.item_descriptions,
            self.values,
        )
        self.counted = dict.fromkeys(hashes, "HLEN")
        self.counted |= {self.erasures: "ZCARD", self.value_times: "ZCARD", self.inbox: "LLEN"}

        # What follows from the rows, or is learned from them.
        self.profiles = own + "profiles"  # User id: mean and signature.
        self.neighbours = own + "neighbours"  # User id: NEIGHBOURs.
        self.user_factors = own + "user-factors:"  # And a model. User id: its stored columns.
        self.item_factors = own + "item-factors:"  # And a model. Item id: its stored columns.
        self.due = own + "due"  # User number: nothing. Their list, profile or neighbours are behind the row.
        self.recent = own + "recent"  # The NUMBERs of the most recently active users, who are loaded first.
        self.learned = own + "learned"  # In shard 0. Name: an array that belongs to no user or item.
        self.tags = own + "tags"  # In shard 0. Tag: nothing. Those with a published list.

    def row_of(self, id_: bytes) -> bytes:
        """A visitor's mark is no valid UTF-8, which tools that list keys would trip over."""
        return self.visitor_row + id_[1:] if id_[:1] == VISITOR_MARK else self.row + id_


def hash_tag(shard: int) -> str:
    """A tag whose slot is in the shard's band. Bare numbers would load a cluster's nodes unevenly."""
    tags = (f"{shard}.{n}" for n in count())
    band = shard * _STRIDE % _BANDS
    return next(tag for tag in tags if crc_hqx(tag.encode(), 0) % _SLOTS * _BANDS // _SLOTS == band)


def last_part(key: str) -> str:
    return key.rpartition(":")[2]


class Meta(msgspec.Struct, frozen=True):
    format: int
    id: str
    topic: str
    topic_id: str
    shards: int
    erasure_key: str
    rebuilds: int = 0
    first_id: str = ""  # A migration or a repair changes the id. This goes on naming the consumer group.
    migrating: bool = False
    repair: list[int] | None = None  # While a repair is due: the topic's end offsets when it was asked for.
    recovering: bool = (
        False  # Whether a primary of a Redis Cluster was replaced, and that is not made good yet.
    )
    lost: bool = False  # Whether this key itself was lost, and made anew.


class Stretch(msgspec.Struct, array_like=True):
    """Entries of a feed that are trimmed together."""

    began: float
    last: int = 0
    size: int = 0


class ShardState(msgspec.Struct, array_like=True):
    """How far a partition has come. One that was added after the store was made holds no users."""

    offset: int | None = None
    read_to: int = 0  # The furthest offset yet, so that a replay counts no reject twice.
    serial: int = 0  # How many user numbers were given out.
    feed_length: int = 0
    feed_token: str = ""
    models: str = ""  # A digest of each model that made the stored columns; empty while they are rewritten.
    lists: str = ""  # A digest of the settings that made the lists; empty while some are stale.
    barrier: int = 0
    idle_barrier: int = 0
    users: int = 0
    items: int = 0
    ratings: int = 0
    ignored_fields: list[str] = []
    owner: str = ""
    feed_stretches: list[Stretch] = []
    logged: int = 0  # The facts in all its users' logs.
    lost: bool = False  # Whether something is known to be lost that no size would show.
    repaired_at: int = 0  # The offset at which a replay will have restored what was lost.
    messages: int = 0  # How many it has sent to other shards.
    interactions: int = 0  # Entries with no rating.
    visitors: int = 0
    named_lists: list[str] = []  # The names that may have lists in Redis.
    last_record: tuple[int, int] | None = None  # Its offset and checksum, to notice a log that was cut short.
    slots: int = 0  # No user has a slot from this one up, unless it is 0.
    swept: str = ""  # The digest of the settings that made every list, but for those of users who are due.
    # In a Redis Cluster, watermarks with an offset for each partition. The shard has stored what the records
    # before them sent to it: their events, and the merges that other shards made of those.
    forwarded: list[int] = []
    merged: list[int] = []


class EventBatch(msgspec.Struct, array_like=True):
    """Checked events from one partition, each with its offset, or else messages from another shard."""

    partition: int
    offsets: list[int]
    events: list[Event]
    read_to: int = 0  # Those before this offset have been read before.
    messages: list[Message] = []


class Reject(msgspec.Struct):
    """Where to find a rejected record. Its content stays in Kafka, where no erase has to look for it."""

    reason: str
    partition: int
    offset: int
    time: float


encode = msgspec.msgpack.Encoder().encode
decode_state = msgspec.msgpack.Decoder(ShardState).decode
decode_batch = msgspec.msgpack.Decoder(EventBatch).decode
decode_reject = msgspec.msgpack.Decoder(Reject).decode
