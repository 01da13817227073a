"""How established an account is, and how far accounts that are not may steer others' lists.

A new account costs nothing to make, so it has no say of its own in a store of established users. On a site of
one-visit users, new accounts are all there is. Their say therefore follows the stream's `odds`: the recent
entries of new accounts for each entry of an established one.
"""

import numpy as np

from freshrec_workers.data.kernel import bare_helper

PROBATION = 8192  # An account is established once everyone has made this many entries since its first,
PROBATION_SHARE = 4  # or one in this many of a smaller store's entries.
LONG_ROW = 100  # An account with this many entries of its own is established at any age.
SHORT_PAST = 4  # An entry with fewer before it in its row is only partly that of an established account.

LEAST_TRUST = 1 / 32
EXCESS = 4.0  # New accounts may be this many times as common on an item as they are in the stream.
_ONE_VISIT_ODDS = 6.0  # From these odds up, a new account counts in full.


@bare_helper
def probation(entries: int) -> int:
    """The age at which an account is established, in a store of this many entries."""
    return min(entries // PROBATION_SHARE + 1, PROBATION)


@bare_helper
def reputation(served: float, entries: int) -> float:
    """From 0 for a new account to 1 for an established one, given the share of its probation that it has
    served. The square keeps a dozen young accounts from adding up to an established one."""
    return min(max(served, entries / LONG_ROW), 1.0) ** 2


@bare_helper
def unconfirmed(odds: float) -> float:
    """The most weight that new accounts can give an item which no established account has."""
    return (odds / _ONE_VISIT_ODDS) ** 3


@bare_helper
def credited(established: float, everyone: float, odds: float) -> float:
    """An item's count, in which new accounts count as far as established ones confirm them."""
    return max(min(everyone, established * (1 + EXCESS * odds) + unconfirmed(odds)), 0.0)


@bare_helper
def trust_of(reputation: float, odds: float) -> float:
    """An account's weight. It is a power of two, so it seldom changes, and sums of it are exact."""
    trust = np.float32(1)
    while trust > max(reputation, unconfirmed(odds), LEAST_TRUST):
        trust /= np.float32(2)
    return trust  # type: ignore[return-value]
