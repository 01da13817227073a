"""Sources, through real Kafka and a worker."""

import json

import pytest
from kafka import KafkaProducer, TopicPartition

from freshrec.connections import connect_redis, kafka_address
from freshrec.errors import FreshrecError
from freshrec.topic import Topic, ensure_topic
from freshrec_workers.service.relay import Relay
from freshrec_workers.store.source_reader import Fetcher
from freshrec_workers.store.sources import Positions, source_ends, source_statuses, source_topic
from freshrec_workers.store.store import Store
from tests.live import assert_exact, listed, send, until, wait
from tests.store.holders import Holders

NOON = 1_700_000_000


def call(kind, ts, **fields):
    return {"type": kind, "anonymousId": "v", "timestamp": NOON + ts} | fields


def track(name, ts, user=None, **properties):
    return call("track", ts, event=name, userId=user, properties=properties)


CALLS = [
    track("Product Viewed", 0, product_id="a"),
    call("page", 1),
    call("identify", 2, userId="c"),
    track("Order Completed", 3, "c", products=[{"product_id": "b"}, {"product_id": "c"}]),
    track("Product Added", 4, "c"),
    None,
]
EVENTS = [
    {"user": "c", "item": "a", "type": "view", "ts": NOON},
    {"user": "c", "items": ["b", "c"], "type": "purchase", "ts": NOON + 3},
    {"user": "d", "item": "z", "rating": 4, "ts": NOON + 6},
]


@pytest.fixture
def shop(settings):
    """Settings with two sources, whose topics exist."""
    tracking, reviews = f"{settings.topic}-tracking", f"{settings.topic}.public.reviews"
    fields = {"user": "buyer", "item": "sku", "rating": "stars"}
    sources = {tracking: {"format": "segment"}, reviews: {"format": "debezium", "fields": fields}}
    with Topic(settings) as topic:
        topic.admin.create_topics({name: {"num_partitions": 3} for name in sources})
        topic.admin.wait_for_topics(list(sources))
        yield settings.replace(sources=sources)
        topic.admin.delete_topics(list(sources), raise_errors=False)


def statuses(settings):
    with connect_redis(settings) as redis:
        store = Store(redis, settings)
        return source_statuses(store, source_ends(settings, store))


def review(op, sku, ts):
    row = {"buyer": "d", "sku": sku, "stars": 4}
    return json.dumps(
        {"op": op, "before" if op == "d" else "after": row, "ts_ms": (NOON + ts) * 1000}
    ).encode()


def test_sources_reach_the_store_once_through_a_crash_and_a_replay(shop, start_worker, freshrec):
    tracking, reviews = shop.sources
    send(shop.replace(topic=tracking, sources={}), CALLS, partition=1)
    producer = KafkaProducer(bootstrap_servers=kafka_address(shop), transactional_id=reviews)
    producer.init_transactions()
    for records, end in (
        ([review("c", "y", 5), review("c", "z", 6), review("d", "y", 7)], producer.commit_transaction),
        ([review("c", "aborted", 8)], producer.abort_transaction),
    ):
        producer.begin_transaction()
        for record in records:
            producer.send(reviews, record, partition=0)
        producer.flush()
        end()
    producer.close()
    events = [*EVENTS, {"op": "delete", "user": "d", "item": "y", "ts": NOON + 7}]

    previewed = json.loads(freshrec("preview", tracking, "--count", 5, "--json", settings=shop).stdout)
    outcomes = [len(one["events"]) or one["ignored"] or one["rejected"] for one in previewed]
    assert outcomes == [["page"], 1, 1, "item: missing", ["tombstone"]]

    worker = start_worker(shop)
    wait(shop)
    assert_exact(shop, events)
    assert listed(shop, "visitor:v") is None
    before = statuses(shop)
    assert [(status.lag, status.events, status.ignored, status.rejected) for status in before] == [
        (0, 3, {"page": 1, "tombstone": 1}, {"item: missing": 1}),
        (0, 3, {}, {}),
    ]
    assert "item: missing" in freshrec("rejects", settings=shop).stdout

    worker.stop()
    assert freshrec("replay", "--since", 0, settings=shop).returncode == 0
    assert statuses(shop)[0].lag == len(CALLS)
    worker.start()
    wait(shop.replace(sources={}))  # It finds the workers' sources in the store.
    assert_exact(shop, events)
    assert statuses(shop) == before

    worker.stop()
    send(shop.replace(topic=tracking, sources={}), CALLS[1:2] * 3, partition=1)
    with source_topic(shop, tracking) as topic:
        topic.admin.delete_records({TopicPartition(tracking, 1): len(CALLS) + 2})
    worker.start()
    wait(shop)
    assert (statuses(shop)[0].lost, statuses(shop)[0].ignored["page"]) == (2, 2)
    assert freshrec("resume", "--accept-gap", settings=shop).returncode == 0
    assert statuses(shop)[0].lost == 0


def test_a_source_that_may_not_be_read_does_not_hold_up_the_others(shop, redis_client, monkeypatch):
    (tracking, reviews), info = shop.sources, Topic.info

    def refusing(topic):
        if topic.settings.topic == reviews:
            raise FreshrecError("not authorized")
        return info(topic)

    send(shop.replace(topic=tracking, sources={}), CALLS[:1])
    ensure_topic(shop)
    store = Holders(redis_client, shop).store
    monkeypatch.setattr(Topic, "info", refusing)
    relay = Relay(shop, lambda: range(store.meta.shards))
    relay.start(store)
    try:
        until(lambda: any(position.events for position in Positions(store).read().values()), 60)
    finally:
        relay.stop()


def test_a_transaction_marker_that_compaction_has_emptied_is_passed_over():
    class Emptied:
        is_control_batch = True

        def __next__(self):
            raise StopIteration

    assert Fetcher.PartitionRecords._contains_abort_marker(None, Emptied()) is False
