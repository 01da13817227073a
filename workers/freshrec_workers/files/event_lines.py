"""Reads JSON Lines of records, such as `export` writes or a topic holds, just as a worker reads them."""

import msgspec

from freshrec.errors import InvalidEventError
from freshrec.event_types import IGNORE, TYPES
from freshrec.events import Event
from freshrec_workers.files.database import Database, literal
from freshrec_workers.files.options import FileOptions
from freshrec_workers.files.ratings import unknown_types
from freshrec_workers.files.source import Source
from freshrec_workers.files.summary import Summary
from freshrec_workers.sources.decoding import record_decoder

_FIELDS = """{"op": "text", "user": "text", "visitor": "text", "item": "text", "items": "text[]",
    "rating": "double", "type": "text", "ts": "double"}"""


def read_events(db: Database, source: Source, options: FileOptions) -> tuple[Summary, list[Event]]:
    """Make the table `judged`, in which `record` is the checked event. Also return the item events."""
    decode, encode = record_decoder(options.settings, options.source), msgspec.json.Encoder().encode
    form = f"records of the source {options.source}" if options.source else "JSON Lines of events"
    summary, descriptions, checked = Summary(source.name, form), [], db.folder / "checked.jsonl"
    with checked.open("wb") as written:
        for part in source.parts:
            with part.path.open("rb") as lines:
                for line in filter(None, map(bytes.strip, lines)):
                    try:
                        events = decode(None if line == b"null" else line)
                    except InvalidEventError as error:
                        summary.leave_out(str(error), line.decode(errors="replace"))
                        continue
                    for event in events:
                        if event.op == IGNORE:
                            summary.leave_out(f"ignored, {event.type or IGNORE}", line.decode())
                        else:
                            written.write(encode(event) + b"\n")
                            descriptions += [event] if event.op == "item" else []
    db.execute(f"""
        create table judged as select * rename ("user" as usr) from (
            select row_number() over () as n, unnest(from_json(json, '{_FIELDS}')), json::varchar as record,
                null::varchar as flaw
            from read_ndjson_objects({literal(str(checked))}))""")
    if spellings := db.column(f"select distinct type from judged where op is null and type not in {TYPES}"):
        raise unknown_types(sorted(spellings), source.name)
    return summary, descriptions
