"""The flags that say how to read a file, which `load`, `evaluate` and `tune` share."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from freshrec_workers.cli.output import say
from freshrec_workers.files.options import FileOptions

if TYPE_CHECKING:
    from freshrec_workers.files.summary import Summary

PANEL = "Reading the file"

File = Annotated[
    str, typer.Argument(help="CSV, TSV, ::, JSON Lines or Parquet, perhaps gzipped; - is standard input.")
]
Items = Annotated[
    str | None, typer.Option(metavar="FILE", help="A file of items, titles and tags.", rich_help_panel=PANEL)
]

_FLAGS: dict[str, tuple[Any, str | None, str]] = {
    "user": (str, "COLUMN", "The users' column: a name, or a position from 1."),
    "item": (str, "COLUMN", "The items' column."),
    "rating": (str, "COLUMN", "The ratings' column; none makes every row an interaction."),
    "time": (str, "COLUMN", "The times' column, or none."),
    "type": (str, "COLUMN", "The column of types, such as view or purchase, or none."),
    "where": (list[str], "TEST", "Keep the rows that pass a test such as 'Quantity>0'; may be repeated."),
    "header": (bool, None, "Whether the first row names the columns."),
    "time_format": (str, "FORMAT", "day-first, month-first, unix, excel, or a pattern such as %d.%m.%Y."),
    "decimal": (Literal["point", "comma"], None, "The decimal mark in ratings."),
    "encoding": (str, "NAME", "The text's encoding, if it is not UTF-8: cp1252, utf-16."),
}


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's `options` parameter into flags."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: value for name in _FLAGS if (value := arguments.pop(name)) is not None}
        given["where"] = tuple(given.get("where", ()))
        settings = arguments["settings"]
        command(options=FileOptions(**given, scale=settings.scale, types=settings.event_types), **arguments)

    parameters = [p for name, p in inspect.signature(command).parameters.items() if name != "options"]
    for name, (kind, metavar, help) in _FLAGS.items():
        option = typer.Option(metavar=metavar, help=help, rich_help_panel=PANEL, show_default=False)
        annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        )
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run


def say_understood(summaries: "list[Summary]") -> None:
    for summary in summaries:
        for line in summary.lines():
            say(line)
