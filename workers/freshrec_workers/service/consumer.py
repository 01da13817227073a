"""Faust's consumer, made to hand on whole fetches from offsets that are kept elsewhere.

Every use of Faust's and aiokafka's internals is in this module. Faust's own streams pass one event
at a time, at a twentieth of the speed, and acknowledge events whose handler failed.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from functools import partial
from typing import Any

import aiokafka
import faust
from aiohttp.web import TCPSite
from aiokafka import TopicPartition, errors
from aiokafka.client import ConnectionGroup
from aiokafka.consumer.fetcher import PartitionRecords
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver
from mode import Service

from freshrec.connections import aiokafka_options
from freshrec.errors import FreshrecError
from freshrec.settings import Settings
from freshrec_workers.service.buffer import Buffer, Fetch

log = logging.getLogger(__name__)
_FAUSTS_LOG = logging.getLogger("faust")  # A service would otherwise log its every step under this module.

_POLL_MS = 500

# The compiled record has all that is needed. Copying it into a ConsumerRecord would cost more than
# everything else that a worker does with it.
PartitionRecords._consumer_record = lambda self, partition, record: record
# Its `__next__` only passes each record on from this generator.
PartitionRecords.__iter__ = lambda self: self._records_iterator or iter(())
# Asking about a deleted topic would otherwise have the broker make it anew, with one partition.
aiokafka.client.MetadataRequest = partial(aiokafka.client.MetadataRequest, allow_auto_topic_creation=False)


class Membership:
    """What the worker is told of the group. Each call may block."""

    def revoked(self) -> None:
        """A rebalance has begun."""

    def assigned(self, partitions: set[int]) -> None:
        """A rebalance has ended."""

    def offset_lost(self) -> None:
        """An offset that was asked for is not in the log, or the log may have lost its end."""

    def refused(self, error: FreshrecError) -> None:
        """Kafka will not serve this worker, however long it waits."""


class ConsumerThread(driver.AIOKafkaConsumerThread):
    """Runs beside the worker, so that heartbeats go on during a long batch."""

    logger = _FAUSTS_LOG
    _consumer: Any = None
    _group: str | None = None
    _epoch = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._positions: dict[TopicPartition, int] = {}
        self._paused: set[TopicPartition] = set()
        self._connections: dict[TopicPartition, Any] = {}  # Over which each partition has been read.
        self._joined = asyncio.Event()

    async def on_start(self) -> None:
        """Nothing yet: the worker joins once it has loaded the store."""

    def run(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Start one of the coroutines below from another thread, and return its future."""
        return asyncio.run_coroutine_threadsafe(work, self.thread_loop)

    async def join(self, group: str) -> None:
        if group == self._group:
            return
        self._joined.clear()
        self._positions = {}
        if self._consumer:
            await self._consumer.stop()
        self._consumer = consumer = aiokafka.AIOKafkaConsumer(
            **aiokafka_options(self.app.settings),
            client_id="freshrec",
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="none",  # Otherwise it would skip, in silence, what retention has deleted.
            isolation_level="read_committed",
            session_timeout_ms=6000,  # The least that a broker allows by default.
            heartbeat_interval_ms=500,
            rebalance_timeout_ms=10_000,
            request_timeout_ms=15_000,
            metadata_max_age_ms=5000,  # How soon added partitions are noticed.
            fetch_max_wait_ms=500,
            max_partition_fetch_bytes=256 << 10,
            consumer_timeout_ms=2000,
        )
        await consumer.start()
        consumer.subscribe([self.app.settings.topic], listener=self._rebalance_listener)
        self._group = group
        self._joined.set()

    async def is_member(self) -> bool:
        """Ask the group whether the assignment still stands. After a freeze it may not."""
        coordinator = self._consumer._coordinator
        if coordinator.coordinator_id is None or coordinator.generation < 0:
            return False
        return await coordinator._do_heartbeat() and not coordinator._rejoin_needed_fut.done()

    async def read_from(self, offsets: dict[int, int], epoch: int) -> None:
        if self._consumer._subscription.reassignment_in_progress:
            return  # The worker will ask again, for what it is assigned next.
        assigned = {at.partition: at for at in self._consumer.assignment()}
        self._positions = {assigned[at]: offset for at, offset in offsets.items() if at in assigned}
        self._epoch, self._paused = epoch, set()
        self._connections = {at: found for at in self._positions if (found := self._connection_to_leader(at))}
        for partition, offset in self._positions.items():
            self._consumer.seek(partition, offset)
            self._consumer.resume(partition)

    def note_room(self) -> None:
        """Called from the worker's thread, once it has taken records out of the buffer."""
        if self._paused:
            self.thread_loop.call_soon_threadsafe(self._resume)

    async def mirror(self, offsets: dict[int, int]) -> None:
        """Copy offsets to Kafka, for ordinary lag tools. Nothing here reads them back."""
        mirrored = {at: offsets[at.partition] for at in self._positions if at.partition in offsets}
        if mirrored:
            try:
                await self._consumer.commit(mirrored)
            except errors.KafkaError as error:
                log.debug("Offsets were not mirrored: %s", type(error).__name__)

    async def on_partitions_revoked(self, revoked: set[Any]) -> None:
        self._positions, self._paused = {}, set()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[Any], generation_id: int = 0) -> None:
        for partition in self._consumer.assignment():
            self._consumer.seek(partition, 0)  # Without a position it would ask Kafka for one.
            self._consumer.pause(partition)
        await super().on_partitions_assigned(assigned, generation_id)

    @Service.task
    async def _pump(self) -> None:
        try:
            while not self.should_stop:
                await self._joined.wait()
                await self._fetch()
        except (errors.GroupAuthorizationFailedError, errors.TopicAuthorizationFailedError):
            message = f"Kafka denied access; let this user read the topic and the group {self._group}"
            self.app.membership.refused(FreshrecError(message))
        except Exception as error:
            self.app.fail(error)

    async def _fetch(self) -> None:
        consumer = self._consumer
        if consumer._fetcher._fetch_task.done() or consumer._coordinator._coordination_task.done():
            raise RuntimeError("one of aiokafka's own tasks has ended")
        try:
            # This also raises what went wrong in the group, which is otherwise silent.
            found = await consumer.getmany(timeout_ms=_POLL_MS)
        except (errors.GroupAuthorizationFailedError, errors.TopicAuthorizationFailedError):
            raise
        except (errors.NoOffsetForPartitionError, errors.ConsumerStoppedError):
            await asyncio.sleep(0.01)
        except errors.OffsetOutOfRangeError:
            self.app.membership.offset_lost()
            await asyncio.sleep(0.5)
        except errors.KafkaError as error:
            log.warning("Kafka failed (%s); trying again", type(error).__name__)
            # aiokafka has dropped the records that it drained before the error, and moved past them.
            for partition, offset in self._positions.items():
                consumer.seek(partition, offset)
            await asyncio.sleep(0.5)
        else:
            if self._positions:
                self._hand_on(found)

    def _hand_on(self, found: dict[TopicPartition, list[Any]]) -> None:
        assignment = self._consumer._subscription.subscription.assignment
        fetches = []
        for partition, offset in self._positions.items():
            state = assignment.state_value(partition)
            if state.position != offset:
                connection = self._connection_to_leader(partition)
                if self._connections.setdefault(partition, connection) is not connection:
                    self._leader_changed()
                    return
                self._positions[partition] = state.position
                fetches.append(
                    Fetch(partition.partition, found.get(partition, []), state.position, state.lso)
                )
        if fetches:
            self.app.buffer.put(self._epoch, fetches)
        for fetch in fetches:
            if self.app.buffer.full(fetch.partition):
                partition = TopicPartition(self.app.settings.topic, fetch.partition)
                self._paused.add(partition)
                self._consumer.pause(partition)
        self._resume()
        if fetches:
            self.app.buffer.wait_until_handled()  # It stops the whole loop, since aiokafka fetches by itself.

    def _connection_to_leader(self, partition: TopicPartition) -> Any:
        client = self._consumer._client
        connection = client._conns.get(
            (client.cluster.leader_for_partition(partition), ConnectionGroup.DEFAULT)
        )
        return connection if connection and connection.connected() else None

    def _leader_changed(self) -> None:
        """A new or restarted leader may hold other records at the offsets read, so have the worker check."""
        self._consumer.pause(*self._positions)
        self._positions, self._paused = {}, set()
        self.app.membership.offset_lost()

    def _resume(self) -> None:
        for partition in [at for at in self._paused if not self.app.buffer.full(at.partition)]:
            self._paused.remove(partition)
            self._consumer.resume(partition)


