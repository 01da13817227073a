"""The words that an item's title and text attributes share with those of the user's own items."""

from typing import ClassVar

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.descriptions import Description
from freshrec_workers.data.kernel import bare_helper, bare_kernel
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.signals.content import (
    GAIN,
    PROFILED,
    Content,
    Scratch,
    clear_profile,
    fill_profile,
    length_of,
)
from freshrec_workers.models.ranking.term_index import Terms, idf_of, places_of
from freshrec_workers.models.ranking.tokens import tokens

RELATED = 0.4  # From this cosine on, an own item is fit to be named as the reason.
NOTICEABLE = 0.03  # A lower mean cosine does too little for a score to be its reason.


class Words(Content):
    """x = 1 + GAIN * the mean TF-IDF cosine (Salton and Buckley, 1988) with the own items, by RECENCY."""

    name = "words"
    features: ClassVar = {"words-recent": 0.3, "words": 0.3}

    def terms_of(self, metadata: Description) -> list[str]:
        """The title's words, then the attributes' from the shortest on. A link or a path is no text."""
        texts = [
            value for value in metadata.attributes.values() if isinstance(value, str) and not _is_link(value)
        ]
        texts.sort(key=lambda text: (len(text), text))
        return tokens(" ".join([metadata.title or "", *texts]))

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        if self.index.items:
            _score(candidates, self.index.arrays, self.scratch(), values, origins)


def _is_link(text: str) -> bool:
    return text.startswith(("http://", "https://", "/", "data:"))


@bare_helper
def _origin_of(index: Terms, scratch: Scratch, item: int) -> int:
    """The newest own item with this one's heaviest word, if the two are related, or else -1."""
    heaviest, shared, origin = np.float32(0), np.float32(0), 0
    for place in places_of(index, item):
        cell = scratch.profile[np.uint32(index.pool[place]["term"])]
        origin, heaviest = (
            cell["origin"] if cell["lasting"] > heaviest else origin,
            max(heaviest, cell["lasting"]),
        )
    for place in places_of(index, item):
        term = index.pool[place]["term"]
        shared += (scratch.profile[np.uint32(term)]["origin"] == origin) * idf_of(index, term) ** 2
    lengths = length_of(index, scratch, item) * length_of(index, scratch, origin - 1)
    return origin - 1 if shared >= RELATED * lengths else -1


@bare_kernel
def _score(candidates: Candidates, index: Terms, scratch: Scratch, values: Array, origins: Indices) -> None:
    pool, profile = index.pool, scratch.profile
    for n in range(len(candidates.users)):
        terms = fill_profile(candidates, n, PROFILED, index, scratch)
        for at, item in enumerate(candidates.items[n, : candidates.sizes[n] if terms else 0]):
            recent = lasting = np.float32(0)
            for place in places_of(index, item):
                cell = profile[np.uint32(pool[place]["term"])]
                recent, lasting = recent + cell["recent"], lasting + cell["lasting"]
            scale = np.float32(GAIN) / length_of(index, scratch, item)
            values[0, n, at], values[1, n, at] = 1 + scale * recent, 1 + scale * lasting
            if scale * max(recent, lasting) >= GAIN * NOTICEABLE:
                origins[n, at] = _origin_of(index, scratch, item)
        clear_profile(scratch, terms)
