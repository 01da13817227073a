"""The connection to Redis, and its failures in plain words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from freshrec.connections.address import address_of
from freshrec.errors import FreshrecError, SettingsError, UnreachableError
from freshrec.settings import Settings
from freshrec.settings.secrets import SecretUrl

CONNECT_SECONDS = 2.0
OLDEST_REDIS = 7
# Redis 6 cannot read the flags on a script's first line, and Redis 5 has no HELLO.
_TOO_OLD = re.compile(r"unexpected symbol near '#'|unknown command .HELLO")


def connect_redis(settings: Settings, timeout: float = 5.0) -> redis.Redis:
    """A client that takes and gives bytes, connects on first use, and never sends a command twice."""
    url = address_of("redis", settings)
    patience: dict[str, Any] = {
        "socket_timeout": timeout,
        "socket_connect_timeout": CONNECT_SECONDS,
        "retry": Retry(NoBackoff(), 0),
    }
    try:
        if settings.redis_sentinels:
            client = _through_sentinels(settings, url, patience)
        else:
            client = redis.Redis.from_url(url, max_connections=2**31, **patience)
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # Opens nothing, but refuses unknown options.
    except (TypeError, ValueError, redis.RedisError) as error:
        raise SettingsError(f"redis: the URL has a wrong option ({error}); mend or remove it") from None
    return client


def _through_sentinels(settings: Settings, url: str, patience: dict[str, Any]) -> redis.Redis:
    options = parse_url(url)
    master = url.partition("://")[2].rpartition("@")[2].partition("/")[0].partition("?")[0]  # Keeps its case.
    tls = {name: value for name, value in options.items() if name.startswith("ssl_")}
    if options.pop("connection_class", None):
        tls["ssl"] = True
    options = {name: value for name, value in options.items() if name not in ("host", "port")}
    servers = [server.rpartition(":") for server in str(settings.redis_sentinels).split(",")]
    login = {"username": settings.redis_sentinel_username, "password": settings.redis_sentinel_password}
    sentinels = redis.Sentinel(
        [(host.strip("[]"), int(port)) for host, _, port in servers],
        sentinel_kwargs=patience | {"socket_timeout": CONNECT_SECONDS} | tls | login,
    )
    return sentinels.master_for(master, max_connections=2**31, **patience | options | tls)


def redis_address(settings: Settings) -> str:
    """Redis's address, safe to print."""
    url = SecretUrl(address_of("redis", settings)).masked()
    return f"{url} (Sentinels {settings.redis_sentinels})" if settings.redis_sentinels else url


@contextmanager
def redis_errors(settings: Settings) -> Iterator[None]:
    """Turn the client's errors into one line: `UnreachableError` where waiting may help."""
    try:
        yield
    except redis.RedisError as error:
        raise redis_failure(settings, error) from None


def redis_failure(settings: Settings, error: redis.RedisError) -> FreshrecError:
    try:
        where = f"Redis at {redis_address(settings)}"
    except UnreachableError as stopped:
        return stopped
    # A failed pipeline quotes its command, and a Sentinel's failure quotes its clients.
    cause = " ".join(str(error).rpartition("caused error: ")[2].partition(" : ")[0].split()).rstrip(".")
    errors = redis.exceptions
    if isinstance(error, errors.AuthenticationError):
        return FreshrecError(f"{where} refused the login; check the user and password in the redis URL")
    if isinstance(error, errors.NoPermissionError):
        return FreshrecError(f"{where} denied a command ({cause}); allow it in the user's ACL")
    if isinstance(error, errors.OutOfMemoryError):
        return FreshrecError(f"{where} is full; raise its maxmemory")
    if cause.startswith("MISCONF"):
        return FreshrecError(f"{where} cannot write to its disk; free some space there, and see its log")
    if cause.startswith("NOREPLICAS"):
        return FreshrecError(f"{where} has fewer replicas than its min-replicas-to-write; start them")
    if _TOO_OLD.search(cause):
        return redis_too_old(settings)
    if isinstance(error, errors.ReadOnlyError):
        return UnreachableError(f"{where} is a read-only replica; set redis to the primary")
    if isinstance(error, errors.ConnectionError | errors.TimeoutError):
        return UnreachableError(f"{where} does not answer ({cause}); start it, or correct the redis setting")
    return FreshrecError(f"{where} refused a command ({cause}); its log may say why")


def redis_too_old(settings: Settings) -> FreshrecError:
    where = f"Redis at {redis_address(settings)}"
    return FreshrecError(f"{where} is too old; upgrade it to version {OLDEST_REDIS} or newer")
