"""Live quality: scores likes against the lists that stood in Redis, and those shown, just before them."""

import time
from collections import OrderedDict, deque

import msgspec

from freshrec_workers.data.arrays import DISLIKE, ENTRY_KINDS, RATE, Array
from freshrec_workers.data.data import Data
from freshrec_workers.service.publisher import own_list_key
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.reports import CUTOFF

_SECONDS_A_LIKE = 0.002  # Each sampled like delays the next sample by this long, to bound the cost.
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
        likes = [(user, item) for user, item, _ in _likes(data, entered)]
        if not likes:
            return []
        self._next_at = now + _SECONDS_A_LIKE * len(likes)
        self._liked = [data.items.ids[item] for _, item in likes]
        return [keys.popular(), *(own_list_key(keys, data.users.ids[user]) for user, _ in likes)]

    def score(self, read: list[bytes | None]) -> None:
        """Take the values of those keys. Before anything is published there is nothing to judge."""
        if read[0] is None:
            return
        popular = _decode(read[0]).items[:CUTOFF]
        for item, own in zip(self._liked, read[1:], strict=True):
            self.shown.add(item, popular if own is None else _decode(own).items[:CUTOFF])
            self.popular.add(item, popular)


class TakeUp:
    """Counts the impressions that a like of their item follows, each once."""

    def __init__(self) -> None:
        self._counted: OrderedDict[tuple[int, int, int], None] = OrderedDict()

    def count(self, data: Data, facts: Array) -> int:
        (lines, pool), count = data.matrix.impressions, 0
        for user, item, ts in _likes(data, facts[lines["size"][facts["user"]] > 0]):
            start = lines["start"][user]
            shown = pool[start : start + lines["size"][user]]
            times = shown["ts"][(shown["other"] == item) & (shown["ts"] <= ts)]
            if len(times) and (impression := (user, item, int(times[-1]))) not in self._counted:
                self._counted[impression] = None
                count += 1
                if len(self._counted) > _LATEST:
                    self._counted.popitem(last=False)
        return count


def _likes(data: Data, facts: Array) -> list[tuple[int, int, int]]:
    """The user, item and time of each rating in the top quarter, and of each interaction but a dislike.
    What a merge brings is left out, as it happened earlier."""
    like_from = data.scale.like_from
    return [
        (user, item, ts)
        for user, item, kind, rating, ts, origin in facts.tolist()
        if not origin
        and (rating >= like_from if kind == RATE else kind != DISLIKE and ENTRY_KINDS >> kind & 1)
    ]
