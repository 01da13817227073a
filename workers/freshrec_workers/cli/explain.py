"""`explain`, `weights` and `suspects`: why the lists are as they are."""

from typing import Annotated

import typer

from freshrec.events import to_id
from freshrec.settings import Settings
from freshrec_workers.cli.asking import ask, titles_of
from freshrec_workers.cli.options import Json
from freshrec_workers.cli.output import print_json, print_table, say
from freshrec_workers.cli.read import User, Visitor, label, person

AnyItem = Annotated[str | None, typer.Argument(metavar="[ITEM]", help="One item, in the list or not.")]

_MAIN_SIGNALS = 3


def explain(
    settings: Settings, user: User, item: AnyItem = None, visitor: Visitor = False, json: Json = False
) -> None:
    """Show what each signal adds to the scores in a user's list, or to one item's.

    Examples:
      freshrec explain 42
      freshrec explain 42 318 --json
    """
    who = person(user, visitor)
    answer = ask(settings, "explain", **who, item=None if item is None else to_id(item, "item"))
    if json:
        return print_json(answer)
    found = answer["items"]
    if not found:
        return say("The list is empty: nothing is left to recommend.")
    named = [one["item"] for one in found] + [
        part["because"] for one in found for part in one["contributions"]
    ]
    titles = titles_of(settings, named)

    def title(of: str | None) -> str | None:
        return of and titles.get(of, of)

    if item is not None:
        [one] = found
        place = f"number {one['rank']} in" if one["rank"] else "not in"
        say(f"{title(item)} scores {one['score']:.3f}, and is {place} the list for {label(who)}", "bold")
        parts = [
            (part["signal"], f"{part['value']:+.3f}", title(part["because"])) for part in one["contributions"]
        ]
        return print_table(["signal", ">adds", "because of"], parts)
    rows = []
    for one in found:
        main = [(part["signal"], part["value"]) for part in one["contributions"][:_MAIN_SIGNALS]]
        if len(one["contributions"]) > _MAIN_SIGNALS:
            main.append(("others", one["score"] - sum(value for _, value in main)))
        sums = ", ".join(f"{signal} {value:+.2f}" for signal, value in main)
        rows.append((one["rank"], title(one["item"]), f"{one['score']:.2f}", sums, title(one["because"])))
    return print_table([">#", "item", ">score", "from", "because of"], rows)


def weights(settings: Settings, json: Json = False) -> None:
    """Show the learned ranker's weight for each feature, and what each kind of user adds to it.

    Examples:
      freshrec weights
    """
    found = ask(settings, "weights")
    if json:
        return print_json(found)
    table: dict[str, dict[str, str]] = {}
    for name, weight in found.items():
        feature, _, gate = name.partition(" * ")
        table.setdefault(feature, {})[f">{gate or 'weight'}"] = f"{weight:+.2f}"
    gates = next(iter(table.values()))
    return print_table(["feature", *gates], [(feature, *row.values()) for feature, row in table.items()])


def suspects(settings: Settings, json: Json = False) -> None:
    """List the accounts that no longer count in other users' lists, with the reason.

    Examples:
      freshrec suspects
      freshrec suspects --json
    """
    found = ask(settings, "suspects")["suspects"]
    if json:
        return print_json({"suspects": found})
    if not found:
        return say("No account is suspected." if settings.defence else "The `defence` setting is off.")
    titles = titles_of(settings, list({one["item"] for one in found}))
    rows = [
        (one["user"], f"{one['weight']:g}", titles.get(one["item"], one["item"]), one["reason"])
        for one in found
    ]
    return print_table(["user", ">weight", "item", "reason"], rows)
