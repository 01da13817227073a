"""What one shard tells another when a visitor logs in.

An event that names both goes to the user's shard, which sends a `Merge` to the visitor's. That one answers
with a `Handover`. Each message may come twice. Times are Unix microseconds.
"""

import msgspec

from freshrec.events import Event

VisitFact = tuple[int, str, int, float | None]  # Time, item, kind and rating.


class Merge(msgspec.Struct, tag=0, array_like=True):
    shard: int
    visitor: str
    user: str
    ts: int
    erased: bool  # Whether the user has been erased since.


class Unlink(msgspec.Struct, tag=1, array_like=True):
    """The user is erased, so a visit's merges up to that time must no longer name them."""

    shard: int
    visit: bytes
    user: str
    ts: int


class Handover(msgspec.Struct, tag=2, array_like=True):
    """Facts that one merge gives to a user, or revokes. `origin` is that merge's number.

    A shard that has lost its last writes does not know what it gave away in them. So it says `since`:
    whatever the user has from this merge up to that time is not theirs.
    """

    shard: int
    user: str
    origin: int
    facts: list[VisitFact]
    description: Event | None = None
    since: int | None = None


Message = Merge | Unlink | Handover
