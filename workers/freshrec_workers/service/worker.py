"""The worker's thread: loads the store, takes what the group assigns, and starts over if Redis differs."""

import gc
import logging
import threading
import time
from functools import partial
from typing import Any

from aiokafka.errors import KafkaError

from freshrec.connections import kafka_address, redis_errors
from freshrec.errors import FreshrecError, UnreachableError
from freshrec.settings import Settings
from freshrec.topic import Topic
from freshrec_workers.data.arrays import indices
from freshrec_workers.engine.compiling import compile_kernels, log_progress
from freshrec_workers.engine.warming import warm_up
from freshrec_workers.service.buffer import Buffer
from freshrec_workers.service.consumer import ConsumerThread, Membership
from freshrec_workers.service.counts import Counts
from freshrec_workers.service.following import catch_up
from freshrec_workers.service.lag import LagCheck
from freshrec_workers.service.meter import Meter
from freshrec_workers.service.processor import BatchProcessor
from freshrec_workers.service.relay import Relay
from freshrec_workers.service.retry import RetryPolicy, Stopping
from freshrec_workers.service.scheduling.scheduler import RefreshScheduler
from freshrec_workers.service.wakeups import WakeUpListener
from freshrec_workers.store.loading import load
from freshrec_workers.store.maintenance import open_for_worker
from freshrec_workers.store.memory_limit import memory_limit
from freshrec_workers.store.offsets import check_last_records, check_offsets, check_topic
from freshrec_workers.store.replica import Replica
from freshrec_workers.store.store import DivergedError, Progress, Store
from freshrec_workers.store.user_cache import UserCache

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_IDLE_POLL_SECONDS, _IDLE_AFTER = 0.5, 3.0
_HANDOVER_SECONDS = 5.0


