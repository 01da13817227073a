"""Fits the weights that the learned ranker starts from, and prints the table for `ranking/priors.py`.

    python -m benchmarks.priors

Each data set gets weights of its own, which are drawn towards their common mean, and that mean is the
result (empirical Bayes). Only events before the fifth that the benchmarks score are read.
"""

import argparse
from unittest import mock

import numpy as np

from benchmarks.datasets import add_data_flag, read_set
from benchmarks.quality import PROTOCOL_SETS
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import Array
from freshrec_workers.evaluation.history import History
from freshrec_workers.evaluation.protocols import Protocol
from freshrec_workers.evaluation.replay import HISTORY_SHARE
from freshrec_workers.evaluation.systems import system_for
from freshrec_workers.models.ranking import linear, sampler
from freshrec_workers.models.ranking.signals.registry import SIGNALS

MOST_EVENTS, RUNS, SAMPLES_A_RUN, ROUNDS = 250_000, 2500, 2, 8
# The shortest trends start at nothing, so that they count only where a stream shows their worth.
LEFT_OUT = ("recency",)

Sample = tuple[Array, Array, Array, Array]  # A batch's features, numbers of candidates, gates and labels.


def samples_of(history: History, protocol: Protocol) -> list[Sample]:
    """What the sampler would teach, at even steps through the last three quarters of these events."""
    system, found = system_for(protocol, EngineSettings()), []
    ranker = system.recommender.engine.ranker

    def record(matrix, stats, labels, ts):
        if (labels > 0).any():
            matrix.features[ranker.linear.features.index("exploration")] = 0
            sizes = matrix.candidates.sizes[: len(labels)].copy()
            found.append((matrix.features.copy(), sizes, linear._gates(matrix, stats), labels))

    cuts = np.linspace(len(history) // 4, len(history), RUNS).astype(int).tolist()
    with mock.patch.object(sampler, "RATE", 0), mock.patch.object(ranker.linear, "learn", record):
        for start, stop in zip([0, *cuts], cuts, strict=False):
            ranker.sampler._budget.balance = SAMPLES_A_RUN * (start > 0)
            system.apply(system.prepare(history[start:stop], first=not start))
    return found


def fit(sets: list[list[Sample]]) -> dict[str, list[float]]:
    with mock.patch.dict(linear.PRIORS, clear=True):
        start = system_for("next", EngineSettings()).recommender.engine.ranker.linear
    learned, precision, mean = start._learned, start._precision, start.weights.copy()
    own, seen = [mean.copy() for _ in sets], np.zeros((len(sets), *mean.shape))
    left_out = [f for signal in SIGNALS if signal.name in LEFT_OUT for f in signal.features]
    free = ~np.isin(start.features, left_out) & (np.array(linear.GATES) != "dormant")[:, None]
    for _ in range(ROUNDS):
        for weights, samples, informed in zip(own, sets, seen, strict=True):
            gradient, hessian = (
                -precision * (weights - mean)[:, learned].T.ravel(),
                np.zeros_like(start._hessian),
            )
            for features, sizes, gates, labels in samples:
                by_list = linear.weights_for(gates, weights)
                linear._accumulate(features, learned, sizes, by_list, gates, labels, gradient, hessian)
            step = linear._solve(hessian, precision, gradient).reshape(len(learned), -1).T
            weights[:, learned] += step / max(abs(step).max() / linear.LONGEST_STEP, 1)
            informed[:, learned] = step != 0
        # The signals' own weights count as one more data set, which keeps the mean from straying.
        mean += (
            free
            * ((seen * (np.array(own) - mean)).sum(axis=0) + start.weights - mean)
            / (seen.sum(axis=0) + 1)
        )
    rows = zip(
        start.features, (mean[:-1].T.round(2) + 0).tolist(), free[0] & seen.any(axis=(0, 1)), strict=True
    )
    return {feature: row for feature, row, fitted in rows if fitted}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_data_flag(parser)
    folder, sets = parser.parse_args().data, []
    for protocol in ("next", "repeats"):
        for name in PROTOCOL_SETS[protocol]:
            history = read_set(name, folder)
            sets.append(samples_of(history[: min(int(len(history) * HISTORY_SHARE), MOST_EVENTS)], protocol))
    for feature, row in fit(sets).items():
        print(f'    "{feature}": {tuple(row)},')


if __name__ == "__main__":
    main()
