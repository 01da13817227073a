"""The screen of `top`. It is laid out for 80 by 24, the most urgent at the top."""

from collections import deque
from collections.abc import Callable, Sequence
from math import ceil

from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from freshrec_workers.cli import status_view
from freshrec_workers.cli.output import table, text
from freshrec_workers.monitoring.status import Status
from freshrec_workers.words import duration, number

_BARS, _ASCII_BARS = "▁▂▃▄▅▆▇█", "_.-:=+*#"
_KEPT = 500
_NAME, _VALUE, _PEAK = 13, 10, 14
_OWNER = 14
_SHARDS = 48

# Each history's name, its colour, how it is read from a status, and how it is written.
_HISTORIES: list[tuple[str, str, Callable[[Status], float | None], Callable[[float | None], str]]] = [
    ("Events/s", "green", lambda status: status.events_per_second, number),
    ("Refreshes/s", "cyan", lambda status: status.refreshes_per_second, number),
    ("Rejects/s", "red", lambda status: status.rejects_per_second, number),
    ("Lag", "yellow", lambda status: status.lag, number),
    ("Lag in time", "magenta", lambda status: status.lag_seconds, duration),
]


def sparkline(values: Sequence[float | None], bars: str = _BARS) -> str:
    """From zero to the peak. Only zero gets the lowest bar, and what is unknown a gap."""
    peak = max(filter(None, values), default=1)
    return "".join(" " if value is None else bars[ceil(value / peak * (len(bars) - 1))] for value in values)


class TopView:
    def __init__(self) -> None:
        self._status: Status | None = None
        self._points: deque[list[float | None]] = deque(maxlen=_KEPT)

    def add(self, status: Status) -> None:
        self._points.append([read(status) for _, _, read, _ in _HISTORIES])
        self._status = status

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if not (status := self._status):
            yield text("Asking Kafka and Redis", "dim")
            return
        head = Table.grid(expand=True)
        head.add_column(no_wrap=True, overflow="crop", ratio=1)
        head.add_row(
            status_view.headline(status),
            text(f" Redis {status_view.memory(status.redis_memory)}   q quits", "dim"),
        )
        yield head
        if status.problems:
            yield status_view.problems(status, warnings=False)
        else:
            codes = ", ".join(warning.code for warning in status.warnings)
            yield _line("Warnings", (f" {codes}; see `freshrec status`", "yellow")) if codes else ""
        yield from self._histories(options.max_width, _ASCII_BARS if options.ascii_only else _BARS)
        yield _line("Event to list", f" {status_view.latency(status)}")
        yield _line("Stored", f" {status_view.stored(status)}")
        yield _line("Quality", f" {status_view.quality(status)}")
        types = [status_view.by_kind(status.types)] if status.types else []
        types += [f"take-up {status_view.take_up(status.take_up)}"] if status.take_up else []
        yield _line("By type", f" {'; '.join(types)}") if types else ""
        beside = Table.grid(padding=(0, 3), expand=True)
        beside.add_column(min_width=_SHARDS)
        beside.add_column(ratio=1)
        shards, trending = _shards(status), _trending(status)
        for column in (*shards.columns, *trending.columns):
            column.no_wrap, column.overflow = True, "crop" if options.ascii_only else "ellipsis"
        beside.add_row(shards, trending if options.max_width > _SHARDS + 16 else "")
        yield beside
        yield from status_view.tables(status)

    def _histories(self, width: int, bars: str) -> RenderResult:
        room = max(width - _NAME - _VALUE - _PEAK - 3, 1)
        columns = zip(*list(self._points)[-room:], strict=True)
        for (name, style, _, write), values in zip(_HISTORIES, columns, strict=True):
            peak = max((value for value in values if value is not None), default=None)
            yield _line(
                name,
                f" {write(values[-1]):<{_VALUE}} ",
                (sparkline(values, bars).rjust(room), style),
                (f" max {write(peak)}", "dim"),
            )


def _line(name: str, *parts: str | tuple[str, str]) -> Text:
    return Text.assemble((name.ljust(_NAME), "bold"), *parts, no_wrap=True, overflow="crop")


def _shards(status: Status) -> Table:
    rows = [
        (
            shard.shard,
            shard.owner[-_OWNER:] if shard.owner else text("none", "red"),
            number(shard.lag),
            duration(shard.lag_seconds) if shard.lag else "",
            number(shard.users),
        )
        for shard in status.shards
    ]
    return table([">shard", "worker", ">lag", ">oldest", ">users"], rows)


def _trending(status: Status) -> Table:
    titles = [f"{place:>2} {title}" for place, title in enumerate(status.trending or [], 1)]
    return table(["trending"], [[title] for title in titles])
