"""A live server: its answers, its keys, bad requests, and the clients and commands that use it."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from freshrec import AsyncProducer, AsyncReader, FreshrecError, InvalidQueryError, Producer, Reader
from freshrec.connections import connect_redis
from freshrec.errors import UnreachableError
from freshrec.settings import Settings
from freshrec_workers.api.app import ENDPOINTS
from freshrec_workers.cli.finding import with_server
from freshrec_workers.store.reports import Reports, ServerReport
from tests.api.shop import GARDEN, KEYS, KITCHEN, Api, refusal, serving
from tests.browser import ROOT, node_environment
from tests.live import records, until, wait

WORKERS_OWN_TYPES = {"Delisted": "remove"}


def connected(shop):
    url = urlsplit(shop.server.url)
    return socket.create_connection((url.hostname, url.port), timeout=30)


def test_every_argument_reaches_the_engine_by_get_and_by_post(shop):
    assert set(shop.app.items(user="u2", k=3)) < set(KITCHEN)
    assert set(shop.app.items(user="u3", k=3)) < set(GARDEN)
    assert set(shop.app.items(items=["rake1", "rake2"], k=3)) < set(GARDEN) - {"rake1", "rake2"}
    query = {"tags": ["garden"], "where": ["price<7"], "exclude": ["rake1"], "details": True}
    answer = shop.app.post("/v1/recommend", query).json()
    assert sorted(answer["items"]) == sorted(shop.app.items(**query)) == ["rake0", "rake2", "rake3"]
    assert [one["title"] for one in answer["details"]] == [f"A fine {item}" for item in answer["items"]]
    assert shop.app.items(user="u3", among=["007", "pan1", "rake1"]) == ["rake1", "pan1", "007"]
    assert len(shop.app.items(user="u2", exclude_seen="false", k=30, offset=20)) == 20
    counts = [len(shop.app.items(user="u2", exclude_seen=seen, k=99)) for seen in ("true", "cart", "false")]
    assert counts[0] < counts[1] <= counts[2] == 40
    assert float(shop.app.get("/v1/recommend").headers["Freshrec-Age"]) < 30


def test_events_are_sent_whole_or_not_at_all_and_show_in_answers(shop):
    before = len(records(shop.settings))
    good = {"visitor": "v1", "items": ["rake1", "rake2", "rake3"], "type": "Buy"}
    status, detail = refusal(shop.app.post("/v1/events", [good, {"user": "u1"}]))
    assert (status, detail) == (422, "Event 1 is invalid, so none was sent: item: missing")
    assert len(records(shop.settings)) == before

    assert (shop.app.post("/v1/events", good).status, len(records(shop.settings))) == (202, before + 1)
    wait(shop.settings)
    assert set(shop.app.items(visitor="v1", k=3)) < set(GARDEN) - set(good["items"])
    assert shop.app.post("/v1/events", {"op": "merge", "visitor": "v1", "user": "new"}).status == 202
    wait(shop.settings)
    history = shop.admin.get("/v1/user", user="new").json()["events"]
    assert {(one["item"], one["type"]) for one in history} == {(item, "purchase") for item in good["items"]}
    assert shop.admin.post("/v1/events", {"op": "erase", "user": "new"}).status == 202
    wait(shop.settings)
    assert shop.admin.get("/v1/user", user="new").json()["total"] == 0


def test_a_backlog_is_taken_in_whole_while_queries_go_on(settings, started, start_worker):
    with Producer(settings) as producer:
        producer.deliver({"user": f"u{n}", "items": list(range(n, n + 500))} for n in range(30))
    api = Api(serving(started, settings)[0].url)
    start_worker(settings)

    until(lambda: api.items(user="u29", k=99) and len(api.items(user="u0", k=99)) == 29)
    wait(settings)
    assert [one["items"] for one in api.get("/v1/users", k=99).json()["users"]] == [500] * 30


def test_only_the_right_key_opens_each_route(shop):
    open_routes = {"/live", "/ready"}
    for_apps = {"/v1/recommend", "/v1/events", "/v1/predict", "/metrics"}
    nobody, wrong = Api(shop.server.url, None), Api(shop.server.url, KEYS["admin_key"][:-1] + "é")
    for path, method in [(one.path, method) for one in ENDPOINTS for method in one.methods]:
        statuses = [
            (api.get(path) if method == "GET" else api.post(path, {})).status
            for api in (nobody, wrong, shop.app, shop.admin)
        ]
        expected = [None] * 4 if path in open_routes else [401, 401, None if path in for_apps else 403, None]
        assert [status if status in (401, 403) else None for status in statuses] == expected, path


def test_an_apps_key_neither_erases_nor_changes_the_catalogue(shop):
    before = len(records(shop.settings))
    for event in [
        {"op": "erase", "user": "u1"},
        {"op": "erase", "visitor": "u1"},
        {"op": "erased", "erasure": {"key": "0" * 32, "hash": "0" * 32}},
        {"op": "item", "item": "teapot", "hidden": True},
        {"op": "remove", "item": "teapot"},
        {"type": "left_us", "user": "u1"},
        {"type": "Sold Out", "item": "teapot"},
        {"type": "Delisted", "user": "u1", "item": "teapot"},  # Only the worker's settings map it.
    ]:
        assert refusal(shop.app.post("/v1/events", [{"user": "u1", "item": "rake1"}, event]))[0] == 403
    assert len(records(shop.settings)) == before


def test_a_visitor_with_a_users_id_is_a_stranger(shop):
    assert shop.admin.get("/v1/user", user="u3").json()["total"] > 0
    assert shop.admin.get("/v1/user", visitor="u3").json()["total"] == 0
    assert len(shop.app.items(visitor="u3", k=99)) == 40 > len(shop.app.items(user="u3", k=99))
    assert refusal(shop.app.get("/v1/recommend?user=%FFu3"))[0] == 400
    assert refusal(shop.app.post("/v1/recommend", b'{"user": "\\udcffu3"}'))[0] == 400


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/v1/recommend?tag=garden", None, 422, "unknown field tag"),
        ("/v1/recommend?k=1001", None, 422, "k: expected int <= 1000"),
        ("/v1/recommend?k=ten", None, 422, "k: expected int"),
        ("/v1/recommend?user=a&user=b", None, 422, "user: given more than once"),
        ("/v1/recommend?where=price", None, 422, "where: "),
        ("/v1/recommend?user=u1", b"{}", 422, "in the body"),
        ("/v1/recommend", b"{", 400, "not valid JSON"),
        ("/v1/recommend", b"[" * 100_000, 400, "not valid JSON"),
        ("/v1/recommend", {"items": ["x"] * 1001}, 422, "items: expected array of length <= 1000"),
        ("/v1/events", b" " * (2**20 + 1), 413, "larger than"),
        ("/v1/events", [{"user": "a", "item": "x"}] * 1001, 422, "more than 1000"),
        ("/v1/events", [None], 422, "Event 0"),
        ("/v1/events", None, 405, "/docs"),
        ("/v1/predict?item=teapot", None, 422, "user: missing"),
        ("/v1/explain?user=u1&item=nothing", None, 404, "Nothing is known"),
        ("/v2/recommend", None, 404, "/docs"),
        ("/static/../pages.py", None, 404, "/docs"),
        ("/v1/recommend?user=" + "x" * 70_000, None, 400, "use POST"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_why(shop, path, body, status, words):
    api = Api(shop.server.url)
    found, detail = refusal(api.get(path) if body is None else api.post(path, body))
    assert (found, words in detail) == (status, True), detail


def test_stalled_requests_hold_up_nobody_and_are_dropped(shop):
    head = f"POST /v1/events HTTP/1.1\r\nAuthorization: Bearer {KEYS['api_key']}\r\nContent-Length: 50\r\n"
    silent, in_head, in_body = stalled = [connected(shop) for _ in range(3)]
    in_head.sendall(head.encode())
    in_body.sendall(f"{head}\r\n{{".encode())

    assert shop.app.items(user="u2")
    assert (silent.recv(12), in_head.recv(12), in_body.recv(12)) == (b"", b"", b"HTTP/1.1 408")
    for one in stalled:
        one.close()


def test_the_document_holds_under_generated_requests(shop, tmp_path):
    # Rules between arguments, such as an offset with its k, cannot be said in a schema.
    checks = ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]
    options = ["--seed", "1", "--max-examples", "15", "--phases", "coverage,fuzzing", *checks]
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{shop.server.url}/openapi.json",
        *options,
    ]
    # The app's key first, for events: random ones must not change the catalogue that other tests read.
    for key, paths in [("api_key", "--include-path"), ("admin_key", "--exclude-path")]:
        more = ["--header", f"Authorization: Bearer {KEYS[key]}", paths, "/v1/events"]
        ran = subprocess.run([*command, *more], cwd=tmp_path, capture_output=True, text=True)
        assert ran.returncode == 0, re.sub(r"(.{300}).*", r"\1", ran.stdout + ran.stderr)


def test_neither_the_metrics_nor_the_log_hold_an_id_or_a_key(shop):
    shop.app.items(user="a-private-id")
    shop.app.get("/a-private-id")
    metrics = shop.app.get("/metrics").data.decode()

    assert re.search(r'freshrec_api_requests_total\{.*route="/v1/recommend",status="200"\} [1-9]', metrics)
    assert not re.search("a-private-id|the-key-of", metrics + shop.server.log.read_text())
    assert shop.admin.get("/v1/status").json()["servers"] == 1


def test_the_readers(shop):
    async def ask():
        async with AsyncProducer(shop.settings) as producer, AsyncReader(shop.settings) as reader:
            await producer.rate(visitor="v2", items=["rake4", "rake5"], type="cart")
            await producer.flush()
            await asyncio.to_thread(wait, shop.settings)
            return await asyncio.gather(reader.top(visitor="v2"), reader.recommend(visitor="v2", k=3))

    stored, asked = asyncio.run(ask())
    assert {*stored.items[:3], *asked.items} < set(GARDEN) - {"rake4", "rake5"}
    with Reader(api=shop.server.url, api_key=KEYS["api_key"], home=shop.settings.home) as reader:
        found = reader.recommend("u3", tags="kitchen", where=["price<1"], details=True)
        assert (found.items, found.details[0].attributes) == (["teapot"], {"price": 0})
        with pytest.raises(InvalidQueryError, match="k: "):
            reader.recommend(k=0)
        with pytest.raises(FreshrecError, match="needs admin_key"):
            reader.audience("rake1")
    with Reader(shop.settings) as reader:
        assert all(int(user[1:]) % 2 for user in reader.audience("rake1", k=3).users)
        assert set(reader.named("garden", "u2").items) < set(GARDEN)


def test_the_commands(shop, freshrec):
    def run(*arguments):
        ran = freshrec(*arguments, settings=shop.settings)
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout) if "--json" in arguments else ran.stdout

    assert "A fine rake0" in run("recommend", "u2", "--tags", "garden", "--where", "price<1")
    assert len(run("recommend", "--items", "teapot", "--k", "4", "--json")["items"]) == 4
    assert len(run("audience", "rake1", "--k", "2000", "--json")["users"]) > 3
    assert run("predict", "u2", "teapot", "--json")["rating"] > 3
    run("rate", "--visitor", "u2", "teapot", "--type", "cart")
    wait(shop.settings)
    assert re.search(r"teapot +A fine teapot +cart", run("user", "--visitor", "u2"))
    assert "The list for visitor u2" in run("get", "--visitor", "u2")
    assert freshrec("recommend", "--where", "price", settings=shop.settings).returncode == 2


def test_a_command_finds_its_users_own_server_through_the_store_or_says_what_to_do(shop, freshrec):
    settings = Settings(**shop.settings.model_dump(include={"redis", "prefix", "home"}), **KEYS)
    assert "trending" in freshrec("weights", settings=settings).stdout
    settings = settings.replace(prefix=f"{settings.prefix}-other")
    assert "start `freshrec serve`" in freshrec("weights", settings=settings).stderr
    with connect_redis(settings) as redis, pytest.raises(UnreachableError, match="set FRESHREC_API"):
        name = f"{socket.gethostname()}:{os.getpid()}"  # This process is no server.
        Reports(redis, settings.prefix).write_server(ServerReport(name, "serving", http=shop.server.url[7:]))
        with_server(settings)


def test_the_examples_and_the_manuals_requests(shop):
    env = node_environment() | {"FRESHREC_API": shop.server.url, "FRESHREC_API_KEY": KEYS["api_key"]}

    def run(*command):
        return subprocess.check_output(command, env=env, text=True)

    listed = json.loads(run(ROOT / "examples/recommend.sh"))
    assert [one["attributes"]["price"] < 20 for one in listed["details"]] == [True] * 3
    assert [line[:7] for line in run("node", ROOT / "examples/recommend.mjs").splitlines()] == ["A fine "] * 3
    requests = re.findall(r"^```sh\n(curl .*?)^```", (ROOT / "docs/http.md").read_text(), re.M | re.S)
    assert requests
    for request in requests:
        assert json.loads(run("sh", "-ec", request)).keys() & {"items", "accepted"}, request
    until(lambda: shop.admin.get("/v1/user", user="ada").json()["total"] == 2)
