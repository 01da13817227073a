import json
import subprocess
import sys

import numpy as np
import pytest

from freshrec import InvalidEventError, Reader, UnreachableError


@pytest.fixture
def publish(settings, redis_client):
    def write(key, *items, **more):
        value = {"items": items, "scores": list(range(len(items), 0, -1)), "updated": 5.5, **more}
        redis_client.set(f"{settings.prefix}:{key}", json.dumps(value))

    return write


@pytest.fixture
def reader(settings):
    with Reader(settings) as reader:
        yield reader


def seen(found):
    return found.source, found.items


def test_a_users_own_list(reader, publish):
    publish("top:42", "x", "y", because=["z", None], a_later_field=1)

    found = reader.top(42)

    assert seen(found) == ("user", ["x", "y"])
    assert (found.scores, found.because, found.updated) == ([2, 1], ["z", None], 5.5)
    assert reader.top("42") == reader.top(np.int64(42)) == found
    with pytest.raises(InvalidEventError):
        reader.top(None)


def test_an_absent_list_falls_back_on_popular_and_an_empty_one_does_not(reader, publish):
    assert seen(reader.top("new")) == seen(reader.popular()) == ("none", [])
    publish("popular", "p")
    publish("popular:Drama", "d")
    publish("top:done")

    assert seen(reader.top("new")) == seen(reader.popular("Noir")) == ("popular", ["p"])
    assert seen(reader.popular("Drama")) == ("tag", ["d"])
    assert {user: seen(found) for user, found in reader.top_many(["done", 7]).items()} == {
        "done": ("user", []),
        7: ("popular", ["p"]),
    }
    assert reader.top_many([]) == {}


def test_visitors_and_named_lists(reader, publish):
    publish("popular", "p")
    publish("top:1", "users")
    publish("visitor:2", "visitors")
    publish("list:garden", "anyone's")
    publish("list:garden:1", "mine")

    assert [reader.top(visitor=n).items for n in (1, 2)] == [["p"], ["visitors"]]
    assert seen(reader.named("garden", 1)) == ("user", ["mine"])
    assert seen(reader.named("garden", 2)) == seen(reader.named("garden")) == ("popular", ["anyone's"])
    assert seen(reader.named("kitchen", 1)) == ("none", [])  # The popular list would not pass its filter.


def test_similar_never_holds_the_item_itself(reader, publish):
    publish("popular", "x", "y")
    publish("similar:🎬 {a}:*", "x")

    assert seen(reader.similar("🎬 {a}:*")) == ("similar", ["x"])
    assert seen(reader.similar("x")) == ("popular", ["y"])
    assert reader.similar("x").scores == [1]


def test_a_reader_names_an_outage_and_outlives_it(private_redis):
    server = private_redis()
    reader = Reader(redis=server.url)
    reader.top("a")
    server.kill()
    with pytest.raises(UnreachableError, match=server.url):
        reader.top("a")
    server.start()

    assert reader.top("a").source == "none"


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("from freshrec import Producer, Reader", {"numba", "numpy", "faust", "freshrec_workers"}),
        ("from freshrec import Reader", {"kafka", "urllib3"}),
        (
            "from freshrec_workers.cli.main import main; main.app",
            {"numba", "numpy", "faust", "kafka", "duckdb"},
        ),
    ],
)
def test_imports_are_light(statement, absent):
    program = f"{statement}; import sys; print(*sys.modules)"
    assert not absent & set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
