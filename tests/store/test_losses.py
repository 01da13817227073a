"""Whatever part of the state is lost, commands notice, and a replay brings it back."""

from functools import partial

import pytest

from freshrec.errors import FreshrecError
from freshrec_workers.store.audit import audit
from freshrec_workers.store.loading import load
from freshrec_workers.store.store import Store
from freshrec_workers.store.verification import verify
from tests.live import assert_stored
from tests.store.holders import Holders
from tests.store.test_storing import descriptions_of, export, shop_events

EVENTS = [*shop_events(5, count=200), {"op": "erase", "user": "u1", "ts": 1100.5}]
EVENTS += [{"op": "user", "user": "u2", "tags": ["t"], "ts": 2000}]

HOW = {
    "all": lambda redis, key: redis.delete(key),
    "field": lambda redis, key: redis.hdel(key, min(redis.hkeys(key))),
    "end": lambda redis, key: redis.set(key, redis.get(key)[:-30]),
}
KEYS = "meta", "state", "names", "row:u2", "item-names", "item-descriptions", "user-descriptions"
LOSSES = [(key, "all") for key in (*KEYS, "erasures", "values", "value-times", "sizes")]
LOSSES += [("names", "field"), ("item-names", "field"), ("row:u2", "end")]


@pytest.mark.parametrize(("name", "how"), LOSSES)
def test_a_loss_is_noticed_and_a_replay_cures_it(name, how, settings, redis_client):
    holders = Holders(redis_client, settings)
    holders.send(EVENTS, batch=100)
    described = descriptions_of(holders.all[0].replica)
    for key in set(redis_client.scan_iter(f"{settings.prefix}:state*:{name}", 10_000)):
        HOW[how](redis_client, key)

    later = [{"user": f"u{n}", "item": "later", "ts": 3000} for n in range(6)]
    for _ in ("at once", "after workers have gone on"):
        for command in (verify, partial(export, settings=settings)):
            with pytest.raises(FreshrecError, match="freshrec replay"):
                command(Store(redis_client, settings))
        holders.restart()
        holders.send(later)

    assert audit(holders.store)
    holders.store.ask_for_repair([0] * 4)
    with pytest.raises(FreshrecError, match="still restoring"):
        export(holders.store, settings)
    holders.restart()
    holders.send(EVENTS + later, batch=100)
    assert_stored(settings, EVENTS + later)
    assert descriptions_of(load(holders.store, settings)) == described


def test_a_repair_keeps_rows_that_kafka_no_longer_has_but_not_an_erased_users(settings, redis_client):
    holders, erase = Holders(redis_client, settings), {"op": "erase", "user": "u3", "ts": 5000}
    holders.send(EVENTS)
    redis_client.delete(*(keys.names for keys in holders.store.shard_keys))
    holders.restart()
    holders.send([erase])
    holders.store.ask_for_repair([0] * 4)
    holders.restart()
    holders.settle()
    assert_stored(settings, [*EVENTS, erase])
