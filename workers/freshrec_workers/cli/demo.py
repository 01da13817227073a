"""`freshrec demo`."""

import math
import sys
from contextlib import suppress
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated

import typer

from freshrec.errors import SettingsError
from freshrec.lists import TopList
from freshrec.settings import Settings
from freshrec_workers.cli.file_options import Items, with_file_options
from freshrec_workers.cli.options import Json
from freshrec_workers.cli.output import print_json, print_table, say, text
from freshrec_workers.cli.progress import progress
from freshrec_workers.files.options import FileOptions

if TYPE_CHECKING:
    from freshrec_workers.files.summary import Summary
    from freshrec_workers.local.demo import Change
    from freshrec_workers.local.stack import LocalStack

File = Annotated[str | None, typer.Argument(help="A file of ratings, as for `load`. Unset, made-up ones.")]


@with_file_options
def demo(
    settings: Settings,
    options: FileOptions,
    file: File = None,
    items: Items = None,
    web: Annotated[bool, typer.Option("--web", help="Open the web page, with made-up traffic.")] = False,
    json: Json = False,
) -> None:
    """Start Kafka, Redis and a worker, stream ratings, watch a list change as its user rates, and stop.

    It uses servers and a folder of its own, and leaves neither behind.

    Examples:
      freshrec demo
      freshrec demo --web
      freshrec demo ratings.csv --items movies.csv
    """
    from freshrec_workers.files.loading import load_file
    from freshrec_workers.local import catalogue
    from freshrec_workers.local.demo import throwaway_stack, wait_for_lists
    from freshrec_workers.local.stack import fetch_programs

    def tell(line: str = "") -> None:
        if not json:
            say(line)

    made_up = file is None
    if made_up and items:
        raise SettingsError("--items describes the items of a file of ratings; name that file too")
    with throwaway_stack(settings.replace(scale=None) if made_up else settings) as stack:

        def start(summaries: "list[Summary]") -> None:
            for line in [] if made_up else [line for summary in summaries for line in summary.lines()]:
                tell(line)
            fetch_programs()
            tell("Starting Kafka, Redis and a worker on loopback.")
            with progress("Starting"):
                stack.start(workers=1, serve=None)

        if file is None:
            file, items = map(str, catalogue.write_catalogue(stack.home))
            options = FileOptions()
            tell("The films and people here are made up: each person has two of six planted tastes.")
        # The servers start once the file has been understood, so a wrong file fails at once.
        loaded = load_file(stack.settings, file, items, options, understood=start)
        tell(f"Sent {loaded.sent:,} events. A first run now compiles kernels, which may take minutes.")
        with progress("Waiting for the worker"):
            wait_for_lists(stack)

        scale = loaded.files[0].scale
        show = _show_page if web else _show_list_change
        show(stack, made_up, scale[1] if scale else None, loaded.sent, json)
    tell()
    tell("Everything is stopped. `freshrec up --detach` starts a stack that keeps its data.")


def _show_list_change(
    stack: "LocalStack", made_up: bool, top_rating: float | None, sent: int, json: bool
) -> None:
    from freshrec_workers.local import catalogue
    from freshrec_workers.local.demo import light_user, like

    user, item = (catalogue.VIEWER, catalogue.NEXT_LIKE) if made_up else (light_user(stack.settings), None)
    change = like(stack.settings, user, item, top_rating)
    if json:
        print_json({"made_up": made_up, "events": sent} | vars(change))
    else:
        _show(change)


def _show_page(stack: "LocalStack", made_up: bool, top_rating: float | None, sent: int, json: bool) -> None:
    from freshrec_workers.local.demo import open_page, wait_for_lists
    from freshrec_workers.local.traffic import send_traffic

    with progress("Waiting for the API"):
        # A new worker, so that the page shows the latency of the traffic, and not that of the load.
        stack.start(workers=1, serve=["--demo"])
        stack.wait_for_api(math.inf)
        wait_for_lists(stack)
    link = open_page(stack, in_browser=sys.stdout.isatty() and not json)
    if json:
        print_json({"made_up": made_up, "events": sent, "page": link})
    else:
        say(f"Web page: {link}")
        say(
            "All traffic from now on is made up, by users named made-up-1 and so on. Ctrl-C stops it.", "bold"
        )
    with suppress(KeyboardInterrupt):
        send_traffic(stack, top_rating)


def _show(change: "Change") -> None:
    from freshrec_workers.local.demo import SHOWN

    def title(item: str | None) -> str:
        return change.titles.get(item, item) if item else ""

    def section(heading: str) -> None:
        say()
        say(heading, "bold")

    recent = change.history[:5]
    section(f"User {change.user}'s latest items, of {len(change.history):,}:")
    print_table(
        ["", ""], [(f"  {title(item)}", "" if stars is None else f"{stars:g}") for item, stars in recent]
    )

    shown = change.before.items[:SHOWN]
    section("Their list:")
    print_table(
        [">", "", "because of"],
        [(n, title(item), title(cause)) for n, (item, cause) in enumerate(_causes(change.before, SHOWN), 1)],
    )

    did = "pick" if change.rating is None else f"give {change.rating:g} to"
    section(f"They {did} {title(change.item)}. {change.milliseconds:.0f} ms later, Redis holds:")
    rows = []
    for n, (item, cause) in enumerate(_causes(change.after, SHOWN), 1):
        style = "" if item in shown else "green"
        rows.append((n, text(title(item), style), title(cause), text("new" if style else "", style)))
    print_table([">", "", "because of", ""], rows)


def _causes(found: TopList, count: int) -> list[tuple[str, str | None]]:
    return list(zip_longest(found.items, found.because))[:count]
