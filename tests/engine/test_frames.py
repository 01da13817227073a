import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from freshrec.errors import FreshrecError, InvalidEventError
from freshrec_workers import Recommender

CHANCE, COUNT = np.random.default_rng(3), 600
COLUMNS = {
    "user": CHANCE.integers(0, 40, COUNT).tolist(),
    "item": [f"i{n}" for n in CHANCE.integers(0, 50, COUNT)],
    "rating": [float(n) or None for n in CHANCE.choice([0, 1, 2, 3, 4, 5], COUNT)],
    "type": CHANCE.choice(["view", "buy", "dislike", None], COUNT).tolist(),
    "ts": (1.6e9 + CHANCE.permutation(COUNT)).tolist(),
}
DICTS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]


def learned(*batches, **settings):
    recommender = Recommender(**settings)
    for batch in batches:
        recommender.apply(batch)
    return recommender


def entries(recommender):
    """Every stored fact, by ids. A rating's bytes also hold the type."""
    data = recommender.engine.data
    return {
        (user, data.items.ids[fact["item"]], int(fact["kind"]), fact["rating"].tobytes(), int(fact["ts"]))
        for user, index in data.users.index.items()
        for fact in data.matrix.facts_of(index)
    }


def renamed(columns):
    frame = pd.DataFrame(columns).rename(columns={"user": "CustomerID", "item": "sku", "ts": "Date"})
    frame["Date"] = pd.to_datetime(frame["Date"], unit="s", utc=True).dt.tz_convert("Asia/Tokyo")
    return frame.astype({"CustomerID": float, "sku": "category", "rating": "Int8"}).set_index("CustomerID")


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pa.table, renamed, lambda columns: pa.table(columns).to_reader(100)]
)
def test_a_frame_stores_what_its_rows_do_as_dicts(make):
    assert entries(learned(make(COLUMNS))) == entries(learned(DICTS)) != set()


def test_erasures_and_visitors_apply_to_a_frame():
    erase = [{"op": "erase", "user": 7, "ts": 1.6e9 + 300}]
    assert (
        entries(learned(erase, pd.DataFrame(COLUMNS)))
        == entries(learned(erase, DICTS))
        < entries(learned(DICTS))
    )
    visits = pd.DataFrame({"user": [None, "ann"], "visitor": "v", "item": ["x", "y"], "ts": [1000, 2000]})
    assert {entry[:2] for entry in entries(learned(visits))} == {("ann", "x"), ("ann", "y")}


def test_an_invalid_row_stops_all_and_a_missing_id_is_pointed_out():
    recommender = Recommender(scale=(1, 5))
    with pytest.raises(InvalidEventError, match="rating outside 1 to 5"):
        recommender.apply(pd.DataFrame({"user": [1, 2], "item": "x", "rating": [4, 6]}))
    assert not entries(recommender)
    with pytest.warns(UserWarning, match="no user"):
        recommender.apply(pd.DataFrame({"user": [1, None], "item": "x", "rating": [4, 5]}))
    assert {entry[0] for entry in entries(recommender)} == {"1"}


def test_a_question_names_the_keyword_that_answers_it():
    frame = pd.DataFrame({"user": [1, 2], "item": "x", "note": [1, 4]})
    with pytest.raises(FreshrecError, match=r"say rating='note', or rating='none'\. "):
        learned(frame)
    with pytest.raises(FreshrecError, match=r"Recommender\(types=\{'a wink': 'view'\}\), or say type='none'"):
        learned(pd.DataFrame({"user": [1], "item": "x", "type": "a wink"}))
    recommender = Recommender()
    recommender.apply(frame, rating="note", where="note>1")
    assert {entry[0] for entry in entries(recommender)} == {"2"}


def test_the_last_rows_of_a_file_with_no_times_do_not_lead_the_popular_list(tmp_path):
    sizes = {f"hit{n}": 200 for n in range(10)} | {f"rare{n}": 4 for n in range(500)}
    rows = [f"u{user},{item}\n" for item, size in sizes.items() for user in CHANCE.permutation(700)[:size]]
    (tmp_path / "sorted.csv").write_text("".join(rows))
    assert set(learned(tmp_path / "sorted.csv", k=10).popular().items) == {f"hit{n}" for n in range(10)}


def test_a_polars_frame_needs_neither_pandas_nor_pyarrow():
    code = """import sys
sys.modules["pandas"] = sys.modules["pyarrow"] = None
import polars, freshrec_workers
recommender = freshrec_workers.Recommender()
recommender.apply(polars.DataFrame({"user": ["a"], "item": ["x"]}))
assert recommender.popular().items == ["x"]"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_empty_frame_changes_nothing():
    assert entries(learned(pd.DataFrame({"user": [], "item": []}))) == entries(learned([]))
