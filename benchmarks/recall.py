"""Recall of the exact neighbours against cost, for each budget and sketch: python -m benchmarks.recall"""

import argparse
import time
from typing import Any

import numpy as np

from benchmarks.datasets import add_data_flag, read_set
from freshrec.settings import EngineSettings
from freshrec_workers.cli.output import print_table, say
from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.data import Data
from freshrec_workers.evaluation.history import History
from freshrec_workers.models.rating.predictors import Predictors
from freshrec_workers.models.rating.sketches.registry import SKETCHES

_USERS = 2000


def fitted(history: History, **settings: Any) -> Predictors:
    data = Data(None)
    predictors = Predictors(data, EngineSettings(**settings))
    predictors.added(data.add_users(history.user_ids), data.add_items(history.item_ids))
    for facts in np.array_split(history.facts(), len(history) // 100):
        changes = data.matrix.merge(facts, np.empty(len(facts), np.uint8), limited=False)
        data.learn_scale(changes)
        predictors.learn(changes)
    return predictors


def measure(predictors: Predictors, users: Indices, exact: Array) -> list[str]:
    """Recall and weight found, with no previous neighbours to help, and microseconds for a user."""
    predictors.neighbours.refresh(users[:1])
    predictors.neighbours.previous.values[:] = -1
    start = time.process_time()
    _, weights, _ = predictors.neighbours.refresh(users)
    microseconds = (time.process_time() - start) / len(users) * 1e6
    # Weights are exact, so any neighbour who ties with the last of the true ones is as good.
    last = np.where(exact > 0, exact, np.inf).min(axis=1, keepdims=True)
    recall = (weights >= last - 1e-6).sum() / (exact > 0).sum()
    return [f"{recall:.3f}", f"{weights.sum() / exact.sum():.3f}", f"{microseconds:.0f}"]


def main() -> None:
    default = EngineSettings()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sets", nargs="*", default=["ml-latest-small", "movietweetings-100k", "online-retail"]
    )
    parser.add_argument("--similarity", default=default.similarity)
    parser.add_argument("--budgets", nargs="+", type=int, default=[10_000, 30_000, default.neighbour_budget])
    add_data_flag(parser)
    flags = parser.parse_args()
    for name in flags.sets:
        history = read_set(name, flags.data, described=False)
        users = indices(np.random.default_rng(0).permutation(len(history.user_ids))[:_USERS])
        lifted = fitted(history, similarity=flags.similarity, neighbour_budget=0)
        _, exact, _ = lifted.neighbours.refresh(users)
        rows = [["lifted", "", *measure(lifted, users, exact)]]
        for budget in flags.budgets:
            for sketch in SKETCHES:
                predictors = fitted(
                    history, similarity=flags.similarity, neighbour_budget=budget, sketch=sketch
                )
                rows.append([f"{budget:,}", sketch, *measure(predictors, users, exact)])
        say(f"{name}, {flags.similarity}, {len(users):,} users", "bold")
        print_table([">budget", "sketch", ">recall", ">weight found", ">µs a user"], rows)


if __name__ == "__main__":
    main()
