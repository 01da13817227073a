"""Every store that a release has written opens whole."""

import json

import pytest

from freshrec_workers.store.layout import FORMAT
from freshrec_workers.store.rejects import latest_rejects
from freshrec_workers.store.store import Store
from tests.live import assert_exact, send, until, wait
from tests.reference import expected_descriptions
from tests.store.snapshot import restore_fixture


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_worker_goes_on_from_a_store_of_each_format(
    version, settings, redis_client, start_worker, freshrec
):
    events = restore_fixture(version, redis_client, settings)
    # The events' own topic is long gone.
    assert freshrec("resume", "--accept-gap", settings=settings).returncode == (version < FORMAT)
    worker = start_worker(settings)
    if version < FORMAT:
        until(lambda: not worker.running)
        assert freshrec("resume", "--accept-gap", settings=settings).returncode == 0
        worker.start()
    wait(settings, idle=True)
    store = Store(redis_client, settings)
    assert_exact(settings, events)
    assert [reject.reason for reject in latest_rejects(store)] == ["record: not JSON in UTF-8"]
    exported = map(json.loads, freshrec("export", "-", settings=settings).stdout.splitlines())
    assert expected_descriptions(exported) == expected_descriptions(events)

    # Deletes and the erasure are still in force, and new users get numbers of their own.
    later = [{"user": f"new{n}", "item": "i1", "ts": 5000} for n in range(30)]
    send(settings, [event for event in events if "op" not in event] + later)
    wait(settings)
    assert_exact(settings, events + later)
