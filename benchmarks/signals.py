"""What each signal and each kind of input adds to the lists, and what a list costs.

    python -m benchmarks.signals [--sets NAME ...] [--protocol NAME] [--only TABLE]

without    The change in nDCG@10 when one signal is silenced, and the ranker learns without it.
inputs     The change in nDCG@10 when types, tags or titles are left out.
variety    After all events: the items in users' top 10s, and how often one own item is `because`.
diversity  nDCG@10, diversity within lists and coverage, at several values of that setting.
costs      CPU time for one list in a batch, for users of the last fifth of the events.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.datasets import SETS, add_data_flag, read_set
from benchmarks.quality import PROTOCOL_SETS
from freshrec.settings import EngineSettings
from freshrec_workers import Recommender
from freshrec_workers.cli.output import print_table
from freshrec_workers.data.arrays import LIKE, RATE, indices
from freshrec_workers.evaluation.history import History
from freshrec_workers.evaluation.metrics import CUTOFF, Mean, Scores
from freshrec_workers.evaluation.protocols import Protocol
from freshrec_workers.evaluation.replay import replay
from freshrec_workers.evaluation.systems import system_for
from freshrec_workers.models.ranking.signals.registry import SIGNALS

IDLE = (
    "newcomers",
    "vectors",
    "fatigue",
    "repeats",
)  # These sets, and the `next` protocol, give them nothing.
ACTIVE = [signal.name for signal in SIGNALS if signal.name not in IDLE]
STEPS = ("prepare", "propose", "score")
INPUTS = ("types", "tags", "title")
DIVERSITIES = (0, 0.2, 0.5, 1)
TIMED_USERS = 2000
LONG_STANDING = 30  # Events.


def scored(history: History, protocol: Protocol, silenced: str = "", **settings: Any) -> Scores:
    system = system_for(protocol, EngineSettings(**settings))
    for signal in system.recommender.engine.ranker.signals:
        for step in STEPS if signal.name == silenced else ():
            setattr(signal, step, lambda *arguments: None)
    [scores] = replay(history, system, protocol=protocol).scores.values()
    return scores


def change(whole: Scores, other: Scores) -> str:
    """With the standard error of the paired difference."""
    found = Mean.of(np.subtract(other.ndcgs, whole.ndcgs) / np.mean(whole.ndcgs))
    return f"{found.value:+.1%} ± {found.error:.1%}"


def without(history: History, protocol: Protocol) -> list[str]:
    whole = scored(history, protocol)
    return [change(whole, scored(history, protocol, silenced=name)) for name in ACTIVE]


def inputs(history: History, protocol: Protocol) -> list[str]:
    def lacking(name: str) -> History | None:
        if name == "types":
            return None if np.isin(history.fact_kinds(), (LIKE, RATE)).all() else replace(history, kinds=None)
        bare = [{key: value for key, value in event.items() if key != name} for event in history.descriptions]
        given = any(event.get(name) for event in history.descriptions)
        return replace(history, descriptions=[event | {"hidden": False} for event in bare]) if given else None

    others = list(map(lacking, INPUTS))
    whole = scored(history, protocol) if any(others) else Scores()
    return [change(whole, scored(other, protocol)) if other else "-" for other in others]


def learned(history: History) -> Recommender:
    system = system_for("next", EngineSettings())
    system.apply(system.prepare(history, first=True))
    return system.recommender


def variety(history: History, protocol: Protocol) -> list[str]:
    lists = learned(history).recommend_many(history.user_ids)
    listed = Counter(item for found in lists for item in found.items[:CUTOFF])
    old = [
        found
        for found, events in zip(lists, np.bincount(history.users), strict=True)
        if events >= LONG_STANDING
    ]
    named = [Counter(filter(None, found.because)) for found in old]
    return [
        f"{len(listed):,}",
        f"{max(listed.values()) / len(lists):.0%}",
        f"{np.mean([counts.total() for counts in named]) / CUTOFF:.0%}",
        f"{np.mean([max(counts.values(), default=0) for counts in named]) / CUTOFF:.0%}",
    ]


def diversity(history: History, protocol: Protocol) -> list[str]:
    scores = [scored(history, protocol, diversity=value) for value in DIVERSITIES]
    return [f"{s.ndcg().value:.4f}, {s.diversity(history):.3f}, {s.coverage(history):.1%}" for s in scores]


def costs(history: History, protocol: Protocol) -> list[str]:
    engine, spent = learned(history).engine, Counter[str]()
    drawn = np.random.default_rng(0).choice(np.unique(history.users[-len(history) // 5 :]), TIMED_USERS)
    users = indices([engine.data.users.index[history.user_ids[user]] for user in drawn])

    def timed(name: str, call: Callable[..., Any]) -> Callable[..., None]:
        def run(*arguments: Any) -> None:
            start = time.thread_time()
            call(*arguments)
            spent[name] += time.thread_time() - start

        return run

    engine.ranker.top(users[:10])
    timed("all", engine.ranker.top)(users)
    for signal in engine.ranker.signals:
        for step in STEPS:
            setattr(signal, step, timed(signal.name, getattr(signal, step)))
    engine.ranker.top(users)
    return [f"{spent[name] / len(users) * 1e6:.0f} µs" for name in [*ACTIVE, "all"]]


TABLES = {
    "without": (without, ACTIVE),
    "inputs": (inputs, INPUTS),
    "variety": (
        variety,
        ["items listed", "lists with the commonest", "places with a reason", "with the commonest"],
    ),
    "diversity": (diversity, list(map(str, DIVERSITIES))),
    "costs": (costs, [*ACTIVE, "a whole list"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sets", nargs="+", choices=SETS)
    parser.add_argument("--protocol", choices=PROTOCOL_SETS, default="next")
    parser.add_argument("--only", choices=TABLES)
    add_data_flag(parser)
    flags = parser.parse_args()
    names = flags.sets or PROTOCOL_SETS[flags.protocol]
    histories = [read_set(name, flags.data) for name in names]
    for title in [flags.only] if flags.only else TABLES:
        measure, rows = TABLES[title]
        columns = (measure(history, flags.protocol) for history in histories)
        print_table([title, *(f">{name}" for name in names)], zip(rows, *columns, strict=True))


if __name__ == "__main__":
    main()
