import json
import re
import signal
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest

from freshrec import FreshrecError, Producer, Reader
from freshrec.connections import connect_redis
from freshrec.settings import Settings
from freshrec.stack import StackRecord, Started
from freshrec.topic import Topic
from freshrec_workers.local import programs, servers
from freshrec_workers.local.stack import LocalStack
from freshrec_workers.store.reports import Reports


@pytest.fixture
def local(tmp_path):
    settings = Settings(home=tmp_path / "my données, 1")
    yield settings
    LocalStack(settings).stop()


def running_in(home):
    return [p for p in psutil.process_iter(["cwd"]) if (p.info["cwd"] or "").startswith(str(home))]


def answers_without_a_login(port):
    """Whether Kafka describes its cluster, or Redis answers a ping, to a client that has not logged in."""
    describe_cluster = struct.pack(">ihhihb?b", 13, 60, 0, 1, -1, 0, False, 0)
    for question, expected in ((describe_cluster, b"(?s).{4}\0\0\0\1"), (b"PING\r\n", rb"\+PONG")):
        with socket.create_connection(("127.0.0.1", port), timeout=1) as connection, suppress(OSError):
            connection.sendall(question)
            if re.match(expected, connection.recv(100)):
                return True
    return False


@pytest.mark.services
def test_an_open_stack_gets_passwords_and_keeps_its_data_and_addresses(freshrec, local):
    def up(*flags):
        run = freshrec("up", "--detach", "--workers=0", "--json", *flags, settings=local, timeout=900)
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)

    def open_ports():
        processes = StackRecord.read(local.home).processes
        sockets = [c for name in ("kafka", "redis") for c in processes[name].process().net_connections()]
        listening = [c.laddr for c in sockets if c.status == "LISTEN"]
        assert [address.ip for address in listening] == ["127.0.0.1"] * 3
        return sum(answers_without_a_login(address.port) for address in listening)

    local.home.mkdir(mode=0o755)
    opened = up("--open")
    assert "kafka_password" not in opened and open_ports() == 3
    with Producer(local) as producer:
        producer.rate("a", "x")
    connect_redis(local).set("kept", "yes")
    assert "already running" in freshrec("up", settings=local).stderr

    # Version 0.1.0 left the same folders, this record and no secrets. Its servers are still running.
    record = json.loads((local.home / "stack.json").read_text())
    (local.home / "stack.json").write_text(
        json.dumps({k: record[k] for k in ("kafka", "redis", "processes")})
    )
    (local.home / "secrets.json").unlink()

    secured = up()
    password = urlsplit(secured["redis"]).password
    assert open_ports() == 0
    assert secured["kafka"] == opened["kafka"]
    assert secured["redis"].replace(f"default:{password}@", "") == opened["redis"]
    assert [path.name for path in local.home.iterdir() if path.stat().st_mode & 0o77] == ["stack.lock"]
    bare = Settings(home=local.home / "elsewhere", **{k: v for k, v in secured.items() if "api" not in k})
    for settings in (local, local.replace(kafka=opened["kafka"], redis=opened["redis"]), bare):
        with Topic(settings) as topic:
            assert (topic.info().partitions, sum(topic.end_offsets())) == (12, 1)
        assert connect_redis(settings).get("kept") == b"yes"
    assert connect_redis(local).config_get("appendonly", "maxmemory-policy") == {
        "appendonly": "yes",
        "maxmemory-policy": "noeviction",
    }
    assert Reader(local).recommend(user="a").items == []
    assert Reader(bare.replace(api=secured["api"], api_key=secured["api_key"])).recommend().items == []
    shown = freshrec("up", "--detach", "--workers=0", settings=local).stdout
    admin_key = json.loads((local.home / "secrets.json").read_text())["admin_key"]
    assert f"{secured['api']}/#key={admin_key}\n" in shown and secured["admin_key"] == admin_key
    logs = "".join(log.read_text() for log in (local.home / "logs").iterdir())
    assert not [secret for secret in (password, secured["kafka_password"]) if secret in shown + logs]
    assert admin_key not in logs and secured["api_key"] not in logs

    assert json.loads(freshrec("down", "--json", settings=local).stdout) == {
        "stopped": ["kafka", "redis", "api"]
    }
    assert not running_in(local.home)
    assert "Nothing is running" in freshrec("down", settings=local).stdout
    assert up() == secured


@pytest.mark.services
def test_the_worker_holds_its_shards_once_up_has_returned(freshrec, local):
    assert freshrec("up", "--detach", settings=local, timeout=900).returncode == 0

    [report] = Reports(connect_redis(local), local.prefix).read()[1]
    assert len(report.partitions) == 12


@pytest.mark.services
@pytest.mark.parametrize(("last", "ending"), [("redis", signal.SIGINT), ("worker-1", signal.SIGTERM)])
def test_an_interruption_leaves_no_process(local, last, ending):
    with subprocess.Popen([sys.executable, "-m", "freshrec_workers", "up", "--home", local.home]) as up:
        while not ((record := StackRecord.read(local.home)) and last in record.processes):
            assert up.poll() is None
            time.sleep(0.02)
        up.send_signal(ending)

    assert not running_in(local.home)


@pytest.mark.services
def test_a_failed_start_says_why_and_leaves_no_process(local, monkeypatch):
    monkeypatch.setattr(servers, "REDIS_CONFIG", ["maxmemory lots"])

    with pytest.raises(FreshrecError, match=r"redis has ended \(.*memory value.*redis\.log"):
        LocalStack(local).start(workers=1)

    assert not running_in(local.home)


def test_down_spares_a_process_that_took_over_a_pid(local):
    ours, other = (subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) for _ in "ab")
    with ours, other:
        earlier = Started(other.pid, Started.of(other.pid).at - 1)
        local.home.mkdir()
        StackRecord("", "", {"redis": Started.of(ours.pid), "kafka": earlier}).write(local.home)

        assert LocalStack(local).stop() == ["redis"]
        assert (ours.wait(), other.poll()) == (-signal.SIGTERM, None)
        other.kill()


def test_a_fetch_happens_once_and_a_broken_one_is_done_again(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "user_cache_path", lambda _: tmp_path)
    found = []

    def broken(folder):
        (folder / "half").touch()
        raise FreshrecError("no network")

    def fetch(folder):
        found.append(list(folder.iterdir()))
        time.sleep(0.1)

    with pytest.raises(FreshrecError):
        programs._cached("thing", broken)
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: programs._cached("thing", fetch), range(4)))

    assert (folders, found) == ({tmp_path / "thing"}, [[]])
