import numpy as np

from freshrec_workers.data.arrays import indices
from freshrec_workers.data.ragged import LINE
from freshrec_workers.data.table import Table


def test_releasing_unused_indices_changes_nothing_that_is_read():
    table = Table()
    shard, vector = table.column("shard", np.int16, fill=-1), table.column("vector", np.int32, 50, fill=-1)
    line = table.column("line", LINE)
    everyone = table.add([str(n) for n in range(20_000)])
    shard.values[everyone] = line.values["size"][everyone] = everyone
    vector.values[everyone] = everyone[:, None]
    table.retire(indices([3, *range(1001, 20_000)]))
    table.recycle()

    assert table.release_unused() == 1001
    live = table.live()
    assert live.tolist() == [0, 1, 2, *range(4, 1001)]
    assert (vector.values[live] == live[:, None]).all() and (line.values["size"][live] == live).all()
    assert (shard.values[1001:20_000] == -1).all()

    again = table.add([f"new{n}" for n in range(5000)])
    assert again.tolist() == [3, *range(1001, 6000)]
    assert (vector.values[again] == -1).all() and not line.values["size"][again].any()
