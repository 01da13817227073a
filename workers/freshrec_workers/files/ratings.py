"""Reads a sheet of ratings or interactions into the table `judged`, which has every row and its flaw."""

import time

from freshrec import limits
from freshrec.event_types import IGNORE, TYPES
from freshrec_workers.files import values
from freshrec_workers.files.columns import QUANTITY, plain
from freshrec_workers.files.database import Database, literal
from freshrec_workers.files.options import FileError, FileOptions
from freshrec_workers.files.plausibility import Layout
from freshrec_workers.files.sample import AGAINST, YES, YES_OR_NO
from freshrec_workers.files.sheet import Sheet
from freshrec_workers.files.summary import EXAMPLE_CHARACTERS, EXAMPLES, LeftOut, Summary
from freshrec_workers.files.times import seconds_sql

_ROW_OPS = ("shown", "dismiss", "delete")  # Those that need no more than a user and an item.
_IDS, _NUMBERS = ("user", "item", "visitor"), ("rating", "time")


def flaw_sql(sheet: Sheet, options: FileOptions) -> str:
    """Why a row is left out, whatever its columns mean."""
    tests = [values.condition_flaws(sheet, condition, options.decimal) for condition in options.where]
    return f"case when flaw is not null then flaw {' '.join(tests)} end"


def read_ratings(db: Database, name: str, layout: Layout, options: FileOptions) -> Summary:
    sheet, columns = layout.sheet, layout.columns
    summary = Summary.of(name, sheet, columns)
    quantity = next((name for name in summary.ignored if plain(name) in QUANTITY), None)
    _take_cells(db, sheet, columns, options, quantity)
    _convert(db, sheet, columns, options)
    left_out = db.execute(f"""
        select flaw, count(*), min_by(left(example, {EXAMPLE_CHARACTERS}), n, {EXAMPLES})
        from judged where flaw is not null group by flaw order by 2 desc, 1""")
    summary.left_out = [LeftOut(*row) for row in left_out.fetchall()]
    if quantity and (returned := db.first("select count(*) from judged where flaw is null and returned")):
        remedy = f"if they are returns, add --where '{quantity}>0'"
        summary.notes.append(f"{returned:,} have a negative {quantity}: {remedy}")
    return summary


def unknown_types(spellings: list[str], column: str) -> FileError:
    return FileError(
        f"These types in {column} are unknown: {', '.join(repr(name[:40]) for name in spellings[:10])}. "
        f"Map each to {', '.join(TYPES)} or {IGNORE}, as in --set 'types.{spellings[0][:40]}=view', "
        "or say --type none."
    )


def _take_cells(
    db: Database, sheet: Sheet, columns: dict[str, int], options: FileOptions, quantity: str | None
) -> None:
    names, at = sheet.names or [], columns.get
    flaws = [f"when ({flaw_sql(sheet, options)}) is not null then {flaw_sql(sheet, options)}"]
    if "op" in names and names.index("op") not in columns.values():
        flaws.append(f"when {sheet.cells[names.index('op')]} is not null then 'an op, not a rating'")
    user, item, visitor = ids = [values.id_cell(sheet, at(role)) for role in _IDS]
    for role, id_ in zip(_IDS, ids, strict=True) if sheet.ids else ():
        unusable = f"{id_} is null and {values.cell(sheet, at(role))} is not null"
        flaws.append(f"when {unusable} then '{role} neither text nor an integer'")
    flaws.append(f"when {values.as_number(values.cell(sheet, at('count')))} <= 0 then 'no count above 0'")
    rating, ts = (sheet.numbers.get(at(role, -1)) or values.cell(sheet, at(role)) for role in _NUMBERS)
    if options.not_rated not in (None, "none"):
        text, mark = values.cell(sheet, at("rating")), literal(str(options.not_rated))
        rating = f"if({text} = {mark} or {values.as_number(text)} = {values.as_number(mark)}, null, {rating})"
    db.execute(f"""
        create table cells as
        select n, {user} as usr, {item} as item, {visitor} as visitor, {rating} as rating, {ts} as ts,
            {values.cell(sheet, at("type"))} as type,
            case {" ".join(flaws)} end as flaw, if(flaw is null, null, {sheet.whole}) as whole,
            {values.as_number(values.cell(sheet, names.index(quantity) if quantity else None))} < 0 returned
        from {sheet.rows}""")
    db.execute("create view kept as from cells where flaw is null")


