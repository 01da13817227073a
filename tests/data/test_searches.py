import numpy as np
import pytest

from freshrec_workers.data.ragged import ENTRY
from freshrec_workers.data.searches import SEARCH, TO_THE_END, narrow


@pytest.mark.parametrize("halvings", [1, 3, TO_THE_END])
def test_searches_close_in_on_the_first_entry_that_is_not_older(halvings):
    chance = np.random.default_rng(halvings)
    pool = np.zeros(300, ENTRY)
    pool["ts"] = np.sort(chance.integers(100, size=len(pool)))
    searches = np.zeros(2000, SEARCH)
    searches["start"], searches["size"] = chance.integers(1, 151, size=(2, len(searches)))
    searches["ts"] = chance.integers(-5, 105, size=len(searches))
    lasts = searches["start"] + searches["size"] - 1
    sought = np.searchsorted(pool["ts"], searches["ts"]).clip(searches["start"], lasts)
    widest = np.ceil(searches["size"] / 2.0**halvings)

    narrow(searches, pool, halvings)

    assert (searches["start"] <= sought).all()
    assert (sought < searches["start"] + searches["size"]).all()
    assert (searches["size"] <= widest).all()
