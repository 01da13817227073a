"""A file's events in memory, in the order in which they are replayed."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from freshrec_workers.data.arrays import (
    CHANGE,
    DISLIKE,
    FACT,
    LIKE,
    MICROSECONDS,
    RATE,
    TYPE_KINDS,
    Array,
    Indices,
    indices,
)
from freshrec_workers.data.ids import visitor_id
from freshrec_workers.data.scale import Scale
from freshrec_workers.engine.frames import TYPE_KIND, number_ids
from freshrec_workers.files.database import scratch_database
from freshrec_workers.files.options import FileError, FileOptions
from freshrec_workers.files.reader import read_files
from freshrec_workers.files.summary import Summary


@dataclass(frozen=True)
class History:
    """Events, oldest first. A slice or a mask gives another history with the same ids."""

    users: Indices  # Into `user_ids`.
    items: Indices  # Into `item_ids`.
    ratings: Array  # NaN for an interaction with no rating.
    ts: Array  # Unix seconds.
    user_ids: list[str]
    item_ids: list[str]
    descriptions: list[dict[str, Any]] = field(default_factory=list)  # Item events.
    summaries: list[Summary] = field(default_factory=list)
    kinds: Array | None = None  # Of `data.arrays`, for the events with no rating. With None, those are likes.

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, part: slice | Array) -> "History":
        columns = {name: getattr(self, name) for name in ("users", "items", "ratings", "ts", "kinds")}
        return replace(self, **{name: values[part] for name, values in columns.items() if values is not None})

    def fact_kinds(self) -> Array:
        return np.where(np.isnan(self.ratings), LIKE if self.kinds is None else self.kinds, RATE)

    def events(self) -> list[dict[str, Any]]:
        """As a producer would send them."""
        ratings = np.where(np.isnan(self.ratings), None, self.ratings)  # type: ignore[call-overload]
        rows = zip(self.users.tolist(), self.items.tolist(), ratings.tolist(), self.ts.tolist(), strict=True)
        events = [
            {"user": self.user_ids[user], "item": self.item_ids[item], "rating": rating, "ts": ts}
            for user, item, rating, ts in rows
        ]
        kinds = self.fact_kinds()
        for name, kind in TYPE_KINDS.items():
            for at in np.flatnonzero(kinds == kind).tolist() if kind != LIKE else ():
                events[at]["type"] = name
        return events

    def facts(self) -> Array:
        """As the engine takes them, once it knows `user_ids` and `item_ids` in that order."""
        facts = np.zeros(len(self), FACT)
        facts["user"], facts["item"], facts["rating"] = self.users, self.items, self.ratings
        facts["kind"] = self.fact_kinds()
        facts["ts"] = np.rint(self.ts * MICROSECONDS)
        return facts

    def scale(self, fixed: tuple[float, float] | None = None) -> Scale:
        """The scale that the engine would learn from all these ratings, unless it is fixed."""
        changes = np.zeros(len(self), CHANGE)
        changes["user"], changes["old"], changes["new"] = self.users, np.nan, self.ratings
        scale = Scale(fixed)
        scale.learn(changes)
        return scale

    def likes(self, scale: tuple[float, float] | None = None) -> Array:
        """Which events are a rating in the top quarter of the scale, or any interaction but a dislike."""
        return ~(self.ratings < self.scale(scale).like_from) & (self.fact_kinds() != DISLIKE)

    def titles(self) -> dict[str, str]:
        return {event["item"]: event["title"] for event in self.descriptions if event.get("title")}


def first_events(keys: Array) -> Array:
    """For each event, the position of the first one with the same key."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[inverse]


def read_history(
    path: str | Path, options: FileOptions | None = None, items: str | Path | None = None, seed: int = 0
) -> History:
    """Read a file, and sort it by time with ties shuffled. Events with no time come last."""
    with scratch_database() as db:
        reading = read_files(db, path, items, options or FileOptions())
        # A letter before each id keeps visitors and users apart.
        db.execute(
            "create table own as select * replace (coalesce('u' || usr, 'v' || visitor) as usr) from ratings"
        )
        people, item_ids = number_ids(db, "own", "usr"), number_ids(db, "own", "item")
        # Sorted in full, so that the order of the file's rows makes no difference.
        columns = db.execute(f"""
            select usr_numbers.number as usr, item_numbers.number as item,
                coalesce(rating, 'nan') as rating, coalesce(ts, 'inf') as ts, ({TYPE_KIND})::uint8 as kind
            from own join usr_numbers using (usr) join item_numbers using (item)
            order by 4, 1, 2, 3, 5""").fetchnumpy()
    users, item_numbers, ratings, ts, kinds = map(np.asarray, columns.values())
    if not len(ts):
        raise FileError(f"{reading.summaries[0].file} has no ratings or interactions to replay.")
    order = np.lexsort((np.random.default_rng(seed).random(len(ts)), ts))
    if untimed := np.count_nonzero(np.isinf(ts)):
        ts[-untimed:] = (reading.summaries[0].span or (0, 0))[1] + np.arange(1, untimed + 1) / 1000
    described = [*reading.descriptions, *reading.catalogue]
    return History(
        indices(users[order]),
        indices(item_numbers[order]),
        ratings[order],
        ts,
        [id_[1:] if id_[0] == "u" else visitor_id(id_[1:]) for id_ in people],
        item_ids,
        [msgspec.to_builtins(event) | {"ts": float(ts[0])} for event in described],
        reading.summaries,
        kinds[order],
    )
