"""What `load` sends, as Kafka records in the order of sending.

An event with no time gets one just before `loaded_at`, a microsecond after that of the row above it.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec

from freshrec.events import Event
from freshrec.producer import encode_mapped
from freshrec_workers.files.database import Database

Record = tuple[bytes, bytes]  # A key and a value.
CHUNK = 8192  # One is delivered before the next is sent, so partitions keep roughly in step.
_MICROSECOND = 1e-6


def rating_records(db: Database, loaded_at: float) -> Iterator[list[Record]]:
    [last] = db.row("select max(n) from judged")
    result = db.execute(f"""
        select encode(usr), encode(json_merge_patch(
            '{{}}', json_object('user', usr, 'item', item, 'rating', rating, 'type', type, 'ts', ts)
        )::varchar)
        from (
            select * replace (coalesce(ts, {loaded_at}::double - ({last} - n) * {_MICROSECOND}) as ts)
            from ratings order by ts, n)""")
    while chunk := result.fetchmany(CHUNK):
        yield chunk


def line_records(
    lines: Iterable[tuple[bytes, Event]], count: int, loaded_at: float
) -> Iterator[list[Record]]:
    return _chunks(
        (_key(event), line)
        if event.ts is not None
        else _record(event, loaded_at - (count - n) * _MICROSECOND)
        for n, (line, event) in enumerate(lines, 1)
    )


def item_records(events: Iterable[Event], loaded_at: float) -> Iterator[list[Record]]:
    return _chunks(_record(event, loaded_at) for event in events)


def mapped(chunks: Iterable[list[Record]], fields: dict[str, str]) -> Iterator[list[Record]]:
    """The same records for workers that read a topic with its own names for fields."""
    for chunk in chunks:
        yield [(key, encode_mapped(msgspec.json.decode(value), fields)) for key, value in chunk]


def _record(event: Event, ts: float) -> Record:
    return _key(event), msgspec.json.encode(msgspec.structs.replace(event, ts=ts))


def _key(event: Event) -> bytes:
    return str(event.erasure.hash if event.erasure else event.user or event.item).encode()


def _chunks(records: Iterator[Record]) -> Iterator[list[Record]]:
    return iter(lambda: list(islice(records, CHUNK)), [])
