"""The memory of Redis, and the state of each node of a cluster."""

from collections import Counter
from contextlib import suppress
from typing import Any

from redis import RedisError

from freshrec_workers.monitoring.status import RedisMemory, RedisNode


def memory_of(info: dict[str, Any], sharing: int = 1) -> RedisMemory:
    """From a server's INFO. With no maxmemory it may fill its machine, which so many nodes are `sharing`."""
    limit = info.get("maxmemory") or info.get("total_system_memory", 0) // sharing or None
    return RedisMemory(info["used_memory"], limit, info.get("maxmemory_policy", ""))


def read_nodes(cluster: Any) -> tuple[list[RedisNode], list[dict[str, Any]]]:
    """Each node of a cluster, primaries first, and the INFO of those that answer."""
    known = {
        address: node for address, node in cluster.cluster_nodes().items() if "handshake" not in node["flags"]
    }
    alive = [address for address, node in known.items() if not {"fail", "noaddr"} & _flags(node)]
    if not all(cluster.get_node(node_name=address) for address in alive):
        cluster.nodes_manager.initialize()  # A node has come back.
    infos = {}
    for address in alive:
        if node := cluster.get_node(node_name=address):  # A primary with no slots is unknown to the client.
            with suppress(RedisError):
                infos[address] = cluster.get_redis_connection(node).info()
    hosts = Counter(address.rpartition(":")[0] for address in known)
    addresses = {node["node_id"]: address for address, node in known.items()}
    nodes = [
        RedisNode(
            address,
            "replica" if "slave" in _flags(node) else "primary",
            up=address in infos or (address in alive and not cluster.get_node(node_name=address)),
            slots=sum(int(span[-1]) - int(span[0]) + 1 for span in node["slots"]),
            replica_of=addresses.get(node["master_id"]),
            memory=memory_of(infos[address], hosts[address.rpartition(":")[0]]) if address in infos else None,
        )
        for address, node in known.items()
    ]
    return sorted(nodes, key=lambda node: (node.role, node.address)), list(infos.values())


def total_memory(nodes: list[RedisNode]) -> RedisMemory | None:
    """Of the primaries together."""
    if not (parts := [node.memory for node in nodes if node.memory and node.role == "primary"]):
        return None
    limit = sum(part.limit or 0 for part in parts) or None
    policy = next((part.policy for part in parts if part.policy != "noeviction"), "noeviction")
    return RedisMemory(sum(part.used for part in parts), limit, policy)


def _flags(node: dict[str, Any]) -> set[str]:
    return set(node["flags"].split(","))
