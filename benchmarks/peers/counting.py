"""The most liked items, and what the peers from libraries share with them."""

from collections import defaultdict

import numpy as np

from freshrec_workers.data.arrays import Array
from freshrec_workers.evaluation.history import History
from freshrec_workers.evaluation.metrics import CUTOFF
from freshrec_workers.evaluation.replay import System


class Peer(System):
    """Works on numbers for ids, leaves out what a user has seen, and fills a list up with the most liked.

    It learns the ids and the scale from `history`, and nothing else.
    """

    def __init__(self, history: History) -> None:
        self.like_from = history.scale().like_from
        self.likes = np.zeros(len(history.item_ids))
        self.seen: defaultdict[int, set[int]] = defaultdict(set)
        self._item_ids = history.item_ids
        self._user_numbers = {user: at for at, user in enumerate(history.user_ids)}

    def prepare(self, events: History, first: bool) -> History:
        return events

    def apply(self, events: History) -> None:
        for user, item in zip(events.users.tolist(), events.items.tolist(), strict=True):
            self.seen[user].add(item)
        self.count(events.items, ~(events.ratings < self.like_from))

    def count(self, items: Array, liked: Array) -> None:
        np.add.at(self.likes, items, liked.astype(float))

    def personal(self, users: list[int], model: str) -> list[list[int]]:
        """Lists for users who have an event."""
        return [[] for _ in users]

    def lists(self, users: list[str], model: str) -> list[list[str]]:
        numbers = [self._user_numbers[user] for user in users]
        known = [user for user in numbers if user in self.seen]
        personal = dict(zip(known, self.personal(known, model), strict=True)) if known else {}
        liked = np.flatnonzero(self.likes)
        most_liked = liked[np.argsort(-self.likes[liked], kind="stable")]
        lists = []
        for user in numbers:
            seen = self.seen.get(user, ())
            items = dict.fromkeys(personal.get(user, []) + most_liked[: len(seen) + 2 * CUTOFF].tolist())
            lists.append([self._item_ids[item] for item in items if item not in seen][:CUTOFF])
        return lists


class MostLiked(Peer):
    pass
