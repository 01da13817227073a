"""The whole path on real ratings, against SciPy."""

import csv
import json

import numpy as np
import pytest
from scipy import sparse

from benchmarks.datasets import FOLDER
from freshrec_workers.store.reading import open_store
from freshrec_workers.store.users import stored_user
from tests.live import assert_exact, listed, wait

RATINGS = FOLDER / "ml-latest-small/ratings.csv"


@pytest.mark.skipif(not RATINGS.exists(), reason=f"there is no {RATINGS}; see docs/benchmarks.md")
def test_a_loaded_file_gives_exact_state_and_a_full_list_for_everyone(settings, start_worker, freshrec):
    start_worker(settings.replace(neighbour_budget=0))
    wait(settings)
    assert freshrec("load", RATINGS, "--wait", settings=settings).returncode == 0
    with RATINGS.open() as lines:
        rows = list(csv.reader(lines))[1:]
    assert_exact(settings, [{"user": u, "item": i, "rating": float(r), "ts": int(t)} for u, i, r, t in rows])
    assert [len(listed(settings, f"top:{user}")) for user in range(1, 611)] == [20] * 610
    assert json.loads(freshrec("status", "--json", settings=settings).stdout)["ratings"] == 100_836

    users, items, ratings, _ = np.array(rows, float).T
    users, items = users.astype(int) - 1, items.astype(int)
    means = np.bincount(users, ratings) / np.bincount(users)
    deviations = sparse.csr_array((ratings - means[users], (users, items)))
    products = (deviations @ deviations.T).toarray()
    norms = np.sqrt(products.diagonal())
    np.fill_diagonal(products, 0)
    wait(settings, idle=True)
    with open_store(settings) as store:
        for user in np.flatnonzero(norms):
            pearson = products[user] / norms[user] / np.where(norms, norms, 1)
            others, weights = zip(*stored_user(store, str(user + 1)).neighbours, strict=True)
            np.testing.assert_allclose(weights, np.sort(pearson[pearson > 1e-6])[::-1][:50], atol=1e-6)
            np.testing.assert_allclose(weights, pearson[np.array(others, int) - 1], atol=1e-6)
