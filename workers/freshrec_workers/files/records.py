"""What `load` sends, as Kafka records in the order of sending."""

from collections.abc import Iterable, Iterator

import msgspec

from freshrec.events import Event
from freshrec.producer import encode_mapped
from freshrec_workers.files.database import Database

Record = tuple[bytes, bytes]  # A key and a value.
CHUNK = 8192  # One is delivered before the next is sent, so partitions keep roughly in step.
_COLUMNS = {"user": "usr"} | {name: name for name in ("op", "visitor", "item", "rating", "type", "ts")}
_PAIRS = ", ".join(f"""'"{name}":' || to_json({column})""" for name, column in _COLUMNS.items())
EVENT_JSON = f"'{{' || concat_ws(',', {_PAIRS}) || '}}'"  # Without the fields that are null.
_GOLDEN_RATIO = 0.6180339887498949  # Its multiples' fractions spread evenly, and are the same on every run.


def ordered(db: Database) -> str:
    """A relation of the events in which `place` numbers those with no time, from 1.

    The order of such rows says nothing about trends, so each user's rows are spread out, in their
    own order. That goes too if the file is merely sorted by item. Ops and visitors keep the file's order.
    """
    if not db.first("select 1 from events where ts is null"):
        return "(select *, null::bigint as place from events)"
    key = "n"
    if not db.first("select 1 from events where coalesce(op, visitor) is not null"):
        owner = "usr, item" if _sorted_by_item(db) else "usr"
        rank = f"row_number() over (partition by {owner} order by n)"
        key = f"({rank} - n * {_GOLDEN_RATIO}::double % 1) / count(*) over (partition by {owner})"
    return f"""(
        select *, null::bigint as place from events where ts is not null union all
        select * exclude (key), row_number() over (order by key, n)
        from (select *, {key} as key from events where ts is null))"""


def _sorted_by_item(db: Database) -> bool:
    """Whether items recur, and all users meet them in one order: that of their ids or their first rows."""
    keys = ("item", "try_cast(item as double)", "first")
    steps = ", ".join(f"{key} >= lag({key}) over (partition by usr order by n)" for key in keys)
    rows = "select *, min(n) over (partition by item) as first from events where ts is null"
    return bool(
        db.first(f"""
        select count(a) >= 100 and count(*) > 2 * count(distinct item)
            and greatest(count_if(a), count_if(b), count_if(c)) > 0.99 * count(a)
        from (select item, {steps} from ({rows})) as steps(item, a, b, c)""")
    )


def event_records(db: Database, loaded_at: float) -> Iterator[list[Record]]:
    """Oldest first, or in the file's order if it has ops. Those with no time end at `loaded_at`."""
    untimed, ops = db.row("select count(*) - count(ts), count(op) from events")
    result = db.execute(f"""
        select encode(coalesce(usr, visitor, item, record ->> '$.erasure.hash')), encode(case
            when record is null then {EVENT_JSON}
            when place is not null then left(record, -1) || ',"ts":' || ts || '}}' else record end)
        from (from (
            select * replace (coalesce(ts, {loaded_at}::double - ({untimed} - place) * 1e-6) as ts)
            from {ordered(db)}) order by {"n" if ops else "ts, n"})""")
    while chunk := result.fetchmany(CHUNK):
        yield chunk


def item_records(events: list[Event], loaded_at: float) -> Iterator[list[Record]]:
    for start in range(0, len(events), CHUNK):
        dated = (msgspec.structs.replace(event, ts=loaded_at) for event in events[start : start + CHUNK])
        yield [(event.key.encode(), msgspec.json.encode(event)) for event in dated]


def mapped(chunks: Iterable[list[Record]], fields: dict[str, str]) -> Iterator[list[Record]]:
    """The same records for workers that read a topic with its own names for fields."""
    for chunk in chunks:
        yield (
            [(key, encode_mapped(msgspec.json.decode(value), fields)) for key, value in chunk]
            if fields
            else chunk
        )
