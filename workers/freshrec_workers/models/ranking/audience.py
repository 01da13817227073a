"""The users who are most likely to like an item: those who lately liked the items that go with it.

score(user) = sum over related items j of relatedness_j * strength(user, j) * recency(user, j)

This is item-based kNN (Sarwar, Karypis, Konstan and Riedl, 2001), read from the item's side. A new item's
related items come from its description, so it has an audience before it has an event.
"""

from collections.abc import Iterator

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.ids import is_visitor
from freshrec_workers.data.kernel import bare_kernel
from freshrec_workers.data.rows import Rows, is_dismissal, line_entries, marks_on
from freshrec_workers.data.strength import Grading, grading_of, strength
from freshrec_workers.models.ranking.item_stats import ItemStats

RELATED = 50  # Items whose users are looked at,
POSTINGS = 2000  # through this many of the newest postings of each, or as many as there are users wanted.
HALVED_AT = 100  # The posting this many places back weighs half.
TEMPERATURE = 2.0  # An item whose score is lower by so much weighs 1 / e as much.


def audience_of(
    stats: ItemStats, item: int, related: Indices, relatedness: Array, count: int
) -> tuple[list[int], list[float]]:
    """The best users and their scores. If there are too few, the most recently active follow, with 0."""
    data, rows = stats.data, stats.data.rows
    weights = np.exp((relatedness - relatedness.max(initial=-np.inf)) / TEMPERATURE)
    scores, eligible = np.zeros(len(data.users), np.float32), stats.trust.values[: len(data.users)] > 0
    _vote(rows, grading_of(data.scale), related, weights, max(POSTINGS, count), scores)
    eligible[line_entries(rows.items[item], rows.postings)["other"]] = False
    found: list[int] = []
    for user in _best_first(data, scores, eligible):
        if len(found) == count:
            break
        if not is_visitor(data.users.ids[user]) and not _has_dismissed(rows.marked, rows.marks, user, item):
            found.append(user)
    return found, scores[found].astype(float).round(5).tolist()


def _best_first(data: Data, scores: Array, eligible: Array) -> Iterator[int]:
    voted = np.flatnonzero(eligible & (scores > 0))
    yield from voted[np.argsort(-scores[voted], kind="stable")].tolist()
    lines = data.rows.users[: len(scores)]
    others = np.flatnonzero(eligible & (scores == 0) & (lines["size"] > 0))
    newest = data.rows.entries["ts"][lines["start"][others] + lines["size"][others] - 1]
    yield from others[np.argsort(-newest)].tolist()


@bare_kernel
def _has_dismissed(marked: Array, marks: Array, user: int, item: int) -> bool:
    found, (start, stop) = False, marks_on(marked[user], marks, item)
    for at in range(start, stop):
        found |= is_dismissal(marks[at])
    return found


@bare_kernel
def _vote(rows: Rows, grading: Grading, related: Indices, weights: Array, most: int, scores: Array) -> None:
    for at, item in enumerate(related):
        postings = line_entries(rows.items[item], rows.postings)
        for back in range(min(len(postings), most)):
            posting = postings[len(postings) - 1 - back]
            liking = strength(posting["rating"], grading)
            scores[posting["other"]] += weights[at] * liking / (1 + back / HALVED_AT)
