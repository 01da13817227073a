"""The commands that send one event."""

from typing import Annotated, Any

import typer

from freshrec.event_types import TYPES
from freshrec.settings import Settings
from freshrec_workers.cli.options import Json, number_or_text
from freshrec_workers.cli.output import say_or_json, warn
from freshrec_workers.cli.read import Item, User, Visitor, label, person

Rating = Annotated[float | None, typer.Argument(help="Leave it out for an interaction, such as a like.")]
Time = Annotated[
    str | None,
    typer.Option("--ts", metavar="TIME", help="Unix time or ISO 8601. Unset, now."),
]


def rate(
    settings: Settings,
    user: User,
    item: Item,
    rating: Rating = None,
    type: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help=f"One of {', '.join(TYPES)}. Unset, a like.")
    ] = None,
    visitor: Visitor = False,
    ts: Time = None,
    json: Json = False,
) -> None:
    """Send a rating, or an interaction with no rating.

    Examples:
      freshrec rate 42 318 4.5
      freshrec rate 42 318 --type purchase
      freshrec rate --visitor a1 318 --type view
      freshrec rate 42 joke-7 -9.5
      freshrec rate -- -user -item 3
    """
    who = person(user, visitor)
    did = f"interacted with item {item}" if rating is None else f"rated item {item} with {rating:g}"
    summary = f"{label(who)} {did}" + (f" ({type})" if type else "")
    _send(settings, json, summary, ts, **who, item=item, rating=rating, type=type)
    if type and rating is None and not settings.event_types.meaning(type):
        warn(f"the type {type} is unknown, and counts as a view unless the workers' types setting maps it")


def merge(
    settings: Settings,
    visitor: Annotated[str, typer.Argument(metavar="VISITOR", help="The id that they had before the login.")],
    user: User,
    ts: Time = None,
    json: Json = False,
) -> None:
    """Give a visitor's events to the user whom they have logged in as.

    Examples:
      freshrec merge a1 42
    """
    _send(settings, json, f"visitor {visitor} is user {user}", ts, op="merge", visitor=visitor, user=user)


def dismiss(
    settings: Settings, user: User, item: Item, visitor: Visitor = False, ts: Time = None, json: Json = False
) -> None:
    """Keep an item out of a user's lists: "not interested".

    Examples:
      freshrec dismiss 42 318
    """
    who = person(user, visitor)
    _send(settings, json, f"{label(who)} dismissed item {item}", ts, op="dismiss", **who, item=item)


def delete(
    settings: Settings, user: User, item: Item, visitor: Visitor = False, ts: Time = None, json: Json = False
) -> None:
    """Take back all that a user did with an item.

    Examples:
      freshrec delete 42 318
    """
    who = person(user, visitor)
    _send(settings, json, f"delete what {label(who)} did with {item}", ts, op="delete", **who, item=item)


def erase(
    settings: Settings, user: User, visitor: Visitor = False, ts: Time = None, json: Json = False
) -> None:
    """Forget a user, and all that was derived from their events.

    Examples:
      freshrec erase 42 && freshrec wait
    """
    who = person(user, visitor)
    _send(settings, json, f"erase {label(who)}", ts, op="erase", **who)


def hide(settings: Settings, item: Item, ts: Time = None, json: Json = False) -> None:
    """Take an item out of every list.

    Examples:
      freshrec hide 318 && freshrec wait
    """
    _send(settings, json, f"hide item {item}", ts, op="item", item=item, hidden=True)


def unhide(settings: Settings, item: Item, ts: Time = None, json: Json = False) -> None:
    """Let a hidden item into lists again.

    Examples:
      freshrec unhide 318
    """
    _send(settings, json, f"show item {item}", ts, op="item", item=item, hidden=False)


def remove(settings: Settings, item: Item, ts: Time = None, json: Json = False) -> None:
    """Take an item out of the catalogue, and forget its events. `hide` keeps them.

    Examples:
      freshrec remove 318 && freshrec wait
    """
    _send(settings, json, f"remove item {item}", ts, op="remove", item=item)


def _send(settings: Settings, json: bool, summary: str, ts: str | None, **fields: Any) -> None:
    from freshrec.producer import Producer, to_record

    event, _ = to_record(fields | {"ts": ts and number_or_text(ts)}, settings)
    with Producer(settings, timeout=6) as producer:
        producer.send(event)
    say_or_json(json, {"sent": event}, f"Sent: {summary}.")
