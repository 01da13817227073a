import json
import socket
import threading
import time
from contextlib import ExitStack, suppress
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest
from kafka import KafkaProducer
from kafka.admin import ConfigResource

from freshrec.connections import connect_kafka
from freshrec.topic import Topic
from freshrec_workers.local.process import HOST, free_port
from freshrec_workers.monitoring.observer import Observer
from tests.live import PATIENCE

PROMISED = 30  # Seconds within which a problem is reported, and cleared.


class Watcher:
    def __init__(self, observer):
        self.look = observer.look

    def until(self, condition, seconds=PROMISED):
        deadline = time.monotonic() + seconds
        while not condition(status := self.look()):
            assert time.monotonic() < deadline, status
            time.sleep(0.1)
        return status

    def reports(self, code):
        """Wait for a problem, and return it."""
        status = self.until(lambda status: code in codes(status))
        assert not status.healthy
        problem = next(problem for problem in status.problems if problem.code == code)
        assert problem.message and problem.remedy
        return problem

    def clears(self, code):
        return self.until(lambda status: code not in codes(status))

    def healthy(self, seconds=PROMISED):
        return self.until(lambda status: status.healthy and not status.lag, seconds)

    def working(self, workers=1):
        return self.until(
            lambda s: s.healthy and [r.state for r in s.reports] == ["working"] * workers, PATIENCE
        )


def codes(status):
    return [problem.code for problem in status.problems]


@pytest.fixture
def watch():
    with ExitStack() as stack:
        yield lambda settings: Watcher(stack.enter_context(Observer(settings)))


def configure(settings, **configs):
    with Topic(settings) as topic:
        changes = {name.replace("_", "."): str(value) for name, value in configs.items()}
        topic.admin.alter_configs([ConfigResource("topic", settings.topic, changes)])


def ratings(count):
    return [{"user": f"u{n % 50}", "item": f"i{n // 50}", "rating": 5} for n in range(count)]


def send(settings, events, seconds_ago=0, **where):
    producer = connect_kafka(KafkaProducer, settings, linger_ms=20)
    for event in events:
        stamp = int((time.time() - seconds_ago) * 1000)
        key = str(event.get("user")).encode()
        producer.send(settings.topic, json.dumps(event).encode(), key, timestamp_ms=stamp, **where)
    producer.close()


def fetch(address, path):
    """The status and the body of a page."""
    try:
        with build_opener(ProxyHandler({})).open(f"http://{address}{path}", timeout=20) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


class Link:
    """A network between a client and its server, which can delay a worker's thread and nothing else."""

    def __init__(self, server):
        target = urlsplit(server if "//" in server else f"//{server}")
        self._server = target.hostname, target.port
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.url = f"redis://{self.address}{target.path}"
        self.delay = 0.0
        self._sockets = []

    def open(self):
        self._sockets.append(listener := socket.create_server((HOST, self.port)))
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()
        return self

    def close(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(self._server)
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while chunk := source.recv(1 << 20):
                began = time.monotonic()
                while b"}:token" in chunk and time.monotonic() < began + self.delay:
                    time.sleep(0.02)
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def link():
    with ExitStack() as stack:

        def make(server):
            stack.callback((made := Link(server)).close)
            return made

        yield make
