"""Sends events at a fixed rate, and times each from when it was meant to be sent until it can be read."""

import gc
import multiprocessing
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection

import numpy as np
import redis

from benchmarks.hop import KEY
from benchmarks.rig import Deployment
from freshrec import Producer

_KEYSPACE = "__keyspace@0__:"
_LEAD_SECONDS = 1.0  # Sent but not timed, while connections and code paths warm up.


def latencies(
    deployment: Deployment,
    users: Sequence[str],
    items: Sequence[str],
    rate: int,
    seconds: float,
    drained: Callable[[], None],
    seed: int = 0,
) -> tuple[np.ndarray, list[str]]:
    """Each event's milliseconds, and its user. Users take turns, and rate an item drawn from `items`.
    `drained` returns once the consumer has caught up."""
    chance, lead = np.random.default_rng(seed), int(rate * _LEAD_SECONDS)
    count = lead + int(rate * seconds)
    order = [users[at] for at in np.resize(chance.permutation(len(users))[:count], count)]
    rated = [items[at] for at in chance.integers(len(items), size=count)]
    ours, theirs = multiprocessing.Pipe()
    deployment.redis.config_set("notify-keyspace-events", "K$")
    watcher = multiprocessing.get_context("spawn").Process(
        target=_watch, args=(deployment.server.url, theirs)
    )
    watcher.start()
    ours.recv()
    gc.freeze()
    with Producer(deployment.settings) as producer:
        intended = time.monotonic() + 0.1 + np.arange(count) / rate
        for at, user, item in zip(intended.tolist(), order, rated, strict=True):
            time.sleep(max(at - time.monotonic(), 0))
            producer.rate(user, item, 5)
    gc.unfreeze()
    drained()
    deployment.redis.publish("done", "")
    readable = _readable(ours.recv(), order)
    watcher.join()
    deployment.redis.config_set("notify-keyspace-events", "")
    return (np.array(readable) - intended)[lead:] * 1000, order[lead:]


def _watch(url: str, pipe: Connection) -> None:
    """Note the time of each write that Redis announces, until a message comes on the channel "done"."""
    messages = redis.Redis.from_url(url).pubsub(ignore_subscribe_messages=True)
    messages.subscribe("done")
    # Only these keys: hearing of the others that a commit writes would keep this process from timing them.
    messages.psubscribe(*(f"{_KEYSPACE}{pattern}*" for pattern in (KEY, "*:top:", "*:row:")))
    pipe.send("listening")
    heard = []
    gc.disable()
    for message in messages.listen():
        if message["channel"] == b"done":
            break
        heard.append((time.monotonic(), message["data"], message["channel"][len(_KEYSPACE) :]))
    pipe.send(heard)


def _readable(heard: list[tuple[float, bytes, bytes]], order: list[str]) -> list[float]:
    """A user's list counts once it is written after their event was stored. Two events of one user that
    share a commit look like one; that can only make an event seem later, and the last of them never."""
    stored: dict[str, int] = defaultdict(int)
    listed: dict[str, deque[float]] = defaultdict(deque)
    for at, command, key in heard:
        user = key.decode().rpartition(":")[2]
        if command == b"append":
            stored[user] += 1
        elif key.startswith(KEY.encode()):
            listed[user].append(at)
        elif b":top:" in key:
            listed[user] += [at] * stored.pop(user, 0)
    return [listed[user].popleft() if listed[user] else np.inf for user in order]
