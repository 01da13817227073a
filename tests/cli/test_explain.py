"""`explain`, `weights` and `suspects`, asked of a live server."""

import json

import pytest

from tests.api.shop import serving
from tests.live import send, wait
from tests.models.ranking.streams import described
from tests.models.ranking.test_defence import audience, burst


def test_a_server_explains_lists_and_names_suspects(settings, start_worker, started, freshrec):
    send(settings, [described("i0", title="The First"), *audience(), *burst(blind=True)])
    start_worker(settings)
    _, settings = serving(started, settings)
    wait(settings, idle=True)

    def ask(*arguments):
        return json.loads(freshrec(*arguments, "--json", settings=settings).stdout)

    explained = ask("explain", "u3")["items"]
    assert len(explained) == settings.k
    for one in explained:
        assert sum(part["value"] for part in one["contributions"]) == pytest.approx(one["score"], abs=1e-3)
    assert "The First" in freshrec("explain", "nobody", settings=settings).stdout
    assert "trending" in freshrec("explain", "nobody", "i0", settings=settings).stdout
    unknown = freshrec("explain", "u3", "unheard of", settings=settings)
    assert (unknown.returncode, "Nothing is known" in unknown.stderr) == (1, True)

    assert "neighbours * session" in ask("weights")
    assert "session" in freshrec("weights", settings=settings).stdout
    suspects = {one["user"] for one in ask("suspects")["suspects"]}
    assert len(suspects) >= 27
    assert all(user.startswith("fake") for user in suspects)
    assert "pushed" in freshrec("suspects", settings=settings).stdout
