"""The words that an item's title and text attributes share with those of the user's own items."""

from typing import ClassVar

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.descriptions import Description
from freshrec_workers.data.kernel import bare_kernel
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
from freshrec_workers.models.ranking.term_index import Terms, idf_of, postings_of
from freshrec_workers.models.ranking.tokens import tokens

RELATED = 0.4  # From this cosine on, an own item is fit to be named as the reason.


class Words(Content):
    """x = 1 + GAIN * the mean TF-IDF cosine (Salton and Buckley, 1988) with the own items, by RECENCY."""

    name = "words"
    features: ClassVar = {"words-recent": 0.3, "words": 0.3}

    def terms_of(self, said: Description) -> list[str]:
        """The title's words, then the attributes' from the shortest on. A link or a path is no text."""
        texts = [
            value for value in said.attributes.values() if isinstance(value, str) and not _is_link(value)
        ]
        texts.sort(key=lambda text: (len(text), text))
        return tokens(" ".join([said.title or "", *texts]))

    def score(self, candidates: Candidates, values: Array, origins: Indices) -> None:
        if self.index.items:
            _score(candidates, self.index.arrays, self.scratch(), values, origins)


def _is_link(text: str) -> bool:
    return text.startswith(("http://", "https://", "/", "data:"))


@bare_kernel
def _score(candidates: Candidates, index: Terms, scratch: Scratch, values: Array, origins: Indices) -> None:
    profile = scratch.profile
    for n in range(len(candidates.users)):
        terms = fill_profile(candidates, n, PROFILED, index, scratch)
        for at, item in enumerate(candidates.items[n, : candidates.sizes[n] if terms else 0]):
            recent = lasting = heaviest = known = np.float32(0)
            squares, origin = np.float32(1e-12), 0
            for posting in postings_of(index, item):
                cell, square = profile[np.uint32(posting["term"])], idf_of(index, posting["term"]) ** 2
                recent, lasting, squares = (
                    recent + cell["recent"],
                    lasting + cell["lasting"],
                    squares + square,
                )
                known += square * np.float32(cell["origin"] > 0)
                origin = cell["origin"] if cell["lasting"] > heaviest else origin
                heaviest = max(heaviest, cell["lasting"])
            length, shared = np.sqrt(squares), np.float32(0)
            values[0, n, at], values[1, n, at] = 1 + GAIN * recent / length, 1 + GAIN * lasting / length
            if origin and known >= RELATED**2 * squares:  # Or no own item could reach that cosine.
                for posting in postings_of(index, item):
                    of_origin = profile[np.uint32(posting["term"])]["origin"] == origin
                    shared += of_origin * idf_of(index, posting["term"]) ** 2
                if shared >= RELATED * length * length_of(index, origin - 1):
                    origins[n, at] = origin - 1
        clear_profile(scratch, terms)
