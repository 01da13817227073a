"""Weighs the features, and learns the weights from what users go on to like.

score(user, item) = sum over features f of w_f(user) * log x_f(user, item)
w_f(user) = sum over gates g of gate_g(user) * W[g, f]

W maximises the softmax likelihood of the liked items among the best few candidates, by Newton steps on a
hessian that is summed over samples and slowly forgotten.
"""

import zlib
from collections import deque

import numpy as np

from freshrec_workers.data.arrays import Array, Indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.kernel import kernel, vector_kernel
from freshrec_workers.data.rows import line_entries
from freshrec_workers.models.ranking.choice import best_of, scores_of
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.pipeline import FeatureMatrix
from freshrec_workers.models.ranking.timeline import age_of

GATES = ("always", "stranger", "history", "session", "absence")
PRIOR_PRECISION = (8.0, 20.0, 20.0, 20.0, 20.0)  # The hessian that each gate's weights start with.
HEAD = 64  # Lists are short, so only the order among this many of the best is learned.
MEMORY = 0.9993  # What a sample leaves of the hessian.
SAMPLES_PER_STEP, LONGEST_STEP = 16, 0.5
UNDOABLE = 64  # Steps, for when those who taught them turn out to be fakes.
_IDEAL = np.cumsum(1 / np.log2(np.arange(10) + 2))  # The best DCG@10 with 1, 2, … hits.


class LinearRanker:
    def __init__(self, data: Data, priors: dict[str, float]) -> None:
        self.features = list(priors)
        # Named after the features, so that weights which were stored for other ones are not loaded.
        name = f"ranking_{zlib.crc32(' '.join([*GATES, *priors]).encode()):08x}"
        self.weights = data.keep(f"{name}_weights", np.zeros((len(GATES), len(priors))))
        self.weights[0] = list(priors.values())
        self._hessian = data.keep(f"{name}_hessian", np.zeros((self.weights.size,) * 2, np.float32))
        self.samples = data.keep(f"{name}_samples", np.zeros(1, np.int64))
        self._precision = np.repeat(PRIOR_PRECISION, len(priors))
        self._gradient = np.zeros(self.weights.size)
        self._pending = 0
        self._earlier: deque[tuple[int, Array]] = deque(maxlen=UNDOABLE)

    def weigh(self, matrix: FeatureMatrix, stats: ItemStats) -> Array:
        """Each list's weights."""
        gates = gates_of(matrix.candidates.users, *stats.data.rows[:2], stats.timeline.milestones())
        return weights_for(gates, self.weights)

    def unlearn(self, since: int) -> None:
        """Take back the last steps, if they learned from events at this time or later."""
        while self._earlier and self._earlier[-1][0] >= since:
            self.weights[:] = self._earlier.pop()[1]
        self._gradient[:], self._pending = 0, 0

    def learn(self, matrix: FeatureMatrix, gates: Array, liked: Array, like_counts: Array, ts: int) -> None:
        """`liked[n, at]` is 1 for a candidate that list n's user likes, and -1 for one to leave out."""
        weights, sizes = weights_for(gates, self.weights), matrix.candidates.sizes
        taken = _accumulate(
            matrix.features, sizes, weights, gates, liked, like_counts, self._gradient, self._hessian
        )
        self._pending += taken
        self.samples += taken
        if self._pending >= SAMPLES_PER_STEP:
            self._earlier.append((ts, self.weights.copy()))
            step = _solve(self._hessian, self._precision, self._gradient)
            self.weights += step.reshape(self.weights.shape) * (
                LONGEST_STEP / max(abs(step).max(), LONGEST_STEP)
            )
            self._hessian *= MEMORY**self._pending
            self._gradient[:], self._pending = 0, 0


