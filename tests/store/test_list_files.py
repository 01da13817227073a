"""`export --lists`."""

import csv
import json

import duckdb
import pytest

from freshrec.errors import SettingsError
from freshrec.lists import TopList, to_json
from freshrec_workers.cli.repair import export
from tests.store.holders import Holders

LISTS = {
    "007": TopList(["a,b", "+1"], [2.5, -1.0], ["x", None]),
    '=HYPERLINK("x")': TopList(["é\n"], [1.0], ["@y"]),
    "has seen all": TopList([], []),
}
ROWS = [("007", 1, "a,b", 2.5, "x"), ("007", 2, "+1", -1.0, None), ('=HYPERLINK("x")', 1, "é\n", 1.0, "@y")]


def test_every_users_list_is_exported_and_stays_text_in_a_spreadsheet(
    settings, redis_client, tmp_path, capsys
):
    holders = Holders(redis_client, settings)
    holders.send(
        [{"user": user, "item": "x", "ts": 1} for user in LISTS] + [{"visitor": "007", "item": "x", "ts": 1}]
    )
    redis_client.mset({holders.store.lists.top(user): to_json(top) for user, top in LISTS.items()})
    for name in ("lists.csv", "lists.parquet", "lists.jsonl"):
        export(settings, lists=tmp_path / name)
        assert "Wrote 3 lists" in capsys.readouterr().out

    assert sorted(duckdb.read_parquet(str(tmp_path / "lists.parquet")).fetchall()) == ROWS
    lines = (tmp_path / "lists.jsonl").read_text().splitlines()
    assert sorted(tuple(json.loads(line).values()) for line in lines) == ROWS
    with (tmp_path / "lists.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["user", "rank", "item", "score", "because"]
    assert sorted(rows) == [
        ['\'=HYPERLINK("x")', "1", "é\n", "1.0", "'@y"],
        ["007", "1", "a,b", "2.5", "x"],
        ["007", "2", "'+1", "-1.0", ""],
    ]
    with pytest.raises(SettingsError, match=r"ends in \.csv"):
        export(settings, lists=tmp_path / "lists.xlsx")
    assert not (tmp_path / "lists.xlsx").exists()
