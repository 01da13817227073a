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

PANEL, ITEMS_PANEL = "Reading the file", "Reading the catalogue"

FILE_HELP = (
    "CSV, TSV, ::, JSON Lines, Parquet or a workbook, or a folder or glob of them; - is standard input."
)
File = Annotated[str, typer.Argument(help=FILE_HELP)]
Items = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="A catalogue: items with titles, tags and attributes.",
        rich_help_panel=ITEMS_PANEL,
    ),
]

_FLAGS: dict[str, tuple[Any, str | None, str]] = {
    "user": (str, "COLUMN", "The users' column: a name, or a position from 1."),
    "item": (str, "COLUMN", "The items' column."),
    "rating": (str, "COLUMN", "The ratings' column; none makes every row an interaction."),
    "time": (str, "COLUMN", "The times' column, or none."),
    "type": (str, "COLUMN", "The column of types, such as view or purchase, or none."),
    "visitor": (str, "COLUMN", "The column of people who are not logged in, or none."),
    "count": (str, "COLUMN", "A column of plays, hours or the like: each row above 0 is an interaction."),
    "not_rated": (str, "VALUE", "The rating that means an interaction with no rating, such as 0; or none."),
    "where": (list[str], "TEST", "Keep rows that pass 'Quantity>0' or 'Country in FR,BE'; may be repeated."),
    "source": (str, "NAME", "Read the lines as records of this source in the settings."),
    "header": (bool, None, "Whether the first row names the columns."),
    "time_format": (str, "FORMAT", "day-first, month-first, unix, excel, or a pattern such as %d.%m.%Y."),
    "time_zone": (str, "NAME", "Where times with no offset were taken, such as Europe/London; else UTC."),
    "decimal": (Literal["point", "comma"], None, "The decimal mark in ratings and attributes."),
    "encoding": (str, "NAME", "The text's encoding, if it is not UTF-8: cp1252, utf-16."),
    "sheet": (str, "NAME", "Read only this sheet of a workbook."),
    "items_id": (str, "COLUMN", "The column of ids."),
    "items_title": (str, "COLUMN", "The column of titles, or none."),
    "items_tags": (str, "COLUMN", "The column of tags, or none."),
    "items_hidden": (str, "COLUMN", "The column that is true for hidden items, or none."),
    "items_attributes": (str, "COLUMNS", "The columns to keep as attributes, as in price,brand; or none."),
    "items_header": (bool, None, "Whether the first row names the columns."),
    "items_encoding": (str, "NAME", "The text's encoding, if it is not that of the events."),
    "items_sheet": (str, "NAME", "Read only this sheet of a workbook."),
}


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's `options` parameter into flags."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: value for name in _FLAGS if (value := arguments.pop(name)) is not None}
        given["where"] = tuple(given.get("where", ()))
        command(options=FileOptions(**given, settings=arguments["settings"]), **arguments)

    parameters = [p for name, p in inspect.signature(command).parameters.items() if name != "options"]
    for name, (kind, metavar, help) in _FLAGS.items():
        panel = ITEMS_PANEL if name.startswith("items_") else PANEL
        option = typer.Option(metavar=metavar, help=help, rich_help_panel=panel, show_default=False)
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
