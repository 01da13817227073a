"""Writes users' lists as a table, with a row for each place in a list."""

import csv
import io
import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import IO, Any

import msgspec

from freshrec.errors import SettingsError
from freshrec.lists import TopList
from freshrec_workers.files.database import literal, scratch_database

_COLUMNS = {"user": "varchar", "rank": "integer", "item": "varchar", "score": "double", "because": "varchar"}
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n']")  # Full-width signs start one too.

Row = tuple[str, int, str, float, str | None]


def write_lists(lists: Iterable[tuple[str, TopList]], suffix: str, out: IO[bytes]) -> int:
    """Write in the form that a file's suffix names, or JSON Lines if it has none. Return how many lists."""
    writers = {".csv": _csv, ".parquet": _parquet} | dict.fromkeys((".jsonl", ".ndjson", ""), _json_lines)
    if (write := writers.get(suffix.lower())) is None:
        raise SettingsError("--lists takes a file whose name ends in .csv, .parquet or .jsonl")
    count = 0

    def rows() -> Iterator[Row]:
        nonlocal count
        for user, top in lists:
            count += 1
            for rank, place in enumerate(zip_longest(top.items, top.scores, top.because), 1):
                yield user, rank, *place

    write(rows(), out)
    return count


def _json_lines(rows: Iterable[Row], out: IO[bytes]) -> None:
    out.writelines(msgspec.json.encode(dict(zip(_COLUMNS, row, strict=True))) + b"\n" for row in rows)


def _csv(rows: Iterable[Row], out: IO[bytes]) -> None:
    text = io.TextIOWrapper(out, "utf-8", newline="")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_COLUMNS)
    writer.writerows(map(_as_text, row) for row in rows)
    text.detach()


def _as_text(value: Any) -> Any:
    """A spreadsheet would run an id that looks like a formula. With an apostrophe in front it is text."""
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value


def _parquet(rows: Iterable[Row], out: IO[bytes]) -> None:
    with scratch_database() as db:
        lines, table = db.folder / "lists.jsonl", db.folder / "lists.parquet"
        with lines.open("wb") as draft:
            _json_lines(rows, draft)
        source = f"read_json({literal(str(lines))}, format = 'newline_delimited', columns = {_COLUMNS})"
        db.execute(f"copy (from {source}) to {literal(str(table))}")
        with table.open("rb") as written:
            shutil.copyfileobj(written, out)
