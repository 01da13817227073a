"""A seeded run of faults against workers under load. It ends with the state checked against the reference."""

import os
import random
import shutil
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import redis
from kafka.errors import KafkaError

from freshrec.settings import Settings
from freshrec.topic import ensure_topic
from freshrec_workers.local.servers import KafkaServer, RedisServer, WorkerProcess
from freshrec_workers.store import waiting
from tests.chaos.traffic import LONGEST_DELAY, as_segment_call, disturbed
from tests.live import assert_exact, send, wait
from tests.service.test_bounded import CRAMPED

FAULTS = ["kill", "freeze", "leave", "kafka", "redis", "rollback", "cut", "full"]
SESSION_SECONDS = 6
SOURCE = "tracking"


class UnfencedWorker(WorkerProcess):
    def prepare(self):
        return [sys.executable, str(Path(__file__).with_name("unfenced.py")), "worker"]


class CrampedWorker(WorkerProcess):
    """It has room for so few users that it evicts all the time, and gives their memory back."""

    def prepare(self):
        program = f"{CRAMPED}\nmemory.MemoryBudget.exceeded = True\nimport freshrec_workers.__main__"
        return [sys.executable, "-c", program, "worker"]


class Havoc:
    def __init__(self, folder, seed, workers, kind=WorkerProcess):
        self.chance, self.folder = random.Random(seed), folder
        self.kafka, self.redis = KafkaServer(folder / "kafka"), self._make_redis()
        self.kind, self.worker_count = kind, workers
        self.client = redis.Redis.from_url(self.redis.url)
        self.done = Counter()

    def run(self, ratings, faults):
        events, arriving = disturbed(ratings, self.chance)
        # Longer than any event is late, which is up to a stretch of traffic and its own delay.
        visitor_retention = 2 * len(ratings) // len(faults) + 2 * LONGEST_DELAY
        self.settings = Settings(
            kafka=self.kafka.address,
            redis=self.redis.url,
            home=self.folder,
            sources={SOURCE: {"format": "segment"}},
            retention=f"{len(ratings) * 4 // 5}s",
            visitor_retention=f"{visitor_retention}s",
        )
        self.source = self.settings.replace(topic=SOURCE, sources={})
        self.workers = [self.kind(self.settings, f"worker-{n}") for n in range(self.worker_count)]
        with ExitStack() as stack:
            for process in (self.kafka, self.redis, *self.workers):
                stack.callback(process.kill)
                process.start()
            ensure_topic(self.settings)
            ensure_topic(self.source)
            wait(self.settings)
            self.chance.shuffle(faults := list(faults))
            size = len(arriving) // len(faults) + 1
            for at, fault in enumerate(faults):
                self._strike(fault, arriving[at * size :][:size])
            waiting.wait(self.settings, timeout=90)
            assert_exact(self.settings, events)
            self._expect_workers()
        return self.done

    def _make_redis(self):
        return RedisServer(self.folder / "redis")

    def _strike(self, fault, events):
        """One fault, in the middle of a stretch of traffic, once some worker is at work again."""
        self._expect_workers()
        waiting.wait(self.settings, timeout=90)
        traffic = threading.Thread(target=self._send, args=(events, random.Random(self.chance.random())))
        traffic.start()
        time.sleep(self.chance.uniform(0.1, 0.6))
        getattr(self, f"_{fault}")(self.chance.choice(self.workers))
        traffic.join()
        self.done[fault] += 1

    def _send(self, events, chance):
        size = len(events) // 25 + 1
        for start in range(0, len(events), size):
            scattered = (lambda: chance.randrange(12)) if chance.random() < 0.3 else None
            own, calls = [], []
            for event in events[start : start + size]:
                call = as_segment_call(event) if chance.random() < 0.5 else None
                (calls if call else own).append(call or event)
            for _ in range(100):
                with suppress(KafkaError):
                    send(self.settings, own, scattered, bootstrap_timeout_ms=1000)
                    send(self.source, calls, lambda: chance.randrange(12), bootstrap_timeout_ms=1000)
                    break
                time.sleep(0.2)
            time.sleep(0.05)

    def _expect_workers(self):
        for worker in self.workers:
            assert worker.running, worker.log.read_text()[-2000:]

    def _kill(self, worker):
        worker.kill()
        worker.start()

    def _freeze(self, worker):
        os.kill(worker.started.pid, signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + 2)
        os.kill(worker.started.pid, signal.SIGCONT)

    def _leave(self, worker):
        worker.restart()

    def _kafka(self, _):
        self.chance.choice([self.kafka.stop, self.kafka.kill])()
        self.kafka.start()

    def _redis(self, _):
        self.redis.kill()
        self.redis.start()

    def _rollback(self, _):
        """Redis comes back as it was a moment ago, as after a failover to a replica that lagged."""
        files, backup = self.redis.folder / "appendonlydir", self.folder / "backup"
        os.kill(self.redis.started.pid, signal.SIGSTOP)
        shutil.copytree(files, backup)
        os.kill(self.redis.started.pid, signal.SIGCONT)
        time.sleep(0.7)
        self.redis.kill()
        shutil.rmtree(files)
        backup.rename(files)
        self.redis.start()

    def _cut(self, _):
        for _ in range(20):
            self.client.client_kill_filter(_type="normal", skipme=True)
            time.sleep(0.03)

    def _full(self, _):
        self.client.config_set("maxmemory", 1)
        time.sleep(1)
        self.client.config_set("maxmemory", 0)
