"""Opens the store for a worker, which first migrates or repairs it if that is due, while the others wait."""

import logging
from collections.abc import Callable
from typing import Any

from freshrec.settings import Settings
from freshrec.topic import TopicInfo
from freshrec_workers.store import migration, repair
from freshrec_workers.store.layout import FORMAT
from freshrec_workers.store.sole_lease import LOCK_SECONDS
from freshrec_workers.store.store import DivergedError, Store

log = logging.getLogger(__name__)


def open_for_worker(redis: Any, settings: Settings, topic: TopicInfo, pause: Callable[[float], Any]) -> Store:
    """`pause` waits so many seconds, and returns something true if the worker is to stop."""
    waited = False
    while True:
        store = Store.create(redis, settings, topic, migrating=True)
        meta = store.meta
        if meta.format < FORMAT:
            migration.shut_out_old_workers(store)
        elif not meta.migrating and meta.repair is None:
            return store
        elif redis.set(store.keys.maintainer, b"", nx=True, ex=LOCK_SECONDS):
            log.info("Migrating the store to format 2" if meta.migrating else "Repairing the store")
            try:
                (migration.migrate if meta.migrating else repair.repair)(store, pause)
            finally:
                redis.delete(store.keys.maintainer)
        else:
            if not waited:
                log.info("Waiting for another worker to migrate or repair the store")
            waited = True
            if pause(0.2):
                raise DivergedError("The worker was stopped")
