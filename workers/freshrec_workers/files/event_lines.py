"""Reads JSON Lines of events of any kind, such as `export` writes."""

from collections.abc import Iterator

import msgspec

from freshrec import limits
from freshrec.errors import InvalidEventError
from freshrec.events import Event, check, plain_reason
from freshrec_workers.files.forms import JSON_LINES
from freshrec_workers.files.options import FileError, FileOptions
from freshrec_workers.files.sheet import Sheet
from freshrec_workers.files.source import Source
from freshrec_workers.files.summary import Summary


class _Line(Event, forbid_unknown_fields=False, gc=False):
    """Workers ignore the fields that they do not know."""


_decode = msgspec.json.Decoder(_Line).decode


def holds_events(sheet: Sheet) -> bool:
    return sheet.form == JSON_LINES and "op" in (sheet.names or [])


def check_events(source: Source, sheet: Sheet, options: FileOptions) -> Summary:
    """Go through the file once, to say what it holds before any of it is sent."""
    if options != FileOptions(encoding=options.encoding, scale=options.scale, types=options.types):
        raise FileError(
            f"{source.name} holds events, which are sent as they are: drop the flags for columns."
        )
    summary = Summary(source.name, "JSON Lines of events")
    summary.ignored = [
        name for name in sheet.names or [] if name.split(".")[0] not in Event.__struct_fields__
    ]
    users, items = set(), set()
    for _, event in valid_events(source, options.scale, summary):
        summary.events += 1
        summary.ratings += event.rating is not None
        summary.untimed += event.ts is None
        users.add(event.user)
        items.add(event.item)
    summary.users, summary.items = len(users - {None}), len(items - {None})
    summary.check()
    return summary


def valid_events(
    source: Source, scale: tuple[float, float] | None, summary: Summary | None = None
) -> Iterator[tuple[bytes, Event]]:
    """Each valid line with its event. The others are counted in `summary`."""
    now = source.path.stat().st_mtime  # The same on every pass, so that each finds the same events.
    with source.path.open("rb") as lines:
        for line in filter(None, map(bytes.strip, lines)):
            try:
                yield line, _to_event(line, scale, now)
            except InvalidEventError as error:
                if summary:
                    summary.leave_out(str(error), line.decode())


def _to_event(line: bytes, scale: tuple[float, float] | None, now: float) -> Event:
    if len(line) > limits.RECORD_BYTES:
        raise InvalidEventError(f"longer than {limits.RECORD_BYTES:,} bytes")
    try:
        return check(_decode(line), scale, now)
    except msgspec.ValidationError as error:
        raise InvalidEventError(plain_reason(error)) from None
    except (msgspec.DecodeError, RecursionError):
        raise InvalidEventError("not a JSON object") from None
