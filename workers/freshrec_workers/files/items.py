"""Reads a catalogue as item events."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from statistics import mode
from typing import Any

import msgspec

from freshrec import limits
from freshrec.errors import InvalidEventError
from freshrec.events import Event, check, convert
from freshrec_workers.files import values
from freshrec_workers.files.columns import find
from freshrec_workers.files.database import Database
from freshrec_workers.files.item_columns import id_column, other_columns
from freshrec_workers.files.options import FileError, FileOptions
from freshrec_workers.files.plausibility import Layout
from freshrec_workers.files.sample import NESTED, NUMBER, Sample, Values, sample_of
from freshrec_workers.files.sheet import Sheet
from freshrec_workers.files.summary import EXAMPLE_CHARACTERS, Summary
from freshrec_workers.files.times import seconds_sql

_NO_TAGS = re.compile(r"\(no \w+ listed\)").fullmatch
_CODE = re.compile(r"0\d+|\d{16,}").fullmatch  # Digits that would not survive as a number.
_CURRENCIES = "$€£¥₹ \u00a0"
_TRUE_OR_FALSE = re.compile("true|false", re.IGNORECASE).fullmatch


def read_items(
    db: Database, name: str, sheet: Sheet, options: FileOptions, rated: set[str], events: Layout | None
) -> tuple[list[Event], Summary]:
    """One event for each item, with no time. `rated` has the items of the events, if there are any."""
    cells = ", ".join(f"{values.any_cell(sheet, at)} as c{at}" for at in range(sheet.width))
    db.execute(f"""create table items as
        select n, flaw, {cells}, left({sheet.whole}, {EXAMPLE_CHARACTERS}) as whole from {sheet.rows}""")

    @cache
    def ids(at: int) -> set[str]:
        id_ = values.id_sql(db, "items", f"c{at}", sheet.exact)
        return set(filter(None, db.column(f"select distinct {id_} from items")))

    sample, item = sample_of(db, sheet), id_column(name, sheet, options.items_id, ids, rated, events)
    columns = other_columns(name, sheet, sample, item, options)
    unused = [at for at in range(sheet.width) if at not in columns.values()]
    attributes = _attribute_columns(sheet, sample, unused, options.items_attributes)
    if len(columns) + len(attributes) < 2:
        raise FileError(f"{name} describes no items: name its columns with --items-title and --items-tags.")
    summary = Summary.of(name, sheet, columns)
    summary.ignored = [sheet.label(at) for at in unused if at not in attributes.values()]
    summary.notes += [f"attributes: {', '.join(attributes)}"] if attributes else []

    text = defaultdict(lambda: "null::varchar", {role: f"c{at}" for role, at in columns.items()})
    hidden, expires = f"try_cast(replace({text['hidden']}, '.0', '') as boolean)", "null"
    if "expires" in columns:
        expires = seconds_sql(db, "items", text["expires"], options, typed=False, exact=False)
    others = ", ".join(f"c{at}" for at in range(sheet.width) if at != item)
    typed = [_attribute_sql(db, at, sample.columns[at], options) for at in attributes.values()]
    rows = db.execute(f"""
        select case when flaw is not null then flaw {values.id_flaws(text["item"], "item", sheet.exact)}
                when {"title" in columns} and coalesce({others}) is null then 'no title or tags'
                when {text["hidden"]} is not null and {hidden} is null then 'hidden neither true nor false'
                when {text["expires"]} is not null and {expires} is null then 'expiry not understood' end,
            coalesce(whole, concat_ws(', ', {text["item"]}, {text["title"]})),
            {values.id_sql(db, "items", text["item"], sheet.exact)}, {text["title"]}, {text["tags"]},
            {hidden}, {expires}, {text["vector"]}, json_array({", ".join(typed)})
        from items order by n""").fetchall()
    marks = Counter(mark for row in rows for mark in "|;," if mark in (row[4] or ""))
    spaced = not marks and "tags" in columns and sheet.label(columns["tags"]).endswith(":token_seq")
    separator = "|" if marks["|"] else " " if spaced else max(";,", key=marks.__getitem__)
    by_item = defaultdict(list)  # An item may have a row for each of its tags.
    for flaw, whole, id_, *metadata in rows:
        summary.leave_out(flaw, whole) if flaw else by_item[id_].append((whole, *metadata))
    described = []
    for id_, own in by_item.items():
        try:
            described.append(_event(id_, own, columns, list(attributes), separator))
        except InvalidEventError as error:
            summary.leave_out(str(error), own[0][0])
    summary.events = summary.items = len(described)
    summary.check("check the columns, and name them with --items-id, --items-title and --items-tags")
    if count := sum(bool(event.hidden) for event in described):
        summary.notes.append(f"{count:,} hidden")
    if rated:
        summary.notes.append(f"describes {len(rated & by_item.keys()):,} of the events' {len(rated):,} items")
    return described, summary


def _attribute_columns(sheet: Sheet, sample: Sample, unused: list[int], flag: str | None) -> dict[str, int]:
    """By default the fullest named columns that have no other use, and hold neither lists nor objects."""
    free = [at for at in unused if sheet.names and sheet.names[at] not in ("", "op", "ts")]
    free = [at for at in free if not sample.columns[at].are(NESTED, 0.5)]
    chosen = sorted(sorted(free, key=lambda at: -len(sample.columns[at]))[: limits.ATTRIBUTES])
    if flag:
        chosen = [find("--items-attributes", one.strip(), sheet) for one in flag.split(",") if flag != "none"]
    names = {re.sub(r"^attributes\.|:(token|float)(_seq)?$", "", sheet.label(at)): at for at in chosen}
    return {name: at for name, at in names.items() if 0 < len(name.encode()) <= limits.ATTRIBUTE_NAME_BYTES}


def _attribute_sql(db: Database, at: int, sampled: Values, options: FileOptions) -> str:
    """JSON, of the type that most of the column has."""
    typed = f"try_cast(c{at} as boolean)" if sampled.are(_TRUE_OR_FALSE) else "null"
    numeric = sampled.are(lambda text: NUMBER(text.strip(_CURRENCIES).replace("\uff0e", ".")), 0.5)
    if numeric and not any(map(_CODE, sampled)):
        number = values.number_sql(db, "items", f"trim(c{at}, '{_CURRENCIES}')", options.decimal)
        typed = f"""case when {number} % 1 = 0 then to_json(try_cast({number} as bigint))
            when isfinite({number}) then to_json({number}) end"""
    return f"coalesce(to_json({typed}), to_json(left(c{at}, {limits.ATTRIBUTE_CHARACTERS})))"


def _event(item: str, rows: list[Any], columns: dict[str, int], names: list[str], separator: str) -> Event:
    _, titles, tags, hidden, expires, vectors, attributes = zip(*rows, strict=True)
    metadata = {
        "title": mode(filter(None, titles[::-1])) if any(titles) else None,
        "tags": [tag for text in dict.fromkeys(tags) if text for tag in _tags(text, separator)],
        "hidden": bool(hidden[-1]),
        "expires": expires[-1],
        "vector": _parsed(vectors[-1]) if vectors[-1] else None,
    }
    fields = {role: value for role, value in metadata.items() if role in columns}
    if names:  # An empty cell takes away what an earlier catalogue said.
        fields["attributes"] = dict(zip(names, msgspec.json.decode(attributes[-1]), strict=True))
    event = check(convert({"op": "item", "item": item, **fields}), None, 0)
    if len(msgspec.json.encode(event)) > 0.99 * limits.RECORD_BYTES:
        raise InvalidEventError(f"larger than {limits.RECORD_BYTES // 1024} KiB")
    return event


def _parsed(text: str) -> Any:
    """A list as JSON or Python writes it, or else the text."""
    try:
        return msgspec.json.decode(text) if "'" not in text[:4] else ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text


def _tags(found: Any, separator: str | None) -> Iterator[str]:
    if separator and found[0] not in "[{":
        found = [tag.strip(" '") for tag in found.split(separator)]
    elif separator and not isinstance(found := _parsed(text := found), list | dict):  # As PostgreSQL's {a,b}.
        found = [tag.strip(" '\"") for tag in text.strip("[]{}").split(",")]
    if isinstance(found, list):
        yield from (tag for inner in found for tag in _tags(inner, None))
    elif isinstance(found, dict):
        yield from _tags(found.get("name"), None)
    elif found is not None and (tag := str(found).strip()) and not _NO_TAGS(tag):
        yield tag
