"""SQL that turns a column of text into ids or numbers, settled once for the whole column."""

from freshrec import limits
from freshrec.conditions import InvalidConditionError, Value, parse_condition
from freshrec_workers.files.columns import find
from freshrec_workers.files.database import Database, literal
from freshrec_workers.files.options import FileError
from freshrec_workers.files.sheet import Sheet

_GAPS = "('NA', 'N/A', 'n/a', '#N/A', '<NA>', 'NaN', 'nan', 'NaT', 'NULL', 'null', 'None', '\\N')"
_GROUP_MARKS = " ''\u00a0\u202f"  # Between thousands, besides a point or comma. SQL doubles the apostrophe.
_SPELLINGS = f"',\u2212\uff0e{''.join(map(chr, range(0xFF10, 0xFF1A)))}', '.-.0123456789'"  # Also full-width.


def cell(sheet: Sheet, column: int | None) -> str:
    """A column's text, with null for the words that programs write for a gap."""
    if column is None:
        return "null::varchar"
    text = sheet.cells[column]
    return text if sheet.exact else f"case when {text} not in {_GAPS} then {text} end"


def id_cell(sheet: Sheet, column: int | None) -> str:
    return sheet.ids[column] if sheet.ids and column is not None else cell(sheet, column)


def any_cell(sheet: Sheet, column: int) -> str:
    """As an id if it can be one, so that JSON's 7.0 is 7, or else as it stands."""
    return f"coalesce({sheet.ids[column]}, {sheet.cells[column]})" if sheet.ids else cell(sheet, column)


def id_sql(db: Database, table: str, column: str, exact: bool) -> str:
    """Ids stay as they are, unless every one ends in ".0", as from a data frame with gaps."""
    if exact or db.first(rf"select 1 from {table} where not regexp_full_match({column}, '\d+\.0+')"):
        return column
    return f"split_part({column}, '.', 1)"


def id_flaws(column: str, role: str, exact: bool) -> str:
    """WHEN clauses that say why an id is unusable."""
    flaws = f"""when {column} is null then 'no {role}'
        when strlen({column}) > {limits.ID_BYTES} then '{role} longer than {limits.ID_BYTES} bytes'"""
    if not exact:
        flaws += rf""" when contains({column}, 'E+') and regexp_full_match({column}, '\d[.,]\d+E\+\d\d')
            then '{role} rounded by a spreadsheet'"""
    return flaws


def number_sql(db: Database, table: str, column: str, decimal: str | None) -> str:
    if decimal:
        return _marked_number(column, decimal)
    pattern = f"[-+\u2212]?[\\d.{_GROUP_MARKS}]*,\\d+"
    commas = f"select {column} from {table} where regexp_full_match({column}, '{pattern}')"
    example = db.first(commas)
    comma = example and db.first(rf"{commas} and not regexp_full_match({column}, '-?[1-9]\d{{0,2}},\d{{3}}')")
    if (
        example
        and not comma
        and not db.first(rf"select 1 from {table} where regexp_matches({column}, '\.\d\d?$')")
    ):
        raise FileError(
            f"In {example!r} the comma could mark decimals or thousands: "
            "say which with --decimal comma or --decimal point."
        )
    plain = "null" if comma else f"try_cast({column} as double)"
    return f"coalesce({plain}, {_marked_number(column, 'comma' if comma else 'point')}, {as_number(column)})"


def as_number(text: str) -> str:
    """A number with a decimal point or comma, or null."""
    plain = f"if(strlen({text}) = length({text}), replace({text}, ',', '.'), translate({text}, {_SPELLINGS}))"
    return f"coalesce(try_cast({text} as double), try_cast({plain} as double))"


def _marked_number(text: str, decimal: str) -> str:
    """A number with this decimal mark and perhaps groups of thousands, or null."""
    other, mark = (".", ",") if decimal == "comma" else (",", ".")
    gap = f"[{other}{_GROUP_MARKS}]"
    grouped = rf"regexp_full_match({text}, '-?[1-9]\d{{0,2}}({gap}\d{{3}})+([{mark}]\d+)?')"
    return f"""case when {grouped} then {as_number(f"regexp_replace({text}, '{gap}', '', 'g')")}
        when not contains({text}, '{other}') then {as_number(text)} end"""


def condition_column(condition: str) -> str:
    try:
        return parse_condition(condition).name
    except InvalidConditionError as error:
        raise FileError(f"--where {error}.") from None


def condition_flaws(sheet: Sheet, condition: str, decimal: str | None) -> str:
    """WHEN clauses that say why a row fails a test such as "Quantity>0"."""
    name, operator, wanted = parse_condition(condition)
    text, fails = sheet.cells[find("--where", name, sheet)], literal(f"not {condition}")
    if operator in ("=", "!="):
        equal = " or ".join(_compared(text, "=", value, decimal) for value in wanted)
        return f"when coalesce({equal}, false) <> {operator == '='} then {fails}"
    passes, unclear = _compared(text, operator, wanted[0], decimal), literal(f"{name} not a clear number")
    return f"when {passes} is null then {unclear} when not {passes} then {fails}"


def _compared(text: str, operator: str, value: Value, decimal: str | None) -> str:
    if value.text.lower() in ("true", "false") and operator == "=":
        return f"(try_cast({text} as boolean) = {value.text})"
    if value.number is None or (operator == "=" and abs(value.number) >= 2**53):  # Such as a long id.
        return f"(coalesce({text}, '') {operator} {literal(value.text)})"
    test = f"{operator} {value.number}"
    point, comma = (f"({_marked_number(text, mark)} {test})" for mark in ("point", "comma"))
    # "1,200" has two readings, which matters only if one of them fails.
    either = f"case when {point} <> {comma} then null else coalesce({point}, {comma}) end"
    return {"point": point, "comma": comma}.get(
        decimal or "", f"coalesce(try_cast({text} as double) {test}, {either})"
    )
