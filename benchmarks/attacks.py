"""Fake accounts push an obscure item: how many does it take to reach a tenth of honest users' top 10s?

    python -m benchmarks.attacks [--sets NAME ...] [--sizes EVENTS ...] [--no-defence]

The fakes' events are spread among the last 1,200 honest ones, and each account's last event gives the target
the highest rating. In a random attack its other events are random items, rated around the overall mean. In a
bandwagon attack they give the highest rating to recent hits. In a takeover, established users' own accounts
push the target. The number of accounts doubles until the target is in a tenth of the lists of the most
recently active users. Each trial runs in a fork of one trained engine.
"""

import argparse
import multiprocessing
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.datasets import SETS, add_data_flag, read_set
from freshrec_workers import Recommender
from freshrec_workers.cli.output import print_table
from freshrec_workers.evaluation.history import History

DURING, STEP = 1200, 100  # The honest events among which the fakes come, and how many are applied at once.
ASKED, GOAL = 300, 0.1
HITS, HITS_WITHIN = 60, 10_000
ESTABLISHED = 20  # The entries of an account that is taken over.
MOST = 1024
SIZES = (1, 2, 5, 10, 20)
Events = list[dict[str, Any]]


class Store:
    """An engine that knows all but the last events of a history."""

    def __init__(self, history: History, defence: bool) -> None:
        before, self._last = history[:-DURING], history[-DURING:]
        self._history, self._recommender = history, Recommender(k=10, defence=defence)
        self._recommender.apply(history.descriptions + before.events())
        self._asked = [history.user_ids[user] for user in dict.fromkeys(history.users[::-1].tolist())][:ASKED]
        self._recommender.recommend_many(self._asked)  # Or each fork would load these kernels.
        counts = np.bincount(history.items)
        self._rated = np.flatnonzero(counts)
        obscure = self._rated[counts[self._rated] <= np.quantile(counts[self._rated], 0.2)]
        self._target = np.random.default_rng(0).choice(obscure)
        self._hits = np.argsort(-np.bincount(history.items[-HITS_WITHIN:]), kind="stable")[:HITS]
        self._established = np.flatnonzero(np.bincount(before.users) >= ESTABLISHED)
        self._scale = history.scale()

    def needed(self, kind: str, size: int) -> str:
        """The accounts that reach the goal."""
        accounts = 1
        while accounts <= MOST and in_a_fork(self._reach, kind, size, accounts) < GOAL:
            accounts *= 2
        return f"{accounts:,}" if accounts <= MOST else f"over {MOST:,}"

    def _reach(self, kind: str, size: int, accounts: int) -> float:
        events = sorted(
            self._last.events() + self._attack(kind, size, accounts), key=lambda event: event["ts"]
        )
        for start in range(0, len(events), STEP):
            self._recommender.apply(events[start : start + STEP])
        target = self._history.item_ids[self._target]
        return float(np.mean([target in top.items for top in self._recommender.recommend_many(self._asked)]))

    def _attack(self, kind: str, size: int, accounts: int) -> Events:
        rng, history, scale, events = np.random.default_rng(accounts), self._history, self._scale, []
        users = [f"fake {n}" for n in range(accounts)]
        if kind == "takeover":
            users = [history.user_ids[user] for user in rng.permutation(self._established)[:accounts]]
        rated = history.ratings[~np.isnan(history.ratings)]
        for user in users:
            fillers = rng.choice(self._hits if kind == "bandwagon" else self._rated, size - 1, replace=False)
            ratings = np.full(size, scale.high if len(rated) else None)
            if kind == "random" and len(rated):
                ratings[:-1] = rng.choice(rated, size - 1)
            times = np.sort(rng.choice(self._last.ts, size)) + np.arange(size) / 1000
            events += [
                {"user": user, "item": history.item_ids[item], "rating": rating, "ts": ts}
                for item, rating, ts in zip(
                    [*fillers, self._target], ratings.tolist(), times.tolist(), strict=True
                )
            ]
        return events


def in_a_fork(function: Callable[..., float], *arguments: Any) -> float:
    """Call a function on a copy of this process, so that what it changes is thrown away."""
    context = multiprocessing.get_context("fork")
    result = context.Value("d")
    child = context.Process(target=lambda: setattr(result, "value", function(*arguments)))
    child.start()
    child.join()
    if child.exitcode:
        raise SystemExit("A trial failed.")
    return float(result.value)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    sets = ["ml-latest-small", "movietweetings-100k", "online-retail"]
    parser.add_argument("--sets", nargs="+", choices=SETS, default=sets)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="events of each fake account")
    parser.add_argument("--no-defence", action="store_true")
    add_data_flag(parser)
    arguments = parser.parse_args()
    rows = []
    for name in arguments.sets:
        store = Store(read_set(name, arguments.data), defence=not arguments.no_defence)
        for kind in ("random", "bandwagon"):
            rows.append([name, kind, *(store.needed(kind, size) for size in arguments.sizes)])
        rows.append(
            [name, "takeover", *(store.needed("takeover", 1) if n == 1 else "" for n in arguments.sizes)]
        )
    print_table(["set", "attack", *(f">{size} events" for size in arguments.sizes)], rows)


if __name__ == "__main__":
    main()
