"""How evenly a Redis Cluster of three primaries shares a store, and what it costs the worker."""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
from redis import Redis

from benchmarks.figures import Figure
from benchmarks.generated import generated
from benchmarks.rig import Deployment, Rig, cpu_seconds
from freshrec_workers.local.cluster import RedisCluster
from freshrec_workers.store.waiting import wait

_EVENTS = 500_000
_EVEN = 0.05  # How far a node's share may be from a third.


def measure(rig: Rig) -> Iterator[Figure]:
    with rig.deployment() as deployment:
        yield from compare(deployment, _EVENTS)


def compare(deployment: Deployment, events: int) -> Iterator[Figure]:
    deployment.load(generated(events))
    [single], worker_alone, _ = _backlog(deployment, [deployment.server])
    with ExitStack() as stack:
        cluster = RedisCluster(deployment.folder / "cluster")
        stack.callback(cluster.kill)
        deployment.settings = deployment.settings.replace(redis=cluster.start().url)
        nodes, worker, memory = _backlog(deployment, cluster.nodes[:3])
    for name, used in (("memory", memory), ("CPU", nodes)):
        shares = used / used.sum()
        yield Figure(
            f"{events:,} generated ratings in a Redis Cluster: each primary's share of the {name}",
            ", ".join(f"{share:.0%}" for share in shares),
            "",
            "about a third",
            bool(abs(shares - 1 / 3).max() <= _EVEN),
        )
    yield Figure(
        "… CPU-seconds until `wait` returns, of the worker; of all primaries",
        f"{worker:.1f}; {nodes.sum():.1f}",
        f"one Redis {worker_alone:.1f}; {single:.1f}",
    )


def _backlog(deployment: Deployment, servers: list) -> tuple[np.ndarray, float, np.ndarray]:
    """The servers' CPU, the worker's, and the memory that the servers' data gained."""

    def memory() -> np.ndarray:
        infos = [Redis.from_url(server.url).info("memory") for server in servers]
        return np.array([info["used_memory"] - info["mem_total_replication_buffers"] for info in infos])

    empty, worker = memory(), deployment.start_worker(until_logged="Loaded")
    before = cpu_seconds(worker, *servers)
    wait(deployment.settings)
    spent = cpu_seconds(worker, *servers) - before
    worker.kill()
    return spent[1:], spent[0], memory() - empty
