"""`get`, `similar`, `predict` and `user`: what apps would read, and what is stored."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from freshrec.errors import FreshrecError
from freshrec.events import to_id
from freshrec.lists import TopList
from freshrec.settings import Settings
from freshrec_workers.cli.options import Json
from freshrec_workers.cli.output import print_json, print_table, say, say_or_json
from freshrec_workers.words import counted

if TYPE_CHECKING:
    from freshrec import Reader

User = Annotated[
    str, typer.Argument(metavar="USER", help="A user's id. Put -- before ids that begin with a dash.")
]
Item = Annotated[str, typer.Argument(metavar="ITEM", help="An item's id.")]
Model = Literal["mean", "baseline", "user-knn", "item-knn", "mf", "blend"]  # Their module is slow to import.

_SHOWN = 20


def get(settings: Settings, user: User, json: Json = False) -> None:
    """Show a user's list as an app would read it, or the popular list if they have none.

    Examples:
      freshrec get 42
      freshrec get 42 --json
    """
    user = to_id(user, "user")
    _show(settings, lambda reader: reader.top(user), f"user {user}", json)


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
    json: Json = False,
) -> None:
    """Ask the user's worker what rating they would give an item.

    Examples:
      freshrec predict 42 318
      freshrec predict 42 318 --model mf
    """
    rating = ask_worker(settings, to_id(user, "user"), "predict", user, to_id(item, "item"), model)
    say_or_json(json, {"user": user, "item": item, "model": model, "rating": rating}, f"{rating:.2f}")


def user(settings: Settings, user: User, json: Json = False) -> None:
    """Show what is stored about a user.

    Examples:
      freshrec user 42
      freshrec user 42 --json
    """
    from freshrec_workers.store.reading import open_store
    from freshrec_workers.store.users import stored_user

    with open_store(settings) as store:
        stored = stored_user(store, to_id(user, "user"))
    if stored is None:
        raise FreshrecError(
            f"Nothing is stored about user {user}; check the id, or run `freshrec wait` first"
        )
    if json:
        return print_json(stored)
    mean = "" if stored.mean is None else f", mean {stored.mean:.2f}"
    counts = f"{counted(len(stored.interactions), 'interaction')}, {len(stored.dismissed):,} dismissed"
    say(f"User {user}: {counted(len(stored.ratings), 'rating')}{mean}, {counts}", "bold")
    if stored.tags:
        say(f"Tags: {', '.join(stored.tags)}")
    did = [(item, f"{rating:g}") for item, rating in stored.ratings.items()][:_SHOWN]
    did += [(item, "interacted") for item in stored.interactions[:_SHOWN]]
    did += [(item, "dismissed") for item in stored.dismissed[:_SHOWN]]
    if did:
        titles = titles_of(settings, [item for item, _ in did])
        say()
        print_table(
            ["latest items", "title", ">rating"], [(item, titles.get(item), how) for item, how in did]
        )
    if stored.neighbours:
        say()
        print_table(
            ["neighbours", ">similarity"], [(other, f"{w:.3f}") for other, w in stored.neighbours[:10]]
        )
    return None


def ask_worker(settings: Settings, about: str | None, question: str, *arguments: str | None) -> Any:
    """Put a question to the worker that holds this user, or else to shard 0's."""
    from freshrec.topic import shard_of
    from freshrec_workers.store.calls import ask
    from freshrec_workers.store.reading import open_store

    with open_store(settings) as store:
        return ask(store, shard_of(about, store.meta.shards) if about else 0, question, *arguments)


def titles_of(settings: Settings, items: list[Any]) -> dict[str, str]:
    from freshrec_workers.store.reading import open_store, titles

    try:
        with open_store(settings) as store:
            return titles(store, items)
    except FreshrecError:  # Lists can be read where the state cannot, as before a migration.
        return {}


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
    titles = titles_of(settings, [*top.items, *top.because])
    columns: dict[str, list[Any]] = {
        ">#": list(range(1, len(top.items) + 1)),
        "item": top.items,
        "title": [titles.get(item) for item in top.items],
        ">score": [f"{score:.3f}" for score in top.scores],
        "because of": [item and titles.get(item, item) for item in top.because],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    if not filled:
        return say("It is empty: nothing is left to recommend.")
    return print_table(list(filled), zip(*filled.values(), strict=True))
