"""A store of freshrec 0.1, whatever happens in the middle of its migration."""

from itertools import count

import msgspec
import pytest

from freshrec.errors import FreshrecError
from freshrec.topic import shard_of
from freshrec_workers.store import migration, sole_lease
from freshrec_workers.store.audit import audit
from freshrec_workers.store.export import exported
from freshrec_workers.store.maintenance import open_for_worker
from freshrec_workers.store.rejects import reject_counts
from freshrec_workers.store.store import DivergedError, Store
from freshrec_workers.store.users import stored_user
from tests.live import assert_stored
from tests.store.holders import TOPIC, Holders
from tests.store.snapshot import dump, restore_fixture

PARCEL = {"user": "u1", "item": "in-the-inbox", "rating": 2.0, "ts": 4000.0}


@pytest.fixture
def events(settings, redis_client):
    events = restore_fixture(1, redis_client, settings)
    inbox = f"{settings.prefix}:state:inbox:{shard_of('u1', 12)}"
    redis_client.rpush(inbox, msgspec.msgpack.encode([0, [5], [PARCEL], 0]))
    return [*events, PARCEL]


def test_a_migration_that_is_stopped_at_every_step_loses_nothing(events, settings, redis_client, monkeypatch):
    monkeypatch.setattr(sole_lease, "_FIELDS_A_COMMIT", 2)
    old = dump(redis_client, settings.prefix)
    old_id = msgspec.json.decode(redis_client.get(f"{settings.prefix}:state:meta"))["id"]
    shards = redis_client.hgetall(f"{settings.prefix}:state:shards")
    step = sole_lease.SoleLease.step

    def step_and_die(lease, commit):
        step(lease, commit)
        if commit.blocks:
            raise DivergedError

    with monkeypatch.context() as patch:
        patch.setattr(sole_lease.SoleLease, "step", step_and_die)
        for deaths in count():
            with pytest.raises(FreshrecError, match=r"not migrated.*start a worker"):
                Store(redis_client, settings)
            try:
                store = open_for_worker(redis_client, settings, TOPIC, lambda seconds: False, list)
                break
            except DivergedError:
                assert deaths < 50
    assert deaths >= 8

    # An old worker finds neither its tokens nor the store that it opened, and then reads the format.
    new = dump(redis_client, settings.prefix)
    assert {name for name in old if name in new and ":state:" in name} <= {
        ":state:meta",
        ":state:barriers",
        ":state:workers",
    }
    assert (store.meta.format, store.meta.id != old_id, store.group) == (
        2,
        True,
        f"{settings.prefix}.{old_id}",
    )
    assert all(new[name] == old[name] for name in old if ":state:" not in name)
    offsets = {int(at): msgspec.msgpack.decode(state)[0] for at, state in shards.items()}
    assert {at: state.offset for at, state in store.progress().states.items()} == offsets
    assert reject_counts(store) == {"record: not JSON in UTF-8": 1}
    assert stored_user(store, "u1").tags == ["country:FR"]
    assert stored_user(store, "u1").neighbours

    Holders(redis_client, settings).settle()
    assert_stored(settings, events)


@pytest.mark.parametrize("lost", ["names", "row:u1", "item-names", "shards"])
def test_a_migration_does_not_hide_what_was_lost_before(lost, events, settings, redis_client):
    redis_client.delete(f"{settings.prefix}:state:{lost}")
    holders = Holders(redis_client, settings)
    assert audit(holders.store)
    holders.store.ask_for_repair([0] * 12)
    holders.restart()
    holders.send(events)
    assert_stored(settings, events)


def test_no_time_stays_in_the_future(events, settings, redis_client, monkeypatch):
    monkeypatch.setattr(migration, "_now", lambda: 1_000_000)
    store = open_for_worker(redis_client, settings, TOPIC, lambda seconds: False, list)
    stored = [event for batch in exported(store, settings) for event in batch]
    assert {None, "erased", "item", "user"} <= {event.op for event in stored}
    assert {event.ts for event in stored} == {1.0}
