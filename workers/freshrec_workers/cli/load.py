"""`freshrec load`."""

from typing import Annotated

import msgspec
import typer

from freshrec.errors import SettingsError
from freshrec.settings import Settings
from freshrec_workers.cli.file_options import FILE_HELP, Items, say_understood, with_file_options
from freshrec_workers.cli.options import Json
from freshrec_workers.cli.output import print_json, say
from freshrec_workers.cli.progress import progress
from freshrec_workers.files.options import FileOptions

_SHOWN_CHARACTERS = 500


@with_file_options
def load(
    settings: Settings,
    options: FileOptions,
    file: Annotated[str | None, typer.Argument(help=FILE_HELP)] = None,
    items: Items = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return once the users' lists are published.")] = False,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Say what the files hold and show the first events; send nothing."),
    ] = False,
    json: Json = False,
) -> None:
    """Send a file of events, a catalogue, or both. Loading them again changes nothing.

    Examples:
      freshrec load ratings.csv --items movies.csv --wait
      freshrec load orders.csv.gz --where 'Quantity>0' --dry-run
      freshrec load --items products.csv
    """
    if file is None and items is None:
        raise SettingsError("Name a file of events, or a catalogue with --items FILE.")
    from freshrec_workers.files.loading import load_file

    with progress("Reading") as advance:
        loaded = load_file(
            settings,
            file,
            items,
            options,
            dry_run,
            understood=lambda summaries: None if json else say_understood(summaries),
            advance=lambda share: advance(share, "Sending"),
        )
    if not json:
        for at, event in enumerate(loaded.first):
            if not at:
                say("The first events, as they would be sent:")
            say(f"  {msgspec.json.encode(event).decode()[:_SHOWN_CHARACTERS]}")
        say("Nothing was sent." if dry_run else f"Sent {loaded.sent:,} events.")
    if wait and not dry_run:
        from freshrec_workers.store import waiting

        with progress("Waiting for the workers"):
            waiting.wait(settings)
    if json:
        print_json(loaded)
