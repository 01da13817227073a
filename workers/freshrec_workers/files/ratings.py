"""Reads a sheet of ratings or interactions into the table `ratings`."""

import time

from freshrec import limits
from freshrec.event_types import TYPES
from freshrec_workers.files import values
from freshrec_workers.files.columns import QUANTITY, assign, plain, require
from freshrec_workers.files.database import Database, literal
from freshrec_workers.files.guesses import check_guesses
from freshrec_workers.files.options import FileError, FileOptions
from freshrec_workers.files.sheet import Sheet
from freshrec_workers.files.summary import EXAMPLE_CHARACTERS, EXAMPLES, LeftOut, Summary
from freshrec_workers.files.times import seconds_sql
from freshrec_workers.words import counted


def read_ratings(db: Database, name: str, sheet: Sheet, options: FileOptions) -> Summary:
    """Make `ratings(n, usr, item, rating, ts)`, in which a rating or a time may be null."""
    given = {"user": options.user, "item": options.item, "rating": options.rating, "time": options.time}
    columns = assign(
        given | {"type": options.type or (None if sheet.names else "none")}, sheet.names, sheet.width
    )
    for role in ("user", "item"):
        require(role, columns, sheet.names, sheet.width)
    check_guesses(db, sheet, columns, options)
    _take_cells(db, sheet, columns, options)
    _convert(
        db,
        sheet,
        options,
        exact_time=sheet.exact and "time" in columns and sheet.label(columns["time"]) == "ts",
    )
    summary = Summary.of(name, sheet, columns)
    _measure(db, summary)
    summary.check()
    return summary


def _take_cells(db: Database, sheet: Sheet, columns: dict[str, int], options: FileOptions) -> None:
    names = sheet.names or []
    flaws = ["when flaw is not null then flaw"]
    if sheet.exact and "op" in names:
        flaws.append(f"when {sheet.cells[names.index('op')]} is not null then 'an op, not a rating'")
    flaws += [values.condition_flaws(sheet, condition, options.decimal) for condition in options.where]
    quantity = next((at for at, name in enumerate(names) if plain(name) in QUANTITY), None)
    quantity = None if quantity in columns.values() else quantity
    user, item = (values.id_cell(sheet, columns[role]) for role in ("user", "item"))
    rating, ts = (values.cell(sheet, columns.get(role)) for role in ("rating", "time"))
    for role, id_ in (("user", user), ("item", item)) if sheet.ids else ():
        text = sheet.cells[columns[role]]
        flaws.append(f"when {id_} is null and {text} is not null then '{role} neither text nor an integer'")
    db.execute(f"""
        create table cells as
        select n, {user} as usr, {item} as item, {rating} as rating, {ts} as ts,
            {values.cell(sheet, columns.get("type"))} as type,
            case {" ".join(flaws)} end as flaw, case when flaw is not null then {sheet.whole} end as whole,
            {values.as_number(values.cell(sheet, quantity))} < 0 as returned
        from {sheet.rows}""")
    db.execute("create view kept as from cells where flaw is null")


def _convert(db: Database, sheet: Sheet, options: FileOptions, exact_time: bool) -> None:
    low, high = options.scale or (-limits.RATING, limits.RATING)
    db.execute(f"""
        create table judged as
        select n, user_id as usr, item_id as item, number as rating, seconds as ts, fault as flaw, returned,
            {_type_sql(db, options)} as type,
            case when fault is not null then left(coalesce(whole, concat_ws(', ', coalesce(usr, '-'),
                coalesce(item, '-'), rating, ts)), {EXAMPLE_CHARACTERS}) end as example
        from (
            select *, case when flaw is not null then flaw
                {values.id_flaws("usr", "user", sheet.exact)} {values.id_flaws("item", "item", sheet.exact)}
                when rating is not null and (number is null or isnan(number)) then 'rating not a number'
                when number not between {low} and {high} then 'rating outside {low:g} to {high:g}'
                when ts is not null and (seconds is null or isnan(seconds)) then 'time not understood'
                when seconds > {time.time() + limits.SECONDS_AHEAD} then 'time more than a day ahead'
                when seconds < {limits.EARLIEST_SECONDS} then 'time before 1900' end as fault
            from (
                select *, {values.id_sql(db, "kept", "usr", sheet.exact)} as user_id,
                    {values.id_sql(db, "kept", "item", sheet.exact)} as item_id,
                    {values.number_sql(db, "kept", "rating", options.decimal)} as number,
                    {seconds_sql(db, "kept", "ts", options.time_format, exact_time)} as seconds
                from cells))""")
    db.execute("drop view kept; drop table cells")
    # Of two ratings with one time the later row wins. Sent again, the earlier would win for a moment.
    db.execute("""
        update judged set flaw = 'rated again at the same time',
            example = concat_ws(', ', judged.usr, judged.item, judged.rating)
        from (
            select usr, item, ts, max(n) as last from judged where flaw is null and rating is not null
            group by all having min(rating) <> max(rating)) as tie
        where judged.usr = tie.usr and judged.item = tie.item and judged.ts is not distinct from tie.ts
            and n < last and flaw is null and rating is not null""")
    db.execute("create view ratings as select n, usr, item, rating, type, ts from judged where flaw is null")


def _type_sql(db: Database, options: FileOptions) -> str:
    cases = ["when type is null then null::varchar"]
    for (spelling,) in db.execute("select distinct type from kept where type is not null").fetchall():
        if (meaning := options.types.meaning(spelling)) not in TYPES:
            raise FileError(f"The type {spelling!r} is unknown: map it with `types`, or say --type none.")
        cases.append(f"when type = {literal(spelling)} then '{meaning}'")
    return f"case {' '.join(cases)} end"


def _measure(db: Database, summary: Summary) -> None:
    summary.events, summary.ratings, timed, low, high, first, last, returned = db.row("""
        select count(*), count(rating), count(ts), min(rating), max(rating), min(ts), max(ts),
            count_if(returned)
        from judged where flaw is null""")
    summary.users, summary.items = db.row("select count(distinct usr), count(distinct item) from ratings")
    left_out = db.execute(f"""
        select flaw, count(*), min_by(left(example, {EXAMPLE_CHARACTERS}), n, {EXAMPLES})
        from judged where flaw is not null group by flaw order by 2 desc, 1""")
    summary.left_out = [LeftOut(*row) for row in left_out.fetchall()]
    summary.scale = (low, high) if summary.ratings else None
    summary.span = (first, last) if timed else None
    summary.untimed = summary.events - timed
    if unrated := summary.events - summary.ratings:
        summary.notes.append(f"{counted(unrated, 'interaction')} with no rating")
    if returned:
        name = next(name for name in summary.ignored if plain(name) in QUANTITY)
        summary.notes.append(
            f"{returned:,} have a negative {name}: if they are returns, add --where '{name}>0'"
        )
