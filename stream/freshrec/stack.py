"""The record that `freshrec up` leaves in `home`, by which other programs find its servers."""

import tempfile
from pathlib import Path
from typing import Any, Self

import msgspec
import psutil

FILE = "stack.json"
KAFKA_USER = "freshrec"


def write_private(path: Path, content: bytes) -> None:
    """Replace a file in one step, by one that only its owner can read."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f"{path.name}.", delete=False) as draft:
        draft.write(content)
    Path(draft.name).replace(path)


class Started(msgspec.Struct, frozen=True):
    """A process. Its start time tells it from a later one that was given the same pid."""

    pid: int
    at: float

    @classmethod
    def of(cls, pid: int) -> Self:
        # Linux counts from boot, and its idea of the boot time moves whenever the clock is set.
        return cls(pid, psutil.Process(pid).create_time() - (psutil.boot_time() if psutil.LINUX else 0))

    def process(self) -> psutil.Process | None:
        """The process, if it is still running."""
        try:
            process = psutil.Process(self.pid)
            same = abs(self.of(self.pid).at - self.at) < 0.005
            return process if same and process.status() != psutil.STATUS_ZOMBIE else None
        except psutil.Error:
            return None


class StackRecord(msgspec.Struct):
    """How to reach a local stack, and its processes by name: kafka, redis, api, worker-1 and so on."""

    kafka: str
    redis: str  # With its password.
    processes: dict[str, Started] = {}
    kafka_password: str | None = None
    api: str | None = None
    api_key: str | None = None
    admin_key: str | None = None
    prefix: str = ""  # That of its workers and its API server.
    redis_nodes: list[tuple[str, int]] = []  # Of a cluster, whose processes are redis, redis-2 and so on.
    open: bool = False  # Whether `up --open` asked for no passwords.

    def __repr__(self) -> str:
        return f"StackRecord(kafka={self.kafka!r}, processes={self.processes!r})"

    @property
    def kafka_login(self) -> dict[str, Any]:
        """The settings with which to log in to its Kafka."""
        if not self.kafka_password:
            return {}
        return {"kafka_sasl": "PLAIN", "kafka_username": KAFKA_USER, "kafka_password": self.kafka_password}

    @classmethod
    def read(cls, home: Path) -> Self | None:
        try:
            return msgspec.json.decode((home / FILE).read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError):
            return None

    def write(self, home: Path) -> None:
        write_private(home / FILE, msgspec.json.encode(self))

    def serves(self, server: str) -> bool:
        """Whether kafka, api or redis is running. Of a cluster, any node will do."""
        return any(self.runs(name) for name in self.processes if name.partition("-")[0] == server)

    def runs(self, name: str) -> bool:
        return name in self.processes and self.processes[name].process() is not None
