"""Peers that score every item for a user: trending, STAN, EASE and the user's own items.

Each runs all its settings at once, alone and mixed with trending, as the `models` of one replay.
"""

from collections import defaultdict
from itertools import product

import numpy as np
from numba import njit
from scipy import linalg, sparse

from freshrec_workers.data.arrays import DISLIKE, Array
from freshrec_workers.evaluation.history import History
from freshrec_workers.evaluation.metrics import CUTOFF
from freshrec_workers.evaluation.replay import System

MIXES = [(0.0, 500), (0.0, 5000), *product((0.15, 0.4, 1.0), (500, 5000))]  # Trending's weight and half-life.
_TIE_BREAK = 1e-6


class VotingPeer(System):
    """Ranks by log(votes / most votes + 0.02) + weight * log(trending + 0.05).

    Of `history` it reads the ids, the scale and how much room to keep, and nothing else.
    """

    settings: tuple = (None,)
    mixes = MIXES

    def __init__(self, history: History, exclude_seen: bool = True) -> None:
        self.models = {
            f"{setting}, trending {weight:g} * half-life {life}": (setting, weight, life)
            for setting, (weight, life) in product(self.settings, self.mixes)
        }
        self.clock = 0
        self.trends = {life: np.zeros(len(history.item_ids)) for _, life in self.mixes}
        self.events_of: defaultdict[int, list[int]] = defaultdict(list)  # Each user's items, oldest first.
        self.item_ids, self._exclude_seen = history.item_ids, exclude_seen
        self._like_from = history.scale().like_from
        self._user_numbers = {user: at for at, user in enumerate(history.user_ids)}
        self._logs: dict[object, Array] = {}  # Until the next event.

    def prepare(self, events: History, first: bool) -> History:
        return events

    def apply(self, events: History) -> None:
        hits = ~(events.ratings < self._like_from) & (events.fact_kinds() != DISLIKE)
        for life, counts in self.trends.items():
            counts *= 0.5 ** (len(events) / life)
            np.add.at(counts, events.items, hits * 0.5 ** (np.arange(len(events))[::-1] / life))
        for user, item in zip(events.users.tolist(), events.items.tolist(), strict=True):
            self.events_of[user].append(item)
        self.clock += len(events)
        self._logs.clear()

    def votes(self, user: int, setting: object) -> Array:
        """For each item, from a user who has an event."""
        return np.zeros(len(self.item_ids))

    def lists(self, users: list[str], model: str) -> list[list[str]]:
        setting, weight, life = self.models[model]
        if life not in self._logs:
            self._logs[life] = np.log(self.trends[life] + 0.05)
        lists = []
        for user in map(self._user_numbers.get, users):
            own = self.events_of.get(user, [])
            if (user, setting) not in self._logs:
                votes = np.maximum(self.votes(user, setting), 0) if own else np.zeros(len(self.item_ids))
                logs = self._logs[user, setting] = np.log(votes / (votes.max() or 1) + 0.02)
                logs[own if self._exclude_seen else []] = -np.inf
            best = _best(self._logs[user, setting], self._logs[life], weight + _TIE_BREAK)
            lists.append([self.item_ids[item] for item in best.tolist()])
        return lists

    def row_of(self, user: int) -> Array:
        """A user's distinct items, newest first."""
        return np.array(list(dict.fromkeys(self.events_of[user][::-1])))


class Trending(VotingPeer):
    """A hit's weight halves with every so many events that follow it."""

    settings = ("no votes",)
    mixes = [(1.0, life) for life in (10, 30, 100, 250, 500, 1000, 2000, 5000, 20_000)]  # noqa: RUF012


class OwnItems(VotingPeer):
    """The user's own events, which count half with every so many of theirs that follow."""

    settings = (2, 20, 1000)

    def votes(self, user: int, setting: int) -> Array:
        own = self.events_of[user][::-1]
        return np.bincount(own, 0.5 ** (np.arange(len(own)) / setting), len(self.item_ids))


