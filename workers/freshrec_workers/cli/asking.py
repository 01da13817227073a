"""What the commands that ask `freshrec serve` share."""

from contextlib import closing
from typing import TYPE_CHECKING, Any

from freshrec.errors import FreshrecError
from freshrec.settings import Settings

if TYPE_CHECKING:
    from freshrec.api_client import ApiClient

_TIMEOUT_SECONDS = 15.0


def api_client(settings: Settings) -> "closing[ApiClient]":
    from freshrec.api_client import ApiClient, has_local_server

    if not (settings.api or has_local_server(settings)):
        from freshrec_workers.cli.finding import with_server

        settings = with_server(settings)
    return closing(ApiClient(settings, _TIMEOUT_SECONDS))


def ask(settings: Settings, route: str, **arguments: str | None) -> Any:
    """A route's answer, as plain JSON values."""
    with api_client(settings) as api:
        return api.get(route, arguments, dict)


def titles_of(settings: Settings, items: list[Any]) -> dict[str, str]:
    """None where the store cannot be read. A list may be there even so, and ids must then do."""
    from freshrec_workers.store.reading import open_store, titles

    try:
        with open_store(settings) as store:
            return titles(store, items)
    except FreshrecError:
        return {}
