"""`freshrec tune`."""

from dataclasses import asdict
from json import dumps
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from freshrec.settings import Settings, lists, ratings
from freshrec_workers.cli.evaluate import Protocol, Seed, engine_settings
from freshrec_workers.cli.file_options import File, Items, with_file_options
from freshrec_workers.cli.options import Json
from freshrec_workers.cli.output import print_json, say
from freshrec_workers.cli.progress import progress
from freshrec_workers.files.options import FileOptions

if TYPE_CHECKING:
    from freshrec_workers.evaluation.tune import Tuning


@with_file_options
def tune(
    settings: Settings,
    options: FileOptions,
    file: File,
    items: Items = None,
    goal: Annotated[
        Literal["ratings", "lists"] | None,
        typer.Option("--for", help="What to improve. Unset: ratings, if the file has any."),
    ] = None,
    protocol: Protocol = "next",
    seconds: Annotated[int, typer.Option(min=1, metavar="N", help="The most time for the search.")] = 120,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Search for better settings on your own data, and print them as a freshrec.toml.

    Examples:
      freshrec tune ratings.csv --items movies.csv
      freshrec tune orders.csv --for lists --seconds 600 > tuned.toml
    """
    from freshrec_workers.evaluation import tune as tuning
    from freshrec_workers.evaluation.history import read_history

    start = engine_settings(settings)
    with progress("Reading") as advance:
        history = read_history(file, options, items, seed)
        goal = goal or ("ratings" if history.summaries[0].ratings else "lists")
        space = ratings.SEARCH if goal == "ratings" else lists.SEARCH
        found = tuning.tune(history, start, goal, space, seconds, advance, protocol)
    if json:
        print_json({"files": history.summaries, **asdict(found)})
        return
    for summary in history.summaries:
        for line in summary.lines():
            say(f"# {line}")
    for line in _toml(found, start.model_dump(exclude_defaults=True)):
        say(line)


def _toml(found: "Tuning", start: dict[str, Any]) -> list[str]:
    ending = "." if found.finished else "; more --seconds would allow more."
    lines = ["#", f"# Tuned for {found.goal} in {found.trials} trials on the first 80% of the events{ending}"]
    lines.append("# On the last 20%, which the search never saw:")
    lines += [
        f"#   {gain.measure} {gain.before:.4f} -> {gain.after:.4f}, gain {gain.gain:+.4f} ±{gain.error:.4f}"
        for gain in found.unseen
    ]
    if not found.changes:
        lines.append("# No change beat the present settings.")
    elif found.unseen[0].gain <= found.unseen[0].error:
        lines.append("# That is no clear gain, so you may as well keep the present settings.")
    # Numbers, words and lists of them are the same in JSON and TOML.
    return lines + [f"{name} = {dumps(value)}" for name, value in (start | found.changes).items()]
