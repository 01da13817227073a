"""A worker process: the Faust app around the worker's thread."""

import asyncio
import gc
import logging
import signal

from freshrec.errors import FreshrecError, SettingsError
from freshrec.settings import Settings
from freshrec.topic import Topic
from freshrec_workers.service.consumer import App
from freshrec_workers.service.logs import start_logging
from freshrec_workers.service.meter import Meter
from freshrec_workers.service.pages import serve_pages
from freshrec_workers.service.reporter import Reporter
from freshrec_workers.service.worker import Worker
from freshrec_workers.store.offsets import GapError, check_topic

log = logging.getLogger(__name__)

_REPORT_SECONDS = 0.25  # How soon a change of state is told.
_MIRROR_SECONDS = 1.0
_TOPIC_CHECK_SECONDS = 3.0


def run_worker(settings: Settings) -> None:
    """Work until SIGTERM or Ctrl-C, then finish the batch and leave the group."""
    meter = Meter()
    start_logging(settings.log_format, worker=meter.name, prefix=settings.prefix)
    gc.set_threshold(1_000_000)  # A batch is many short-lived objects, and none of them in a cycle.
    try:
        asyncio.run(_run(settings, meter))
    except Exception as error:
        if settings.log_format != "json" or isinstance(error, SettingsError):
            raise
        # The last line matters most, so it must be JSON too.
        log.error("%s", error, exc_info=not isinstance(error, FreshrecError))
        raise SystemExit(1) from None


async def _run(settings: Settings, meter: Meter) -> None:
    worker = Worker(settings, meter)
    reporter = Reporter(worker)
    for stop in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(stop, worker.stop)
    app = App(settings, worker.buffer)
    app.membership = worker
    _mirror_offsets(app, worker)
    _watch_topic(app, worker)
    _report(app, reporter)
    serve_pages(app, reporter)
    try:
        await app.start()
    except OSError as error:
        where = f"{settings.http_host}:{settings.http_port}"
        raise FreshrecError(f"Cannot listen on {where} ({error.strerror}); set another http_port") from None
    reporter.http = f"{settings.http_host}:{app.http_port}"
    log.info("Serving /metrics, /live and /ready on %s", reporter.http)
    try:
        await asyncio.to_thread(worker.run, app.kafka)
    finally:
        await app.stop()
        reporter.withdraw()
    log.info("Stopped")


def _report(app: App, reporter: Reporter) -> None:
    @app.every(_REPORT_SECONDS)
    async def report() -> None:
        if due := reporter.next_report():
            await asyncio.to_thread(reporter.send, due)


def _mirror_offsets(app: App, worker: Worker) -> None:
    mirrored: dict[int, int] = {}

    @app.every(_MIRROR_SECONDS)
    async def mirror() -> None:
        nonlocal mirrored
        if mirrored != worker.stored_offsets:
            mirrored = worker.stored_offsets
            await asyncio.wrap_future(app.kafka.run(app.kafka.mirror(mirrored)))


def _watch_topic(app: App, worker: Worker) -> None:
    """A topic that was deleted and made anew may contain the stored offsets, so compare its id."""
    topic: Topic | None = None  # Kept open: connecting costs an idle worker more than asking does.

    def check() -> None:
        nonlocal topic
        try:
            if worker.ready and worker.store:
                topic = topic or Topic(worker.settings)
                check_topic(worker.store, topic.info().id)
        except GapError:
            worker.offset_lost()
        except FreshrecError:
            if topic:
                topic.close()
            topic = None

    @app.every(_TOPIC_CHECK_SECONDS)
    async def watch() -> None:
        await asyncio.to_thread(check)
