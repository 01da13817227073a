"""Wakes the worker when `wait` raises a barrier, or another worker sends to an inbox."""

import threading
from collections.abc import Callable

import redis

from freshrec.connections import connect_redis
from freshrec.errors import FreshrecError
from freshrec.settings import Settings


class WakeUpListener:
    """A message that is lost costs only time, since the worker also polls."""

    def __init__(self, settings: Settings, channel: str, woken: Callable[[], None]) -> None:
        self._settings, self._channel, self._woken = settings, channel, woken
        self._closed = threading.Event()
        threading.Thread(target=self._listen, name="listener", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _listen(self) -> None:
        while not self._closed.is_set():
            try:
                with connect_redis(self._settings) as client, client.pubsub() as messages:
                    messages.subscribe(self._channel)
                    while not self._closed.is_set():
                        if messages.get_message(ignore_subscribe_messages=True, timeout=1.0):
                            self._woken()
            except (redis.RedisError, redis.exceptions.RedisClusterException, FreshrecError):
                self._closed.wait(0.5)  # The worker's own thread reports an outage.
