import json
import os
import signal
import subprocess
import sys
import threading

import pytest
import urllib3

from freshrec import Producer
from freshrec_workers.local import catalogue
from freshrec_workers.local.demo import like
from tests.live import listed, send, until, wait
from tests.local.test_stack import running_in


@pytest.fixture
def demo(freshrec, tmp_path):
    """Runs the demo, and checks that it leaves no process and no file."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    yield lambda *arguments: freshrec("demo", *arguments, env={"TMPDIR": str(scratch)}, timeout=900)
    assert not running_in(scratch)
    assert not list(scratch.glob("freshrec*"))


@pytest.mark.services
def test_a_like_of_a_western_brings_westerns(demo):
    done = demo("--json")
    assert done.returncode == 0, done.stderr
    shown = json.loads(done.stdout)

    before, after = (
        [item.partition("-")[0] for item in shown[when]["items"]] for when in ("before", "after")
    )
    assert shown["made_up"]
    assert set(before[:5]) == {"space"}
    assert after.count("western") > before.count("western")
    assert catalogue.NEXT_LIKE not in shown["after"]["items"]
    assert shown["titles"][catalogue.NEXT_LIKE] == "The Dusty Trail (western)"


@pytest.mark.services
def test_a_background_refresh_is_not_taken_for_the_likes_list(
    settings, start_worker, redis_client, monkeypatch
):
    send(settings, [{"user": f"u{user}", "item": f"i{user + n}"} for user in range(9) for n in range(3)])
    start_worker(settings)
    wait(settings, idle=True)
    item, key = listed(settings, "top:u0")[0], f"{settings.prefix}:top:u0"

    def refresh_first(producer, user, item, rating):
        redis_client.set(key, json.dumps(json.loads(redis_client.get(key)) | {"updated": 1.0}))
        threading.Timer(0.2, send, [settings, [{"user": user, "item": item}]]).start()

    monkeypatch.setattr(Producer, "rate", refresh_first)

    assert item not in like(settings, "u0", item, None).after.items


@pytest.mark.services
def test_a_file_of_purchases(demo, tmp_path):
    rows = [f"u{user},item-{(user + n) % 12}" for user in range(20) for n in range(4)]
    (tmp_path / "orders.csv").write_text("\n".join(["user,item", *rows]))

    done = demo("orders.csv")

    assert done.returncode == 0 and "password" not in done.stderr, done.stderr
    assert "made up" not in done.stdout
    assert "They pick item-" in done.stdout


@pytest.mark.services
def test_the_web_page_gets_made_up_traffic_until_ctrl_c(tmp_path):
    command = [sys.executable, "-m", "freshrec_workers", "demo", "--web", "--json"]
    with subprocess.Popen(
        command, env=os.environ | {"TMPDIR": str(tmp_path)}, stdout=subprocess.PIPE
    ) as demo:
        try:
            api, key = json.loads(demo.stdout.readline())["page"].split("/#key=")

            def status():
                headers = {"Authorization": f"Bearer {key}"}
                return urllib3.request("GET", f"{api}/v1/status", headers=headers).json()

            until(lambda: (status()["take_up"] or {}).get("taken_up"), 60)
            assert status()["types"].get("rating", 0) < 1000  # The file's 9,603 are not among the figures.
        finally:
            demo.send_signal(signal.SIGINT)

    assert demo.returncode == 0
    assert not running_in(tmp_path) and not list(tmp_path.glob("freshrec*"))


def test_a_missing_file_fails_before_anything_starts(demo):
    done = demo("absent.csv")

    assert (done.returncode, done.stdout) == (1, "")
    assert "absent.csv" in done.stderr
