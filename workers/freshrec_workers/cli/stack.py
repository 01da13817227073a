"""The commands `up` and `down`."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from freshrec.errors import FreshrecError
from freshrec.settings import Settings
from freshrec.settings.secrets import SecretUrl
from freshrec_workers.cli.options import Json
from freshrec_workers.cli.output import print_json, print_table, say, warn
from freshrec_workers.cli.progress import progress

if TYPE_CHECKING:
    from freshrec_workers.local.stack import LocalStack

_API_SECONDS = 120
_WORKER_SECONDS = 30  # After the API, which has about as much to load.


def up(
    settings: Settings,
    workers: Annotated[int, typer.Option(min=0, max=12, help="How many workers to start.")] = 1,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return, and leave it running.")] = False,
    open: Annotated[bool, typer.Option("--open", help="Give Kafka and Redis no passwords.")] = False,
    redis_nodes: Annotated[
        int | None,
        typer.Option(
            min=1, max=12, help="Make a new store's Redis a cluster of this many primaries, with replicas."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Start a local Kafka, Redis, workers and API on loopback. Other commands then find them.

    Missing programs are fetched once. On a running stack, --detach replaces the workers and the API.

    Examples:
      freshrec up
      freshrec up --detach --workers 2 --k 10
      freshrec up --detach --redis-nodes 3
    """
    from freshrec_workers.local.guards import interruptible
    from freshrec_workers.local.stack import SERVERS, LocalStack, fetch_programs, page_link

    stack = LocalStack(settings, redis_nodes)
    if stack.running and not detach:
        raise FreshrecError(f"a stack is already running in {stack.home}; end it with `freshrec down`")
    for name in SERVERS:
        if getattr(settings, name):
            warn(f"{name} is set, so other commands will use that server; unset it to use this stack")
    stays = stack.running  # A failure must not end a stack that was there before.
    with interruptible():
        try:
            fetch_programs()
            with progress("Starting Kafka and Redis"):
                record = stack.start(workers, open)
            if record.open and not open:
                warn("this stack was started with --open; `freshrec down` and `up` give it passwords")
            _wait_for_api(stack)
            stack.wait_for_workers(_WORKER_SECONDS)
            if json:
                servers = {"kafka": record.kafka, "redis": record.redis, **record.kafka_login}
                keys = {"api_key": record.api_key, "admin_key": record.admin_key}
                print_json(servers | {"api": record.api} | keys)
            else:
                facts = {"Kafka": record.kafka, "Redis": SecretUrl(record.redis).masked(), "API": record.api}
                print_table(["", ""], [*facts.items(), ("Workers", workers), ("Data and logs", stack.home)])
                say(f"Web page: {page_link(record)}")  # Not in the table, which would break a long line.
                say("Ready. " + ("`freshrec down` stops it." if detach else "Ctrl-C stops it."), "bold")
            stays = detach
            if not detach:
                with suppress(KeyboardInterrupt):
                    _watch(stack)
        finally:
            if stack.processes and not stays:
                stack.stop()


def _wait_for_api(stack: "LocalStack") -> None:
    """A store that the API cannot load is no failure of `up`: repairing it needs the rest of the stack."""
    try:
        with progress("Starting the API, which compiles kernels on a first run"):
            ready = stack.wait_for_api(_API_SECONDS)
        if not ready:
            warn("the API is still loading; `freshrec status` shows when it is serving")
    except FreshrecError as error:
        warn(error)


def _watch(stack: "LocalStack") -> None:
    """Return when the stack is stopped. If Kafka or Redis dies, that is a failure; others are reported."""
    from freshrec_workers.local.stack import is_server

    reported: set[str] = set()
    while (ended := stack.ended()) is not None:
        for name in set(ended) - reported:
            if is_server(name) and not stack.running:
                raise FreshrecError(f"{name} has ended, so the stack was stopped; see {stack.log(name)}")
            warn(f"{name} has ended; see {stack.log(name)}")
        reported = set(ended)
        time.sleep(0.3)


def down(settings: Settings, json: Json = False) -> None:
    """Stop the local stack. Its data stays for the next `up`.

    Examples:
      freshrec down
    """
    from freshrec_workers.local.stack import LocalStack

    stopped = LocalStack(settings).stop()
    if json:
        print_json({"stopped": stopped})
    elif stopped:
        say(f"Stopped {', '.join(stopped)}. The data stays in {settings.home}.")
    else:
        say(f"Nothing is running in {settings.home}.")
