import json
import random

import pytest
from msgspec import to_builtins

from freshrec.errors import InvalidEventError, SettingsError
from freshrec.settings import Settings
from freshrec_workers.sources.decoding import record_decoder

NOON = 1_700_000_000.0
REVIEWS = {"format": "debezium", "fields": {"user": "buyer", "item": "sku", "rating": "stars"}}


def decoded(source, record):
    value = None if record is None else json.dumps(record).encode()
    return to_builtins(record_decoder(Settings(sources={"theirs": source}), "theirs")(value))


def track(name, **properties):
    return {"type": "track", "event": name, "anonymousId": "v", "properties": properties, "timestamp": NOON}


def ignored(kind):
    return [{"op": "ignore", "type": kind}]


@pytest.mark.parametrize(
    ("call", "event"),
    [
        (track("Product Viewed", product_id=7, rating=4.4), {"item": "7", "type": "view"}),
        (track("Product Removed", sku="s"), {"item": "s", "type": "view"}),
        (track("Product Added to Wishlist", product_id="p", sku="s"), {"item": "p", "type": "like"}),
        (track("Product Reviewed", product_id="p", rating="2"), {"item": "p", "rating": 2, "type": "view"}),
        (
            track("Gift Sent", product_id="p") | {"userId": "u"},
            {"user": "u", "item": "p", "type": "purchase"},
        ),
        (
            track("Order Completed", products=[{"product_id": "a"}, {"sku": "b"}, {}]) | {"userId": ""},
            {"items": ["a", "b"], "type": "purchase"},
        ),
        (track("Rail Seen", products=[{"product_id": "a"}]), {"op": "shown", "items": ["a"]}),
        (
            {"type": "identify", "anonymousId": "v", "userId": 5, "timestamp": NOON},
            {"op": "merge", "user": "5"},
        ),
        (
            {"type": "alias", "previousId": "v", "userId": "u", "timestamp": NOON},
            {"op": "merge", "user": "u"},
        ),
    ],
)
def test_segment_calls_become_events(call, event):
    source = {"format": "segment", "types": {"Gift Sent": "purchase", "Rail Seen": "shown"}}
    assert decoded(source, call) == [{"visitor": "v", "ts": NOON} | event]
    assert decoded(source, {"batch": [call, call]}) == 2 * decoded(source, call)


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        ({"type": "page", "anonymousId": "v"}, "page"),
        ({"type": "identify", "anonymousId": "v"}, "identify"),
        (track("Coupon Denied"), "Coupon Denied"),
        (None, "tombstone"),
    ],
)
def test_other_segment_calls_are_ignored_by_kind(call, kind):
    assert decoded({"format": "segment"}, call) == ignored(kind)


def test_fields_take_the_place_of_a_formats_own():
    source = {"format": "segment", "fields": {"items": "properties.products[].sku"}}
    [event] = decoded(source, track("Order Completed", products=[{"product_id": "p", "sku": "s"}]))
    assert event["items"] == ["s"]


def change(op, before=None, after=None):
    return {"op": op, "before": before, "after": after, "source": {"ts_ms": int(NOON * 1000)}, "ts_ms": 1}


def row(sku="a", stars=5, **others):
    return {"buyer": 1, "sku": sku, "stars": stars, "type": "verified", "title": "Lovely"} | others


RATED, DELETED = (
    {"user": "1", "item": "a", "rating": 5, "ts": NOON},
    {"op": "delete", "user": "1", "ts": NOON},
)


@pytest.mark.parametrize(
    ("record", "events"),
    [
        (change("c", None, row()), [RATED]),
        ({"schema": {}, "payload": change("r", None, row())}, [RATED]),
        (change("u", row(stars=1), row()), [RATED]),
        (change("u", row("b"), row()), [DELETED | {"item": "b"}, RATED]),
        (change("u", row(), row(helpful=3)), ignored("unchanged")),
        (change("u", row(stars="five"), row()), [RATED]),
        (
            change("u", row(), row(stars=None)),
            [DELETED | {"item": "a"}, {"user": "1", "item": "a", "ts": NOON}],
        ),
        (change("d", row()), [DELETED | {"item": "a"}]),
        (change("t"), ignored("truncate")),
        ({"ts_ms": 5}, ignored("no change")),
    ],
)
def test_debezium_changes_become_events(record, events):
    assert decoded(REVIEWS, record) == events


@pytest.mark.parametrize("before", [None, {"id": 3}, {"id": 3, "buyer": 0, "sku": 0, "stars": 0}])
def test_a_delete_without_its_row_says_what_the_database_must_send(before):
    with pytest.raises(InvalidEventError, match="send whole rows"):
        decoded(REVIEWS, change("d", before))


def test_a_table_of_products_describes_and_removes_items():
    fields = {"op": "'item'", "item": "id", "title": "name", "attributes": "{price: price}"}
    source, product = {"format": "debezium", "fields": fields}, {"id": 4, "name": "Mug", "price": 9}
    described = {"op": "item", "item": "4", "ts": NOON, "title": "Mug", "attributes": {"price": 9}}
    assert decoded(source, change("c", None, product)) == [described]
    assert decoded(source, change("d", {"id": 4})) == [{"op": "remove", "item": "4", "ts": NOON}]


