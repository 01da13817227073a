"""Turns a matrix of features into lists."""

from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import Array
from freshrec_workers.data.descriptions import Tags
from freshrec_workers.data.kernel import bare_kernel, kernel, vector_kernel
from freshrec_workers.models.ranking.latest import tags_of
from freshrec_workers.models.ranking.lists import Lists
from freshrec_workers.models.ranking.pipeline import FeatureMatrix
from freshrec_workers.models.rating.top import number_of, sort_top

POOL = 4  # A varied list is chosen from this many times its length.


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
def top_k(matrix: FeatureMatrix, weights: Array, lists: Lists, first: int) -> None:
    """Write the matrix's lists, from row `first` on. `because` comes from the signal that gave most."""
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
    """Pick each list from a longer one, by maximal marginal relevance. Scores include the penalty."""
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
