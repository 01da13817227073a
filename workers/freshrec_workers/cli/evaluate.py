"""`freshrec evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from freshrec.errors import FreshrecError
from freshrec.settings import EngineSettings, Settings
from freshrec_workers.cli.file_options import File, Items, say_understood, with_file_options
from freshrec_workers.cli.options import Json
from freshrec_workers.cli.output import print_json, print_table, say
from freshrec_workers.cli.progress import progress
from freshrec_workers.files.options import FileOptions

Seed = Annotated[
    int, typer.Option(min=0, metavar="N", help="Shuffles ties in time, and draws the events to score.")
]
Protocol = Annotated[
    Literal["next", "steps", "repeats"],
    typer.Option(
        help="What a list must foresee: the user's next new item, their new items within 100 events, "
        "or their next item, seen before or not."
    ),
]


@with_file_options
def evaluate(
    settings: Settings,
    options: FileOptions,
    file: File,
    items: Items = None,
    protocol: Protocol = "next",
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also score this ranker's lists; may be repeated."),
    ] = None,
    all_ratings: Annotated[
        bool, typer.Option("--all-ratings", help="Predict every rating, not an even sample of 20,000.")
    ] = False,
    folds: Annotated[
        int | None, typer.Option(min=2, max=20, metavar="N", help="Also cross-validate ratings on N folds.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write an HTML page with plots.")
    ] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Measure lists and predicted ratings on your own data, with no services.

    Examples:
      freshrec evaluate ratings.csv --items movies.csv --report report.html
      freshrec evaluate orders.csv --protocol repeats
      freshrec evaluate ratings.csv --folds 5 --set similarity=cosine
    """
    from freshrec_workers.evaluation import evaluate as evaluation
    from freshrec_workers.evaluation import tables
    from freshrec_workers.evaluation.history import read_history
    from freshrec_workers.evaluation.report import report as page

    if report and (report.suffix.lower() not in (".html", ".htm") or not report.parent.is_dir()):
        raise typer.BadParameter("name a .html file in a folder that exists", param_hint="--report")
    with progress("Reading") as advance:
        history = read_history(file, options, items, seed)
        if not json:
            say_understood(history.summaries)
        found = evaluation.evaluate(
            history, engine_settings(settings), model or (), folds, seed, advance, protocol, all_ratings
        )
    if json:
        print_json(found)
    else:
        for make in (tables.list_table, tables.item_table, tables.rating_table, tables.fold_table):
            if (table := make(found)).rows:
                say()
                say(table.title, "bold")
                say(table.note)
                print_table([table.columns[0], *(f">{name}" for name in table.columns[1:])], table.rows)
        say()
        say(found.verdict, "bold")
    if report:
        try:
            report.write_text(page(found), "utf-8", errors="replace")
        except OSError as error:
            raise FreshrecError(f"Cannot write {report}: {error.strerror}. Name another file.") from None


def engine_settings(settings: Settings) -> EngineSettings:
    return EngineSettings(**settings.model_dump(include=set(EngineSettings.model_fields)))