def _meaning_sql(db: Database, column: str, options: FileOptions) -> str:
    """A type, an op or "ignore" for each spelling in the column."""
    found = db.column("select type from kept where type is not null group by 1 order by 1 limit 1000")
    meanings = {spelling: options.settings.event_types.meaning(spelling) for spelling in found}
    if options.type and all(map(YES_OR_NO, meanings)):
        yes, no = ("dislike", "view") if AGAINST(column) else ("like", "dislike")
        meanings = {key: known or (yes if YES(key) else no) for key, known in meanings.items()}
    if unknown := [key for key, meaning in meanings.items() if meaning not in (*TYPES, *_ROW_OPS, IGNORE)]:
        raise unknown_types(unknown, column)
    cases = " ".join(f"when {literal(key)} then '{meaning}'" for key, meaning in meanings.items())
    return f"case type {cases} end" if cases else "null::varchar"


def _convert(db: Database, sheet: Sheet, columns: dict[str, int], options: FileOptions) -> None:
    low, high = options.settings.scale or (-limits.RATING, limits.RATING)
    user, item, visitor = (values.id_sql(db, "kept", name, sheet.exact) for name in ("usr", *_IDS[1:]))
    meaning = _meaning_sql(db, sheet.label(columns.get("type", 0)), options)
    typed = {role: columns.get(role) in sheet.numbers for role in _NUMBERS}
    number = "rating" if typed["rating"] else values.number_sql(db, "kept", "rating", options.decimal)
    exact = sheet.exact and "time" in columns and sheet.label(columns["time"]) == "ts"
    db.execute(f"""
        create table judged as
        select n, if(meaning in {_ROW_OPS}, meaning, null) as op, user_id as usr, visitor_id as visitor,
            item_id as item, null::varchar[] as items, case when op is null then number end as rating,
            case when op is null then meaning end as type, seconds as ts, null::varchar as record,
            fault as flaw, returned,
            case when fault is not null then left(coalesce(whole, concat_ws(', ', coalesce(row.usr, '-'),
                coalesce(row.item, '-'), row.rating, row.type, row.ts)), {EXAMPLE_CHARACTERS}) end as example
        from (
            select *, case when flaw is not null then flaw
                when meaning = '{IGNORE}' then 'ignored, ' || type
                {values.id_flaws("coalesce(usr, visitor)", "user", sheet.exact)}
                {values.id_flaws("coalesce(visitor, '-')", "visitor", sheet.exact)}
                {values.id_flaws("item", "item", sheet.exact)}
                when rating is not null and (number is null or isnan(number)) then 'rating not a number'
                when number not between {low} and {high} then 'rating outside {low:g} to {high:g}'
                when ts is not null and (seconds is null or isnan(seconds)) then 'time not understood'
                when seconds > {time.time() + limits.SECONDS_AHEAD} then 'time more than a day ahead'
                when seconds < {limits.EARLIEST_SECONDS} then 'time before 1900' end as fault
            from (
                select *, {user} as user_id, {item} as item_id, {visitor} as visitor_id,
                    {meaning} as meaning, {number} as number,
                    {seconds_sql(db, "kept", "ts", options, typed["time"], exact)} as seconds
                from cells)) as row""")
    db.execute("drop view kept; drop table cells")
    if db.first("select count(*) = count(distinct hash(usr, item, ts)) from judged where rating is not null"):
        return
    # Of two ratings with one time the later row wins. Sent again, the earlier would win for a moment.
    db.execute("""
        update judged set flaw = 'rated again at the same time',
            example = concat_ws(', ', judged.usr, judged.item, judged.rating)
        from (
            select usr, item, ts, max(n) as last from judged where flaw is null and rating is not null
            group by all having min(rating) <> max(rating)) as tie
        where judged.usr = tie.usr and judged.item = tie.item and judged.ts is not distinct from tie.ts
            and n < last and flaw is null and rating is not null""")
