"""The rating scale: set, or learned from the stored ratings alone, whatever their order.

Each account has one vote for either end of a learned scale: its lowest rating, and its highest. The most
extreme votes are trimmed, so a few accounts cannot move the scale, however many ratings they give.
"""

import numpy as np

from freshrec_workers.data.arrays import Array
from freshrec_workers.data.kernel import bare_kernel, exact_kernel
from freshrec_workers.data.ragged import ENTRY, LINE
from freshrec_workers.data.rows import Rows, line_entries
from freshrec_workers.data.searches import lower_bound

# A bin of the histogram holds the `count` and `total` of the ratings that round to its `value`, and the
# number of accounts whose lowest, and whose highest, rating is among them.
_BIN = np.dtype([("value", "f8"), ("count", "i8"), ("total", "f8"), ("votes", "i8", 2)])
_LOWEST, _HIGHEST = range(2)
_DIGITS = 3  # Ratings are rounded to this many significant digits,
_MOST_BINS = 32_768  # which leaves fewer values than this between a millionth and the largest rating.

# The votes that are trimmed at each end: one in 8 up to 24 votes, or one in 200 where that is more.
_TRIM_ONE_IN, _TRIM_UP_TO, _ALWAYS_TRIM_ONE_IN = 8, 24, 200
# With too few accounts for that, single ratings are trimmed instead: one in 100, up to 3.
_STRAY_ONE_IN, _MOST_STRAYS = 100, 3

# When other ratings become likes, every count of likes is made anew, which reads the whole store. So that a
# flickering scale cannot cause that often, a few recounts are saved up, and changes to this share of the
# ratings earn another.
_SAVED_RECOUNTS, _SHARE_PER_RECOUNT = 4.0, 0.05

_NO_ROWS = np.zeros(0, LINE), np.zeros(0, ENTRY)


class Scale:
    """`low`, `high`, and the `count` and `mean` of all ratings, with outliers counted as the nearer bound.

    A rating is a like from `like_from` up.
    """

    def __init__(self, fixed: tuple[float, float] | None) -> None:
        self._fixed = fixed
        self._bins, self._size = np.zeros(_MOST_BINS, _BIN), 0
        self._extremes = np.zeros((0, 2), np.float32)  # By user; NaN for one who has no rating.
        self._recounts, self._recount_due = _SAVED_RECOUNTS, False
        self.low, self.high = fixed or (0.0, 1.0)
        self.like_from = _top_quarter(self.low, self.high)
        self.count, self.mean = 0, (self.low + self.high) / 2

    def learn(self, changes: Array, rows: Rows | None = None) -> bool:
        """Count the changes, and say whether likes must be counted anew because other ratings are likes now.

        `rows` have just taken the changes. They are needed only where ratings are replaced or deleted.
        """
        users = len(rows.users) if rows else changes["user"].max(initial=0) + 1
        if (more := users - len(self._extremes)) > 0:
            self._extremes = np.pad(self._extremes, ((0, more), (0, 0)), constant_values=np.nan)
        self._size = _learn(self._bins, self._size, self._extremes, changes, *(rows or _NO_ROWS)[:2])
        bins, before = self._bins[: self._size], self.like_from
        self.low, self.high = self._fixed or _bounds(bins)
        self.like_from = _top_quarter(self.low, self.high)
        self.count, total, disputed = _sum(bins, float(self.low), float(self.high), before, self.like_from)
        self.mean = total / self.count if self.count else (self.low + self.high) / 2

        earned = len(changes) / (1 + _SHARE_PER_RECOUNT * self.count)
        self._recounts = min(self._recounts + earned, _SAVED_RECOUNTS)
        self._recount_due |= disputed
        if recount := self._recount_due and self._recounts >= 1:
            self._recounts, self._recount_due = self._recounts - 1, False
        return recount


def _top_quarter(low: float, high: float) -> float:
    # A hair lower, so that a rating on the line counts however it was rounded.
    return high - (high - low) / 4 - 1e-6 * max(abs(low), abs(high))


