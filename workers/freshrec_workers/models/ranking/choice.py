"""Turns a matrix of features into lists."""

from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.descriptions import Tags
from freshrec_workers.data.kernel import bare_kernel, kernel, vector_kernel
from freshrec_workers.models.ranking.latest import tags_of
from freshrec_workers.models.ranking.lists import Lists
from freshrec_workers.models.ranking.pipeline import FeatureMatrix
from freshrec_workers.models.rating.top import number_of, sort_top

POOL = 4  # A varied list is chosen from this many times its length.
NEW_PLACES = 8, 20  # An untried item gets one of these places, or one between them.
LEAST_LIKENESS = 0.6  # Its chance times the sum of its content features must be more.
# A user with a long history has each own item named for at most a third of a list, or three times.
LONG_HISTORY, NAMED_SHARE = 10, 3


class Variety(NamedTuple):
    """An item loses `penalty` times its greatest likeness to one above it."""

    penalty: float
    vectors: Array
    tags: Tags


@vector_kernel
def scores_of(features: Array, n: int, size: int, weights: Array) -> Array:
    scores = np.zeros(size, np.float32)
    for f in range(len(features)):
        weight, values = weights[n, f], features[f, n]
        for at in range(size):
            scores[at] += weight * values[at]
    return scores


@kernel
def best_of(scores: Array, wanted: int) -> Array:
    """The places of the highest scores, highest first. A tie goes to the earlier place."""
    bits, keys, last = scores.view(np.int32), np.empty(len(scores), np.int64), len(scores) - 1
    for at in range(len(scores)):
        keys[at] = np.int64(bits[at] ^ (bits[at] >> 31 & 0x7FFFFFFF)) << 32 | last - at
    size = sort_top(keys, len(keys), wanted)
    for at in range(size):
        keys[at] = last - number_of(keys[at])
    return keys[:size]


@kernel
def _draw(seed: np.uint64, salt: np.uint64) -> float:
    """A number from 0 up to 1 that looks random, and is the same in every process."""
    mixed = (seed ^ salt) * np.uint64(0x9E3779B97F4A7C15)
    return float(mixed >> np.uint64(40)) / (1 << 24)


@kernel
def promote(
    matrix: FeatureMatrix, weights: Array, item_keys: Array, chance: int, fatigue: int, content: Indices
) -> None:
    """Lift the untried candidate that suits each list best to one of NEW_PLACES, if it stands lower.

    The last three arguments number features. That of `chance` is replaced by the lift.
    """
    candidates, features = matrix.candidates, matrix.features
    for n in range(len(candidates.users)):
        seed = item_keys[candidates.own[n, 0]] + np.uint64(candidates.own_sizes[n])
        chosen, best = -1, LEAST_LIKENESS
        for at in range(candidates.sizes[n]):
            odds, likeness = features[chance, n, at], 0.0
            features[chance, n, at] = 0
            if odds > 0 and features[fatigue, n, at] == 0:
                for f in content:
                    likeness += features[f, n, at]
                odds = np.expm1(odds)
                drawn = _draw(seed, item_keys[candidates.items[n, at]]) < odds
                if drawn and likeness * odds > best:
                    chosen, best = at, likeness * odds
        place = NEW_PLACES[0] + int(_draw(seed, np.uint64(0)) * (NEW_PLACES[1] - NEW_PLACES[0] + 1))
        if chosen >= 0 and candidates.sizes[n] > place:
            scores = scores_of(features, n, candidates.sizes[n], weights)
            above, displaced = best_of(scores, place)[-2:]
            if scores[chosen] < scores[displaced]:
                features[chance, n, chosen] = (scores[above] + scores[displaced]) / 2 - scores[chosen]


@kernel
def top_k(matrix: FeatureMatrix, weights: Array, lists: Lists, first: int) -> None:
    """Write the matrix's lists, from row `first` on. `because` is named by the signal that gave most."""
    candidates, features, origins, owners = matrix
    given = np.empty(len(origins))
    for n in range(len(candidates.users)):
        scores = scores_of(features, n, candidates.sizes[n], weights)
        best = best_of(scores, lists.items.shape[1])
        lists.sizes[first + n] = len(best)
        for place, at in enumerate(best):
            for signal in range(len(given)):
                given[signal] = 0
            for f, signal in enumerate(owners):
                given[signal] += weights[n, f] * features[f, n, at]
            because, most = -1, 1e-3
            for signal in range(len(given)):
                if origins[signal, n, at] >= 0 and given[signal] > most:
                    because, most = origins[signal, n, at], given[signal]
            named = 0
            for earlier in range(place if because >= 0 and candidates.own_sizes[n] >= LONG_HISTORY else 0):
                named += lists.because[first + n, earlier] == because
            because = because if named < max((place + 1) // NAMED_SHARE, NAMED_SHARE) else -1
            lists.items[first + n, place], lists.scores[first + n, place] = (
                candidates.items[n, at],
                scores[at],
            )
            lists.because[first + n, place] = because


@bare_kernel
def likeness(item: int, other: int, vectors: Array, tags: Tags) -> float:
    """The cosine of two items' factors, from 0 up, averaged with their tags' Jaccard if both have tags."""
    spans, pool = tags
    cosine, shared, its_tags, other_tags = 0.0, 0, tags_of(spans, pool, item), tags_of(spans, pool, other)
    for f in range(vectors.shape[1]):
        cosine += vectors[item, f] * vectors[other, f]
    if not len(its_tags) or not len(other_tags):
        return max(cosine, 0.0)
    for tag in its_tags:
        for other_tag in other_tags:
            shared += tag == other_tag
    return (max(cosine, 0.0) + shared / (len(its_tags) + len(other_tags) - shared)) / 2


@kernel
def mmr_rerank(longer: Lists, variety: Variety, lists: Lists) -> None:
    """Pick each list from a longer one, by maximal marginal relevance (Carbonell and Goldstein, 1998).
    Scores include the penalty."""
    for n, size in enumerate(longer.sizes):
        items, left = longer.items[n], longer.scores[n, :size].copy()
        lists.sizes[n] = min(size, lists.items.shape[1])
        for place in range(lists.sizes[n]):
            best = 0
            for at in range(size):
                best = at if left[at] > left[best] else best
            lists.items[n, place], lists.scores[n, place] = items[best], left[best]
            lists.because[n, place], left[best] = longer.because[n, best], -np.inf
            for at in range(size):
                penalty = variety.penalty * likeness(items[at], items[best], variety.vectors, variety.tags)
                left[at] = min(left[at], longer.scores[n, at] - penalty)
