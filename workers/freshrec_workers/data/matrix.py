"""Owns the rows, the postings, the marks and the impressions, and makes room in them as facts are merged."""

import numpy as np

from freshrec import limits
from freshrec_workers.data import merging, scans
from freshrec_workers.data.arrays import CHANGE, ENTRY_KINDS, FACT, NEVER, SHOWN, Array, Indices
from freshrec_workers.data.impressions import Impressions
from freshrec_workers.data.merging import Bounds
from freshrec_workers.data.ragged import ENTRY, MARK, RaggedArray
from freshrec_workers.data.rows import Rows
from freshrec_workers.data.table import Table

_UNLIMITED = np.iinfo(np.int64).max
_NO_FACTS = np.empty(0, FACT)


class Matrix:
    """Facts older than `cutoff` are expired, and so are those up to their item's time in `removed`."""

    def __init__(self, users: Table, items: Table) -> None:
        self._users, self._items = users, items
        self._used = np.zeros(4, np.int64)
        self._entries = RaggedArray(users, "entries", ENTRY, self._used, 0)
        self._postings = RaggedArray(items, "postings", ENTRY, self._used, 1)
        self._marks = RaggedArray(users, "marks", MARK, self._used, 2)
        self._impressions = RaggedArray(users, "impressions", MARK, self._used, 3)
        self.removed = items.column("removed", np.int64, fill=NEVER)
        self.cutoff = NEVER
        # Whether some of a user's facts have expired since their stored log was last written.
        self.purged = users.column("purged", np.bool_)
        self.renew()

    def renew(self) -> None:
        """Point `rows` and `impressions` at the arrays of now. Call it when a table or a pool has grown."""
        self.rows = Rows(*self._entries.arrays, *self._postings.arrays, *self._marks.arrays)
        self.impressions = Impressions(*self._impressions.arrays)

    def reserve(self, facts: Array) -> None:
        """Give each line of an empty matrix the room that these facts need, and a little more. Without that,
        every line would move at its next event, and soon the whole pool."""
        entered = ENTRY_KINDS >> facts["kind"] & 1 > 0
        for lines, field in ((self._entries, "user"), (self._postings, "item")):
            sizes = np.bincount(facts[field][entered], minlength=len(lines.table))
            lines.repack(sizes + sizes // 8 + 2)
        self.renew()

    def compact(self) -> None:
        """Give back the memory of facts that have gone."""
        for lines in (self._entries, self._postings, self._marks, self._impressions):
            lines.compact()
        self.renew()

    def merge(self, facts: Array, outcomes: Array, limited: bool) -> Array:
        """Merge facts in order, note each one's outcome, and return the changes to entries."""
        changes, bounds = np.empty(len(facts), CHANGE), self._bounds(limited)
        done = count = 0
        while True:
            arrays = self.rows, self.impressions, self._used
            done, count = merging.merge(*arrays, bounds, facts, outcomes, changes, done, count)
            if done == len(facts):
                return changes[:count]
            self._entries.make_room(facts[done]["user"])
            self._marks.make_room(facts[done]["user"])
            self._postings.make_room(facts[done]["item"])
            if facts[done]["kind"] == SHOWN:
                self._impressions.make_room(facts[done]["user"])
            self.renew()

    def merge_stored(self, facts: Array) -> Array:
        """Merge facts that were read from users' logs, and return the changes."""
        changes = self.merge(facts, outcomes := np.empty(len(facts), np.uint8), limited=False)
        self.purged.values[facts["user"][outcomes == merging.EXPIRED]] = True
        return changes

    def newest_entries(self) -> Array:
        """The time of each user's newest entry, or NEVER."""
        rows = self.rows.users[: len(self._users)]
        last = (rows["start"] + rows["size"] - 1) * (rows["size"] > 0)
        return np.where(rows["size"] > 0, self.rows.entries["ts"][last], NEVER)

    def items_of(self, users: Indices) -> tuple[Indices, Indices]:
        """The items of these users' marks and impressions, and those of their entries. Some come twice."""
        marked = [pools.others(users) for pools in (self._marks, self._impressions)]
        return np.concatenate(marked), self._entries.others(users)

    def clear(self, users: Indices) -> Array:
        """Take out all facts of these users, and return the changes."""
        return merging.clear(self.rows, self.impressions, users)

    def upcoming(self, facts: Array) -> Array:
        """Those of the facts that are about to add an entry, each pair once."""
        return merging.upcoming(self.rows, self._bounds(), facts)

    def facts_of(self, user: int) -> Array:
        """The fewest facts that give this user's state when merged in order."""
        return scans.facts_of(self.rows, self.impressions, user)

    def sizes(self, users: Array | slice) -> Array:
        """At least as many as `facts_of` gives for each user, and 0 only where it gives none."""
        rows, shown = self.rows, self.impressions.users
        return rows.users["size"][users] + rows.marked["size"][users] + shown["size"][users]

    def expired(self) -> tuple[Array, Array]:
        """The facts that purge all that has expired, and whether a mark or impression of each item stays."""
        mentioned = np.zeros(len(self._items), np.bool_)
        arguments = self.rows, self.impressions, self._bounds(), len(self._users)
        purges = np.empty(scans.find_expired(*arguments, _NO_FACTS, mentioned), FACT)
        if len(purges):
            scans.find_expired(*arguments, purges, mentioned)
        return purges, mentioned

    def removals(self, items: Indices) -> Array:
        """The facts that purge the entries which went with these items' removal."""
        purges = np.empty(self.rows.items["size"][items].sum(), FACT)
        return purges[: scans.find_removed(self.rows, self._bounds(), items, purges)]

    def _bounds(self, limited: bool = False) -> Bounds:
        return Bounds(
            self.cutoff,
            self.removed.values,
            self.purged.values,
            limits.ITEMS_PER_USER if limited else _UNLIMITED,
        )
