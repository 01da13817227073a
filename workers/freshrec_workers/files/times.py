"""SQL that turns a column of text into Unix seconds, settled once for the whole column."""

from datetime import datetime
from zoneinfo import ZoneInfo

import duckdb

from freshrec.events import MILLISECONDS_FROM
from freshrec_workers.files.database import Database, literal
from freshrec_workers.files.options import FileError, FileOptions
from freshrec_workers.files.values import as_number

_CLOCKS = [" %H:%M", " %H:%M:%S", "", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S.%f"]
_NAMED_MONTHS = [
    date.replace("%b", month)
    for date in ("%d %b %y", "%d %b %Y", "%b %d %Y", "%a %d %b %Y", "%A %b %d %Y", "%a %b %d %Y")
    for month in ("%b", "%B")
]
_YEAR_LAST = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
_YEARS = range(1990, datetime.now().year + 1)
_EXCEL_1970 = 25_569  # Spreadsheets count days from the end of 1899.
# A clock, and an abbreviation.
_ZONE = r"(\d:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm]\b)?) ?([A-Za-z]{3,5}|[A-Z]T)( \d{4})?$"


def use_zone(db: Database, zone: str | None) -> None:
    """Times that name no zone are in this one from now on."""
    try:
        db.execute(f"set TimeZone = {literal(ZoneInfo(zone).key if zone else 'UTC')}")
    except (LookupError, ValueError, OSError, duckdb.Error):
        raise FileError(f"There is no time zone {zone!r}: give one such as Europe/London.") from None


def seconds_sql(db: Database, table: str, column: str, options: FileOptions, typed: bool, exact: bool) -> str:
    """Null where the text is no time. A `typed` column holds doubles; `exact` numbers are Unix time."""
    form, number = options.time_format, column if typed else as_number(column)
    digits = f"try_cast({column} as bigint)::varchar" if typed else column
    if form == "excel":
        return f"round(({number} - {_EXCEL_1970}) * 86400, 3)"
    if form and "%" in form:
        text = _with_offsets(db, table, digits, options.time_zone) if "%Z" in form else digits
        return _parsed(text, [_checked(db, form.replace("%Z", "%z"))])
    if form not in (None, "unix", "day-first", "month-first"):
        raise FileError(
            f"There is no time format {form!r}: use day-first, month-first, unix, excel, "
            "or a pattern such as '%d.%m.%Y %H:%M'."
        )
    low, high, texts = db.row(
        f"select min({number}), max({number}), count({column}) - count({number}) from {table}"
    )
    if low is not None and form != "unix" and not exact:
        if low >= 19_000_101 and high <= 21_001_231:
            return _parsed(digits, ["%Y%m%d"])
        if low >= 19_000_101e6 and high <= 21_001_232e6:
            return _parsed(digits, ["%Y%m%d%H%M%S"])
        if low >= 20_000 and high <= 60_000:
            raise FileError(
                f"Times such as {low:g} could be a spreadsheet's days or Unix seconds: "
                "say which with --time-format excel or --time-format unix."
            )
    unix = f"""{number} / case when {number} >= {MILLISECONDS_FROM * 1e6} then 1e9
        when {number} >= {MILLISECONDS_FROM * 1e3} then 1e6 when {number} >= {MILLISECONDS_FROM} then 1e3
        else 1 end"""
    if not texts:
        return unix
    text = _with_offsets(db, table, column, options.time_zone)
    iso = rf"""case when regexp_matches({column}, '^\d{{4}}[-/]')
        then epoch(try_cast(replace(replace({text}, ' +', '+'), ' -', '-') as timestamptz)) end"""
    others = f"(select {column} from {table} where {column} is not null and coalesce({unix}, {iso}) is null)"
    if not db.first(f"from {others}"):
        return f"coalesce({unix}, {iso})"
    dates = ["%d %m %y", "%d %m %Y"] if _day_first(db, others, column, form) else ["%m %d %y", "%m %d %Y"]
    patterns = [date + clock for date in (*dates, "%Y %m %d", *_NAMED_MONTHS) for clock in _CLOCKS]
    zoned = [*(pattern + " %z" for pattern in patterns if "%M" in pattern), "%a %b %d %H:%M:%S %z %Y"]
    spaced = rf"""regexp_replace(replace(replace({text}, ',', ''), chr(8239), ' '),
        '^(\w+)[./-](\w+)[./-](\d+)', '\1 \2 \3')"""
    return f"coalesce({unix}, {iso}, {_parsed(spaced, patterns)}, {_parsed(spaced, zoned)})"


def _with_offsets(db: Database, table: str, column: str, zone: str | None) -> str:
    """The text with an offset for a zone's abbreviation, which is not unique: BST is also Bangladesh's."""
    if not db.first(f"select 1 from {table} where regexp_matches({column}, '[A-Za-z]{{2}}')"):
        return column
    # Go and JavaScript write the offset as well.
    text = rf"regexp_replace({column}, ' ?(?:GMT|UTC)?([-+]\d\d:?\d\d) [(A-Z+-].*', ' \1')"
    seasons = [
        datetime(year, month, 1, tzinfo=ZoneInfo(zone or "UTC")) for year in _YEARS for month in (1, 7)
    ]
    offsets = {"GMT": "+0000", "UTC": "+0000"} | {f"{day:%Z}": f"{day:%z}" for day in seasons}
    named = db.column(f"select distinct regexp_extract({text}, '{_ZONE}', 2) from {table} limit 100")
    for name in sorted(filter(None, named)):
        if name.upper() not in offsets:
            cause = f"The times' zone {name!r} is {f'not used in {zone}' if zone else 'unclear'}"
            raise FileError(f"{cause}: say where they were taken, as in --time-zone Europe/London.")
        text = rf"regexp_replace({text}, ' ?{name}\b', ' {offsets[name.upper()]}')"
    return text


def _day_first(db: Database, table: str, column: str, form: str | None) -> bool:
    if form in ("day-first", "month-first"):
        return form == "day-first"
    first, second = (f"try_cast(regexp_extract({column}, '{_YEAR_LAST}', {at}) as int)" for at in (1, 2))
    day_first, month_first, unclear = (
        db.first(f"select {column} from {table} where {condition}")
        for condition in (
            f"{first} > 12 and {second} <= 12",
            f"{second} > 12 and {first} <= 12",
            f"{first} <> {second}",
        )
    )
    remedy = "--time-format day-first or --time-format month-first"
    if day_first and month_first:
        raise FileError(f"{day_first!r} has the day first and {month_first!r} the month: mend the file.")
    if unclear and not day_first and not month_first:
        raise FileError(f"In {unclear!r} the day or the month could come first: say which with {remedy}.")
    return bool(day_first)


def _parsed(text: str, patterns: list[str]) -> str:
    return f"epoch(try_strptime({text}, [{', '.join(map(literal, patterns))}])::timestamptz)"


def _checked(db: Database, pattern: str) -> str:
    try:
        db.row(f"select {_parsed(literal(''), [pattern])}")
    except duckdb.Error:
        raise FileError(f"--time-format {pattern!r} is no pattern: write it as '%d.%m.%Y %H:%M'.") from None
    return pattern
