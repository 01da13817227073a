"""`preview`: what a topic's newest records would become."""

import time
from typing import Annotated, Any

import msgspec
import typer

from freshrec.errors import InvalidEventError
from freshrec.event_types import IGNORE
from freshrec.events import date_by_arrival
from freshrec.settings import Settings
from freshrec_workers.cli.options import Json
from freshrec_workers.cli.output import print_json, say

_SHOWN_CHARACTERS = 300


def preview(
    settings: Settings,
    source: Annotated[
        str | None, typer.Argument(metavar="[SOURCE]", help="A source of the settings; by default, `topic`.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000, metavar="N", help="Records to try.")] = 10,
    json: Json = False,
) -> None:
    """Try the settings on a topic's newest records, and show what each would become. Nothing is stored.

    Examples:
      freshrec preview tracking
      freshrec preview --set fields.user=customer_id --count 50
    """
    from freshrec_workers.sources.decoding import record_decoder
    from freshrec_workers.store.source_reader import newest_records

    decode, name, results = record_decoder(settings, source), source or settings.topic, []
    for record in newest_records(settings, name, count):
        result: dict[str, Any] = {"partition": record.partition, "offset": record.offset}
        result |= {
            "record": record.value and record.value.decode(errors="replace"),
            "events": [],
            "ignored": [],
        }
        try:
            for event in decode(record.value):
                date_by_arrival(event, record.timestamp / 1000 if record.timestamp > 0 else time.time())
                if event.op == IGNORE:
                    result["ignored"].append(event.type)
                else:
                    result["events"].append(event)
        except InvalidEventError as error:
            result["rejected"] = str(error)
        results.append(result)
    if json:
        return print_json(results)
    for result in results:
        say(f"Partition {result['partition']}, offset {result['offset']}: {_cut(result['record'])}", "dim")
        for event in result["events"]:
            say(f"  becomes {_cut(msgspec.json.encode(event).decode())}")
        for kind in result["ignored"]:
            say(f"  is ignored: {kind}")
        if "rejected" in result:
            say(f"  is rejected: {result['rejected']}", "red")
    counts = [sum(bool(result.get(what)) for result in results) for what in ("events", "rejected")]
    summary = (
        f"{counts[0]:,} give events, {len(results) - sum(counts):,} are ignored, {counts[1]:,} are rejected."
    )
    return say(f"Of {len(results):,} records, {summary}" if results else f"The topic {name} has no records.")


def _cut(text: str | None) -> str:
    text = "null" if text is None else text
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"