class Worker(Membership):
    def __init__(self, settings: Settings, meter: Meter) -> None:
        self.settings, self.meter = settings, meter
        self._wake, self._stopping = threading.Event(), threading.Event()
        self.buffer = Buffer(self._wake)
        self._outages = RetryPolicy(settings, self._stopping)
        self.store: Store | None = None
        self._processor: BatchProcessor | None = None  # None while loading, and while holding nothing.
        self.ready = False
        self._counts: Counts | None = None
        self.stored_offsets: dict[int, int] = {}
        self._busy = threading.Lock()
        self._assignment: set[int] = set()
        self._must_take = False
        self._poll_at = self._idle_from = 0.0
        self._last_tick = 0
        self._lag = LagCheck(settings, self._poll_now)
        self._failure: FreshrecError | None = None

    @property
    def partitions(self) -> list[int]:
        return processor.lease.partitions if (processor := self._processor) else []

    @property
    def waiting_for(self) -> str | None:
        """The outage that is being waited out."""
        return self._outages.waiting_for

    def revoked(self) -> None:
        self._assignment, self._must_take = set(), True
        # Let the batch in hand be written, so that its fence does not force a load. It is safe without.
        if self._busy.acquire(timeout=_HANDOVER_SECONDS):
            self._busy.release()

    def assigned(self, partitions: set[int]) -> None:
        self._assignment, self._must_take = partitions, True
        self._wake.set()

    def offset_lost(self) -> None:
        self.assigned(self._assignment)  # Taking partitions checks their offsets.

    def refused(self, error: FreshrecError) -> None:
        self._failure = error
        self.stop()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()

    def run(self, kafka: ConsumerThread) -> None:
        """Work until stopped. Raise what no amount of waiting would mend."""
        self._kafka = kafka
        try:
            with redis_errors(self.settings), self._outages.retry(Topic, self.settings) as self._topic:
                redis = self._outages.redis()
                while not self._stopping.is_set():
                    try:
                        self._serve(redis)
                    except DivergedError as error:
                        log.warning("%s. Loading the store again", str(error).partition(";")[0])
                        self._stopping.wait(0.1)
                    self._processor, self.ready = None, False
        except Stopping:
            pass
        finally:
            self._lag.close()
        if self._failure:
            raise self._failure

    def _serve(self, redis: Any) -> None:
        info = self._outages.retry(self._topic.ensure)
        self.store = store = open_for_worker(
            redis,
            self.settings,
            info,
            self._stopping.wait,
            partial(self._outages.retry, self._topic.start_offsets),
        )
        check_topic(store, info.id)
        began = time.monotonic()
        self._counts = None
        gc.unfreeze()
        gc.collect()  # An earlier replica must go before the next one comes.
        compile_kernels(everything=True, progress=log_progress, memory=memory_limit(self.settings))
        warm_up(self.settings)
        replica = load(store, self.settings)
        scheduler = RefreshScheduler(replica.engine, replica.user_shards, replica.item_shards, time.monotonic)
        self._counts = Counts(replica)
        gc.freeze()  # Or each full collection would walk every id, and stall the lists.
        log.info("Loaded %d users in %.1f s", len(replica.data.users), time.monotonic() - began)
        self._outages.retry(self._ask_kafka, lambda: self._kafka.join(store.group))
        self.ready = self._must_take = True
        listener = WakeUpListener(self.settings, store.channel, self._poll_now)
        relay = Relay(self.settings, lambda: processor.lease.shards if (processor := self._processor) else ())
        relay.start(store)
        try:
            while not self._stopping.is_set():
                self._wake.clear()
                with self._busy:
                    rest = self._work(replica, scheduler)
                self.meter.last_turn = now = time.monotonic()
                if rest and self._poll_at > now:
                    self._wake.wait(min(rest, self._poll_at - now))
        finally:
            relay.stop()
            listener.close()

    def _work(self, replica: Replica, scheduler: RefreshScheduler) -> float:
        """Return how long to rest."""
        progress = self._poll(replica.store, scheduler.tick)
        if progress and self._processor and not self._processor.lease.intact(progress.tokens):
            self._must_take = True
        if self._must_take:
            self._take(replica, scheduler)
            return 0.0 if self._processor else _POLL_SECONDS
        if not self._processor:
            if progress:
                self._stand_by(replica, scheduler, progress)
            return _POLL_SECONDS
        fetches = self.buffer.take(self._processor.batch_size) if self._processor.takes_records else []
        self._kafka.note_room()
        rest = self._processor.process_batch(fetches, self.buffer.backlog, progress)
        if fetches:
            self.buffer.note_handled()
            self.stored_offsets = self.stored_offsets | {fetch.partition: fetch.end for fetch in fetches}
        return rest

    def _stand_by(self, replica: Replica, scheduler: RefreshScheduler, progress: Progress) -> None:
        catch_up(replica, scheduler, progress)
        if (now := time.monotonic()) >= scheduler.expiry.ready_at:
            replica.expire()
            scheduler.note_expiry(now, done=True)
        replica.engine.dropped_tags.clear()
        UserCache(replica).trim()

    def _poll(self, store: Store, tick: int) -> Progress | None:
        now = time.monotonic()
        if tick != self._last_tick:
            self._last_tick, self._idle_from = tick, now + _IDLE_AFTER
            if self._poll_at > now + _POLL_SECONDS:
                self._poll_at = 0.0
        if now < self._poll_at:
            return None
        self._poll_at = now + (_POLL_SECONDS if now < self._idle_from else _IDLE_POLL_SECONDS)
        progress = store.progress()
        if progress.meta.rebuilds != store.meta.rebuilds:
            raise DivergedError("A rebuild was asked for")
        store.meta = progress.meta
        return progress

    def _poll_now(self) -> None:
        self._poll_at = 0.0
        self._wake.set()

    def _take(self, replica: Replica, scheduler: RefreshScheduler) -> None:
        self._must_take, self._processor, self.stored_offsets = False, None, {}
        self.meter.due, self.meter.due_since = 0, None
        partitions = self._assignment
        if not partitions:
            scheduler.take_over([], indices([]), [])
            return
        if not self._outages.retry(self._ask_kafka, self._kafka.is_member):
            self._must_take = True
            return
        check_topic(replica.store, self._outages.retry(self._topic.info).id)
        assert self._counts
        processor = BatchProcessor(
            self.settings, replica, scheduler, self._counts, partitions, self.meter, self._lag
        )
        starts = self._outages.retry(self._topic.start_offsets)
        ends = self._outages.retry(self._topic.end_offsets, committed=False)
        check_offsets(processor.lease.states, starts, ends)
        self._outages.retry(check_last_records, processor.lease.states, self._topic)
        offsets = {}
        for partition, state in processor.lease.states.items():
            offsets[partition] = state.offset = starts[partition] if state.offset is None else state.offset
        epoch = self.buffer.reset(offsets, dict(enumerate(ends)))
        self._kafka.run(self._kafka.read_from(offsets, epoch)).result()
        self._processor, self.stored_offsets, self._poll_at = processor, offsets, 0.0
        log.info("Holding partitions %s", ", ".join(map(str, sorted(partitions))))

    def _ask_kafka(self, question: Any) -> Any:
        try:
            return self._kafka.run(question()).result()
        except KafkaError as error:
            where = f"Kafka at {kafka_address(self.settings)}"
            raise UnreachableError(f"{where} does not answer ({type(error).__name__})") from None
