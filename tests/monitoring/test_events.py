"""What `status` says of a shop's events, of its sources and of its API servers."""

import time

from freshrec.topic import Topic, ensure_topic
from freshrec_workers.monitoring.observer import read_status
from freshrec_workers.store.reports import Report, Reports, ServerReport
from tests.live import wait
from tests.monitoring.conftest import codes, send
from tests.monitoring.test_pages import scrape


def warnings(status):
    return {warning.code: warning.message for warning in status.warnings}


def test_a_shops_events_are_counted_and_its_mistakes_named(settings, start_worker, watch, freshrec):
    start_worker(settings.replace(types={"page": "ignore"}))
    watcher, now = watch(settings), time.time()
    watcher.working()
    send(settings, [{"op": "shown", "user": "a", "items": ["w", "x", "y", "z"], "ts": now - 60}])
    wait(settings)
    events = [
        {"user": "a", "item": "x", "type": "buy"},
        {"user": "b", "items": ["x", "y"], "type": "purchase"},
        {"visitor": "v", "item": "x", "type": "\x1b[2Jzoom"},
        {"user": "c", "item": "x", "type": "cart", "ts": now + 8 * 3600},
        {"user": "a", "type": "page"},
    ]
    send(settings, events)
    wait(settings)

    status = watcher.until(lambda status: sum(status.types.values()) == 5 and status.ignored)

    assert status.healthy
    assert (status.users, status.visitors, status.ratings, status.interactions) == (3, 1, 0, 5)
    assert status.types == {"purchase": 3, "view": 1, "cart": 1}
    assert (sum(status.ignored.values()), status.take_up.rate) == (1, 0.25)
    assert "zoom (1)" in warnings(status)["unknown_types"] and "by 8 h" in warnings(status)["clock_skew"]
    text = freshrec("status", settings=settings).stdout
    assert "3 users, 1 visitor, 2 items, 5 interactions" in text and "0 ratings" not in text
    assert "25.0% of 4 shown items" in text and "\x1b" not in text
    metrics = scrape(status.reports[0].http)
    assert metrics["freshrec_events_by_type_total purchase"] == 3
    assert metrics["freshrec_future_events_total"] == metrics["freshrec_unknown_type_events_total"] == 1


def test_sources_that_are_missing_behind_or_rejected(settings, start_worker, watch, redis_client):
    orders = settings.replace(topic=f"{settings.topic}-orders")
    sourced = settings.replace(
        sources={orders.topic: {"fields": {"user": "who", "item": "sku", "rating": "stars"}}}
    )
    ensure_topic(orders)
    worker, watcher = start_worker(sourced), watch(settings)
    send(orders, [{"who": "a", "sku": "x"}, {"who": "a", "sku": "y", "stars": "many"}])

    status = watcher.until(lambda status: "source_rejects" in warnings(status), 120)
    [source] = status.sources
    assert (source.lag, source.events, sum(source.rejected.values())) == (0, 1, 1)

    worker.stop()
    send(orders, [{"who": "b", "sku": "x"}] * 3, seconds_ago=300)
    Reports(redis_client, settings.prefix).write(Report("one that does not relay", "working"))
    assert "3 unread records, the oldest for 5 min" in watcher.reports("source_lag").message

    with Topic(orders) as topic:
        topic.admin.delete_topics([orders.topic])
    watcher.reports("no_source")


def test_servers_that_are_missing_stale_busy_or_set_differently(settings, redis_client):
    settings, reports = settings.replace(api="http://127.0.0.1:1"), Reports(redis_client, settings.prefix)

    def beside_a_worker(**server):
        reports.write(Report("worker", "working", settings={"k": 5, "fields": {"user": "who"}}))
        if server:
            reports.write_server(ServerReport("server", "serving", **{"settings": {"k": 5}} | server))
        status = read_status(settings)
        return {*codes(status), *warnings(status)} - {"unowned_shard"}

    assert beside_a_worker() == {"no_server"}
    assert beside_a_worker(age_seconds=0.1) == set()
    assert beside_a_worker(age_seconds=60) == {"stale_server"}
    assert beside_a_worker(settings={}) == {"settings_differ"}
    assert beside_a_worker(refusals_per_second=3, errors_per_second=1) == {
        "server_overloaded",
        "server_errors",
    }
