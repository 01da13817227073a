"""The measures of lists and of predicted ratings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import log2

import numpy as np
from scipy import sparse

from freshrec_workers.data.arrays import Array
from freshrec_workers.evaluation.history import History

CUTOFF = 10
_GAINS = [1 / log2(place + 2) for place in range(CUTOFF)]
_IDEAL = list(accumulate(_GAINS))
_DIVERSITY_LISTS = 300


def rmse(errors: Array) -> float | None:
    return float(np.sqrt(np.mean(errors**2))) if len(errors) else None


def _ndcg(items: Sequence[str], hits: set[str]) -> float:
    gain = sum(_GAINS[place] for place, item in enumerate(items) if item in hits)
    return gain / _IDEAL[min(len(hits), CUTOFF) - 1]


@dataclass(frozen=True)
class Mean:
    """A mean with its standard error. Either is None where there are too few values."""

    value: float | None
    error: float | None
    count: int

    @classmethod
    def of(cls, values: Sequence[float] | Array) -> "Mean":
        count = len(values)
        error = float(np.std(values, ddof=1) / np.sqrt(count)) if count > 1 else None
        return cls(float(np.mean(values)) if count else None, error, count)


@dataclass
class Scores:
    """One model's results, with an entry for each list; in `purchase_ndcgs`, where a hit was bought."""

    ndcgs: list[float] = field(default_factory=list)
    recalls: list[float] = field(default_factory=list)
    new_users: list[bool] = field(default_factory=list)
    lists: list[Sequence[str]] = field(default_factory=list)
    purchase_ndcgs: list[float] = field(default_factory=list)

    def add(
        self, items: Sequence[str], hits: set[str], new_user: bool, bought: set[str] | None = None
    ) -> None:
        self.ndcgs.append(_ndcg(items, hits))
        self.recalls.append(len(hits.intersection(items)) / len(hits))
        self.new_users.append(new_user)
        self.lists.append(items)
        if bought:
            self.purchase_ndcgs.append(_ndcg(items, bought))

    def most_listed(self, count: int) -> list[tuple[str, float]]:
        """The items that stood in most lists, each with its share of them."""
        listed = Counter(item for items in self.lists for item in items)
        return [(item, times / len(self.lists)) for item, times in listed.most_common(count)]

    def ndcg(self, new_users: bool | None = None) -> Mean:
        """nDCG@10 of everyone, of users with no earlier event, or of the others."""
        pairs = zip(self.ndcgs, self.new_users, strict=True)
        return Mean.of([ndcg for ndcg, new in pairs if new_users in (None, new)])

    def coverage(self, history: History) -> float:
        """The share of the items with an event that stood in some list."""
        listed = {item for items in self.lists for item in items}
        return len(listed.intersection(history.item_ids)) / len(history.item_ids)

    def diversity(self, history: History) -> float | None:
        """One less the mean cosine between the audiences of two items in a list, over a sample of lists."""
        lists = [items for items in self.lists if len(items) > 1]
        lists = lists[:: len(lists) // _DIVERSITY_LISTS + 1]
        if not lists:
            return None
        shape = len(history.item_ids), len(history.user_ids)
        audiences = sparse.csr_array((np.ones(len(history)), (history.items, history.users)), shape).sign()
        index = {item: at for at, item in enumerate(history.item_ids)}
        cosines = []
        for items in lists:
            rows = audiences[[index[item] for item in items if item in index]]
            sizes = np.diff(rows.indptr)
            total = np.bincount(rows.indices, np.repeat(np.maximum(sizes, 1) ** -0.5, sizes))
            # The square of a sum of unit vectors is their number, plus the cosine of each ordered pair.
            cosines.append((total @ total - np.count_nonzero(sizes)) / (len(items) * (len(items) - 1)))
        return 1 - float(np.mean(cosines))
