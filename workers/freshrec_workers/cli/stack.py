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


def up(
    settings: Settings,
    workers: Annotated[int, typer.Option(min=0, max=12, help="How many workers to start.")] = 1,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return, and leave it running.")] = False,
    open: Annotated[bool, typer.Option("--open", help="Give Kafka and Redis no passwords.")] = False,
    json: Json = False,
) -> None:
    """Start a local Kafka, Redis and workers on loopback. Other commands then find them and their passwords.

    Missing programs are fetched once. On a running stack, --detach replaces the workers alone.

    Examples:
      freshrec up
      freshrec up --detach --workers 2 --k 10
    """
    from freshrec_workers.local.guards import interruptible
    from freshrec_workers.local.stack import SERVERS, LocalStack, fetch_programs

    stack = LocalStack(settings)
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
            if json:
                print_json({"kafka": record.kafka, "redis": record.redis, **record.kafka_login})
            else:
                facts = {"Kafka": record.kafka, "Redis": SecretUrl(record.redis).masked(), "Workers": workers}
                print_table(["", ""], [*facts.items(), ("Data and logs", stack.home)])
                if workers:
                    say("On a first run, workers compile their kernels before the first list comes out.")
                say("Ready. " + ("`freshrec down` stops it." if detach else "Ctrl-C stops it."), "bold")
            stays = detach
            if not detach:
                with suppress(KeyboardInterrupt):
                    _watch(stack)
        finally:
            if stack.processes and not stays:
                stack.stop()


def _watch(stack: "LocalStack") -> None:
    """Return when the stack is stopped. A dead worker is reported; a dead server is a failure."""
    reported: set[str] = set()
    while (ended := stack.ended()) is not None:
        for name in set(ended) - reported:
            if not name.startswith("worker"):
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
