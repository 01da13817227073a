"""Real Kafka and Redis for the tests.

The shared servers are those in TEST_KAFKA and TEST_REDIS, or else containers where a Docker engine answers,
or else the local stack's. A test that uses any server is marked `services`.
"""

import os
import subprocess
import sys
import uuid
from contextlib import ExitStack
from functools import cache

import pytest

from freshrec.connections import connect_redis
from freshrec.settings import Settings
from freshrec_workers.engine.compiling import compile_kernels

pytest.register_assert_rewrite("tests.live")

SERVICES = {"kafka_address", "redis_url", "private_kafka", "private_redis"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SERVICES & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.services)


def pytest_configure():
    # A developer's own settings must not steer a test to their servers.
    for name in [name for name in os.environ if name.startswith("FRESHREC_")]:
        del os.environ[name]


def pytest_sessionstart():
    # Once and on all cores, so that no test's patience is spent on the compiler.
    compile_kernels(everything=True)


@cache
def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=3).ping()
    except docker.errors.DockerException:
        return False


@pytest.fixture(scope="session")
def kafka_address(tmp_path_factory):
    if address := os.environ.get("TEST_KAFKA"):
        yield address
    elif docker_answers():
        from testcontainers.kafka import KafkaContainer

        container = KafkaContainer("confluentinc/cp-kafka:7.9.0").with_kraft()
        for name, value in {
            "AUTO_CREATE_TOPICS_ENABLE": "false",
            "GROUP_MIN_SESSION_TIMEOUT_MS": "3000",
            "TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
            "TRANSACTION_STATE_LOG_MIN_ISR": "1",
        }.items():
            container.with_env(f"KAFKA_{name}", value)
        with container:
            yield container.get_bootstrap_server()
    else:
        from freshrec_workers.local.servers import KafkaServer

        server = KafkaServer(tmp_path_factory.mktemp("kafka")).start()
        yield server.address
        server.kill()


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    if url := os.environ.get("TEST_REDIS"):
        yield url
    elif docker_answers():
        from testcontainers.redis import RedisContainer

        with RedisContainer("redis:8.2") as container:
            yield f"redis://{container.get_container_host_ip()}:{container.get_exposed_port(6379)}/0"
    else:
        from freshrec_workers.local.servers import RedisServer

        server = RedisServer(tmp_path_factory.mktemp("redis")).start()
        yield server.url
        server.kill()


@pytest.fixture
def settings(kafka_address, redis_url, tmp_path):
    """The shared servers, with a topic and a prefix of this test's own. `settings.replace(k=5)` varies it."""
    from freshrec.topic import Topic

    name = f"test-{uuid.uuid4().hex[:12]}"
    settings = Settings(kafka=kafka_address, redis=redis_url, topic=name, prefix=name, home=tmp_path / "home")
    with Topic(settings) as topic:
        topic.ensure()
    yield settings
    with Topic(settings) as topic:
        topic.admin.delete_topics([name], raise_errors=False)
    with connect_redis(settings) as client:
        if keys := list(client.scan_iter(f"{name}*", count=10_000)):
            client.unlink(*keys)


@pytest.fixture
def redis_client(settings):
    with connect_redis(settings) as client:
        yield client


@pytest.fixture
def started():
    """Starts a server or a worker, and kills it when the test ends."""
    with ExitStack() as stack:

        def start(process):
            stack.callback(process.kill)
            return process.start()

        yield start


@pytest.fixture
def private_kafka(started, tmp_path_factory):
    """Starts a broker that the test may stop, kill and start again. Takes `KafkaServer`'s keywords."""
    from freshrec_workers.local.servers import KafkaServer

    return lambda **options: started(KafkaServer(tmp_path_factory.mktemp("kafka"), **options))


@pytest.fixture
def private_redis(started, tmp_path_factory):
    """The same for Redis: `private_redis(config=["maxmemory 5mb"])`."""
    from freshrec_workers.local.servers import RedisServer

    return lambda **options: started(RedisServer(tmp_path_factory.mktemp("redis"), **options))


@pytest.fixture
def start_worker(started):
    """Starts a worker process with the given settings. Its `.log` is a file, and `.started.pid` its pid."""
    from freshrec_workers.local.servers import WorkerProcess

    return lambda settings: started(WorkerProcess(settings, f"worker-{uuid.uuid4().hex[:6]}"))


@pytest.fixture
def planted(started):
    """Starts a worker in a process that first runs some code, which plants a fault."""
    from freshrec_workers.local.servers import WorkerProcess

    def start(settings, fault):
        worker = WorkerProcess(settings, "planted")
        program = f"{fault}\nfrom freshrec_workers.cli.main import main\nmain()"
        worker.prepare = lambda: [sys.executable, "-c", program, "worker"]
        return started(worker)

    return start


@pytest.fixture
def freshrec(tmp_path):
    """Runs the command in a process of its own: `freshrec("get", "42", settings=settings).stdout`."""

    def run(*arguments, settings=None, env=None, timeout=120, **options):
        settings = settings or Settings(home=tmp_path / "home")
        return subprocess.run(
            [sys.executable, "-m", "freshrec_workers", *map(str, arguments)],
            env=os.environ | settings.environment() | (env or {}),
            timeout=timeout,
            **{"cwd": tmp_path, "capture_output": True, "text": True} | options,
        )

    return run
