"""Applies a data frame or a file to an engine with no services, read as `load` reads it."""

import os
import re
import time
import warnings
from typing import Any

import msgspec
import numpy as np

from freshrec.errors import InvalidEventError
from freshrec.events import Event
from freshrec.settings import EngineSettings, Settings
from freshrec_workers.data.arrays import FACT, LIKE, MICROSECONDS, NEVER, RATE, TYPE_KINDS, Array
from freshrec_workers.engine.local import LocalIntake
from freshrec_workers.files.database import Database, scratch_database
from freshrec_workers.files.options import FileError, FileOptions
from freshrec_workers.files.reader import read_files
from freshrec_workers.files.records import EVENT_JSON, ordered
from freshrec_workers.files.summary import Summary

TYPE_KIND = f"case type {' '.join(f'when {t!r} then {k}' for t, k in TYPE_KINDS.items())} else {LIKE} end"

_FLAG = re.compile(r"--([a-z-]+)(?: (?!or |and )(?:'([^']*)'|([^\s,;]*[^\s,;.])))?")


def apply_table(
    local: LocalIntake, settings: EngineSettings, events: Any, items: Any = None, **flags: Any
) -> list[Summary]:
    """`events` and `items` are frames, paths or None. `flags` are those of `load`, as keywords."""
    if getattr(events, "shape", (1,))[0] == 0:  # An empty batch is no error, as among dicts.
        events = None
    where = flags.pop("where", ())
    options = FileOptions(
        **{name: value if isinstance(value, bool | None) else str(value) for name, value in flags.items()},  # type: ignore[arg-type]
        where=(where,) if isinstance(where, str) else tuple(where),
        settings=Settings(**settings.model_dump()),
    )
    with scratch_database() as db:
        try:
            reading = read_files(db, events, items, options)
        except FileError as error:
            raise FileError(_FLAG.sub(_as_keyword, str(error))) from None
        for summary, given in zip(
            reading.summaries, [x for x in (events, items) if x is not None], strict=True
        ):
            _report(summary, strict=not isinstance(given, str | os.PathLike))
        if reading.catalogue:
            local.apply(reading.catalogue)
        if events is None:
            return reading.summaries
        # The engine takes these one by one in any case.
        special = f"coalesce(op, visitor) is not null or items is not null or ts > {time.time()}"
        if db.first(f"select 1 from events where {special}"):
            lines = db.execute(f"select coalesce(record, {EVENT_JSON}) from {ordered(db)} order by place, n")
            decode = msgspec.json.Decoder(Event).decode
            local.apply([decode(line) for (line,) in lines.fetchall()])
        else:
            local.apply_facts(*_facts(db))
    return reading.summaries


def number_ids(db: Database, table: str, column: str) -> list[str]:
    """Make the table `<column>_numbers`, which has a `number` for each id. Return the ids in that order."""
    db.execute(f"""
        create table {column}_numbers as
        select {column}, (row_number() over (order by {column}) - 1)::int as number
        from (select distinct {column} from {table})""")
    return db.execute(f"select {column} from {column}_numbers order by number").fetchnumpy()[column].tolist()


def _facts(db: Database) -> tuple[list[str], list[str], Array]:
    users, items = number_ids(db, "events", "usr"), number_ids(db, "events", "item")
    columns = db.execute(f"""
        select usr_numbers.number as user, item_numbers.number as item, coalesce(rating, 'nan') as rating,
            if(rating is null, {TYPE_KIND}, {RATE}) as kind,
            coalesce((ts * {MICROSECONDS})::bigint, {NEVER}) as ts
        from {ordered(db)} as own join usr_numbers using (usr) join item_numbers using (item)
        order by coalesce(place, n)""").fetchnumpy()
    facts = np.zeros(len(columns["ts"]), FACT)
    for name, values in columns.items():
        facts[name] = values
    return users, items, facts


def _report(summary: Summary, strict: bool) -> None:
    """In a frame an invalid row stops everything, as it does among dicts. One with a missing id does not."""
    for left in summary.left_out:
        found = f"{left.count:,} rows ({left.reason}, as in {left.examples[0]!r})"
        if left.reason.startswith(("not ", "ignored", "rated again", "no count")):  # As was asked for.
            continue
        if strict and not left.reason.startswith("no "):
            raise InvalidEventError(f"{found} are invalid, so none was applied")
        warnings.warn(f"Left out {found}", stacklevel=4)


def _as_keyword(flag: re.Match[str]) -> str:
    """A flag in a message, as it is written in Python."""
    name, value = flag[1].replace("-", "_"), flag[2] or flag[3]
    if name == "set":
        spelling, _, meaning = value.removeprefix("types.").rpartition("=")
        return f"Recommender(types={ {spelling: meaning} })"
    return f"{name}={value!r}" if value else f"{name}="
