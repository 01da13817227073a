"""Why an item is in a list, by id."""

import msgspec

from freshrec.errors import FreshrecError
from freshrec_workers.data.arrays import indices
from freshrec_workers.engine.engine import Engine

_NEGLIGIBLE = 1e-4  # What rounding leaves between a score and the sum of its parts.


class Contribution(msgspec.Struct):
    """What a signal adds to a score, and the user's own item that did most for that."""

    signal: str
    value: float
    because: str | None = None


class Explanation(msgspec.Struct):
    """The contributions add up to the score. `rank` counts from 1, and is None outside the list."""

    item: str
    rank: int | None
    score: float
    because: str | None
    contributions: list[Contribution]


def explain(engine: Engine, user: str, item: str | None = None) -> list[Explanation]:
    """Explain each item of a user's list, or one item, in it or not. A stranger's list is the popular one."""
    items, ranker = engine.data.items, engine.ranker
    index = engine.data.users.index.get(user, -1)
    if item is not None and item not in items.index:
        raise FreshrecError(f"Nothing is known of item {item}; check the id")
    top = ranker.top(indices([index]))
    listed = top.items[0, : top.sizes[0]].tolist()
    asked = listed if item is None else [items.index[item]]
    breakdown = ranker.breakdown(index, indices(asked))
    rows = {candidate: row for row, candidate in enumerate(breakdown.items.tolist())}

    def named(own: int) -> str | None:
        return items.ids[own] if own >= 0 else None

    explanations = []
    for one in asked:
        if one not in rows:
            raise FreshrecError(
                f"Item {item} has no score for user {user}: it is hidden, or they have seen or dismissed it"
            )
        parts = zip(
            breakdown.signals, breakdown.parts[rows[one]].tolist(), breakdown.origins[rows[one]], strict=True
        )
        given = [
            Contribution(name, value, named(own) if value > 0 else None)
            for name, value, own in parts
            if value
        ]
        given.sort(key=lambda part: -part.value)
        score, rank = sum(part.value for part in given), None
        because = next((part.because for part in given if part.because), None)
        if one in listed:
            rank = listed.index(one) + 1
            rest, score = float(top.scores[0, rank - 1]) - score, float(top.scores[0, rank - 1])
            because = named(top.because[0, rank - 1])
            if engine.settings.diversity and rest < -_NEGLIGIBLE:
                given.append(Contribution("diversity", rest))
        explanations.append(Explanation(items.ids[one], rank, score, because, given))
    return explanations
