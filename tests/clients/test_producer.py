import json
import time
from datetime import UTC, date, datetime

import numpy as np
import pytest

from freshrec import FreshrecError, InvalidEventError, Producer, UnreachableError, producer
from freshrec.settings import Settings
from freshrec.topic import shard_of
from tests.live import records


def events(settings):
    return [json.loads(record.value) for record in records(settings)]


def test_each_event_is_keyed_and_in_its_shard(settings):
    with Producer(settings) as sender:
        sender.rate(42, "x", 0, ts=1_700_000_000_000)
        sender.rate("42", 7)
        sender.dismiss("42", "x")
        sender.delete("42", "x")
        sender.user("42", tags=["fr"])
        sender.erase("42")
        sender.item("é", title="É", hidden=False)

    found = sorted(records(settings), key=lambda record: record.key)

    assert [json.loads(record.value) for record in found] == [
        {"user": "42", "item": "x", "rating": 0, "ts": 1_700_000_000},
        {"user": "42", "item": "7"},
        {"op": "dismiss", "user": "42", "item": "x"},
        {"op": "delete", "user": "42", "item": "x"},
        {"op": "user", "user": "42", "tags": ["fr"]},
        {"op": "erase", "user": "42"},
        {"op": "item", "item": "é", "title": "É", "hidden": False},
    ]
    assert [record.key.decode() for record in found] == ["42"] * 6 + ["é"]
    assert all(record.partition == shard_of(record.key.decode(), 12) for record in found)
    # Retention goes by the record's timestamp, so it is never the event's.
    assert found[0].timestamp / 1000 == pytest.approx(time.time(), abs=120)


def test_a_shops_events(settings):
    with Producer(settings, types={"Gone": "remove"}) as sender:
        sender.rate(visitor="a1", item="x", type="Click")
        sender.shown(visitor="a1", items=np.array([1, 2]))
        sender.merge("a1", "b")
        sender.rate("b", items=("x", 7), type="Order Completed")
        sender.item("x", attributes={"price": np.float32(2), "old": None}, expires=date(2030, 1, 1))
        sender.item("x", expires=None, vector=np.array([0.5, 1]))
        sender.remove("x")
        sender.send({"type": "gone", "item": "x"})

    found = sorted(records(settings), key=lambda record: record.key)

    assert [json.loads(record.value) for record in found] == [
        {"visitor": "a1", "item": "x", "type": "Click"},  # The workers' settings may give it another meaning.
        {"op": "shown", "visitor": "a1", "items": ["1", "2"]},
        {"op": "merge", "visitor": "a1", "user": "b"},
        {"user": "b", "items": ["x", "7"], "type": "Order Completed"},
        {"op": "item", "item": "x", "attributes": {"price": 2, "old": None}, "expires": 1_893_456_000},
        {"op": "item", "item": "x", "expires": None, "vector": [0.5, 1]},
        {"op": "remove", "item": "x"},
        {"op": "remove", "item": "x"},
    ]
    assert [record.key for record in found] == [b"a1"] * 2 + [b"b"] * 2 + [b"x"] * 4


def test_numpy_values_and_datetimes(settings):
    with Producer(settings) as sender:
        sender.rate(np.int64(1), np.str_("x"), np.float32(4.5), ts=datetime(2020, 1, 1, tzinfo=UTC))

    assert events(settings) == [{"user": "1", "item": "x", "rating": 4.5, "ts": 1_577_836_800}]


def test_an_invalid_event_is_refused_and_the_rest_are_sent(settings):
    with Producer(settings, scale=(1, 5)) as sender:
        for wrong in [
            ("", "x"),
            (None, "x"),
            (1.5, "x"),
            ("a", "x", 6),
            ("a", "x", "high"),
            ("a", "x", np.nan),
        ]:
            with pytest.raises(InvalidEventError):
                sender.rate(*wrong)
        with pytest.raises(InvalidEventError, match="tags"):
            sender.item("x", tags="Drama")
        with pytest.raises(InvalidEventError, match="larger than"):
            sender.item("x", tags=["\0" * 200 + str(n) for n in range(500)])
        sender.rate("a", "x", 5)

    assert events(settings) == [{"user": "a", "item": "x", "rating": 5}]
    with pytest.raises(FreshrecError, match="closed"):
        sender.rate("a", "x")


def test_events_follow_the_fields_setting(settings):
    with Producer(settings, fields={"user": "payload.who", "rating": "payload.score"}) as sender:
        sender.rate("a", "x", 3)

    assert events(settings) == [{"item": "x", "payload": {"who": "a", "score": 3}}]


def test_a_long_run_keeps_its_order(settings, monkeypatch):
    monkeypatch.setattr(producer, "WINDOW", 100)
    with Producer(settings) as sender:
        for n in range(2000):
            sender.rate("a", n)

    assert [event["item"] for event in events(settings)] == [str(n) for n in range(2000)]


def test_an_outage_is_ridden_out_or_else_reported(private_kafka):
    kafka = private_kafka()
    settings = Settings(kafka=kafka.address)
    patient, hasty = Producer(settings, timeout=60), Producer(settings, timeout=4)
    for sender in (patient, hasty):
        sender.rate("a", "before")
        sender.flush()

    kafka.kill()
    patient.rate("a", "during")
    hasty.rate("a", "lost")
    hasty.rate("b", "lost")
    with pytest.raises(UnreachableError, match=f"2 events were not delivered.*{kafka.address}"):
        hasty.flush()
    kafka.start()
    patient.close()
    with hasty:
        hasty.rate("a", "after")

    assert [event["item"] for event in events(settings)] == ["before", "before", "during", "after"]
