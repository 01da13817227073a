"""Made-up streams with known structure."""

import itertools

import numpy as np

from freshrec_workers import Recommender

_clock = itertools.count(1_000_000_000)


def event(user, item, rating=None, **fields):
    """Each is a second newer than the last."""
    return {"user": user, "item": item, "rating": rating, "ts": next(_clock)} | fields


def described(item, **fields):
    return {"op": "item", "item": item, "ts": next(_clock)} | fields


def planted(users=120, tastes=4, per_taste=40, seed=0):
    """User `u<n>` likes the items `t<n % tastes>-<rank>`, mostly low ranks, and dislikes two others."""
    rng, rows = np.random.default_rng(seed), []
    chances = 1 / np.arange(1, per_taste + 1) ** 1.2
    for user in range(users):
        liked = rng.choice(per_taste, rng.integers(4, 17), replace=False, p=chances / chances.sum())
        row = [(f"t{user % tastes}-{rank}", int(rng.integers(4, 6))) for rank in liked]
        row += [
            (f"t{(user + 1) % tastes}-{rank}", int(rng.integers(1, 4))) for rank in rng.permutation(8)[:2]
        ]
        rows += [(user + rng.exponential(15), f"u{user}", *entry) for entry in row]
    return [event(*row[1:]) for row in sorted(rows)]


def fed(events, step=None, **settings):
    recommender = Recommender(**settings)
    for start in range(0, len(events), step or len(events) or 1):
        recommender.apply(events[start : start + (step or len(events))])
    return recommender


def entries_of(data, index, by_item=False):
    """A row, or an item's postings, oldest first."""
    lines, pool = data.rows[2:4] if by_item else data.rows[:2]
    return pool[lines[index]["start"] : lines[index]["start"] + lines[index]["size"]]


def strength_of(ratings, scale):
    return np.nan_to_num(np.clip(1 - (scale.like_from - ratings) * 2 / (scale.high - scale.low), 0, 1), nan=1)
