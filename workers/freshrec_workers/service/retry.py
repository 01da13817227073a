"""Waits out a Kafka or a Redis that is away."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import hiredis
import redis

from freshrec.connections import connect_redis
from freshrec.connections.redis import is_cluster, redis_failure
from freshrec.errors import UnreachableError
from freshrec.settings import Settings
from freshrec.topic import NoTopicError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_PAUSE = 0.2
_TRANSIENT = (
    redis.ConnectionError,
    redis.TimeoutError,
    redis.ReadOnlyError,
    redis.OutOfMemoryError,
    redis.exceptions.MasterDownError,
    redis.exceptions.ClusterError,
    redis.exceptions.TryAgainError,
    redis.exceptions.AskError,
)
_TRANSIENT_REPLIES = ("BUSY", "MISCONF", "NOREPLICAS", "OOM")


class Stopping(Exception):
    """The worker was told to stop while it waited."""


class _Packer:
    """redis-py's own looks at each argument in Python first, and a commit has tens of thousands."""

    def pack(self, command: str, *arguments: Any) -> list[bytes]:
        words: Any = (*command.split(), *arguments)
        return [hiredis.pack_command(words)]


class RetryPolicy:
    def __init__(self, settings: Settings, stopping: threading.Event) -> None:
        self._settings, self._stopping = settings, stopping
        self.waiting_for: str | None = None  # The failure being waited out.

    def redis(self) -> Any:
        """A client that repeats a command until it gets through. Every one that a worker sends is safe to."""
        client: Any = self.retry(lambda: connect_redis(self._settings, timeout=30).resolve())
        if is_cluster(client):
            client.execute_command = partial(self.retry, client.execute_command)
            client.mget = partial(self.retry, client.mget)
            return client
        client.connection_pool.connection_kwargs["command_packer"] = _Packer()
        client.connection_pool.disconnect()
        client.connection_pool.reset()  # The connection that asked what kind of Redis it is has no packer.
        execute = client.execute_command

        def execute_on_primary(*arguments: Any, **options: Any) -> Any:
            try:
                return execute(*arguments, **options)
            except redis.ReadOnlyError:
                client.connection_pool.disconnect()  # The address may lead to the new primary by now.
                raise

        client.execute_command = partial(self.retry, execute_on_primary)
        return client

    def retry(self, action: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        while True:
            try:
                result = action(*arguments, **options)
            except (UnreachableError, NoTopicError) as error:
                self._pause(str(error))
            except redis.RedisError as error:
                transient = isinstance(error, _TRANSIENT) or str(error).startswith(_TRANSIENT_REPLIES)
                if not transient or isinstance(error, redis.AuthenticationError):
                    raise
                self._pause(str(redis_failure(self._settings, error)))
            else:
                if self.waiting_for:
                    log.info("Going on")
                    self.waiting_for = None
                return result

    def _pause(self, reason: str) -> None:
        if reason != self.waiting_for:
            log.warning("%s. Waiting", reason)
        self.waiting_for = reason
        if self._stopping.wait(_PAUSE):
            raise Stopping