@kernel
def gates_of(users: Indices, lines: Array, entries: Array, milestones: Array) -> Array:
    """A row of GATES for each user, from the length of their row and the age of its newest entry."""
    gates = np.zeros((len(users), len(GATES)))
    for n, user in enumerate(users):
        gates[n, 0] = 1
        if user < 0 or not lines[user]["size"]:
            gates[n, 1] = 1
        else:
            row = line_entries(lines[user], entries)
            away = age_of(row[-1]["ts"], milestones)
            gates[n, 2] = len(row) / (len(row) + 20)
            gates[n, 3] = 1 / (1 + (away / 100) ** 2)
            gates[n, 4] = np.log((away + 50) / 1000) / 3
    return gates


@kernel
def weights_for(gates: Array, by_gate: Array) -> Array:
    weights = np.zeros((len(gates), by_gate.shape[1]), np.float32)
    for n in range(len(gates)):
        for g in range(len(by_gate)):
            for f in range(by_gate.shape[1]):
                weights[n, f] += gates[n, g] * by_gate[g, f]
    return weights


@vector_kernel
def _accumulate(
    features: Array,
    sizes: Indices,
    weights: Array,
    gates: Array,
    liked: Array,
    like_counts: Array,
    gradient: Array,
    hessian: Array,
) -> int:
    """Add each list's gradient and hessian (its lower triangle), and return how many had a hit."""
    count, taken = len(features), 0
    spread, products = np.empty((count, HEAD), np.float32), np.empty((count, count), np.float32)
    chances = np.empty(HEAD)
    for n in range(len(gates)):
        scores = scores_of(features, n, sizes[n], weights)
        for at in range(len(scores)):
            scores[at] = scores[at] if liked[n, at] >= 0 else -np.inf
        head, hits, total = best_of(scores, HEAD), 0, 0.0
        for place, at in enumerate(head):
            chances[place] = np.exp(scores[at] - scores[head[0]])
            total += chances[place]
            hits += liked[n, at] > 0
        if not hits:
            continue
        # A list counts as much as its hits could add to its nDCG.
        worth, taken = hits / _IDEAL[min(like_counts[n], len(_IDEAL)) - 1], taken + 1
        for f in range(count):
            expected = found = 0.0
            for place, at in enumerate(head):
                expected += chances[place] / total * features[f, n, at]
                found += (liked[n, at] > 0) * features[f, n, at] / hits
            for place, at in enumerate(head):
                spread[f, place] = (features[f, n, at] - expected) * np.sqrt(chances[place] / total)
            for g in range(len(GATES)):
                gradient[g * count + f] += worth * gates[n, g] * (found - expected)
            for other in range(f + 1):
                product = np.float32(0)
                for place in range(len(head)):
                    product += spread[f, place] * spread[other, place]
                products[f, other] = products[other, f] = product
        for g in range(len(GATES)):
            for h in range(g + 1):
                both = np.float32(worth * gates[n, g] * gates[n, h])
                for f in range(count if both else 0):
                    block = hessian[g * count + f, h * count : (h + 1) * count]
                    for other in range(count):
                        block[other] += both * products[f, other]
    return taken


@vector_kernel
def _solve(hessian: Array, precision: Array, gradient: Array) -> Array:
    """(hessian + diag(precision))^-1 gradient, by Cholesky. LAPACK would wake a pool of threads."""
    size = len(gradient)
    lower, step = np.zeros((size, size)), gradient.copy()
    for row in range(size):
        for column in range(row + 1):
            rest = np.float64(hessian[row, column])
            for at in range(column):
                rest -= lower[row, at] * lower[column, at]
            if column < row:
                lower[row, column] = rest / lower[column, column]
                step[row] -= lower[row, column] * step[column]
            else:
                lower[row, row] = np.sqrt(max(rest, -precision[row] / 2) + precision[row])
        step[row] /= lower[row, row]
    for row in range(size - 1, -1, -1):
        step[row] /= lower[row, row]
        for column in range(row):
            step[column] -= lower[row, column] * step[row]
    return step
