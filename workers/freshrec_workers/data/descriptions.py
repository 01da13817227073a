"""The metadata of items and users. Each field and each attribute keeps its newest value."""

import time
from typing import Any, NamedTuple

import msgspec
import numpy as np

from freshrec.events import Attribute
from freshrec_workers.data.arrays import MICROSECONDS, NEVER, Array, Indices, indices
from freshrec_workers.data.table import Table

FIELDS = ("title", "tags", "hidden", "expires", "vector")
NO_EXPIRY = np.iinfo(np.int64).max


class Description(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """An item's or a user's metadata, with the time of each field, which is NEVER if it was not given."""

    title: str | None = None
    title_ts: int = NEVER
    tags: tuple[str, ...] = ()
    tags_ts: int = NEVER
    hidden: bool = False
    hidden_ts: int = NEVER
    expires: int | None = None
    expires_ts: int = NEVER
    vector: bytes = b""  # Of little-endian float32.
    vector_ts: int = NEVER
    timed_attributes: dict[str, tuple[Attribute | None, int]] = {}  # None for one that was taken away.
    removed_ts: int = NEVER

    @property
    def attributes(self) -> dict[str, Attribute]:
        return {name: value for name, (value, _) in self.timed_attributes.items() if value is not None}

    @property
    def removed(self) -> bool:
        """Whether the item was removed, and has not been described since."""
        return self.removed_ts != NEVER and self == Description(removed_ts=self.removed_ts)

    def merged(self, later: "Description") -> "Description":
        """A tie goes to `later`. A removal takes away all earlier fields."""
        if self is BLANK:
            return later
        removed_ts = max(self.removed_ts, later.removed_ts)
        fields: dict[str, Any] = {}
        attributes: dict[str, tuple[Attribute | None, int]] = {}
        for metadata, since in ((self, later.removed_ts + 1), (later, max(self.removed_ts, NEVER + 1))):
            for field in FIELDS:
                if (ts := getattr(metadata, f"{field}_ts")) >= max(since, fields.get(f"{field}_ts", NEVER)):
                    fields |= {field: getattr(metadata, field), f"{field}_ts": ts}
            for name, (value, ts) in metadata.timed_attributes.items():
                if ts >= max(since, attributes.get(name, (None, NEVER))[1]):
                    attributes[name] = value, ts
        return Description(**fields, timed_attributes=attributes, removed_ts=removed_ts)


BLANK = Description()


class Tags(NamedTuple):
    """For kernels: the tags of user or item n are `pool[spans[n, 0] : spans[n, 1]]`."""

    spans: Array
    pool: Indices


class Descriptions:
    """The descriptions of one table. `tag_table` numbers their tags, and can hold columns of its own.

    `hidden` is true for all that must stay out of lists: the hidden, expired, removed and retired.
    """

    def __init__(self, table: Table) -> None:
        self.of: dict[int, Description] = {}
        self.tag_table = Table()
        self.given = table.column("described", np.bool_)
        self.hidden = table.column("hidden", np.bool_)
        self.hidden.outlives = True
        self.expires = table.column("expires", np.int64, fill=NO_EXPIRY)
        self.next_expiry = NO_EXPIRY
        self._table = table
        self._carriers = self.tag_table.column("carriers", np.int32)
        self._lost_tags: set[int] = set()
        self._spans = table.column("tag_spans", np.int64, 2)
        self._pool = np.zeros(64, np.int32)
        self._used = 0

    @property
    def tags(self) -> Tags:
        return Tags(self._spans.values, self._pool)

    def merge(self, index: int, metadata: Description) -> bool:
        """Take in what is newer, and say whether anything changed. An expiry that has passed counts."""
        old, was_hidden = self.of.get(index, BLANK), self.hidden.values[index]
        new = self.of[index] = old.merged(metadata)
        expires = self.expires.values[index] = NO_EXPIRY if new.expires is None else new.expires
        expired = expires <= time.time() * MICROSECONDS
        self.next_expiry = self.next_expiry if expired else min(self.next_expiry, expires)
        self.given.values[index] = not new.removed
        self.hidden.values[index] = new.hidden or expired or new.removed
        if new.tags != old.tags:
            self._retag(index, old.tags, new.tags)
        return new != old or bool(was_hidden != self.hidden.values[index])

    def drop(self, retired: Indices) -> None:
        for index in retired.tolist():
            if index in self.of:
                self._retag(index, self.of.pop(index).tags, ())
        self.hidden.values[retired] = True

    def hide_expired(self) -> Indices:
        """Hide what has expired by the clock since the last call, and return it."""
        now = int(time.time() * MICROSECONDS)
        if now < self.next_expiry:
            return indices([])
        expires = self.expires.values[: len(self._table)]
        expired = indices(np.flatnonzero((expires <= now) & ~self.hidden.values[: len(expires)]))
        self.hidden.values[expired] = True
        self.next_expiry = int(expires[expires > now].min(initial=NO_EXPIRY))
        return expired

    def retire_unused_tags(self) -> list[str]:
        """Forget the tags that have lost their last carrier, and return them."""
        unused = [tag for tag in self._lost_tags if not self._carriers.values[tag]]
        names = [self.tag_table.ids[tag] for tag in unused]
        self._lost_tags.clear()
        if unused:
            self.tag_table.retire(indices(unused))
        return names

    def _retag(self, index: int, old: tuple[str, ...], new: tuple[str, ...]) -> None:
        table = self.tag_table
        table.add([tag for tag in new if tag not in table.index])
        lost, tags = [table.index[tag] for tag in old], [table.index[tag] for tag in new]
        for changed, change in ((lost, -1), (tags, 1)):
            for tag in changed:
                self._carriers.values[tag] += change
        self._lost_tags.update(lost)
        if self._used + len(new) > len(self._pool):
            self._repack()
        else:
            self._append(index, tags)

    def _repack(self) -> None:
        tags = [self.tag_table.index[tag] for metadata in self.of.values() for tag in metadata.tags]
        sizes = np.array([len(metadata.tags) for metadata in self.of.values()], np.int64)
        self._pool, ends = np.zeros(2 * (len(tags) + len(sizes)), np.int32), sizes.cumsum()
        self._pool[: len(tags)], self._used = tags, len(tags)
        self._spans.values[list(self.of)] = np.stack([ends - sizes, ends], axis=1)

    def _append(self, index: int, tags: list[int]) -> None:
        start, self._used = self._used, self._used + len(tags)
        self._pool[start : self._used] = tags
        self._spans.values[index] = start, self._used
