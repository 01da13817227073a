"""The same runs on a Redis Cluster of three primaries with replicas, with faults of its own."""

import time
from contextlib import suppress

import redis

from freshrec.connections import connect_redis
from freshrec_workers.local.cluster import RedisCluster
from freshrec_workers.store.store import Store
from tests.chaos.havoc import Havoc
from tests.clusters import CONFIG, client_of, fail_over, move_slot, roles

CLUSTER_FAULTS = ["kill", "freeze", "leave", "failover", "failover", "reshard", "cut", "full"]


class ClusterHavoc(Havoc):
    def _make_redis(self):
        return RedisCluster(self.folder / "redis", config=CONFIG)

    def _failover(self, _):
        """A primary dies with writes that its replica never got, while the others keep theirs."""
        fail_over(self.redis, self.chance.choice(roles(self.redis)["master"]), lambda: time.sleep(0.7))

    def _reshard(self, _):
        """Three shards and some lists move to other nodes."""
        with connect_redis(self.settings) as client:
            keys = [own.state for own in self.chance.sample(Store(client, self.settings).shard_keys, 3)]
            keys += [key for key, _ in zip(client.scan_iter("*:top:*", 1000), range(20), strict=False)]
            slots = [client.keyslot(key) for key in keys]
        for slot in slots:
            move_slot(self.redis, slot, self.chance)

    def _cut(self, _):
        for _ in range(20):
            with suppress(redis.ConnectionError):
                client_of(self.chance.choice(self.redis.nodes)).client_kill_filter(
                    _type="normal", skipme=True
                )
            time.sleep(0.03)

    def _full(self, _):
        client = client_of(self.chance.choice(roles(self.redis)["master"]))
        client.config_set("maxmemory", 1)
        time.sleep(1)
        client.config_set("maxmemory", 0)
