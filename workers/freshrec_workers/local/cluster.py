"""A Redis Cluster on loopback."""

import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import msgspec
from redis import Redis

from freshrec.errors import FreshrecError
from freshrec.stack import write_private
from freshrec_workers.local.process import HOST, START_SECONDS, end, free_port
from freshrec_workers.local.servers import RedisServer

SLOTS = 16_384
_FILE = "cluster.json"  # Written once the cluster is formed, and so before it holds any data.
_CONFIG = [
    "cluster-enabled yes",
    "cluster-node-timeout 5000",
    "cluster-allow-replica-migration no",
    "repl-diskless-sync-delay 0",
    f"bind-source-addr {HOST}",
]


class _Shape(msgspec.Struct):
    primaries: int
    ports: list[tuple[int, int]]  # For each node, that of its clients and that of the cluster bus.


class RedisCluster:
    """Primaries with one replica each. `nodes` are the first primaries and then their replicas, in order.

    Each node is a `RedisServer` that can be killed and started again. `config` holds further lines for all.
    """

    def __init__(
        self,
        folder: Path,
        primaries: int = 3,
        config: Iterable[str] = (),
        logs: Path | None = None,
        password: str | None = None,
    ) -> None:
        self.folder, self._earlier = folder, _read_shape(folder)
        self._shape = _Shape(self._earlier.primaries if self._earlier else primaries, [])
        wanted = self._earlier.ports if self._earlier else [(0, 0)] * 2 * primaries
        lines = [*_CONFIG, *([f"masterauth {password}"] if password else []), *config]
        self.nodes: list[RedisServer] = []
        taken: set[int] = set()
        for n, pair in enumerate(wanted, 1):
            port, bus = (_another_port(preferred, taken) for preferred in pair)
            name = "redis" if n == 1 else f"redis-{n}"
            log = logs / f"{name}.log" if logs else None
            self.nodes.append(
                RedisServer(folder / f"node-{n}", port, [f"cluster-port {bus}", *lines], log, password)
            )
            self.nodes[-1].name = name
            self._shape.ports.append((port, bus))
        self.url = self.nodes[0].url

    @staticmethod
    def primaries_in(folder: Path) -> int | None:
        """The size of the cluster that this folder holds, if it holds one."""
        return shape.primaries if (shape := _read_shape(folder)) else None

    def start(self, spawn: Callable[[RedisServer], None] = RedisServer.spawn) -> Self:
        """Return once all slots are served and all replicas are in sync. A failure leaves no process."""
        try:
            for node in self.nodes:
                if not self._earlier:
                    shutil.rmtree(node.folder, ignore_errors=True)  # What an interrupted start has left.
                spawn(node)
            for node in self.nodes:
                node.wait_until_ready()
            with ExitStack() as stack:
                self._join([stack.enter_context(Redis.from_url(node.url)) for node in self.nodes])
        except BaseException:
            self.kill()
            raise
        write_private(self.folder / _FILE, msgspec.json.encode(self._shape))
        self._earlier = self._shape
        return self

    def stop(self) -> None:
        end(node.started for node in self.nodes if node.started)
        self.kill()  # Collects their exit statuses.

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def _join(self, clients: list[Any]) -> None:
        count = self._shape.primaries
        for n, client in enumerate([] if self._earlier else clients):
            client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", n + 1)
            if n < count:
                client.execute_command(
                    "CLUSTER", "ADDSLOTSRANGE", n * SLOTS // count, (n + 1) * SLOTS // count - 1
                )
        # At a later start, meeting tells the others of a port that has had to change.
        for n, client in enumerate(clients if self._earlier != self._shape else []):
            for port, bus in self._shape.ports[:n] + self._shape.ports[n + 1 :]:
                client.execute_command("CLUSTER", "MEET", HOST, port, bus)
        if not self._earlier:
            for primary, replica in zip(clients[:count], clients[count:], strict=True):
                id = primary.execute_command("CLUSTER", "MYID")
                self._until(lambda: id in replica.execute_command("CLUSTER", "NODES"))  # noqa: B023
                replica.execute_command("CLUSTER", "REPLICATE", id)
        self._until(lambda: all(self._is_settled(client) for client in clients))

    def _is_settled(self, client: Any) -> bool:
        return (
            b"cluster_state:ok" in client.execute_command("CLUSTER", "INFO")
            and client.execute_command("CLUSTER", "NODES").count(b"slave") == self._shape.primaries
            and client.info("replication").get("master_link_status", "up") == "up"
        )

    def _until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise FreshrecError(
                    f"Redis formed no cluster within {START_SECONDS} s; see {self.nodes[0].log}"
                )
            time.sleep(0.05)


def _read_shape(folder: Path) -> _Shape | None:
    path = folder / _FILE
    return msgspec.json.decode(path.read_bytes(), type=_Shape) if path.exists() else None


def _another_port(preferred: int, taken: set[int]) -> int:
    while (port := free_port(preferred)) in taken:
        preferred = 0
    taken.add(port)
    return port
