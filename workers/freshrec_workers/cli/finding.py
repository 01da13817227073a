"""Finds a server for a command when `api` is not set, by the reports that servers leave in the store."""

import os
from contextlib import suppress

import psutil

from freshrec.connections import connect_redis, redis_errors
from freshrec.connections.address import api_keys
from freshrec.errors import UnreachableError
from freshrec.settings import Settings
from freshrec_workers.store.reports import Reports, ServerReport

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def with_server(settings: Settings) -> Settings:
    """The settings with the URL of a server that this user runs on this machine.

    No other is taken, or whoever can write a report could have a key sent to an address of their choice.
    """
    with redis_errors(settings), connect_redis(settings) as redis:
        reports = Reports(redis, settings.prefix).read_servers()
    for report in sorted(reports, key=lambda report: report.state != "serving"):
        if url := _own_url(report):
            api_key, admin_key = api_keys(settings)
            return settings.replace(api=url, api_key=api_key, admin_key=admin_key)
    if reports:
        raise UnreachableError(
            f"api is not set; set FRESHREC_API to the URL of a server, such as {reports[0].name!r}, "
            f"which listens on {reports[0].http!r}, and FRESHREC_ADMIN_KEY to its key"
        )
    raise UnreachableError(
        f"This command asks a server, and none runs with the prefix {settings.prefix!r}; set "
        "FRESHREC_ADMIN_KEY to long random text, start `freshrec serve` with that and the workers' "
        "settings, and run this again"
    )


def _own_url(report: ServerReport) -> str | None:
    """The address comes from the system's list of the process's sockets, and never from the report."""
    with suppress(psutil.Error, ValueError, OverflowError):
        process = psutil.Process(int(report.name.rpartition(":")[2]))
        if process.uids().real != os.getuid() or "serve" not in process.cmdline():
            return None
        if report.name != f"{os.uname().nodename}:{process.pid}":
            return None
        for connection in process.net_connections("tcp"):
            host, port = connection.laddr
            if connection.status == psutil.CONN_LISTEN and report.http.endswith(f":{port}"):
                host = _LOOPBACK_FOR.get(host, host)
                return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    return None
