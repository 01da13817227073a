"""Where a server is, and how to log in to it: as the settings say, or else as the local stack does."""

import re
from typing import TYPE_CHECKING, Literal

from freshrec.errors import UnreachableError
from freshrec.settings import Settings

if TYPE_CHECKING:
    from freshrec.stack import StackRecord

Server = Literal["kafka", "redis", "api"]

_TITLES = {"kafka": "Kafka", "redis": "Redis", "api": "API server"}
# An address on this machine, with no login of its own.
_LOOPBACK = re.compile(r"(?:\w+://)?(?:127\.0\.0\.1|localhost):(\d+)(/.*)?")


def address_of(server: Server, settings: Settings) -> str:
    """Redis's holds the password."""
    address, stack = getattr(settings, server), local_stack(server, settings)
    if stack and not address:
        return getattr(stack, server)
    if stack and server == "redis" and "@" in stack.redis:
        return f"{stack.redis.partition('@')[0]}@{address.partition('://')[2]}"
    if not address:
        raise UnreachableError(
            f"{server} is not set, and no local {_TITLES[server]} is running in {settings.home}; "
            f"start one with `freshrec up --detach`, or set FRESHREC_{server.upper()}"
        )
    return address


def api_access(settings: Settings) -> tuple[str, str | None, str | None]:
    """For a client: the API's URL, its api_key and its admin_key."""
    return address_of("api", settings), *_keys(settings, local_stack("api", settings))


def api_keys(settings: Settings) -> tuple[str | None, str | None]:
    """For a server: its api_key and its admin_key. One that serves the local stack's data has its keys."""
    return _keys(settings, local_stack("redis", settings))


def local_stack(server: Server, settings: Settings) -> "StackRecord | None":
    """The running stack in `home`, if the setting for this server is unset or names that stack's."""
    address = getattr(settings, server)
    named = _LOOPBACK.fullmatch(address or "")
    if address and not named:
        return None
    from freshrec.stack import StackRecord

    # The port of a stack that has stopped may be someone else's by now, and must not get its password.
    stack = StackRecord.read(settings.home)
    if stack is None or not stack.serves(server):
        return None
    return stack if not named or re.search(rf":{named[1]}(/|$)", getattr(stack, server)) else None


def _keys(settings: Settings, stack: "StackRecord | None") -> tuple[str | None, str | None]:
    api_key, admin_key = (stack.api_key, stack.admin_key) if stack else (None, None)
    return settings.api_key or api_key, settings.admin_key or admin_key
