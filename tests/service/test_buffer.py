import threading
from types import SimpleNamespace

from freshrec_workers.service.buffer import Buffer, Fetch


def fetch(partition, times, highwater, first=0):
    records = [SimpleNamespace(offset=first + at, timestamp=ts) for at, ts in enumerate(times)]
    return Fetch(partition, records, first + len(times), highwater)


def taken(buffer):
    return {f.partition: ([record.timestamp for record in f.records], f.end) for f in buffer.take(100)}


def test_a_backlog_is_handed_on_in_the_order_in_which_it_was_sent():
    buffer = Buffer(threading.Event())
    epoch = buffer.reset({0: 0, 1: 0}, {0: 4, 1: 3})
    buffer.put(epoch, [fetch(0, [1, 2], highwater=4), fetch(1, [1, 5, 9], highwater=3)])
    assert taken(buffer) == {0: ([1, 2], 2), 1: ([1], 1)}
    assert buffer.backlog == 4
    buffer.put(epoch, [fetch(0, [3, 4], highwater=4, first=2)])
    assert taken(buffer) == {0: ([3, 4], 4), 1: ([5, 9], 3)}
    assert (buffer.backlog, taken(buffer)) == (0, {})


def test_a_fetch_from_before_a_seek_is_dropped():
    buffer = Buffer(threading.Event())
    stale = buffer.reset({0: 0}, {0: 1})
    buffer.reset({0: 0}, {0: 1})
    buffer.put(stale, [fetch(0, [1], highwater=1)])
    assert taken(buffer) == {}


def test_the_next_fetch_waits_for_the_worker_unless_there_is_a_backlog(monkeypatch):
    monkeypatch.setattr("freshrec_workers.service.buffer._FETCH_DELAY_SECONDS", None)

    def fetcher_after_a_fetch(behind):
        buffer.put(buffer.reset({0: 0}, {0: behind}), [fetch(0, [1], highwater=behind)])
        thread = threading.Thread(target=buffer.wait_until_handled, daemon=True)
        thread.start()
        return thread

    def is_held(thread, seconds):
        thread.join(seconds)
        return thread.is_alive()

    buffer = Buffer(threading.Event())
    assert not is_held(fetcher_after_a_fetch(behind=10_000), 30)
    fetcher = fetcher_after_a_fetch(behind=1)
    buffer.note_handled()  # An earlier turn ends, which has not seen this record.
    assert is_held(fetcher, 0.05)
    taken(buffer)
    buffer.note_handled()
    assert not is_held(fetcher, 30)
