"""A Kafka broker, a Redis server, a worker and an API server, each on loopback."""

import base64
import os
import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path

from freshrec.settings import Settings
from freshrec.settings.sources import VARIABLE
from freshrec.stack import KAFKA_USER, write_private
from freshrec.topic import PARTITIONS
from freshrec_workers.local import programs
from freshrec_workers.local.process import HOST, Process, free_port

KAFKA_CONFIG = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "log.dirs": "data",
    "auto.create.topics.enable": "false",
    "num.partitions": PARTITIONS,
    "log.retention.ms": -1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 3000,
    # One broker: one copy of everything, and no election worth waiting for.
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "broker.heartbeat.interval.ms": 250,
    "broker.session.timeout.ms": 4000,  # How long a start after a crash waits for its former self.
    "group.coordinator.append.linger.ms": 0,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
}
JAVA_OPTIONS = [
    "-Xms128m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",  # The quick compiler alone: an earlier start, and more processor for workers.
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss",
]
REDIS_CONFIG = ["appendonly yes", 'save ""', "maxmemory-policy noeviction"]


class KafkaServer(Process):
    """One broker in KRaft mode. `config` overrides its properties, and `listeners` adds ports by name.

    With a `password`, every listener asks for it, the controller's too.
    """

    name = "kafka"
    ready_line = b"Kafka Server started"

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        config: Mapping[str, object] | None = None,
        listeners: Mapping[str, int] | None = None,
        log: Path | None = None,
        password: str | None = None,
    ) -> None:
        super().__init__(folder, log)
        self._password = password
        self.port = free_port(port)
        self.address = f"{HOST}:{self.port}"
        self.config = dict(config or {})
        self.listeners = {"PLAINTEXT": self.port, **(listeners or {})}

    def prepare(self) -> list[str]:
        command = [str(programs.java()), *JAVA_OPTIONS, "-cp", f"{programs.kafka_jars()}/*", "kafka.Kafka"]
        controller = f"{HOST}:{free_port()}"
        listeners = ",".join(f"{name}://{HOST}:{port}" for name, port in self.listeners.items())
        addresses = {
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "controller.quorum.voters": f"1@{controller}",
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in self.listeners)]
            ),
        }
        properties = KAFKA_CONFIG | addresses | self._login() | self.config
        _write_properties(self.folder / "server.properties", properties)
        # This file is all that a single broker needs of Kafka's format tool, which would start a second JVM.
        identity = self.folder / "data/meta.properties"
        if not identity.exists():
            identity.parent.mkdir(exist_ok=True)
            cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            _write_properties(identity, {"version": 1, "node.id": 1, "cluster.id": cluster})
        return [*command, "server.properties"]

    def _login(self) -> dict[str, str]:
        if not self._password:
            return {}
        names = ["CONTROLLER", *self.listeners]
        # The broker logs in to itself and to its controller as the same user that clients do.
        user = f'username="{KAFKA_USER}" password="{self._password}" user_{KAFKA_USER}="{self._password}"'
        module = f"org.apache.kafka.common.security.plain.PlainLoginModule required {user};"
        return {
            "listener.security.protocol.map": ",".join(f"{name}:SASL_PLAINTEXT" for name in names),
            "inter.broker.listener.name": "PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "sasl.mechanism.inter.broker.protocol": "PLAIN",
            "sasl.mechanism.controller.protocol": "PLAIN",
            **{f"listener.name.{name.lower()}.plain.sasl.jaas.config": module for name in names},
        }


class RedisServer(Process):
    """One Redis with an append-only file. `config` holds further lines of redis.conf, which win."""

    name = "redis"
    ready_line = b"Ready to accept connections"

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        config: Iterable[str] = (),
        log: Path | None = None,
        password: str | None = None,
    ) -> None:
        super().__init__(folder, log)
        self.port = free_port(port)
        login = f"default:{password}@" if password else ""  # redis-cli needs the user's name too.
        self.url = f"redis://{login}{HOST}:{self.port}/0"
        self.config = [f"requirepass {password}", *config] if password else list(config)

    def prepare(self) -> list[str]:
        lines = [f"bind {HOST}", f"port {self.port}", *REDIS_CONFIG, *self.config]
        write_private(self.folder / "redis.conf", "".join(f"{line}\n" for line in lines).encode())
        return [str(programs.redis_server()), "./redis.conf"]


class WorkerProcess(Process):
    """`freshrec worker`, given its settings in the environment, where other users cannot read them."""

    command = "worker"

    def __init__(self, settings: Settings, name: str = "worker") -> None:
        self.name = name
        self.settings = settings
        super().__init__(settings.home / "logs")

    def prepare(self) -> list[str]:
        return [sys.executable, "-P", "-m", "freshrec_workers", self.command]

    def environment(self) -> Mapping[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(VARIABLE)}
        return inherited | self.settings.environment()


class ServerProcess(WorkerProcess):
    """`freshrec serve`, on the given port if that is free."""

    command = "serve"
    ready_line = b"Serving on"

    def __init__(
        self, settings: Settings, name: str = "api", port: int | None = None, flags: Sequence[str] = ()
    ) -> None:
        port = free_port(port)
        super().__init__(settings.replace(http_host=HOST, http_port=port), name)
        self.url, self._flags = f"http://{HOST}:{port}", flags

    def prepare(self) -> list[str]:
        return [*super().prepare(), *self._flags]

    def answers(self) -> bool:
        """Whether it has compiled its kernels and loaded the store."""
        with closing(HTTPConnection(HOST, self.settings.http_port, timeout=5)) as http, suppress(OSError):
            http.request("GET", "/ready")
            return http.getresponse().status == HTTPStatus.OK
        return False


def _write_properties(path: Path, properties: Mapping[str, object]) -> None:
    write_private(path, "".join(f"{name}={value}\n" for name, value in properties.items()).encode())
