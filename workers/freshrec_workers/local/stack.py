"""The local stack: Kafka, Redis, workers and an API server, with their data and logs in `home`."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from freshrec.connections import connect_redis, redis_errors
from freshrec.errors import FreshrecError, SettingsError
from freshrec.settings import Settings
from freshrec.stack import StackRecord
from freshrec.topic import ensure_topic
from freshrec_workers.local import programs
from freshrec_workers.local.cluster import RedisCluster
from freshrec_workers.local.guards import locked, uninterrupted
from freshrec_workers.local.process import HOST, Process, end
from freshrec_workers.local.secrets import Secrets
from freshrec_workers.local.servers import KafkaServer, RedisServer, ServerProcess, WorkerProcess
from freshrec_workers.store.memory_limit import share_memory
from freshrec_workers.store.reports import Reports

SERVERS = ("kafka", "redis")
LOCK = "stack.lock"


class LocalStack:
    """`redis_nodes` is the number of primaries of a new store's Redis. Unset, it is what `home` has, or 1."""

    def __init__(self, settings: Settings, redis_nodes: int | None = None) -> None:
        self._redis_nodes = redis_nodes
        # Whatever is set for other servers, logins included, does not apply to these.
        kept = {name for name in settings.model_fields_set if not name.startswith(SERVERS) and name != "api"}
        self.settings = Settings(**{name: getattr(settings, name) for name in kept})
        self.home = settings.home
        self.processes: list[Process] = []
        """Those that this object started."""
        self._api: ServerProcess | None = None

    @property
    def running(self) -> bool:
        record = StackRecord.read(self.home)
        return record is not None and all(map(record.serves, SERVERS))

    def start(self, workers: int, open: bool = False, serve: Sequence[str] | None = ()) -> StackRecord:
        """Return once the topic has its partitions. If `open`, Kafka and Redis ask for no password.

        `serve` holds the flags of the API server, and with None there is no such server. A running stack gets
        new workers and a new server, and keeps Kafka and Redis unless their passwords must come or go.
        A failure or an interruption ends every process that this call started.
        """
        if workers or serve is not None:
            _check_model_names(self.settings)
        self._primaries()
        fetch_programs()
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in (self.home / name for name in (*SERVERS, "logs")):
                folder.mkdir(exist_ok=True)
                folder.chmod(0o700)  # `home` may be a folder that others can read.
            with locked(self.home / LOCK):
                try:
                    return self._start(workers, open, serve)
                except BaseException:
                    with uninterrupted():
                        for process in reversed(self.processes):
                            process.kill()
                    raise
        except FreshrecError:
            raise
        except OSError as error:
            raise FreshrecError(f"cannot use {self.home} ({error}); choose another with --home") from None

    def _start(self, workers: int, open: bool, serve: Sequence[str] | None) -> StackRecord:
        record, secrets = StackRecord.read(self.home), Secrets.of(self.home)
        whole = record and all(record.runs(name) for name in record.processes if is_server(name))
        if record and whole and self.running and (record.open or (record.kafka_password and not open)):
            _end(record, [name for name in record.processes if not is_server(name)])
            for process in [process for process in self.processes if not is_server(process.name)]:
                process.stop()  # Collects its exit status.
                self.processes.remove(process)
        else:
            record = self._start_servers(record, None if open else secrets)
        record.prefix = self.settings.prefix
        record.api_key = str(self.settings.api_key or secrets.api_key)
        record.admin_key = str(self.settings.admin_key or secrets.admin_key)
        settings = self.settings.replace(kafka=record.kafka, redis=record.redis, **record.kafka_login)
        ensure_topic(settings)
        settings = share_memory(settings, workers + (serve is not None))
        for n in range(workers):
            own = settings.replace(http_port=settings.http_port and settings.http_port + n)
            self._spawn(WorkerProcess(own, f"worker-{n + 1}"), record)
        if serve is not None:
            with_keys = settings.replace(api_key=record.api_key, admin_key=record.admin_key)
            self._api = ServerProcess(with_keys, port=urlsplit(record.api or "").port, flags=serve)
            record.api = self._api.url
            self._spawn(self._api, record)
            self._api.wait_until_ready()
        record.write(self.home)
        return record

    def wait_for_api(self, seconds: float) -> bool:
        """Say whether the API server that `start` started could answer queries within this time."""
        deadline = time.monotonic() + seconds
        while self._api and not self._api.answers():
            self._api.require_running()
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True

    def wait_for_workers(self, seconds: float) -> None:
        """Give the workers that `start` started this long to report their shards, as `status` expects."""
        workers = [process for process in self.processes if type(process) is WorkerProcess]
        deadline = time.monotonic() + seconds
        with suppress(FreshrecError), redis_errors(self.settings), connect_redis(self.settings) as redis:
            reports = Reports(redis, self.settings.prefix)
            while time.monotonic() < deadline and (running := sum(w.running for w in workers)):
                if sum(report.state == "working" for report in reports.read()[1]) >= running:
                    return
                time.sleep(0.05)

    def _start_servers(self, earlier: StackRecord | None, secrets: Secrets | None) -> StackRecord:
        kafka_port = redis_port = None
        if earlier:
            _end_all(earlier)
            # Apps that were given the addresses go on working.
            kafka_port, redis_port = urlsplit(f"//{earlier.kafka}").port, urlsplit(earlier.redis).port
        for_kafka, for_redis = (secrets.kafka_password, secrets.redis_password) if secrets else (None, None)
        kafka = KafkaServer(self.home / "kafka", kafka_port, log=self.log("kafka"), password=for_kafka)
        record = StackRecord(kafka.address, "", kafka_password=for_kafka, open=not secrets)
        record.api = earlier.api if earlier else None
        if (primaries := self._primaries()) > 1:
            cluster = RedisCluster(
                self.home / "redis", primaries, logs=self.home / "logs", password=for_redis
            )
            record.redis, record.redis_nodes = cluster.url, [(HOST, node.port) for node in cluster.nodes]
            self._spawn(kafka, record)
            cluster.start(lambda node: self._spawn(node, record))
        else:
            redis = RedisServer(self.home / "redis", redis_port, log=self.log("redis"), password=for_redis)
            record.redis = redis.url
            for server in (kafka, redis):
                self._spawn(server, record)
            redis.wait_until_ready()
        kafka.wait_until_ready()
        return record

    def _primaries(self) -> int:
        folder, wanted = self.home / "redis", self._redis_nodes
        if wanted == 2:
            raise SettingsError("--redis-nodes: a cluster needs 3 or more primaries to agree on a failover")
        had = RedisCluster.primaries_in(folder) or (1 if any(folder.glob("appendonly*")) else None)
        if had and wanted and had != wanted:
            raise FreshrecError(
                f"the Redis in {self.home} was made with --redis-nodes {had}; "
                "leave the option out, or choose another folder with --home"
            )
        return had or wanted or 1

    def _spawn(self, process: Process, record: StackRecord) -> None:
        """Each process is recorded at once, so that `down` finds it even if this one is killed."""
        self.processes.append(process)
        process.spawn()
        assert process.started
        record.processes[process.name] = process.started
        record.write(self.home)

    def stop(self) -> list[str]:
        """End the stack in `home`, whoever started it, and name what was running. The data stays."""
        if StackRecord.read(self.home) is None:
            return []
        with uninterrupted(), locked(self.home / LOCK):
            record = StackRecord.read(self.home)
            assert record
            names = list(filter(record.runs, record.processes))
            _end_all(record)
            record.write(self.home)
            for process in self.processes:
                process.stop()  # Collects its exit status.
        return names

    def ended(self) -> list[str] | None:
        """The names of the processes that have died, or None if the stack was stopped on purpose."""
        with locked(self.home / LOCK):
            record = StackRecord.read(self.home)
            if record is None or not record.processes:
                return None
            return [name for name in record.processes if not record.runs(name)]

    def log(self, name: str) -> Path:
        return self.home / "logs" / f"{name}.log"


def is_server(name: str) -> bool:
    """Whether the process of this name is Kafka or one of Redis's."""
    return name.partition("-")[0] in SERVERS


def page_link(record: StackRecord) -> str:
    """A browser never sends what follows the #, so the key reaches no log."""
    return f"{record.api}/#key={quote(record.admin_key or '', safe='')}"


def fetch_programs() -> None:
    programs.redis_server()
    programs.java()
    programs.kafka_jars()


def _check_model_names(settings: Settings) -> None:
    """A worker would refuse them too, but only in its log. The models are slow to import."""
    if settings.model_fields_set & {"ranker", "similarity"}:
        from freshrec_workers.models.ranking.ranker import check_ranker
        from freshrec_workers.models.rating.similarities.registry import similarity_named

        check_ranker(settings.ranker)
        similarity_named(settings.similarity)


def _end_all(record: StackRecord) -> None:
    # Workers go first, as they need the servers to finish their batches.
    _end(record, [name for name in record.processes if not is_server(name)])
    _end(record, list(record.processes))


def _end(record: StackRecord, names: list[str]) -> None:
    end(record.processes.pop(name) for name in names)