def test_an_update_takes_back_only_the_items_that_left_the_row():
    source = {"format": "debezium", "fields": {"items": "skus", "ts": "made"}}
    old, more, other = ({"user": 1, "skus": list(skus), "made": NOON - 9} for skus in ("ab", "abc", "bc"))
    assert [event.get("op") for event in decoded(source, change("u", old, more))] == [None]
    assert decoded(source, change("u", old, other)) == [
        DELETED | {"items": ["a"]},
        {"user": "1", "items": ["b", "c"], "ts": NOON},
    ]


@pytest.mark.parametrize("units", [1 / 86_400, 1, 1e3, 1e6, 1e9])
def test_a_column_of_dates_or_timestamps_is_read_in_its_own_unit(units):
    source = {"format": "debezium", "fields": {"op": "'item'", "ts": "made", "expires": "until"}}
    made, until = 19_000 * 86_400, 30_000 * 86_400
    product = {"item": "a", "made": round(made * units), "until": round(until * units)}
    [event] = decoded(source, change("c", None, product))
    assert (event["ts"], event["expires"]) == (pytest.approx(made, abs=1e-3), pytest.approx(until, abs=1e-3))


@pytest.mark.parametrize("last_day", [2_932_896, 253_402_214_400_000, 253_402_214_400_000_000])
def test_a_product_that_lasts_until_the_year_9999_has_not_expired(last_day):
    source = {"format": "debezium", "fields": {"op": "'item'", "expires": "until"}}
    assert decoded(source, change("c", None, {"item": "a", "until": last_day}))[0]["expires"] > 9e10


def test_a_null_column_takes_a_products_tags_and_title_away():
    source = {"format": "debezium", "fields": {"op": "'item'", "title": "name", "tags": "category"}}
    [event] = decoded(source, change("u", None, {"item": "a", "name": None, "category": None}))
    assert (event["title"], event["tags"]) == ("", [])


def test_a_removal_from_a_cart_never_removes_the_item_from_the_catalogue():
    with pytest.raises(InvalidEventError, match="names a user"):
        decoded({"fields": {"user": "buyer"}}, {"op": "remove", "buyer": 1, "item": "a"})
    assert decoded({}, {"op": "remove", "item": "a"}) == [{"op": "remove", "item": "a"}]


def test_jmespath_finds_an_orders_fields():
    source = {"fields": {"user": "customer.id || guest", "items": "lines[].sku", "type": "'purchase'"}}
    order = {"op": "insert", "guest": "g", "item": {}, "lines": [{"sku": "a"}, {"sku": 2}]}
    assert decoded(source, order) == [{"user": "g", "items": ["a", "2"], "type": "purchase"}]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ({"fields": {"items": "lines[.sku"}}, "fields.items is not JMESPath"),
        ({"fields": {"items": "lines[].lower(sku)"}}, "Unknown function"),
        ({"fields": {"user": "a && length(b, c)"}}, "Expected 1 argument"),
        ({"fields": {"type": "purchase"}}, "write \"'purchase'\""),
        ({"fields": {"customer": "id"}}, "no field 'customer'"),
        ({"format": "avro"}, "format should be"),
        ({"types": {"Paid": "bought"}}, "should be mapped to"),
        ({"public": {"reviews": {}}}, "in quotes"),
    ],
)
def test_a_source_that_cannot_work_is_refused_at_start(source, reason):
    with pytest.raises(SettingsError, match=reason):
        Settings(sources={"theirs": source})


def test_the_own_topic_is_no_source_and_takes_no_jmespath():
    for settings in ({"sources": {"ratings": {}}}, {"fields": {"items": "lines[].sku"}}):
        with pytest.raises(SettingsError):
            Settings(**settings)


@pytest.mark.parametrize("source", [{"format": "segment"}, REVIEWS, {"fields": {"user": "abs(buyer)"}}])
def test_any_record_gives_events_or_a_reason(source):
    chance, decode = random.Random(0), record_decoder(Settings(sources={"s": source}), "s")
    odd = [None, True, 0, 2**70, 1e308, "", "d", "track", "Product Viewed", "é" * 300, [], [{}], [[1]], {}]
    names = ["op", "type", "event", "before", "after", "payload", "source", "ts_ms", "properties", "products"]
    names += ["userId", "anonymousId", "timestamp", "batch", "buyer", "sku", "stars", "item", "rating"]

    def record(depth):
        inner = {name: record(depth - 1) for name in chance.sample(names, 2)} if depth else {}
        return {name: chance.choice(odd) for name in chance.sample(names, 6)} | inner

    outcomes = set()
    for _ in range(3000):
        try:
            outcomes.add(type(decode(json.dumps(record(2)).encode())))
        except InvalidEventError as error:
            outcomes.add(type(error))
    assert outcomes == {list, InvalidEventError}
