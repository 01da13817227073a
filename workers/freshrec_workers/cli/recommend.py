"""`recommend` and `audience`: the queries, asked of `freshrec serve`."""

from typing import Annotated, Any

import typer

from freshrec.lists import Audience, TopList
from freshrec.query import to_audience_query, to_query
from freshrec.settings import Settings
from freshrec_workers.cli.asking import api_client, titles_of
from freshrec_workers.cli.options import Json
from freshrec_workers.cli.output import print_json, print_table, say
from freshrec_workers.cli.read import Item, print_list


def _repeated(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"{help} May be repeated.", show_default=False)


def recommend(
    settings: Settings,
    user: Annotated[str | None, typer.Argument(metavar="[USER]", help="Leave it out for a stranger.")] = None,
    visitor: Annotated[str | None, typer.Option(metavar="ID", help="A visitor, in place of USER.")] = None,
    items: Annotated[
        list[str] | None, _repeated("ITEM", "What is on the page or in the basket.", "--items", "--item")
    ] = None,
    among: Annotated[list[str] | None, _repeated("ITEM", "Rank just these.")] = None,
    tags: Annotated[
        list[str] | None, _repeated("TAG", "Only items with all of these.", "--tags", "--tag")
    ] = None,
    any_tags: Annotated[list[str] | None, _repeated("TAG", "Only items with one of these.")] = None,
    not_tags: Annotated[list[str] | None, _repeated("TAG", "Only items with none of these.")] = None,
    where: Annotated[list[str] | None, _repeated("CONDITION", "Such as 'price<20'.")] = None,
    exclude: Annotated[list[str] | None, _repeated("ITEM", "Leave this out.")] = None,
    exclude_seen: Annotated[
        str | None, typer.Option(metavar="WHAT", help="true, false, or types such as purchase,cart.")
    ] = None,
    k: Annotated[int | None, typer.Option("--k", metavar="N", help="How many items.")] = None,
    offset: Annotated[int, typer.Option(metavar="N", help="Skip the first N places.")] = 0,
    details: Annotated[bool, typer.Option("--details", help="Also give tags and attributes.")] = False,
    json: Json = False,
) -> None:
    """Ask a server for a list: a user's, a basket's, a filtered one, or search results in order.

    Examples:
      freshrec recommend 42 --tags garden --where 'price<20' --k 10
      freshrec recommend --visitor a1 --items 318 --items 50
      freshrec recommend 42 --among 7 --among 8 --among 9 --json
    """
    booleans: dict[str, Any] = {"true": True, "false": False}
    seen = exclude_seen and booleans.get(exclude_seen.lower(), exclude_seen.split(","))
    query = to_query(
        {"user": user, "visitor": visitor, "items": items, "among": among, "where": where}
        | {"tags": tags, "any_tags": any_tags, "not_tags": not_tags, "exclude": exclude}
        | {"exclude_seen": seen, "k": k, "offset": offset, "details": details or not json}
    )
    with api_client(settings) as api:
        top = api.post("recommend", query, TopList)
    if json:
        return print_json(top)
    if not top.items:
        return say("The list is empty: no item passes, or none is left to recommend.")
    described = top.details or []
    titles = {item: one.title for item, one in zip(top.items, described, strict=True) if one.title}
    more = {
        "tags": [", ".join(one.tags) for one in described],
        "attributes": [", ".join(f"{k}={v}" for k, v in one.attributes.items()) for one in described],
    }
    return print_list(top, titles_of(settings, top.because) | titles, offset, more if details else {})


def audience(
    settings: Settings,
    item: Item,
    k: Annotated[int, typer.Option("--k", metavar="N", help="How many users.")] = 100,
    json: Json = False,
) -> None:
    """Ask a server for the users most likely to like an item that they have not met.

    Examples:
      freshrec audience 318
      freshrec audience 318 --k 1000 --json
    """
    query = to_audience_query({"item": item, "k": k})
    with api_client(settings) as api:
        found = api.get("audience", {"item": query.item, "k": query.k}, Audience)
    if json:
        return print_json(found)
    if not found.users:
        return say("Nobody is left who might like this item.")
    rows = enumerate(zip(found.users, found.scores, strict=True), 1)
    return print_table([">#", "user", ">score"], [(at, user, f"{score:.3f}") for at, (user, score) in rows])
