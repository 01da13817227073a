"""The quality of freshrec's lists and predicted ratings, beside its peers on the same replay.

    pip install -r benchmarks/requirements.txt
    python -m benchmarks.quality --protocol next --sets ml-latest-small --peers trending stan

freshrec runs once, with default settings. A peer runs at each of its settings, and its best one counts.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.datasets import FOLDER, SETS, add_data_flag, read_set
from freshrec.settings import EngineSettings
from freshrec_workers.cli.output import print_json, print_table, say, warn
from freshrec_workers.engine.warming import warm_up
from freshrec_workers.evaluation.history import History
from freshrec_workers.evaluation.metrics import Mean, rmse
from freshrec_workers.evaluation.progressive import progressive_errors
from freshrec_workers.evaluation.protocols import Protocol
from freshrec_workers.evaluation.replay import System, replay
from freshrec_workers.evaluation.systems import system_for
from freshrec_workers.evaluation.tables import figure
from freshrec_workers.models.rating.predictors import MODELS

_RATED_AND_RETAIL = ("ml-latest-small", "movietweetings-100k", "online-retail")
PROTOCOL_SETS: dict[Protocol, tuple[str, ...]] = {
    "next": (*_RATED_AND_RETAIL, "deskdrop", "globo", "retailrocket"),
    "repeats": ("online-retail", "retailrocket", "taobao"),
    "steps": _RATED_AND_RETAIL,
}
PROTOCOL_PEERS: dict[Protocol, tuple[str, ...]] = {
    "next": ("trending", "stan", "ease"),
    "repeats": ("trending", "own-items", "stan"),
    "steps": ("most-liked", "trending", "stan", "ease", "als", "als-fold-in", "rtrec", "river"),
}
_WARM_UP_EVENTS = 3000

# Each peer's module and class, and the settings to try. Those of `voting` try their own in one replay.
LIST_PEERS: dict[str, tuple[str, str, list[dict[str, Any]]]] = {
    "trending": ("voting", "Trending", [{}]),
    "stan": ("voting", "Stan", [{}]),
    "ease": ("voting", "Ease", [{}]),
    "own-items": ("voting", "OwnItems", [{}]),
    "most-liked": ("counting", "MostLiked", [{}]),
    "als": ("implicit_als", "ImplicitAls", [{"factors": 16, "fold_in": False}]),
    "als-fold-in": ("implicit_als", "ImplicitAls", [{"factors": n, "fold_in": True} for n in (16, 48)]),
    "rtrec": ("rtrec_slim", "RtrecSlim", [{"decay_in_days": days} for days in (None, 180)]),
}
PEERS = (*LIST_PEERS, "river")


@dataclass(frozen=True)
class Result:
    data: str
    system: str
    measure: str  # "nDCG@10" or "RMSE".
    value: float
    error: float | None
    cpu_seconds: float
    settings: dict[str, Any] = field(default_factory=dict)
    purchases: float | None = None  # nDCG@10 on the hits that were bought.


def measure_quality(
    protocol: Protocol,
    sets: Sequence[str] | None = None,
    peers: Sequence[str] | None = None,
    folder: Path = FOLDER,
    events: int | None = None,
    heard: Callable[[Result], None] = lambda result: None,
) -> list[Result]:
    """freshrec's results and each peer's best, by set. `heard` is told of every run as it ends."""
    best: dict[tuple[str, str, str], Result] = {}
    peers = PROTOCOL_PEERS[protocol] if peers is None else peers
    for name in sets or PROTOCOL_SETS[protocol]:
        for result in _runs(name, read_set(name, folder)[:events], protocol, peers):
            heard(result)
            key = result.data, result.system, result.measure
            if key not in best or result.value > best[key].value:
                best[key] = result
    return list(best.values())


def _runs(name: str, history: History, protocol: Protocol, peers: Sequence[str]) -> Iterator[Result]:
    own = partial(system_for, protocol, EngineSettings())
    warm_up(EngineSettings())  # These two compile the kernels.
    replay(history[:_WARM_UP_EVENTS], own())
    yield _lists(name, history, protocol, "freshrec", own, {})
    for peer in (peer for peer in peers if peer in LIST_PEERS):
        module, kind, grid = LIST_PEERS[peer]
        make = partial(getattr(import_module(f"benchmarks.peers.{module}"), kind), history)
        if module == "voting":
            make = partial(make, exclude_seen=protocol != "repeats")
        yield from (_lists(name, history, protocol, peer, make, settings) for settings in grid)
    rated = ~np.isnan(history.ratings)
    if "river" in peers and rated.any():
        from benchmarks.peers.river_mf import river_errors

        progressive_errors(history[:_WARM_UP_EVENTS], EngineSettings())
        began = time.process_time()
        errors = progressive_errors(history, EngineSettings())[rated, MODELS.index("blend")]
        yield _ratings(name, "freshrec", errors, time.process_time() - began)
        yield _ratings(name, "river", *river_errors(history))


def _lists(
    name: str, history: History, protocol: Protocol, system: str, make: Callable[..., System], settings: dict
) -> Result:
    # Threads that spin while they wait would count against a library's CPU time.
    with threadpool_limits(1):
        found = replay(history, make(**settings), protocol=protocol)
    model, scores = max(found.scores.items(), key=lambda pair: sum(pair[1].ndcgs))
    ndcg, bought = scores.ndcg(), Mean.of(scores.purchase_ndcgs).value
    settings = settings | ({"best": model} if len(found.scores) > 1 else {})
    return Result(name, system, "nDCG@10", ndcg.value, ndcg.error, found.cpu_seconds, settings, bought)


def _ratings(name: str, system: str, errors: np.ndarray, cpu_seconds: float) -> Result:
    value = rmse(errors)
    error = float(np.std(errors**2, ddof=1) / np.sqrt(len(errors)) / (2 * value))
    return Result(name, system, "RMSE", value, error, cpu_seconds)


def _row(result: Result) -> list[str]:
    settings = ", ".join(f"{name}={value}" for name, value in result.settings.items())
    figures = (
        f"{result.value:.4f}",
        f"{result.error:.4f}",
        figure(result.purchases),
        f"{result.cpu_seconds:.1f}",
    )
    return [result.data, result.measure, result.system, *figures, settings]


def _comparisons(results: list[Result]) -> Iterator[str]:
    for own in (result for result in results if result.system == "freshrec"):
        peers = [r for r in results if (r.data, r.measure) == (own.data, own.measure) and r is not own]
        if peers:
            best = max(peers, key=lambda result: result.value)
            yield f"{own.data}, {own.measure}: freshrec / {best.system} = {own.value / best.value:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_data_flag(parser)
    parser.add_argument("--protocol", choices=PROTOCOL_SETS, default="next")
    parser.add_argument("--sets", nargs="+", choices=SETS)
    parser.add_argument("--peers", nargs="*", choices=PEERS)
    parser.add_argument("--events", type=int, help="use only the first so many events of each set")
    parser.add_argument("--json", action="store_true")
    flags = parser.parse_args()
    results = measure_quality(
        flags.protocol, flags.sets, flags.peers, flags.data, flags.events, lambda r: warn(" ".join(_row(r)))
    )
    if flags.json:
        print_json(results)
        return
    print_table(
        ["data", "measure", "system", ">value", ">error", ">purchases", ">CPU-s", "settings"],
        map(_row, results),
    )
    for line in _comparisons(results):
        say(line)


if __name__ == "__main__":
    main()
