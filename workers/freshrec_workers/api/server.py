"""Runs one server: uvicorn on the main thread, and the follower and the reporter on their own."""

import asyncio
import logging
import os
import resource
import signal
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import uvicorn
import uvloop
from starlette.types import ASGIApp

from freshrec.errors import FreshrecError
from freshrec.settings import Settings
from freshrec_workers.api.access import Keys
from freshrec_workers.api.app import make_app
from freshrec_workers.api.protocol import BoundedProtocol
from freshrec_workers.api.services import Services
from freshrec_workers.service.logs import start_logging

_KEEP_ALIVE_SECONDS = 75  # Longer than load balancers keep an idle connection.
_DRAIN_SECONDS = 8  # For the requests in hand to finish, once a signal has come.
_WAITING_THREADS = 64  # They only wait for Kafka and Redis.

log = logging.getLogger(__name__)


def serve(settings: Settings, demo: bool = False) -> None:
    """Answer requests until SIGINT or SIGTERM, then end the process."""
    keys = Keys(settings)
    start_logging(settings.log_format, prefix=settings.prefix)
    with suppress(ValueError, OSError):  # Each connection takes a file, and the usual limit is 1,024.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    uvloop.run(_serve(settings, keys, listen(settings.http_host, settings.http_port), demo))


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise FreshrecError(
            f"Cannot listen on {host}:{port} ({error.strerror}); give another --port"
        ) from None


def http_server(app: ASGIApp) -> uvicorn.Server:
    """It logs no request, since a URL holds ids."""
    return uvicorn.Server(
        uvicorn.Config(
            app,
            http=BoundedProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
    )


async def _serve(settings: Settings, keys: Keys, listening: socket.socket, demo: bool) -> None:
    host, port = listening.getsockname()[:2]
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_WAITING_THREADS))
    services = Services(settings, keys, address, demo)
    server = http_server(make_app(services))
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again once it has stopped.
        signal.signal(number, server.handle_exit)
    for job in (services.follower.run, services.reporter.run):
        threading.Thread(target=_vital, args=[job], daemon=True).start()
    log.info("Serving on http://%s", address)
    await server.serve([listening])
    services.reporter.withdraw()
    os._exit(0)  # Nothing is left to save, and a load or a wait for Kafka would hold up the exit.


def _vital(job: Callable[[], None]) -> None:
    """A server must not outlive the threads that keep it current."""
    try:
        job()
    except Exception as error:
        log.critical("%s", error, exc_info=not isinstance(error, FreshrecError))
    os._exit(1)