@exact_kernel
def _learn(bins: Array, size: int, extremes: Array, changes: Array, users: Array, entries: Array) -> int:
    """Update the first `size` bins and each user's extremes. Return the new number of bins."""
    for change in changes:
        old, new, own = change["old"], change["new"], extremes[change["user"]]
        for rating, step in ((old, -1), (new, 1)):
            if not np.isnan(rating):
                at, size = _bin_of(bins, size, rating)
                bins[at]["count"] += step
                bins[at]["total"] += step * rating
        lowest, highest = np.fmin(own[_LOWEST], new), np.fmax(own[_HIGHEST], new)
        if old in (own[_LOWEST], own[_HIGHEST]):
            lowest = highest = np.float32(np.nan)
            for entry in line_entries(users[change["user"]], entries):
                lowest, highest = np.fmin(lowest, entry["rating"]), np.fmax(highest, entry["rating"])
        for end, extreme in enumerate((lowest, highest)):
            for rating, step in ((own[end], -1), (extreme, 1)):
                if own[end] != extreme and not np.isnan(rating):
                    at, size = _bin_of(bins, size, rating)
                    bins[at]["votes"][end] += step
            own[end] = extreme
    return size


@exact_kernel
def _bin_of(bins: Array, size: int, rating: float) -> tuple[int, int]:
    """The place of a rating's bin, which is added if it is new, and the number of bins."""
    at = lower_bound(bins["value"], 0, size, np.float64(rating))
    if at < size and bins[at]["value"] == rating:
        return at, size
    digits = _DIGITS - 1 - np.floor(np.log10(abs(np.float64(rating))))
    if abs(rating) < 1e-6:
        value = 0.0
    elif digits < 0:
        value = np.rint(rating / 10.0**-digits) * 10.0**-digits
    else:
        value = np.rint(rating * 10.0**digits) / 10.0**digits
    at = lower_bound(bins["value"], 0, size, value)
    if at < size and bins[at]["value"] == value:
        return at, size
    for later in range(size, at, -1):
        bins[later] = bins[later - 1]
    bins[at] = bins[-1]  # The last bin is never used, and so is empty.
    bins[at]["value"] = value
    return at, size + 1


@bare_kernel
def _bounds(bins: Array) -> tuple[float, float]:
    """The lowest and the highest vote that are left after trimming."""
    accounts = ratings = 0
    for one in bins:
        accounts, ratings = accounts + one["votes"][_LOWEST], ratings + one["count"]
    if not accounts:
        return 0.0, 1.0
    trimmed = max(min(accounts // _TRIM_ONE_IN, _TRIM_UP_TO), accounts // _ALWAYS_TRIM_ONE_IN)
    by_vote = trimmed > 0
    trimmed = trimmed or min(ratings // _STRAY_ONE_IN, _MOST_STRAYS)
    low, high, below, above = 0.0, 0.0, 0, 0
    for at in range(len(bins)):
        low = bins[at]["value"] if below <= trimmed else low
        high = bins[-1 - at]["value"] if above <= trimmed else high
        below += bins[at]["votes"][_LOWEST] if by_vote else bins[at]["count"]
        above += bins[-1 - at]["votes"][_HIGHEST] if by_vote else bins[-1 - at]["count"]
    # The bottom of a scale is often hardly used, as with a shop's reviews. But scales start at 1 or below,
    # and those that end at 1 start at 0 or below.
    return min(low, 1.0 if high > 1 else 0.0), high


@exact_kernel
def _sum(bins: Array, low: float, high: float, was_from: float, like_from: float) -> tuple[int, float, bool]:
    """The count and the clipped total of the ratings, and whether the likes among them have changed."""
    count, total, disputed = 0, 0.0, False
    for one in bins:
        if one["count"]:
            clipped = min(max(one["value"], low), high)
            count += one["count"]
            total += one["total"] if clipped == one["value"] else one["count"] * clipped
            disputed |= (one["value"] < was_from) != (one["value"] < like_from)
    return count, total, disputed
