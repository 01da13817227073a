"""Real servers and workers for the benchmarks, and what they have used."""

import re
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import psutil

from freshrec.connections import connect_redis
from freshrec.settings import Settings
from freshrec.topic import Topic, ensure_topic
from freshrec_workers.evaluation.history import History
from freshrec_workers.files.loading import load_file
from freshrec_workers.local.process import Process
from freshrec_workers.local.servers import KafkaServer, RedisServer, WorkerProcess
from freshrec_workers.store.reports import Report, Reports
from freshrec_workers.store.store import Store

PATIENCE = 3600


class Deployment:
    """A topic of its own on a shared Kafka, and a Redis of its own, so that memory is one store's."""

    def __init__(self, kafka: KafkaServer, folder: Path, stack: ExitStack, **settings: Any) -> None:
        self.kafka, self.folder, self._stack = kafka, folder, stack
        self.server = RedisServer(folder / "redis")
        stack.callback(self.server.kill)
        self.server.start()
        topic = f"bench-{uuid.uuid4().hex[:8]}"
        self.settings = Settings(
            kafka=kafka.address, redis=self.server.url, topic=topic, home=folder, **settings
        )
        ensure_topic(self.settings)
        self.redis: Any = connect_redis(self.settings, timeout=120)

    def start_worker(self, until_logged: str = "Holding") -> WorkerProcess:
        worker = WorkerProcess(self.settings, f"worker-{uuid.uuid4().hex[:6]}")
        worker.ready_line = until_logged.encode()
        self._stack.callback(worker.kill)
        return worker.start()

    def save(self, history: History) -> Path:
        """As a Parquet file."""
        columns = {  # noqa: F841 - DuckDB finds it by name.
            "user": history.users,
            "item": history.items,
            "rating": history.ratings,
            "ts": history.ts,
        }
        users, items = (  # noqa: RUF059
            {"number": np.arange(len(ids)), "id": np.array(ids, object)}
            for ids in (history.user_ids, history.item_ids)
        )
        path = self.folder / f"{uuid.uuid4().hex[:6]}.parquet"
        duckdb.sql("""
            select users.id as user, items.id as item, rating, ts from columns
            join users on users.number = columns.user join items on items.number = columns.item
        """).write_parquet(str(path))
        return path

    def load(self, history: History) -> float:
        """Send it as `freshrec load` would, and return the seconds that took."""
        path = self.save(history)
        began = time.perf_counter()
        load_file(self.settings, path)
        return time.perf_counter() - began

    def wait_until_stored(self, worker: WorkerProcess) -> None:
        with Topic(self.settings) as topic:
            ends = sum(topic.end_offsets())
        store = Store(self.redis, self.settings)

        def stored() -> bool:
            worker.require_running()
            return sum(state.offset or 0 for state in store.progress().states.values()) >= ends

        until(stored)

    def reports(self) -> list[Report]:
        return Reports(self.redis, self.settings.prefix).read()[1]

    def redis_bytes(self) -> int:
        return self.redis.info("memory")["used_memory"]


class Rig:
    def __init__(self, data: Path, repeats: int, stack: ExitStack) -> None:
        self.data, self.repeats = data, repeats
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._stack, self._kafka = stack, KafkaServer(self._folder / "kafka")

    @contextmanager
    def deployment(self, **settings: Any) -> Iterator[Deployment]:
        if not self._kafka.running:
            self._stack.callback(self._kafka.kill)
            self._kafka.start()
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self._folder)))
            yield Deployment(self._kafka, folder, stack, **settings)


def cpu_seconds(*processes: Process) -> np.ndarray:
    """Of all their threads, and of children that have ended, such as Redis's rewrites of its file."""
    return np.array([sum(psutil.Process(process.started.pid).cpu_times()[:4]) for process in processes])


def peak_bytes(process: Process) -> int:
    process.require_running()
    return peak_bytes_of(process.started.pid)


def peak_bytes_of(pid: int) -> int:
    """It is 0 once the process is ending."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def until(condition: Callable[[], object]) -> float:
    """Return the seconds until it held."""
    began = time.perf_counter()
    while not condition():
        if time.perf_counter() - began > PATIENCE:
            raise TimeoutError
        time.sleep(0.02)
    return time.perf_counter() - began


def timed(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    work()
    return clock() - began
