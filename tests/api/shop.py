"""A small shop whose customers like either its kitchen or its garden, and a plain client of its server."""

import random

import urllib3

from freshrec_workers.local.servers import ServerProcess
from tests.live import until

KEYS = {"api_key": "the-key-of-an-app", "admin_key": "the-key-of-an-admin"}
KITCHEN = ["teapot", "kettle", *(f"pan{n}" for n in range(18))]
GARDEN = [f"rake{n}" for n in range(20)]


def shop_events():
    chance, ts = random.Random(0), 1_700_000_000
    events = [
        {"op": "item", "item": item, "title": f"A fine {item}", "tags": [tag], "attributes": {"price": 2 * n}}
        for tag, items in {"kitchen": KITCHEN, "garden": GARDEN}.items()
        for n, item in enumerate(items)
    ]
    for step in range(600):
        user = step % 80
        event = {"user": f"u{user}", "item": chance.choice(GARDEN if user % 2 else KITCHEN), "ts": ts + step}
        events.append(event | chance.choice([{"type": "purchase"}, {"type": "view"}, {"rating": 5}]))
    return [*events, {"user": "u0", "item": "rake0", "rating": 1, "ts": ts}]


class Api:
    """`api.get("/v1/recommend", user="u0")` is a response. It sends admin_key, unless it is given another."""

    def __init__(self, url, key=KEYS["admin_key"]):
        self.url, self._pool = url, urllib3.PoolManager(retries=False, timeout=60)
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    def get(self, path, **arguments):
        pairs = [(name, one) for name, v in arguments.items() for one in (v if isinstance(v, list) else [v])]
        return self._pool.request("GET", self.url + path, fields=pairs, headers=self._headers)

    def post(self, path, body):
        given = {"body": body} if isinstance(body, bytes) else {"json": body}
        return self._pool.request("POST", self.url + path, headers=self._headers, **given)

    def items(self, **arguments):
        response = self.get("/v1/recommend", **arguments)
        assert response.status == 200, response.data
        return response.json()["items"]


def serving(started, settings):
    """Start a server, and return it once it is ready, with the settings that reach it."""
    server = started(ServerProcess(settings.replace(**KEYS)))
    until(lambda: Api(server.url).get("/ready").status == 200)
    return server, settings.replace(api=server.url, **KEYS)


def refusal(response):
    """The status of a problem+json answer, and its detail."""
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.json()["status"] == response.status
    return response.status, response.json()["detail"]
