"""`serve`."""

from typing import Annotated

import typer

from freshrec.settings import Settings


def serve(
    settings: Settings,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Where to listen. Unset, http_host: loopback.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="Unset, http_port: any free one.")
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", hidden=True)] = False,
) -> None:
    """Run one server of the HTTP API and the web page, in the foreground. Any number can run.

    It needs api_key, admin_key or both, and should have the workers' other settings.

    Examples:
      freshrec serve --port 8400
    """
    from freshrec_workers.api import server

    given = {"http_host": host, "http_port": port}
    server.serve(
        settings.replace(**{name: value for name, value in given.items() if value is not None}), demo
    )
