"""Scores likes against the lists that stood in Redis just before them."""

import time
from collections import deque

import msgspec

from freshrec_workers.data.arrays import Array
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.reports import CUTOFF

_SECONDS_A_LIKE = 0.002  # A turn's likes put off the next sample by this much each.
_LATEST = 10_000
MISS = CUTOFF


class _List(msgspec.Struct):
    items: list[str]


_decode = msgspec.json.Decoder(_List).decode


class Places:
    """Likes, counted by the place that their item had in a list."""

    def __init__(self) -> None:
        self.total = [0] * (MISS + 1)
        self.latest = [0] * (MISS + 1)
        self._order: deque[int] = deque()

    def add(self, item: str, items: list[str]) -> None:
        place = items.index(item) if item in items else MISS
        self.total[place] += 1
        self.latest[place] += 1
        self._order.append(place)
        if len(self._order) > _LATEST:
            self.latest[self._order.popleft()] -= 1


class Quality:
    def __init__(self) -> None:
        self.shown, self.popular = Places(), Places()
        self._liked: list[str] = []
        self._next_at = 0.0

    def sample(self, replica: Replica, entered: Array) -> list[str]:
        """Take the likes among some new entries. Return the popular list's key, and their users'."""
        if (now := time.monotonic()) < self._next_at:
            return []
        data, keys = replica.data, replica.store.lists
        likes = [
            (user, item)
            for user, item, _, rating, *_ in entered.tolist()
            if not rating < data.scale.like_from
        ]
        if not likes:
            return []
        self._next_at = now + _SECONDS_A_LIKE * len(likes)
        self._liked = [data.items.ids[item] for _, item in likes]
        return [keys.popular(), *(keys.top(data.users.ids[user]) for user, _ in likes)]

    def score(self, read: list[bytes | None]) -> None:
        """Take the values of those keys. Before anything is published there is nothing to judge."""
        if read[0] is None:
            return
        popular = _decode(read[0]).items[:CUTOFF]
        for item, own in zip(self._liked, read[1:], strict=True):
            self.shown.add(item, popular if own is None else _decode(own).items[:CUTOFF])
            self.popular.add(item, popular)
