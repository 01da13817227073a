"""Makes a sheet of Parquet, JSON or delimited text, whichever a file's content is, or of a data frame."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from freshrec_workers.files.database import Database, literal
from freshrec_workers.files.delimited import delimited_sheet
from freshrec_workers.files.options import FileError
from freshrec_workers.files.sheet import Sheet
from freshrec_workers.files.source import Part, Source
from freshrec_workers.files.values import any_cell

JSON_LINES = "JSON Lines"
_KEYS, _INNER_KEYS, _SAMPLE, _DEPTH = 1000, 100, 1000, 4


def open_sheet(db: Database, source: Source, header: bool | None, names_given: list[str]) -> Sheet:
    if len(source.parts) == 1 and not source.parts[0].keys:
        return _part_sheet(db, source.parts[0], header, names_given)
    try:
        return _joined(db, [(part, _part_sheet(db, part, header, names_given)) for part in source.parts])
    except FileError as error:
        remedy = "Choose with --sheet or --items-sheet" if "sheet" in str(error) else "Name one, or a glob"
        raise FileError(f"{error} All parts of {source.name} are read as one table. {remedy}.") from None


def frame_sheet(db: Database, frame: Any) -> Sheet:
    """Of a pandas, Polars or Arrow table."""
    name = db.new_name()
    if hasattr(frame, "reset_index"):  # pandas, whose index holds data if it has a name.
        db.register(name, frame.reset_index() if any(frame.index.names) else frame)
    else:  # Given only the stream, DuckDB needs no pyarrow. Some streams can be read just once.
        db.register("stream", SimpleNamespace(__arrow_c_stream__=frame.__arrow_c_stream__))
        db.execute(f"create table {name} as from stream")
    sheet = _typed_sheet(db, "a table", name)
    return replace(sheet, names=None) if sheet.names == list(map(str, range(sheet.width))) else sheet


def _joined(db: Database, parts: list[tuple[Part, Sheet]]) -> Sheet:
    """One sheet of several, whose columns are matched by name."""
    table, first = db.new_name(), parts[0][1]
    named = [
        {sheet.label(at): any_cell(sheet, at) for at in range(sheet.width)}
        | {key: f"nullif({literal(value)}, '__HIVE_DEFAULT_PARTITION__')" for key, value in part.keys.items()}
        for part, sheet in parts
    ]
    names = list(dict.fromkeys(name for cells in named for name in cells))
    for at, ((part, sheet), cells) in enumerate(zip(parts, named, strict=True)):
        # JSON leaves out the keys that it has no value for.
        if sheet.form != first.form or len(cells) < len(names) * (0.6 if sheet.ids else 1):
            raise FileError(f"The columns of {part.name} are not those of the other parts.")
        chosen = ", ".join(f"{cells.get(name, 'null')}::varchar as c{to}" for to, name in enumerate(names))
        db.execute(f"""{f"insert into {table}" if at else f"create table {table} as"}
            select {at << 40}::bigint + n as n, flaw, {chosen},
                case when flaw is not null then {sheet.whole} end as whole from {sheet.rows}""")
    columns = [f"c{at}" for at in range(len(names))]
    return Sheet(first.form, table, columns, names if first.names else None, "whole", first.exact)


def _part_sheet(db: Database, part: Part, header: bool | None, names_given: list[str]) -> Sheet:
    path = literal(str(part.path))
    if part.form == "Parquet":
        return _typed_sheet(db, part.form, f"read_parquet({path})")
    with part.path.open(encoding="utf-8") as text:
        start = text.read(4096).lstrip()
    if re.match(r"\[?\s*\{u?'|<[?!a-z]", start):
        raise FileError(f"{part.name} holds Python's dicts, XML or HTML: save it as JSON Lines or CSV.")
    if re.match(r"\[\s*\{", start):
        return _json_sheet(db, part, "a JSON array", f"read_json_objects({path}, format = 'array')")
    if re.match(r'(.*\n){0,2}\{\s*["}]', start):  # Perhaps below a comment or a broken line.
        # As one column of text, so that a broken line spoils no other and can be shown.
        lines = f"""read_csv({path}, columns = {{json: 'varchar'}}, delim = {literal(chr(1))}, quote = '',
            escape = '', header = false, auto_detect = false, strict_mode = false)"""
        return _json_sheet(db, part, JSON_LINES, lines)
    return delimited_sheet(part, header, names_given)


def _typed_sheet(db: Database, form: str, table: str) -> Sheet:
    flat = f"""(select unnest("the row", recursive := true, keep_parent_names := true)
        from {table} as "the row")"""
    described = db.execute(f"describe from {flat}").fetchall()
    aliases = ", ".join(f"c{at}" for at in range(len(described)))
    rows = f"(select row_number() over () as n, null::varchar as flaw, * from {flat} as file({aliases}))"
    cells, numbers = [], {}
    for at, (_, kind, *_) in enumerate(described):
        text = f"to_json(c{at})::varchar" if kind.endswith("]") else f"c{at}::varchar"
        if kind in ("DOUBLE", "FLOAT"):  # What whole numbers become in a data frame with gaps.
            text = rf"nullif(regexp_replace({text}, '\.0$', ''), 'nan')"
        if re.fullmatch(r"DOUBLE|FLOAT|\w*INT(EGER)?", kind):
            numbers[at] = f"nullif(c{at}::double, 'nan'::double)"
        elif re.fullmatch(r"DATE|TIMESTAMP[\w ]*", kind):
            numbers[at] = f"epoch(c{at}::timestamptz)"
        cells.append(f"nullif({text}, '')")
    return Sheet(form, rows, cells, [name for name, *_ in described], exact=True, numbers=numbers)


def _object(text: str) -> dict[str, Any]:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):  # DuckDB takes more than Python does, such as a trailing comma.
        return {}


def _json_sheet(db: Database, source: Part, form: str, values: str) -> Sheet:
    rows = f"""(
        select *, case when object is null then 'something other than a JSON object' end as flaw from (
            select row_number() over () as n, json,
                case when json_valid(json) and starts_with(ltrim(json), '{{') then json end as object
            from {values} where trim(json) <> ''))"""
    keys = f"select distinct unnest(json_keys(object)) from {rows} order by 1 limit {_KEYS + 1}"
    names = db.column(keys)
    if not 0 < len(names) <= _KEYS:
        raise FileError(f"{source.name} is not JSON Lines: write each event as one object on one line.")
    sample = db.column(f"select object from {rows} where object is not null limit {_SAMPLE}")
    paths = list(_paths(names, list(map(_object, sample)), _DEPTH))
    if len(paths) > _KEYS:
        raise FileError(f"{source.name} has over {_KEYS:,} keys: give each event an object of its own.")
    cells, ids = [], []
    for path in paths:
        pointer = literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path))
        cells.append(text := f"nullif(json_extract_string(object, {pointer}), '')")
        ids.append(rf"""case when not regexp_matches({text}, '^[\[{{]|^true$|^false$|\.') then {text}
            when json_type(object, {pointer}) = 'VARCHAR' then {text}
            else nullif(regexp_extract({text}, '^(-?\d+)\.0$', 1), '') end""")
    return Sheet(form, rows, cells, list(map(".".join, paths)), whole="json::varchar", exact=True, ids=ids)


def _paths(keys: Iterable[str], objects: list[dict[str, Any]], depth: int) -> Iterator[tuple[str, ...]]:
    """A key whose values are mostly objects gives way to the keys within them."""
    for key in keys:
        values = [one[key] for one in objects if one.get(key) is not None]
        inner = [value for value in values if isinstance(value, dict) and value]
        if depth and len(inner) > len(values) / 2:
            usual = Counter(name for value in inner for name in value).most_common(_INNER_KEYS)
            yield from ((key, *path) for path in _paths(sorted(dict(usual)), inner, depth - 1))
        else:
            yield (key,)
