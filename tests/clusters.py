"""Fails a local Redis Cluster's primaries over, and moves its slots."""

from collections import defaultdict

import redis

from freshrec_workers.local.process import HOST
from tests.live import until

CONFIG = ["cluster-node-timeout 3000"]


def client_of(node):
    return redis.Redis.from_url(node.url)


def cluster(node, *command):
    return client_of(node).execute_command("CLUSTER", *command)


def roles(nodes):
    found = defaultdict(list)
    for node in nodes.nodes:
        found[client_of(node).info("replication")["role"]].append(node)
    return found


def await_whole(nodes):
    def whole():
        links = [client_of(node).info("replication").get("master_link_status") for node in nodes.nodes]
        return links.count("up") == 3 and all(b"state:ok" in cluster(node, "INFO") for node in nodes.nodes)

    until(whole)


def fail_over(nodes, primary, meanwhile):
    """Replace a primary by its replica, which lacks all that was written `meanwhile`."""
    await_whole(nodes)
    [replica] = [n for n in roles(nodes)["slave"] if client_of(n).info()["master_port"] == primary.port]
    client_of(primary).execute_command("WAIT", 1, 1000)
    client_of(replica).config_set(
        "masteruser", "nobody", "masterauth", "wrong"
    )  # So that it cannot reconnect.
    client_of(replica).client_kill_filter(_type="master")
    meanwhile()
    primary.kill()
    cluster(replica, "FAILOVER", "TAKEOVER")
    client_of(replica).config_set("masteruser", "", "masterauth", "")
    primary.start()
    await_whole(nodes)


def move_slot(nodes, slot, chance):
    """Move a slot to another primary as `redis-cli --cluster reshard` does, a few keys at a time."""
    primaries = roles(nodes)["master"]
    [port] = [owner[1] for first, last, owner, *_ in cluster(primaries[0], "SLOTS") if first <= slot <= last]
    [source] = [node for node in primaries if node.port == port]
    target = chance.choice([node for node in primaries if node is not source])
    cluster(target, "SETSLOT", slot, "IMPORTING", cluster(source, "MYID"))
    cluster(source, "SETSLOT", slot, "MIGRATING", cluster(target, "MYID"))
    while keys := cluster(source, "GETKEYSINSLOT", slot, 3):
        client_of(source).execute_command("MIGRATE", HOST, target.port, "", 0, 5000, "KEYS", *keys)
    for node in sorted(primaries, key=lambda node: (node is not target, node is not source)):
        cluster(node, "SETSLOT", slot, "NODE", cluster(target, "MYID"))
