"""What differs when the store is in a Redis Cluster, where a script reaches the keys of one slot only."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from redis import RedisError
from redis.exceptions import ClusterError, RedisClusterException, TryAgainError

Call = tuple[list[Any], list[Any]]  # A script's keys and arguments.

_MOVE_SECONDS = 10.0

_SCAN = """#!lua flags=no-writes
local page = redis.call(ARGV[1], KEYS[1], ARGV[2], 'COUNT', ARGV[3])
return {string.match(redis.call('INFO', 'server'), 'run_id:(%x+)'), page[1], page[2]}
"""


class Cluster:
    def __init__(self, redis: Any) -> None:
        self._redis, self._scan = redis, redis.register_script(_SCAN)

    def run(self, script: Any, calls: list[Call]) -> list[Any]:
        """Run a script once for each call, on all nodes at a time. A call may run twice."""
        replies: list[Any] = [RedisError()] * len(calls)
        if len(calls) > 1:
            pipeline = self._redis.pipeline()
            for keys, arguments in calls:
                pipeline.execute_command("EVALSHA", script.sha, len(keys), *keys, *arguments)
            with suppress(RedisError, RedisClusterException):
                replies = pipeline.execute(raise_on_error=False)
        # A failed call is retried alone, which loads its script and waits out a failover or a moving slot.
        return [
            _patiently(script, call) if isinstance(reply, Exception) else reply
            for call, reply in zip(calls, replies, strict=True)
        ]

    def pages(self, key: str, scan: str, count: int) -> Iterator[dict[bytes, Any]]:
        """As `Store.pages`. A cursor means nothing to another node, so a key that moves is begun again."""
        node, cursor = None, 0
        while True:
            answering, following, flat = _patiently(self._scan, ([key], [scan, cursor, count]))
            if cursor and answering != node:
                cursor = 0
                continue
            node, cursor = answering, int(following)
            if flat:
                yield dict(
                    zip(flat[::2], map(float, flat[1::2]) if scan == "zscan" else flat[1::2], strict=True)
                )
            if not cursor:
                return

    def scan(self, pattern: str, count: int) -> Iterator[list[bytes]]:
        """The matching keys of all nodes, a page at a time. One may come twice."""
        before = None
        while before != (slots := self._slots()):  # A key that moves meanwhile may be on no page.
            before = slots
            for node in self._redis.get_primaries():
                # Past the cluster's client, with which a worker would wait for ever for a node that is gone.
                client, cursor = self._redis.get_redis_connection(node), None
                while cursor != 0:
                    cursor, keys = client.scan(cursor or 0, pattern, count)
                    yield keys

    def infos(self, *sections: str) -> list[dict[str, Any]]:
        found = self._redis.execute_command("INFO", *sections, target_nodes=self._redis.PRIMARIES)
        return [found] if "run_id" in found else list(found.values())

    def histories(self, refresh: bool = False) -> set[str]:
        """A name for each primary's run of writes. It changes wherever writes may have been lost."""
        if refresh:
            self._refresh()
        primaries = [info for info in self.infos("server", "replication") if info["role"] == "master"]
        return {f"{info['run_id']}:{info['master_replid']}" for info in primaries}

    def _refresh(self) -> None:
        with suppress(RedisError, RedisClusterException):  # The next command meets the outage too.
            self._redis.nodes_manager.initialize()

    def _slots(self) -> list[str]:
        self._refresh()
        return [nodes[0].name for _, nodes in sorted(self._redis.nodes_manager.slots_cache.items())]


def _patiently(script: Any, call: Call) -> Any:
    """While a slot moves to another node, a script that needs several of its keys is refused."""
    deadline = time.monotonic() + _MOVE_SECONDS
    while time.monotonic() < deadline:
        with suppress(TryAgainError, ClusterError):
            return script(*call)
        time.sleep(0.05)
    return script(*call)
