import json
import time

import pytest

from freshrec.errors import FreshrecError
from freshrec.topic import shard_of
from freshrec_workers.files import database, sender
from freshrec_workers.files.loading import load_file
from freshrec_workers.files.options import FileError, FileOptions
from freshrec_workers.files.reader import read_files
from freshrec_workers.files.records import CHUNK, event_records
from tests.live import records


def events(settings):
    return [json.loads(record.value) for record in records(settings)]


def many(count):
    return "".join(f"u{n % 97},i{n},{n % 5},{1_600_000_000 + n * 7919 % count}\n" for n in range(count))


def test_events_go_oldest_first_to_the_partition_of_their_user(settings, saved):
    began, count = time.time(), 2 * CHUNK + 5
    assert load_file(settings, saved(many(count))).sent == count
    found = records(settings)
    assert {json.loads(record.value)["item"] for record in found} == {f"i{n}" for n in range(count)}
    places = [(record.partition, json.loads(record.value)["ts"]) for record in found]
    assert places == sorted(places)
    for record in found[::50]:
        user = json.loads(record.value)["user"]
        assert (record.key, record.partition) == (user.encode(), shard_of(user, 12))
        assert record.timestamp / 1000 > began - 1  # Not the event's time, which retention would go by.


def test_rows_with_no_time_keep_their_order_and_the_time_of_the_first_load(settings, saved):
    began, text = time.time(), 'user,item\na,"z""\\"\na,y\na,x\n'
    items = saved("item,title\nx,Up\n", "items.csv")
    load_file(settings, saved(text), items)
    first = events(settings)
    own = [event for event in first if "user" in event]
    assert [event["item"] for event in own] == ['z"\\', "y", "x"]
    assert began < own[0]["ts"] < own[1]["ts"] < own[2]["ts"] < time.time()
    assert len({round(event["ts"] * 1e6) for event in own}) == 3
    load_file(settings, saved(text.replace("\n", "\r\n"), "copy.csv"), items)
    assert sorted(map(str, events(settings))) == sorted(map(str, first * 2))


def test_events_of_every_kind_are_sent_as_they_are_in_file_order(settings, saved):
    erased = {"op": "erased", "erasure": {"key": "0" * 32, "hash": "f" * 32}, "ts": 5}
    own = [
        {"user": "a", "item": "x", "rating": 4, "ts": 1700000000.000001, "shop": "Lyon"},
        {"op": "delete", "user": "a", "item": "x", "ts": "2001-01-01"},
        {"op": "user", "user": "a", "tags": ["FR"], "ts": 3},
    ]
    lines = [*map(json.dumps, [*own, erased]), '{"op":"item","item":7}', '{"op":"like"}', "{1"]
    [summary] = load_file(settings, saved("\n".join(lines))).files
    sent = events(settings)
    del own[0]["shop"]
    own[1]["ts"] = 978307200
    assert [event for event in sent if "user" in event] == own
    assert erased in sent
    assert [(e["item"], e["ts"] > 1e9) for e in sent if e.get("op") == "item"] == [("7", True)]
    assert (len(sent), summary.events, summary.ignored) == (5, 5, ["shop"])
    assert [left.reason[:11] for left in summary.left_out] == ["op: unknown", "record: not"]


def test_events_are_laid_out_as_the_workers_read_them(settings, saved):
    load_file(settings.replace(fields={"rating": "payload.score"}), saved("a,x,4,5\n"))
    assert events(settings) == [{"user": "a", "item": "x", "payload": {"score": 4}, "ts": 5}]


def test_nothing_is_sent_if_either_file_is_ambiguous(settings, saved):
    items = saved("item,title\nx,Up\n", "items.csv")
    with pytest.raises(FileError):
        load_file(settings, saved(many(5000) + "a,x,4,01/02/2024\n"), items)
    with pytest.raises(FileError):
        load_file(settings, saved(many(10)), saved("", "items.csv"))
    assert records(settings) == []


def test_a_broker_that_dies_midway_is_an_error(settings, private_kafka, saved, monkeypatch):
    monkeypatch.setattr(sender, "PATIENCE_SECONDS", 8)
    broker = private_kafka()
    with pytest.raises(FreshrecError, match=f"after {CHUNK:,} events.*load the file again"):
        load_file(
            settings.replace(kafka=broker.address), saved(many(2 * CHUNK)), advance=lambda _: broker.kill()
        )


def test_what_does_not_fit_in_memory_is_sorted_on_disk(saved, monkeypatch):
    monkeypatch.setattr(database, "MEMORY", "200MB")
    count, padding = 300_000, "x" * 200
    path = saved("".join(f"{padding}{n % 97},{padding}{n % 89},4,{n * 7919 % count}\n" for n in range(count)))
    with database.scratch_database() as db:
        read_files(db, path, None, FileOptions(time="4"))
        times = [json.loads(value)["ts"] for chunk in event_records(db, 0) for _, value in chunk]
        assert any(db.folder.glob("duckdb_temp*"))
    assert times == list(range(count))


def sending_order(path):
    with database.scratch_database() as db:
        read_files(db, path, None, FileOptions())
        return [json.loads(value) for chunk in event_records(db, 1e9) for _, value in chunk]


def test_rows_with_no_time_are_mixed_but_keep_each_users_order(saved):
    rows = [
        (f"u{user}", f"i{(user * step * 7 + step * step) % 101}") for user in range(50) for step in range(20)
    ]
    sent = sending_order(saved("".join(f"{user},{item}\n" for user, item in rows)))
    assert len({event["user"] for event in sent[-60:]}) == 50
    assert sorted(((e["user"], e["item"]) for e in sent), key=lambda row: int(row[0][1:])) == rows


@pytest.mark.parametrize("by_user", [False, True])
def test_the_end_of_a_file_that_is_sorted_by_item_is_no_trend(saved, by_user):
    rows = sorted(
        ((user, item) for user in range(100, 160) for item in range(100, 140)),
        key=lambda row: row[not by_user],
    )
    sent = sending_order(saved("".join(f"{user},{item}\n" for user, item in rows)))
    assert 0.35 < sum(int(event["item"]) < 120 for event in sent[-240:]) / 240 < 0.65


def test_a_catalogue_that_returns_to_an_older_state_is_newer_and_the_same_one_is_not(settings, saved):
    for price in (5, 5, 6, 5):
        load_file(settings, None, saved(f"item,price\nx,{price}\n"))
    first, again, changed, back = (event["ts"] for event in events(settings))
    assert first == again < changed < back
