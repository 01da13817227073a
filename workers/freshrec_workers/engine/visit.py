"""One visitor's events and merges, and whose each event is.

An event belongs to the user of the first merge at or after its time, unless that merge is more than `reach`
later. Events stay here after they are handed over, since a late merge may give them to someone else.
"""

import zlib
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from itertools import pairwise
from operator import itemgetter

import msgspec

from freshrec import limits
from freshrec_workers.data.arrays import MICROSECONDS, NEVER, REVOKE, SHOWN
from freshrec_workers.engine.messages import VisitFact

NOBODY = ""  # The user of a merge, once they are erased.

# A device that names both ids in every event would collect a merge for each, so from this many on they are
# thinned. A session's first and last stay, since a late merge may show that someone else came in between.
_THINNED_FROM, _SESSION = 64, 30 * 60 * MICROSECONDS
_time = itemgetter(0)

Given = tuple[str, int, list[VisitFact]]  # A user, the origin, and facts for their row.


class Visit(msgspec.Struct, array_like=True):
    """`facts` and `merges` are in order of time. All up to `floor` has been forgotten."""

    visitor: str
    facts: list[VisitFact] = []
    merges: list[tuple[int, str]] = []
    tags: tuple[int, list[str]] | None = None
    floor: int = NEVER
    handed_tags: dict[int, tuple[int, list[str]]] = {}  # By merge, in case their user's shard loses them.

    @property
    def last_event(self) -> int:
        newest = [*self.facts[-1:], *self.merges[-1:], self.tags]
        return max((event[0] for event in newest if event), default=NEVER)

    def origin(self, merged_at: int) -> int:
        return zlib.crc32(f"{merged_at} {self.visitor}".encode()) or 1

    def unmerged(self, reach: int) -> list[VisitFact]:
        """The facts of the visitor's own row: those since their last merge, or their last long absence."""
        first = self._after(self.merges[-1][0]) if self.merges else 0
        for at in range(len(self.facts) - 1, first, -1):
            if self.facts[at][0] - self.facts[at - 1][0] > reach:
                return self.facts[at:]
        return self.facts[first:]

    def owner(self, ts: int, reach: int) -> tuple[int, str] | None:
        """The merge that takes what happened at this time, or None if it is still the visitor's."""
        at = bisect_left(self.merges, ts, key=_time)
        if at == len(self.merges):
            return None
        merged_at, user = self.merges[at]
        return merged_at, user if merged_at - ts <= reach and ts > self.floor else NOBODY

    def add(self, facts: list[VisitFact], reach: int) -> Iterator[Given]:
        known, taken = set(self.facts), dict[tuple[int, str], list[VisitFact]]()
        for fact in facts:
            if fact not in known and fact[0] > self.floor:
                known.add(fact)
                insort(self.facts, fact, key=_time)
                if merge := self.owner(fact[0], reach):
                    taken.setdefault(merge, []).append(fact)
        return ((user, self.origin(ts), given) for (ts, user), given in taken.items() if user)

    def merge(self, ts: int, user: str, erased: bool, reach: int) -> Iterator[Given]:
        at = bisect_left(self.merges, ts, key=_time)
        later = self.merges[at] if at < len(self.merges) else None
        tie = later is not None and later[0] == ts
        if erased and later == (ts, user):
            self.merges[at] = ts, NOBODY
        if ts <= self.floor or (later and tie and later[1] <= user):
            return
        facts = self.facts[self._after(self.merges[at - 1][0]) if at else 0 : self._after(ts)]
        if later and later[1] and (items := {fact[1] for fact in facts if later[0] - fact[0] <= reach}):
            yield later[1], self.origin(later[0]), [(ts, item, REVOKE, None) for item in sorted(items)]
        self.merges[at : at + tie] = [(ts, NOBODY if erased else user)]
        if not erased and (facts := [fact for fact in facts if ts - fact[0] <= reach]):
            yield user, self.origin(ts), facts

    def bounds(self, ts: int, users: set[str]) -> Iterator[tuple[str, int, int]]:
        """After `users` have merged at this time: a user, an origin, and up to when it gives them nothing."""
        at = bisect_left(self.merges, ts, key=_time)
        if at == len(self.merges) or self.merges[at][0] != ts:
            return
        yield from ((user, self.origin(ts), ts) for user in sorted(users - {self.merges[at][1], NOBODY}))
        for (since, _), (merged_at, user) in pairwise(self.merges[max(at - 1, 0) : at + 2]):
            if user:
                yield user, self.origin(merged_at), since

    def unlink(self, user: str, until: int) -> None:
        self.merges = [(ts, NOBODY if who == user and ts <= until else who) for ts, who in self.merges]

    def forget(self, until: int) -> None:
        self.floor = max(self.floor, until)
        del self.facts[: self._after(until)], self.merges[: bisect_right(self.merges, until, key=_time)]
        self.tags = self.tags if self.tags and self.tags[0] > until else None
        self.handed_tags = {ts: tags for ts, tags in self.handed_tags.items() if tags[0] > until}

    def has_room(self, more: int) -> bool:
        return len(self.facts) + len(self.merges) + more <= limits.FACTS_PER_VISITOR

    def make_room(self, more: int, out_of_reach: int) -> bool:
        """Forget the oldest events, if they are merged or out of reach, until this many more fit the limit.

        Say whether they do. An eighth goes at a time, so that it is seldom needed.
        """
        while not self.has_room(more):
            if self.merges:
                self.forget(self.merges[len(self.merges) // 8][0])
            elif self.facts and (until := self.facts[len(self.facts) // 8][0]) < out_of_reach:
                self.forget(until)
            else:
                return False
        return True

    def trim(self, reach: int) -> None:
        """Drop all but the newest impressions, and merges that only repeat those on both sides of them."""
        shown = [fact for fact in self.facts if fact[2] == SHOWN]
        if dropped := set(shown[: -limits.IMPRESSIONS_PER_USER]):
            self.facts = [fact for fact in self.facts if fact not in dropped]
        if len(self.merges) < _THINNED_FROM:
            return
        kept, session = self.merges[:1], min(reach, _SESSION)
        for (ts, user), (next_ts, next_user) in pairwise(self.merges[1:]):
            last_ts, last_user = kept[-1]
            repeats = next_ts - last_ts <= session and last_user == user == next_user
            if not (repeats and self._after(last_ts) == self._after(ts)):
                kept.append((ts, user))
        self.merges = [*kept, self.merges[-1]]

    def _after(self, ts: int) -> int:
        return bisect_right(self.facts, ts, key=_time)


encode_visit = msgspec.msgpack.Encoder().encode
decode_visit = msgspec.msgpack.Decoder(Visit).decode
