import copy

import numpy as np

from freshrec_workers.data.arrays import FACT
from freshrec_workers.data.matrix import Matrix
from freshrec_workers.data.rows import line_entries
from freshrec_workers.data.table import Table


def empty_matrix_and_every_pair():
    users, items = Table(), Table()
    matrix = Matrix(users, items)
    for table in (users, items):
        table.add([str(n) for n in range(200)])
    matrix.renew()
    facts = np.zeros(200 * 200, FACT)
    facts["user"], facts["item"] = np.divmod(np.random.default_rng(0).permutation(len(facts)), 200)
    facts["ts"] = np.arange(len(facts))
    return matrix, facts


def test_rows_stay_whole_while_their_pool_is_moved_in_parts(monkeypatch):
    monkeypatch.setattr("freshrec_workers.data.ragged._ENTRIES_A_MOVE", 700)
    matrix, facts = empty_matrix_and_every_pair()
    matrix.merge(facts, np.empty(len(facts), np.uint8), limited=False)
    users, entries, items, postings = matrix.rows[:4]
    for lines, pool, own, other in ((users, entries, "user", "item"), (items, postings, "item", "user")):
        for n in range(200):
            assert line_entries(lines[n], pool)["other"].tolist() == facts[other][facts[own] == n].tolist()


def test_the_first_events_after_a_load_move_no_row():
    matrix, facts = empty_matrix_and_every_pair()
    later = (facts["user"] + facts["item"]) % 20 == 0
    matrix.reserve(facts[~later])
    starts = []
    for part in (facts[~later], facts[later]):
        matrix.merge(part, np.empty(len(part), np.uint8), limited=False)
        starts.append([lines["start"][:200].tolist() for lines in (matrix.rows.users, matrix.rows.items)])
    assert matrix.rows.users["size"][:200].tolist() == [200] * 200
    assert starts[0] == starts[1]


def test_a_copy_can_outgrow_its_pools():
    matrix, facts = copy.deepcopy(empty_matrix_and_every_pair())
    matrix.merge(facts, np.empty(len(facts), np.uint8), limited=False)
    assert matrix.rows.users["size"][:200].tolist() == [200] * 200
