"""Opens the store for a worker, which first does any maintenance that is due, while the others wait."""

import logging
from collections.abc import Callable
from typing import Any

from freshrec.settings import Settings
from freshrec.settings.events import seconds_in
from freshrec.topic import TopicInfo
from freshrec_workers.data.arrays import MICROSECONDS
from freshrec_workers.store import migration
from freshrec_workers.store.layout import FORMAT
from freshrec_workers.store.recovery import recover
from freshrec_workers.store.repair import repair
from freshrec_workers.store.sole_lease import LOCK_SECONDS
from freshrec_workers.store.store import DivergedError, Store

log = logging.getLogger(__name__)


def open_for_worker(
    redis: Any,
    settings: Settings,
    topic: TopicInfo,
    pause: Callable[[float], Any],
    start_offsets: Callable[[], list[int]],
) -> Store:
    """`pause` waits this many seconds, and returns something true if the worker is to stop."""
    waited = False
    while True:
        store = Store.create(redis, settings, topic, migrating=True)
        meta = store.meta
        if meta.format < FORMAT:
            migration.shut_out_old_workers(store)
        elif not (meta.migrating or meta.recovering or meta.repair is not None):
            if not store.has_failed_over(note_new=True):
                return store
            store.meta = store.renamed(recovering=True)
            store.update_meta()
        elif redis.set(store.keys.maintainer, b"", nx=True, ex=LOCK_SECONDS):
            try:
                _maintain(store, settings, pause, start_offsets)
            finally:
                redis.delete(store.keys.maintainer)
        else:
            if not waited:
                log.info("Waiting for another worker to migrate, repair or recover the store")
            waited = True
            if pause(0.2):
                raise DivergedError("The worker was stopped")


def _maintain(
    store: Store, settings: Settings, pause: Callable[[float], Any], start_offsets: Callable[[], list[int]]
) -> None:
    if store.meta.migrating:
        log.info("Migrating the store to format %d", FORMAT)
        migration.migrate(store, pause)
    elif store.meta.recovering:
        log.info("Recovering what a replaced primary of the Redis Cluster may have lost")
        recover(store, pause, start_offsets(), round(seconds_in(settings.visitor_retention) * MICROSECONDS))
    else:
        log.info("Repairing the store")
        repair(store, pause)
