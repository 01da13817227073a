"""What the worker relies on in Faust's and aiokafka's internals, with faults planted in them."""

from tests.live import assert_exact, owners, send, until, wait
from tests.reference import random_events

FAILING_FETCH = """
from aiokafka.consumer.fetcher import FetchResult
from aiokafka.errors import CorruptRecordException
real, calls = FetchResult.getall, []
def getall(self, most=None):
    calls.append(self)
    if len(calls) == 4:
        raise {}
    return real(self, most)
FetchResult.getall = getall
"""
SLOW_TAKEOVER = """
import time
from freshrec_workers.service import processor
real = processor.take_over
def take_over(*arguments):
    print("taking", flush=True)
    time.sleep(2)
    real(*arguments)
processor.take_over = take_over
"""
EVENTS = random_events(0, users=50)


def test_an_error_in_one_partitions_fetch_loses_no_records_of_the_others(settings, planted):
    send(settings, EVENTS)
    worker = planted(settings, FAILING_FETCH.format("CorruptRecordException"))
    wait(settings)
    assert "CorruptRecordException" in worker.log.read_text()
    assert_exact(settings, EVENTS)


def test_a_consumer_that_crashes_ends_the_worker(settings, planted):
    send(settings, EVENTS)
    worker = planted(settings, FAILING_FETCH.format("ValueError"))
    until(lambda: not worker.running)
    assert "consumer failed (ValueError)" in worker.log.read_text().splitlines()[-1]


def test_a_rebalance_in_the_middle_of_a_takeover_is_survived(settings, planted, start_worker):
    workers = [start_worker(settings)]
    wait(settings)
    workers.append(planted(settings, SLOW_TAKEOVER))
    until(lambda: "taking" in workers[1].log.read_text())
    workers[0].stop()
    send(settings, EVENTS)
    wait(settings)
    assert owners(settings) == {workers[1].started.pid}
    assert_exact(settings, EVENTS)