class Ease(VotingPeer):
    """EASE (Steck, 2019) on the items most in use, refitted ten times over the last fifth of the events.
    The setting is the number of places back at which an own item counts half."""

    settings = (3, 20, 1000)
    ITEMS, PENALTY, REFITS = 4000, 300, 10

    def __init__(self, history: History, exclude_seen: bool = True) -> None:
        super().__init__(history, exclude_seen)
        self.trends[20_000] = np.zeros(len(history.item_ids))
        self._shape, self._period = (
            (len(history.user_ids), len(history.item_ids)),
            len(history) / 5 / self.REFITS,
        )
        self._events: list[History] = []
        self._fitted_at = -np.inf

    def apply(self, events: History) -> None:
        super().apply(events)
        self._events.append(events)

    def votes(self, user: int, setting: int) -> Array:
        if self.clock - self._fitted_at >= self._period:
            self._fit()
        places, votes = self._places[self.row_of(user)], np.zeros(len(self.item_ids))
        weights = 0.5 ** (np.arange(len(places), dtype=np.float32) / setting)
        used = (places >= 0) & (weights > 1e-4)
        votes[self._items] = weights[used] @ self._weights[places[used]]
        return votes

    def _fit(self) -> None:
        self._fitted_at, self._items = self.clock, np.argsort(-self.trends[20_000])[: self.ITEMS]
        self._places = np.full(len(self.item_ids), -1)
        self._places[self._items] = np.arange(len(self._items))
        users, items = (
            np.concatenate([getattr(part, name) for part in self._events]) for name in ("users", "items")
        )
        matrix = sparse.csc_array((np.ones(len(users), np.float32), (users, items)), self._shape).sign()
        gram = (matrix[:, self._items].T @ matrix[:, self._items]).toarray()
        inverse = linalg.inv(gram + self.PENALTY * np.eye(len(gram), dtype=np.float32))
        self._weights = np.ascontiguousarray(-inverse / np.diag(inverse))
        np.fill_diagonal(self._weights, 0)


class Stan(VotingPeer):
    """STAN (Garg et al., 2019), with a user's row as the session. A setting holds the places over which
    an own item's weight fades, and those over which a vote fades with its distance from the shared item."""

    settings = ((3, 5), (20, 40))
    RATERS, VOTERS, SILENCE = 200, 150, 50_000

    def __init__(self, history: History, exclude_seen: bool = True) -> None:
        super().__init__(history, exclude_seen)
        self._rows, self._raters = _room(history.users, 1), _room(history.items, 2)
        self._last_seen = np.zeros(len(history.user_ids), np.int64)

    def apply(self, events: History) -> None:
        _enter(events.users, events.items, self.clock, *self._rows, *self._raters, self._last_seen)
        super().apply(events)

    def votes(self, user: int, setting: tuple[int, int]) -> Array:
        memory, reach = setting
        own = self.row_of(user)[: 10 * memory]
        shared, places = _meet(own, memory, self.RATERS, len(self._last_seen), *self._raters)
        shared[user] = 0
        met = np.flatnonzero(shared)
        fading = np.exp((self._last_seen[met] - self.clock) / self.SILENCE)
        weights = shared[met] / np.sqrt(self._rows[1][met]) * fading
        best = np.argsort(-weights)[: self.VOTERS]
        return _vote(met[best], weights[best], places, reach, len(self.item_ids), *self._rows)


def _room(keys: Array, width: int) -> tuple[Array, Array, Array]:
    """Empty lists for each key: where they start, their sizes, and their pool."""
    counts = np.bincount(keys)
    return counts.cumsum() - counts, np.zeros_like(counts), np.zeros((len(keys), width), np.int32)


@njit(cache=True)
def _enter(users, items, clock, starts, sizes, rows, rater_starts, rater_sizes, raters, last_seen):
    for at in range(len(users)):
        user, item = users[at], items[at]
        last_seen[user] = clock + at
        if not (rows[starts[user] : starts[user] + sizes[user], 0] == item).any():
            rows[starts[user] + sizes[user], 0] = item
            place = rater_starts[item] + rater_sizes[item]
            raters[place, 0], raters[place, 1] = user, sizes[user]
            sizes[user] += 1
            rater_sizes[item] += 1


@njit(cache=True)
def _meet(own, memory, most, users, starts, sizes, raters):
    """What each user shares with these items, and where in their row the newest such item stands."""
    shared, places = np.zeros(users), np.zeros(users, np.int32)
    for back in range(len(own) - 1, -1, -1):
        stop = starts[own[back]] + sizes[own[back]]
        for at in range(max(starts[own[back]], stop - most), stop):
            shared[raters[at, 0]] += np.exp(-back / memory)
            places[raters[at, 0]] = raters[at, 1]
    return shared, places


@njit(cache=True)
def _vote(voters, weights, places, reach, items, starts, sizes, rows):
    votes = np.zeros(items)
    for n, voter in enumerate(voters):
        for at in range(max(places[voter] - 10 * reach, 0), min(places[voter] + 10 * reach, sizes[voter])):
            votes[rows[starts[voter] + at, 0]] += weights[n] * np.exp(-abs(at - places[voter]) / reach)
    return votes


@njit(cache=True)
def _best(votes, trending, weight):
    items, scores = np.full(CUTOFF, -1), np.full(CUTOFF, -np.inf)
    for item in range(len(votes)):
        score, place = votes[item] + weight * trending[item], CUTOFF - 1
        if score > scores[place]:
            while place and score > scores[place - 1]:
                items[place], scores[place] = items[place - 1], scores[place - 1]
                place -= 1
            items[place], scores[place] = item, score
    return items[items >= 0]
