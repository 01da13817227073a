"""Statistics of all accounts and items, for telling the unusual ones."""

import numpy as np

from freshrec_workers.data.arrays import Array
from freshrec_workers.data.kernel import bare_helper
from freshrec_workers.data.searches import lower_bound

COHORTS = 64  # Accounts fall into this many equal groups by when they joined.
BANDS_PER_DOUBLING = 8  # And into bands by the length of their row, band 0 being the empty rows.

# An item's popularity is the logarithm of its number of entries. `by_item` sums it over the items, and
# `by_entry` over the entries. `bands[0]` is minus the number of accounts, since each has left that band.
POPULATION = np.dtype(
    [
        ("items", "f8"),
        ("entries", "f8"),
        ("by_item", "f8"),
        ("by_entry", "f8"),
        ("bands", "i8", 32 * BANDS_PER_DOUBLING),
        ("cohort_starts", "i8", COHORTS - 1),
    ]
)


def cohort_starts(joined: Array) -> Array:
    return np.sort(joined)[np.arange(1, COHORTS) * len(joined) // COHORTS]


@bare_helper
def accounts_in(population: np.void) -> int:
    return -population["bands"][0]


@bare_helper
def cohort_of(joined: int, population: np.void) -> int:
    return lower_bound(population["cohort_starts"], 0, COHORTS - 1, joined + 1)


@bare_helper
def popularities(population: np.void) -> tuple[float, float]:
    """The mean popularity of an item that is picked at random, and of one that a real user picks."""
    return population["by_item"] / population["items"], population["by_entry"] / population["entries"]


@bare_helper
def move_band(population: np.void, band: int, size: int) -> int:
    """Move an account from a band to that of its row's new size, and return that one."""
    population["bands"][band] -= 1
    band = int(BANDS_PER_DOUBLING * np.log2(np.float32(size))) + 1 if size else 0
    population["bands"][band] += 1
    return band


@bare_helper
def share_near(population: np.void, band: int) -> float:
    """The share of accounts that are in a band or next to it."""
    bands = population["bands"]
    return (bands[band - 1] * (band > 1) + bands[band] + bands[band + 1]) / accounts_in(population)


@bare_helper
def resize_item(population: np.void, old: int, new: int) -> None:
    for size, sign in ((old, -1), (new, 1)):
        if size:
            popularity = sign * np.log(np.float32(size))
            population["items"] += sign
            population["entries"] += sign * size
            population["by_item"] += popularity
            population["by_entry"] += popularity * size
