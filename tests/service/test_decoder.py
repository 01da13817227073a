import json
import random
from types import SimpleNamespace

import pytest

from freshrec import limits
from freshrec_workers import Recommender
from freshrec_workers.service.decoder import Decoder
from freshrec_workers.store.layout import decode_batch, encode

GOOD = b'{"user":"a","item":"x","rating":4}'


def decode(*values, decoder=None, timestamp=1_700_000_000_500):
    records = [SimpleNamespace(value=v, offset=at, timestamp=timestamp) for at, v in enumerate(values)]
    return (decoder or Decoder({}, None)).decode(3, records)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "record: has no value"),
        (b"", "record: not JSON in UTF-8"),
        (b'{"user":"\xff","item":"x"}', "record: not JSON in UTF-8"),
        (b"[1,2]", "record: not a JSON object"),
        (b"[" * 100_000, "record: nested deeper than 32"),
        (GOOD[:-1] + b',"more":' + b"[" * 40 + b"]" * 40 + b"}", "record: nested deeper than 32"),
        (b'"' + b'\\"[' * 80_000, "record: not JSON in UTF-8"),
        (GOOD + b" " * limits.RECORD_BYTES, "record: larger than 256 KiB"),
        (b'{"user":"a","item":"x","rating":1e999}', "rating: not a number within ±1e+09"),
        (b'{"user":"a","item":"x","ts":1e999}', "ts: more than a day ahead"),
        (b'{"user":' + b"9" * 300 + b',"item":"x"}', "user: longer than 256 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_rejected_and_those_around_it_count(value, reason):
    parcel, rejects = decode(GOOD, value, GOOD)
    assert parcel.offsets == [0, 2]
    assert [(reject.reason, reject.partition, reject.offset) for reject in rejects] == [(reason, 3, 1)]


def test_an_event_with_no_time_gets_the_records():
    assert decode(GOOD)[0].events[0].ts == 1_700_000_000.5


def test_other_fields_are_ignored_and_named():
    decoder = Decoder({}, None)
    parcel, _ = decode(b'{"user":"a","item":"x","stars":5,"note":"' + b"[" * 99 + b'"}', decoder=decoder)
    assert parcel.events[0].rating is None
    assert list(decoder.ignored) == ["stars", "note"]


def test_a_field_of_another_op_is_ignored_whatever_it_holds():
    decoder = Decoder({}, None)
    parcel, _ = decode(GOOD[:-1] + b',"tags":"x|y","title":1984}', decoder=decoder)
    assert (parcel.events[0].rating, sorted(decoder.ignored)) == (4, ["tags", "title"])


def test_fields_map_an_existing_topics_names():
    decoder = Decoder({"user": "uid", "rating": "payload.score", "item": "payload.sku"}, None)
    value = json.dumps({"uid": 7, "rating": 1, "payload": {"score": 4.5, "sku": "x", "ip": "?"}}).encode()
    [event] = decode(value, decoder=decoder)[0].events
    assert (event.user, event.item, event.rating) == ("7", "x", 4.5)
    assert list(decoder.ignored) == ["rating", "payload.ip"]


def test_fuzzed_records_never_fail_the_decoder_or_the_engine():
    chance = random.Random(0)
    odd = [
        None,
        True,
        0,
        -1,
        1e308,
        2**64,
        -(2**70),
        1e11,
        "",
        "é",
        "\ud800",
        "0001-01-01",
        "x" * 300,
        [],
        {},
    ]
    odd += [
        ["t"],
        [[]],
        "erase",
        "item",
        "user",
        "delete",
        "dismiss",
        "erased",
        4.5,
        "9999-12-31T23:59-23:59",
    ]
    odd += [
        {"key": "0" * 32, "hash": "f" * 32},
        {"secret": 1},
        "a",
        "b",
        "merge",
        "shown",
        "remove",
        "buy",
        [1],
        1e-40,
        -1e9,
    ]
    names = ["op", "user", "item", "rating", "ts", "title", "tags", "hidden", "erasure", "other"]
    names += ["visitor", "items", "type", "attributes", "expires", "vector", "arrived"]
    values = []
    for _ in range(20_000):
        fields = {"user": "a", "item": "x"} | {name: chance.choice(odd) for name in chance.sample(names, 2)}
        value = bytearray(json.dumps(fields).encode())
        while chance.random() < 0.3:
            at = chance.randrange(len(value))
            value[at : at + chance.randrange(3)] = chance.choice(
                [chance.randbytes(1), b'"', b"\\u", b"{", b"e9"]
            )
        values.append(bytes(value))
    parcel, rejects = decode(*values)

    assert len(parcel.events) + len(rejects) == len(values)
    assert len(parcel.events) > 1000
    assert len({reject.reason for reject in rejects}) < 200  # They are counted by reason, so must be few.
    assert decode_batch(encode(parcel)) == parcel
    engine = Recommender()
    engine._local.intake.apply(parcel.events)
    assert all(abs(score) < float("inf") for score in engine.recommend("b").scores)