class _Consumer(driver.Consumer):
    logger = _FAUSTS_LOG

    def _new_consumer_thread(self) -> ConsumerThread:
        return ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def verify_all_partitions_active(self) -> None:
        """That watches streams, and there are none."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class _Boot(BootStrategy):
    def server(self) -> Iterable[Any]:
        """No producer, tables or agents: a worker needs only the right to read."""
        return [self.app.web, self.app.consumer]


class App(faust.App):
    """Faust's group membership, lifecycle, timers and web server."""

    logger = _FAUSTS_LOG
    BootStrategy = _Boot
    membership: Membership

    def __init__(self, settings: Settings, buffer: Buffer) -> None:
        super().__init__(
            "freshrec",
            topic_disable_leader=True,
            stream_wait_empty=False,
            loop=asyncio.get_running_loop(),
        )
        self.settings, self.buffer = settings, buffer
        self.web.blueprints._enabled.clear()  # Faust's own pages show tables and routes that do not exist.
        self.web._transport_handlers["tcp"] = self._site

    @property
    def kafka(self) -> ConsumerThread:
        return self.consumer._thread

    @property
    def http_port(self) -> int:
        return self.web._runner.addresses[0][1]

    def serve(self, path: str, handler: Callable[..., Any]) -> None:
        self.web.web_app.router.add_get(path, handler)

    def every(self, seconds: float) -> Callable[[Callable[[], Awaitable[None]]], Any]:
        """A timer for a periodic task. Faust would bring the whole app down if one failed."""

        def register(task: Callable[[], Awaitable[None]]) -> Any:
            async def guarded() -> None:
                try:
                    await task()
                except Exception:
                    log.exception("A periodic task failed, and will be tried again")

            return self.timer(seconds, traced=False)(guarded)

        return register

    def fail(self, reason: BaseException) -> None:
        log.error("The consumer failed", exc_info=reason)
        message = f"Kafka's consumer failed ({type(reason).__name__}); start the worker again"
        self.membership.refused(FreshrecError(message))

    def _crash(self, reason: BaseException) -> None:
        """Faust would stop its services in silence, and the worker would seem well while reading nothing."""
        if not self.crashed:
            self.fail(reason)
        super()._crash(reason)

    def _site(self) -> Any:
        # Faust's own setting refuses port 0.
        return TCPSite(self.web._runner, self.settings.http_host, self.settings.http_port, shutdown_timeout=1)

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """Nothing is kept on disk."""

    async def _wait_for_table_recovery_completed(self) -> bool:
        return False

    async def _stop_consumer(self) -> None:
        """The worker has finished its batch by now."""

    async def _on_partitions_revoked(self, revoked: set[Any]) -> None:
        await asyncio.to_thread(self.membership.revoked)

    async def _on_partitions_assigned(self, assigned: set[Any], generation_id: int = 0) -> None:
        self.membership.assigned({at.partition for at in assigned})
        self.on_rebalance_end()
