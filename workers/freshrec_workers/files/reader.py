"""The one reader behind `load`, `evaluate`, `tune` and `Recommender.apply`."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

from freshrec.events import Event
from freshrec_workers.files.database import Database
from freshrec_workers.files.event_lines import read_events
from freshrec_workers.files.forms import JSON_LINES, frame_sheet, open_sheet
from freshrec_workers.files.items import read_items
from freshrec_workers.files.options import FileError, FileOptions
from freshrec_workers.files.plausibility import Layout
from freshrec_workers.files.ratings import flaw_sql, read_ratings
from freshrec_workers.files.sample import sample_of
from freshrec_workers.files.sheet import Sheet
from freshrec_workers.files.source import Source, open_source
from freshrec_workers.files.summary import Summary
from freshrec_workers.files.times import use_zone
from freshrec_workers.files.values import condition_column
from freshrec_workers.words import counted

_OWN_NAMES, _ROW_NAMES = {*Event.__struct_fields__}, {"user", "visitor", "item", "rating", "type", "ts"}
_AS_TABLE = "check the columns, and name them with --user, --item, --rating, --time and --time-format"
_AS_RECORDS = "these are a worker's rules. Name the records' --source, or --user and --item to read a table"


@dataclass
class Reading:
    summaries: list[Summary] = field(default_factory=list)  # That of the events, then the catalogue's.
    catalogue: list[Event] = field(default_factory=list)  # Item events with no time.
    descriptions: list[Event] = field(default_factory=list)  # The item events among the events.
    digest: str = ""  # Of the events' file.
    layout: Layout | None = None


def read_files(db: Database, events: Any, items: Any, options: FileOptions) -> Reading:
    """Each of `events` and `items` is a path, a data frame or None. For the events, two views are made.

    `events(n, op, usr, visitor, item, items, rating, type, ts, record)` has all that are usable.
    `ratings(n, usr, visitor, item, rating, type, ts)` has a row for each item of an interaction. In it,
    a visitor who was merged has become the user.
    """
    use_zone(db, options.time_zone)
    reading = Reading() if events is None else _read_events(db, events, options)
    if items is not None:
        inherited = ("encoding", "sheet", "header") if events is None else ("encoding",)
        shared = {f"items_{name}": getattr(options, name) for name in inherited}
        options = replace(options, **{k: v for k, v in shared.items() if getattr(options, k) is None})
        source = _open(db, items, options.items_encoding, options.items_sheet, "--items-")
        named = [options.items_id, options.items_title, options.items_tags, "id"]
        named += [summary.columns.get("item") for summary in reading.summaries]
        sheet = _sheet(db, items, source, options.items_header, named)
        rated = set() if events is None else set(db.column("select distinct item from ratings"))
        reading.catalogue, summary = read_items(db, source.name, sheet, options, rated, reading.layout)
        reading.summaries.append(summary)
    return reading


def _open(db: Database, given: Any, encoding: str | None, sheet: str | None, flags: str) -> Source:
    if isinstance(given, str | os.PathLike):
        return open_source(str(given), db.folder, encoding, sheet, flags)
    return Source("The table", [], "")


def _sheet(db: Database, given: Any, source: Source, header: bool | None, flags: list[str | None]) -> Sheet:
    names = [flag for flag in flags if flag and flag != "none" and not flag.isdecimal()]
    return open_sheet(db, source, header, names) if source.parts else frame_sheet(db, given)


def _read_events(db: Database, given: Any, options: FileOptions) -> Reading:
    source = _open(db, given, options.encoding, options.sheet, "--")
    reading = Reading(digest=source.digest)
    flags = [*options.columns.values(), *map(condition_column, options.where)]
    as_table = any([*flags, options.not_rated, options.time_format, options.time_zone, options.decimal])
    sheet = None if options.source else _sheet(db, given, source, options.header, flags)
    names = sheet.names if sheet and sheet.form == JSON_LINES else None
    keys = {name.partition(".")[0] for name in names or []}
    if as_table and (sheet is None or ("op" in keys and options.type != "op")):
        raise FileError(f"{source.name} is sent as the events that it holds: drop the flags for columns.")
    # An export has our own names for the fields, whatever the `fields` setting says.
    mapped = keys & {path.partition(".")[0] for path in options.settings.fields.values()} - _OWN_NAMES
    exported = "op" in keys
    if sheet and not exported and {"item", "ts"} <= keys <= _OWN_NAMES:  # It writes times with a fraction.
        exported = bool(db.first(f"select json_type(object, 'ts') = 'DOUBLE' from {sheet.rows}"))
    if sheet and (as_table or not (mapped or exported or ("items" in keys and keys & {"user", "visitor"}))):
        reading.layout = Layout(sheet, sample_of(db, sheet, flaw_sql(sheet, options)), options)
        reading.layout.check()
        as_table |= not keys or {*map(sheet.label, reading.layout.columns.values())} != keys & _ROW_NAMES
    if reading.layout and as_table:
        summary = read_ratings(db, source.name, reading.layout, options)
    else:
        settings = options.settings if mapped else options.settings.replace(fields={})
        summary, reading.descriptions = read_events(db, source, replace(options, settings=settings))
        summary.ignored = sorted(keys - _OWN_NAMES - mapped)
    _make_views(db)
    _measure(db, summary)
    summary.check(_AS_TABLE if as_table else _AS_RECORDS)
    if reading.layout:
        reading.layout.check_marks(db)
    reading.summaries.append(summary)
    return reading


def _make_views(db: Database) -> None:
    db.execute("""
        create view events as
        select n, op, usr, visitor, item, items, rating, type, ts, record from judged where flaw is null;
        create view merges as
        select visitor, coalesce(ts, 'inf') as merged, min(usr) as owner from events
        where usr is not null and visitor is not null group by all;
        create view ratings as
        select n, coalesce(usr, owner) as usr, if(coalesce(usr, owner) is null, own.visitor, null) as visitor,
            unnest(coalesce(items, [item])) as item, rating, type, ts
        from (from events where op is null) as own
        asof left join merges on own.visitor = merges.visitor and coalesce(ts, 'inf') <= merged""")


def _measure(db: Database, summary: Summary) -> None:
    people = "select count(distinct usr), count(distinct visitor) from events"
    summary.users, summary.visitors = db.row(people)
    summary.events, summary.ratings, timed, low, high, first, last, unrated = db.row("""
        select count(*), count(rating), count(ts), min(rating), max(rating), min(ts), max(ts),
            count(*) filter (coalesce(op, type) is null and rating is null) from events""")
    [summary.items] = db.row("""select count(distinct item) from (
        select item from events union all select unnest(items) from events where items is not null)""")
    kinds = "select coalesce(op, type) as kind, count(*) from events where kind is not null group by 1"
    summary.types = dict(db.execute(f"{kinds} order by 2 desc, 1").fetchall())
    summary.scale = (low, high) if summary.ratings else None
    summary.span = (first, last) if timed else None
    summary.untimed = summary.events - timed
    if unrated:
        summary.notes.insert(0, f"{counted(unrated, 'interaction')} with no rating")
