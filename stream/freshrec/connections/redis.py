"""The connection to Redis, and its failures in plain words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.exceptions import RedisClusterException, RedisClusterUnreachableError, SlotNotCoveredError
from redis.retry import Retry

from freshrec.connections.address import address_of, local_stack
from freshrec.errors import FreshrecError, SettingsError, UnreachableError
from freshrec.settings import Settings
from freshrec.settings.secrets import SecretUrl

Address = tuple[str, int]

CONNECT_SECONDS = 2.0
_ANY_NUMBER = 2**31
OLDEST_REDIS = 7
# Redis 6 cannot read the flags on a script's first line, and Redis 5 has no HELLO.
_TOO_OLD = re.compile(r"unexpected symbol near '#'|unknown command .HELLO")

# By URL, the nodes of a cluster that this process has reached. It can then connect again without that one.
_known_nodes: dict[str, list[Address]] = {}


class _Cluster(redis.RedisCluster):
    """Like `redis.Redis`, it takes any keys in one `mget`, and raises nothing but a `RedisError`."""

    def execute_command(self, *command: Any, **options: Any) -> Any:
        try:
            return super().execute_command(*command, **options)
        except RedisClusterException as error:
            raise _as_redis_error(error) from None

    def mget(self, keys: Any, *more: Any) -> Any:
        try:
            return self.mget_nonatomic(keys, *more)
        except RedisClusterException as error:
            raise _as_redis_error(error) from None


def _as_redis_error(error: RedisClusterException) -> redis.RedisError:
    if isinstance(error.__cause__, redis.RedisError):
        return error.__cause__
    away = isinstance(error, SlotNotCoveredError | RedisClusterUnreachableError)
    return (redis.ConnectionError if away else redis.ResponseError)(str(error))


class LazyRedis:
    """Stands for a `redis.Redis` or, if the address turns out to be a cluster's node, a `redis.RedisCluster`.

    Only the server can tell which, and an app must be able to start while Redis is away, so it is asked on
    first use. A `with` block gets the client itself.
    """

    def __init__(self, single: redis.Redis, url: str, nodes: list[Address], timeouts: dict[str, Any]) -> None:
        self._single, self._url, self._nodes, self._timeouts = single, url, nodes, timeouts
        self._client: Any = None

    def resolve(self) -> Any:
        if self._client is None:
            nodes = _known_nodes.get(self._url, self._nodes)
            self._client = self._cluster(nodes) if nodes or self._is_a_node() else self._single
        return self._client

    def close(self) -> None:
        (self._client or self._single).close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.resolve(), name)

    def __enter__(self) -> Any:
        return self.resolve()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _is_a_node(self) -> bool:
        """The answer to HELLO says so, and any user may send that."""
        pool = self._single.connection_pool
        connection = pool.get_connection()
        hello: Any = connection.handshake_metadata or {}
        pool.release(connection)
        return hello.get(b"mode") == b"cluster"

    def _cluster(self, nodes: list[Address]) -> redis.RedisCluster:
        self._single.close()
        try:
            cluster = _Cluster(
                url=self._url,
                startup_nodes=[ClusterNode(*node) for node in nodes],
                retry=Retry(NoBackoff(), 1),  # The first command after a failover finds the old primary gone.
                require_full_coverage=False,
                max_connections=_ANY_NUMBER,
                **self._timeouts,
            )
        except RedisClusterException as error:
            if not isinstance(error, RedisClusterUnreachableError):
                _known_nodes.pop(self._url, None)  # It may be one Redis by now.
            raise _as_redis_error(error) from None
        _known_nodes[self._url] = [(node.host, node.port) for node in cluster.get_nodes()]
        return cluster


def connect_redis(settings: Settings, timeout: float = 5.0) -> Any:
    """A client that takes and gives bytes, and connects on first use. See `LazyRedis`.

    It never sends a command twice to one Redis. To a cluster it sends one again, once, if a node fails.
    """
    url, stack = address_of("redis", settings), local_stack("redis", settings)
    timeouts = {"socket_timeout": timeout, "socket_connect_timeout": CONNECT_SECONDS}
    options: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), **timeouts}
    try:
        if settings.redis_sentinels:
            client = _through_sentinels(settings, url, options)
        else:
            client = redis.Redis.from_url(url, max_connections=_ANY_NUMBER, **options)
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # Opens nothing, but refuses unknown options.
    except (TypeError, ValueError, redis.RedisError) as error:
        raise SettingsError(f"redis: the URL has a wrong option ({error}); mend or remove it") from None
    return LazyRedis(client, url, stack.redis_nodes if stack else [], timeouts)


def resolved(client: Any) -> Any:
    """The `redis.Redis` or `redis.RedisCluster` itself. It may have to connect."""
    return client.resolve() if isinstance(client, LazyRedis) else client


def is_cluster(client: Any) -> bool:
    return isinstance(resolved(client), redis.RedisCluster)


def primaries(client: Any) -> dict[str, redis.Redis]:
    """A plain client of each primary, by its address. One Redis is its own only primary, named ""."""
    if not is_cluster(client):
        return {"": resolved(client)}
    return {node.name: client.get_redis_connection(node) for node in client.get_primaries()}


def _through_sentinels(settings: Settings, url: str, limits: dict[str, Any]) -> redis.Redis:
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
        sentinel_kwargs=limits | {"socket_timeout": CONNECT_SECONDS} | tls | login,
    )
    return sentinels.master_for(master, max_connections=_ANY_NUMBER, **limits | options | tls)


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
    except RedisClusterException as error:  # From a pipeline.
        raise redis_failure(settings, _as_redis_error(error)) from None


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
    if isinstance(error, errors.ClusterError | errors.TryAgainError):
        return UnreachableError(f"{where} is a cluster that is not whole ({cause}); start its missing nodes")
    if isinstance(error, errors.ConnectionError | errors.TimeoutError):
        return UnreachableError(f"{where} does not answer ({cause}); start it, or correct the redis setting")
    return FreshrecError(f"{where} refused a command ({cause}); its log may say why")


def redis_too_old(settings: Settings) -> FreshrecError:
    where = f"Redis at {redis_address(settings)}"
    return FreshrecError(f"{where} is too old; upgrade it to version {OLDEST_REDIS} or newer")
