"""`get`, `similar`, `predict` and `user`: what apps would read, and what is stored."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from freshrec.errors import FreshrecError
from freshrec.events import to_id
from freshrec.lists import TopList
from freshrec.settings import Settings
from freshrec_workers.cli.asking import ask, titles_of
from freshrec_workers.cli.options import Json
from freshrec_workers.cli.output import print_json, print_table, say, say_or_json
from freshrec_workers.data.ids import visitor_id
from freshrec_workers.words import counted

if TYPE_CHECKING:
    from freshrec import Reader

User = Annotated[
    str, typer.Argument(metavar="USER", help="A user's id. Put -- before ids that begin with a dash.")
]
Item = Annotated[str, typer.Argument(metavar="ITEM", help="An item's id.")]
Visitor = Annotated[bool, typer.Option("--visitor", help="USER is the id of a visitor.")]
Model = Literal["mean", "baseline", "user-knn", "item-knn", "mf", "blend"]  # Their module is slow to import.

_SHOWN = 20


def get(
    settings: Settings,
    user: User,
    visitor: Visitor = False,
    name: Annotated[
        str | None, typer.Option("--list", metavar="NAME", help="One that the lists setting names.")
    ] = None,
    json: Json = False,
) -> None:
    """Show a user's list as an app would read it, or the popular list if they have none.

    Examples:
      freshrec get 42
      freshrec get --visitor a1
      freshrec get 42 --list garden --json
    """
    who = person(user, visitor)

    def read(reader: "Reader") -> TopList:
        return reader.top(**who) if name is None else reader.named(name, who.get("user"))

    _show(settings, read, label(who), json)


def similar(settings: Settings, item: Item, json: Json = False) -> None:
    """Show other items for the page of an item.

    Examples:
      freshrec similar 318
    """
    item = to_id(item, "item")
    _show(settings, lambda reader: reader.similar(item), f"item {item}", json)


def predict(
    settings: Settings,
    user: User,
    item: Item,
    model: Annotated[Model, typer.Option(help="What predicts it.")] = "blend",
    visitor: Visitor = False,
    json: Json = False,
) -> None:
    """Ask a server what rating a user would give an item.

    Examples:
      freshrec predict 42 318
      freshrec predict 42 318 --model mf
    """
    found = ask(settings, "predict", **person(user, visitor), item=to_id(item, "item"), model=model)
    say_or_json(json, found, f"{found['rating']:.2f}")


def user(settings: Settings, user: User, visitor: Visitor = False, json: Json = False) -> None:
    """Show what is stored about a user.

    Examples:
      freshrec user 42
      freshrec user --visitor a1 --json
    """
    from freshrec_workers.store.reading import open_store
    from freshrec_workers.store.users import stored_user

    who = person(user, visitor)
    with open_store(settings) as store:
        stored = stored_user(store, visitor_id(user) if visitor else user)
    if stored is None:
        raise FreshrecError(
            f"Nothing is stored about {label(who)}; check the id, or run `freshrec wait` first"
        )
    if json:
        return print_json(stored)
    mean = "" if stored.mean is None else f", mean {stored.mean:.2f}"
    counts = f"{counted(len(stored.interactions), 'interaction')}, {len(stored.dismissed):,} dismissed"
    kind = "Visitor" if visitor else "User"
    say(f"{kind} {user}: {counted(len(stored.ratings), 'rating')}{mean}, {counts}", "bold")
    if stored.tags:
        say(f"Tags: {', '.join(stored.tags)}")
    did = [(item, f"{rating:g}") for item, rating in stored.ratings.items()][:_SHOWN]
    for item in stored.interactions[:_SHOWN]:
        repeated = stored.repeats[item] > len(stored.types[item])
        did.append((item, ", ".join(stored.types[item]) + f" ({stored.repeats[item]} times)" * repeated))
    did += [(item, "dismissed") for item in stored.dismissed[:_SHOWN]]
    if did:
        titles = titles_of(settings, [item for item, _ in did])
        say()
        print_table(
            ["latest items", "title", ">rating or type"], [(item, titles.get(item), how) for item, how in did]
        )
    if stored.neighbours:
        say()
        print_table(
            ["neighbours", ">similarity"], [(other, f"{w:.3f}") for other, w in stored.neighbours[:10]]
        )
    return None


def person(id_: str, visitor: bool) -> dict[str, str]:
    """The field that names a user or a visitor, in an event or a query."""
    field = "visitor" if visitor else "user"
    return {field: to_id(id_, field)}


def label(who: dict[str, str]) -> str:
    [(field, id_)] = who.items()
    return f"{field} {id_}"


def print_list(top: TopList, titles: dict[str, str], offset: int, more: dict[str, list[str]]) -> None:
    """A table of the columns that hold anything."""
    columns: dict[str, list[Any]] = {
        ">#": list(range(offset + 1, offset + len(top.items) + 1)),
        "item": top.items,
        "title": [titles.get(item) for item in top.items],
        ">score": [f"{score:.3f}" for score in top.scores],
        "because of": [item and titles.get(item, item) for item in top.because],
    }
    filled = {name: cells for name, cells in (columns | more).items() if any(cells)}
    print_table(list(filled), zip(*filled.values(), strict=True))


def _show(settings: Settings, read: Callable[["Reader"], TopList], subject: str, json: bool) -> None:
    from freshrec import Reader

    with Reader(settings) as reader:
        top = read(reader)
    if json:
        return print_json(top)
    if top.source == "none":
        return say("No list is published yet. Send some events, and see `freshrec status`.")
    whose = (
        f"The popular list, as {subject} has none" if top.source == "popular" else f"The list for {subject}"
    )
    say(f"{whose}, written {max(time.time() - top.updated, 0):,.1f} s ago", "bold")
    if not top.items:
        return say("It is empty: nothing is left to recommend.")
    return print_list(top, titles_of(settings, [*top.items, *top.because]), 0, {})
