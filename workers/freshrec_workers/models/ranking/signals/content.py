"""Signals that compare a candidate's metadata with that of the user's own items."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.descriptions import BLANK, Description
from freshrec_workers.data.kernel import bare_helper, bare_kernel
from freshrec_workers.models.ranking.candidates import OWN, Candidates, is_barred, offer
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.keys import key_of
from freshrec_workers.models.ranking.signals.exploration import chance_of, ignored_column
from freshrec_workers.models.ranking.signals.signal import Signal, shared_column
from freshrec_workers.models.ranking.term_index import (
    MOST_TERMS,
    TermIndex,
    Terms,
    idf_of,
    places_of,
    term_count,
)
from freshrec_workers.models.rating.top import keep_top, number_of

# The weight of each own item, newest first, in the recent profile and in the lasting one.
RECENCY = np.array([(1 + np.arange(OWN) / 1.5) ** -2.0, 1 / (1 + np.arange(OWN) / 20)], np.float32)
PROFILED, SEEDS = 30, 6  # The own items that make up a profile for scoring, and one for proposing.
GAIN = 20.0  # Turns a cosine into a feature.
# Candidates come from a profile's heaviest terms, and the newest items of each.
FOLLOWED, POSTINGS = 6, 24
MOST_MET = 1000

# `origin` is 1 + the newest own item with the term.
_PROFILE = np.dtype([("recent", "f4"), ("lasting", "f4"), ("origin", "i4")])
_MASSES = RECENCY.cumsum(axis=1)
_LENGTH = np.dtype([("length", "f4"), ("version", "u4")])  # An item's, as of that version of the index.
_INDEXED_AT_ONCE = 10_000


class Scratch(NamedTuple):
    """Scratch arrays. Those by term and by item are all zeros between two lists."""

    profile: Array  # By term.
    matches: Array  # By item.
    lengths: Array  # By item, and kept.
    terms: Indices
    met: Indices
    keys: Array


class Content(Signal):
    """Indexes the terms that a subclass finds in a description, and proposes the items that share most with
    the own ones by TF-IDF: first the best of all, and then the best among those that are still untried."""

    quotas: ClassVar[tuple[int, ...]] = (16, 3)

    def __init__(self, stats: ItemStats, settings: EngineSettings) -> None:
        super().__init__(stats, settings)
        items = self.data.items
        self.index = TermIndex(items, self.name)
        self._indexed = items.column(f"{self.name} indexed", np.bool_)
        self._profile = self.index.vocabulary.column("profile", _PROFILE)
        self._matches = shared_column(items, "matches", np.float32)
        self._lengths = items.column(f"{self.name} lengths", _LENGTH)
        self._ignored = ignored_column(items)
        most = max(PROFILED * MOST_TERMS, MOST_MET) + 1
        self._lists = np.zeros(most, np.int32), np.zeros(most, np.int32), np.zeros(most, np.int64)

    def terms_of(self, metadata: Description) -> Sequence[str]:
        """An item's distinct terms, the most telling first."""
        raise NotImplementedError

    def enter(self, items: Indices, descriptions: list[Description]) -> None:
        self.index.put(items, [self.terms_of(metadata) for metadata in descriptions])

    def described(self, users: Indices, items: Indices) -> None:
        metadata = self.data.item_descriptions.of
        for start in range(0, len(items), _INDEXED_AT_ONCE):
            part = items[start : start + _INDEXED_AT_ONCE]
            self.enter(part, [metadata.get(item, BLANK) for item in part.tolist()])
            self._indexed.values[part] = True

    def derive(self) -> None:
        metadata, indexed = self.data.item_descriptions.of, self._indexed.values
        loaded = [item for item in metadata if not indexed[item]]
        loaded.sort(
            key=lambda item: max(metadata[item].title_ts, metadata[item].tags_ts, metadata[item].vector_ts)
        )
        self.described(indices([]), indices(loaded))

    def propose(self, candidates: Candidates) -> None:
        if self.index.items:
            totals, ignored = self.stats.totals.sums.values, self._ignored.values
            _propose(candidates, self.index.arrays, self.scratch(), totals, ignored, self.quotas)

    def scratch(self) -> Scratch:
        return Scratch(self._profile.values, self._matches.values, self._lengths.values, *self._lists)


