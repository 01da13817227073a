"""An inverted index: each item's terms, such as words or tags, and each term's items, newest first."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.kernel import bare_helper, bare_kernel, inline_kernel
from freshrec_workers.data.table import Table

MOST_TERMS = 32  # Of one item. Further ones are left out.

# `newest` is the place in the pool of the term's latest posting. Place 0 stands for none.
_TERM = np.dtype([("carriers", "i4"), ("log_carriers", "f4"), ("newest", "i4")])
# `older` is the place of the same term's posting before this one. `item` is -1 once it is out of date.
_POSTING = np.dtype([("term", "i4"), ("item", "i4"), ("older", "i4")])


class Terms(NamedTuple):
    """For kernels: an item's postings are `pool[spans[item, 0] : spans[item, 1]]`."""

    spans: Indices
    pool: Array
    terms: Array
    log_items: float
    version: int  # It changes whenever an IDF may have.


class TermIndex:
    """`vocabulary` numbers the terms that some item carries, and can hold columns of its own."""

    def __init__(self, items: Table, name: str) -> None:
        self.vocabulary = Table()
        self.items = 0  # How many have a term.
        self._terms = self.vocabulary.column("term", _TERM)
        self._spans = items.column(f"{name} spans", np.int32, 2)
        self._pool = np.zeros(1, _POSTING)
        self._used = self._version = 1

    @property
    def arrays(self) -> Terms:
        return Terms(
            self._spans.values, self._pool, self._terms.values, float(np.log1p(self.items)), self._version
        )

    def put(self, items: Indices, terms: Sequence[Sequence[str]]) -> None:
        """Replace these items' terms. Each item's must be distinct."""
        vocabulary, kept = self.vocabulary, [its_terms[:MOST_TERMS] for its_terms in terms]
        flat = list(chain.from_iterable(kept))
        if not flat and not self.items:
            return
        vocabulary.add([term for term in dict.fromkeys(flat) if term not in vocabulary.index])
        if self._used + len(flat) > len(self._pool):
            self._repack(len(flat))
        start, lost = self._used, np.zeros(MOST_TERMS * len(items), np.int32)
        numbers, sizes = indices([vocabulary.index[term] for term in flat]), indices(list(map(len, kept)))
        self._used, gained, losses = _put(self.arrays, start, items, numbers, sizes, lost)
        self.items += gained
        self._version += self._used > start or losses > 0
        if losses:
            lost = np.unique(lost[:losses])
            vocabulary.retire(lost[self._terms.values["carriers"][lost] == 0])
            vocabulary.recycle()

    def _repack(self, spare: int) -> None:
        old = self._pool[1 : self._used]
        live = old[old["item"] >= 0]
        self._pool = np.zeros(3 * (len(live) + spare) // 2 + 64, _POSTING)
        self._used = len(live) + 1
        self._pool[1 : self._used] = live
        self._terms.values["newest"][: len(self.vocabulary)] = 0
        _link(self.arrays, 1, self._used)


@inline_kernel
def places_of(index: Terms, item: int) -> range:
    """Where an item's postings are in the pool. Unsigned, which spares the checks for negative indices."""
    return range(np.uint64(index.spans[np.uint32(item), 0]), np.uint64(index.spans[np.uint32(item), 1]))


@bare_helper
def term_count(index: Terms, item: int) -> int:
    return index.spans[np.uint32(item), 1] - index.spans[np.uint32(item), 0]


@bare_helper
def idf_of(index: Terms, term: int) -> np.float32:
    """The inverse document frequency: the logarithm of (1 + items with any term) / (items with this one)."""
    return np.float32(index.log_items) - index.terms[np.uint32(term)]["log_carriers"]


@bare_kernel
def _link(index: Terms, start: int, stop: int) -> None:
    """Put these postings at the head of their terms' chains, and point their items at them."""
    spans, pool, terms = index.spans, index.pool, index.terms
    for at in range(start, stop):
        posting, item = pool[at], pool[at]["item"]
        posting["older"], terms[posting["term"]]["newest"] = terms[posting["term"]]["newest"], at
        if at == start or pool[at - 1]["item"] != item:
            spans[item, 0] = at
        spans[item, 1] = at + 1


@bare_kernel
def _put(
    index: Terms, used: int, items: Indices, numbers: Indices, sizes: Indices, lost: Indices
) -> tuple[int, int, int]:
    """Return the new `used`, the change in the number of items with terms, and how many terms are `lost`."""
    spans, pool, terms = index.spans, index.pool, index.terms
    first = gained = losses = 0
    for n, item in enumerate(items):
        old, new = pool[spans[item, 0] : spans[item, 1]], numbers[first : first + sizes[n]]
        first += sizes[n]
        same = len(old) == len(new)
        for at in range(len(new) if same else 0):
            same &= old[at]["term"] == new[at]
        if same:
            continue
        gained += (len(new) > 0) - (len(old) > 0)
        for posting in old:
            _carry(terms, posting["term"], -1)
            posting["item"], lost[losses] = -1, posting["term"]
            losses += 1
        for at, term in enumerate(new):
            _carry(terms, term, 1)
            pool[used + at]["term"], pool[used + at]["item"] = term, item
        spans[item, 0] = spans[item, 1] = 0
        _link(index, used, used + len(new))
        used += len(new)
    return used, gained, losses


@bare_kernel
def _carry(terms: Array, term: int, change: int) -> None:
    terms[term]["carriers"] += change
    terms[term]["log_carriers"] = np.log(max(terms[term]["carriers"], 1))
