"""Finds the separator, the header and the first row of a text table.

DuckDB's own guess knows no `::`, and can take a first row for a header, which loses it.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from freshrec_workers.files.columns import count_known
from freshrec_workers.files.database import literal
from freshrec_workers.files.options import FileError
from freshrec_workers.files.sheet import Sheet
from freshrec_workers.files.source import Part

# Where two fit, the earlier wins: "1;2;4,5" has a decimal comma, and "1,Heat,Crime|Drama" has tags.
_SEPARATORS = {"::": "::", "\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_HEAD_LINES, _TITLE_ROWS, _COLUMNS = 500, 50, 1000
_LINE_CHARACTERS = 1 << 17
_NUMBER_OR_TIME = re.compile(r"[-+\u2212]?[.,]?\d[\d.,:/TZeE+ -]*([AP]M|UTC)?")

Records = list[list[str]]


def delimited_sheet(source: Part, header: bool | None, names_given: Iterable[str]) -> Sheet:
    with source.path.open(encoding="utf-8") as text:
        lines = list(islice(iter(lambda: text.readline(_LINE_CHARACTERS), ""), _HEAD_LINES))
    if any(len(line) == _LINE_CHARACTERS for line in lines):
        raise FileError(f"{source.name} has a line of over {_LINE_CHARACTERS:,} characters: shorten it.")
    if sum("\0" in line for line in lines) > len(lines) / 2:
        raise FileError(f"{source.name} is not UTF-8 text: save it as CSV, or try --encoding utf-16-le.")
    separator = _separator(source, lines)
    escape = _escape(source, separator)
    records = _split(lines, separator, escape)
    if len(records) > 1 and re.fullmatch(r"\d+:", "".join(records[0])):
        raise FileError(
            f"{source.name} has a block of rows for each item, below a line such as {records[0][0]!r}: "
            "rewrite it so that every row names its item."
        )
    start, has_header = _first_row(records, header, list(names_given))
    names = [cell.strip() for cell in records[start]] if has_header else None
    width = len(names) if names else _usual_width(records[start:])
    if width > _COLUMNS:
        raise FileError(f"{source.name} has over {_COLUMNS:,} columns: give each event a row of its own.")
    cells = [f"nullif(trim(c{at}), '')" for at in range(width + 1)]
    flaw = f"case when {cells[width]} is not null then 'more fields than the table has columns'"
    flaw += f" when c0 in ('Total', 'TOTAL', 'Grand Total') and list_count([{', '.join(cells)}]) < {width}"
    flaw += " then 'a total'"
    if names:
        flaw += f" when c0 = {literal(records[start][0])} and c1 = {literal(records[start][1])}"
        flaw += " then 'the header again'"
    quotes = f"quote = {literal(escape and chr(34))}, escape = {literal(escape)}"
    rows = f"""(
        select *, {flaw} end as flaw from (
            select row_number() over () as n, * from read_csv(
                {literal(str(source.path))}, delim = {literal(separator)}, {quotes}, nullstr = ['', '\\N'],
                columns = {{{", ".join(f"c{at}: 'varchar'" for at in range(width + 1))}}}, header = false,
                auto_detect = false, null_padding = true, strict_mode = false, parallel = false)
        ) where n > {start + has_header} and coalesce({", ".join(cells)}) is not null)"""
    form = f"{source.form or _SEPARATORS[separator] + ' between fields'}, {'a' if names else 'no'} header"
    whole = f"concat_ws({literal(separator)}, {', '.join(f'c{at}' for at in range(width + 1))})"
    return Sheet(form, rows, cells[:width], names, whole, title_rows=sum(map(any, records[:start])))


def _split(lines: Iterable[str], separator: str, escape: str) -> Records:
    """The records as DuckDB counts them: an empty line is none."""
    if not escape:
        return [line.rstrip("\n").split(separator) for line in lines if line != "\n"]
    return list(filter(None, csv.reader(lines, delimiter=separator, escapechar=escape.strip('"') or None)))


def _usual_width(records: Records) -> int:
    """The most cells that a good share of the rows have: the last ones may be left off."""
    counts = Counter(len(record) for record in records if _filled(record))
    most = max(counts.values(), default=0)
    return max((width for width, count in counts.items() if count >= most / 2), default=0)


def _filled(record: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in record)


def _separator(source: Part, lines: list[str]) -> str:
    lines = [line for line in lines if line.strip()]
    if not lines:
        raise FileError(f"{source.name} is empty: give a file with a row for each event.")
    shares = {}
    for separator in _SEPARATORS:
        records = [_split([line], separator, "" if separator == "::" else '"')[0] for line in lines]
        shares[separator] = sum(len(record) > 1 for record in records)
    # Titles and times have spaces in them, so spaces are the last resort.
    best = max(count for separator, count in shares.items() if separator != " ")
    if best < shares[" "] / 4:
        body = lines[len(lines) // 2 :]
        if len({len(line.split()) for line in body}) == 1 and any("  " in f" {line}" for line in body):
            raise FileError(
                f"{source.name} has columns that are lined up with spaces: put a tab or a comma between them."
            )
        return " "
    if not best:
        raise FileError(f"{source.name} has one column: it needs at least two, such as user and item.")
    return next(separator for separator, count in shares.items() if count >= 0.7 * best)


def _escape(source: Part, separator: str) -> str:
    """What stands before a quote within a quoted field, or "" if fields are not quoted.

    The whole file is tried, because DuckDB would take all that follows an unclosed quote as one field.
    """
    with source.path.open(encoding="utf-8") as text:
        if separator == "::" or not any('"' in chunk for chunk in iter(lambda: text.read(1 << 20), "")):
            return ""
        for escape in (None, "\\"):
            text.seek(0)
            with suppress(csv.Error):
                deque(reader := csv.reader(text, delimiter=separator, escapechar=escape, strict=True), 0)
                return escape or '"'
    if separator in ",;":
        raise FileError(
            f"{source.name} has a quote that is not closed properly, at or before line "
            f'{reader.line_num:,}: close it, and write a quote within a field as "".'
        )
    return ""


def _first_row(records: Records, header: bool | None, names_given: list[str]) -> tuple[int, bool]:
    """Where the table starts, below any title rows, and whether that row is a header."""
    width = _usual_width(records[-_HEAD_LINES // 2 :])
    head = [(at, record) for at, record in enumerate(records[:_TITLE_ROWS]) if _filled(record) > 1]
    if header is not False:
        for at, record in head:
            if count_known(record, names_given) > 1 and not any(map(_is_value, record)):
                return at, True
    head = [(at, record) for at, record in head if header or record[0] not in ("%", "#")]  # Comments.
    start = next((at for at, record in head if len(record) >= width), 0)
    # A row that only lacks its last fields is no title.
    start = next(
        (at for at, row in head if at < start and _id_shapes(row) == _id_shapes(records[start])), start
    )
    if header is not None:
        return start, header and len(records[start]) > 1
    first, below = records[start], records[start + 1 :]
    if len(first) < 2 or any(map(_is_value, first)):
        return start, False
    # Words above a column of numbers are a header, whatever they say.
    return start, bool(count_known(first, names_given)) or any(
        cell.strip() and sum(_is_value(row[at]) for row in below if at < len(row)) > len(below) / 2
        for at, cell in enumerate(first)
    )


def _id_shapes(record: list[str]) -> list[tuple[bool, bool]]:
    return [(_is_value(cell), " " in cell.strip()) for cell in record[:2]]


def _is_value(cell: str) -> bool:
    return bool(_NUMBER_OR_TIME.fullmatch(cell.strip()))