@bare_helper
def length_of(index: Terms, scratch: Scratch, item: int) -> np.float32:
    """Of an item's TF-IDF vector."""
    known = scratch.lengths[np.uint32(item)]
    if known["version"] != np.uint32(index.version):
        squares = np.float32(1e-12)
        for place in places_of(index, item):
            squares += idf_of(index, index.pool[place]["term"]) ** 2
        known["length"], known["version"] = np.sqrt(squares), index.version
    return known["length"]


@bare_kernel
def fill_profile(candidates: Candidates, n: int, most: int, index: Terms, scratch: Scratch) -> int:
    """Make list n's profiles, each term's part times its IDF once more. List the terms, and count them."""
    count, size = 0, min(candidates.own_sizes[n], most)
    recent_mass, lasting_mass = _MASSES[0, max(size - 1, 0)], _MASSES[1, max(size - 1, 0)]
    for back in range(size):
        item, liking = candidates.own[n, back], candidates.strengths[n, back] ** 2
        if not liking:
            continue
        unit = liking / length_of(index, scratch, item)
        recent, lasting = unit * RECENCY[0, back] / recent_mass, unit * RECENCY[1, back] / lasting_mass
        for place in places_of(index, item):
            term = index.pool[place]["term"]
            cell, square = scratch.profile[np.uint32(term)], idf_of(index, term) ** 2
            if not cell["origin"]:
                scratch.terms[count], cell["origin"] = term, item + 1
                count += 1
            cell["recent"] += recent * square
            cell["lasting"] += lasting * square
    return count


@bare_helper
def clear_profile(scratch: Scratch, count: int) -> None:
    for term in scratch.terms[:count]:
        cell = scratch.profile[np.uint32(term)]
        cell["recent"] = cell["lasting"] = cell["origin"] = 0


@bare_kernel
def match(index: Terms, scratch: Scratch, terms: int, followed: int, postings: int) -> int:
    """Add up, for the newest items of the profile's heaviest terms, what they share with it. Count them."""
    pool, keys, shared, count = index.pool, scratch.keys, 0, 0
    for term in scratch.terms[:terms]:
        keys[shared] = key_of(scratch.profile[term]["recent"] + scratch.profile[term]["lasting"], term)
        shared += index.terms[term]["carriers"] > 1
    for key in keys[: keep_top(keys, shared, followed)]:
        term = number_of(key)
        at, weight = (
            index.terms[term]["newest"],
            scratch.profile[term]["recent"] + scratch.profile[term]["lasting"],
        )
        for _ in range(postings if weight > 0 else 0):
            item = pool[at]["item"]
            if at and item >= 0:
                scratch.met[count] = item
                count += scratch.matches[item] == 0
                scratch.matches[item] += weight
            at = pool[at]["older"]
    return count


@bare_kernel
def offer_matches(
    candidates: Candidates,
    n: int,
    scratch: Scratch,
    met: Indices,
    totals: Array,
    ignored: Array,
    quotas: tuple[int, ...],
) -> None:
    """Offer the best of the items that were `met`, then the best untried ones, and clear their matches."""
    items, sizes, barred, keys = candidates.items, candidates.sizes, candidates.barred, scratch.keys
    for exploring, quota in enumerate(quotas):
        free = 0
        for at, item in enumerate(met):
            weight = scratch.matches[item] * (chance_of(totals, ignored, item) if exploring else 1.0)
            keys[free] = key_of(weight, len(met) - at)  # A tie goes to the newer item.
            free += weight > 0 and not is_barred(barred, n, item)
        for key in keys[: keep_top(keys, free, quota)]:
            offer(items, sizes, barred, n, met[len(met) - number_of(key)])
    for item in met:
        scratch.matches[item] = 0


@bare_kernel
def _propose(
    candidates: Candidates,
    index: Terms,
    scratch: Scratch,
    totals: Array,
    ignored: Array,
    quotas: tuple[int, ...],
) -> None:
    for n in range(len(candidates.users)):
        terms = fill_profile(candidates, n, SEEDS, index, scratch)
        met = scratch.met[: match(index, scratch, terms, FOLLOWED, POSTINGS)]
        clear_profile(scratch, terms)
        for item in met:
            scratch.matches[item] /= np.sqrt(np.float32(term_count(index, item)))
        offer_matches(candidates, n, scratch, met, totals, ignored, quotas)
