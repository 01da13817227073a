"""Weighs the features, and learns the weights from what users go on to like.

score(user, item) = sum over features f of w_f(user) * log x_f(user, item)
w_f(user) = sum over gates g of gate_g(user) * W[g, f]

W maximises the softmax likelihood of the liked items among the best few candidates, by online Newton steps
(Hazan, Agarwal and Kale, 2007) on a Hessian that is summed over samples and slowly forgotten.
"""

import zlib
from collections import deque
from collections.abc import Iterable

import numpy as np

from freshrec_workers.data.arrays import Array, Indices, indices
from freshrec_workers.data.data import Data
from freshrec_workers.data.kernel import bare_kernel, kernel, vector_kernel
from freshrec_workers.data.rows import line_entries
from freshrec_workers.models.ranking.candidates import Candidates
from freshrec_workers.models.ranking.choice import best_of, promote, scores_of
from freshrec_workers.models.ranking.item_stats import ItemStats
from freshrec_workers.models.ranking.pipeline import FeatureMatrix
from freshrec_workers.models.ranking.priors import DORMANT, GATES, PRIORS
from freshrec_workers.models.ranking.signals.content import Content
from freshrec_workers.models.ranking.signals.registry import SIGNALS
from freshrec_workers.models.ranking.signals.trending import Trending
from freshrec_workers.models.ranking.timeline import age_of
from freshrec_workers.models.ranking.totals import ENTRIES

PRIOR_PRECISION = (20.0, 50.0, 50.0, 50.0, 50.0, 50.0, 50.0)  # How firmly each gate's weights start.
HEAD = 64  # Lists are short, so only the order among this many of the best is learned.
MEMORY = 0.9995  # What a sample leaves of the Hessian.
SAMPLES_PER_STEP, LONGEST_STEP = 16, 0.5
UNDOABLE = 64  # Steps, for when those who taught them turn out to be fakes.
# A bounded feature is clipped this far above its second highest peak among the hits of this many steps.
PEAKS, HEADROOM = 16, 0.25
DORMANT_FROM = 10_000.0  # A store of fewer entries is taken to have this many, or soon all would be dormant.
LEAST_POPULARITY = 0.3  # In a stranger's list, the weights of the counts add up to at least this.
_UNBOUNDED = 1e3
_END_OF_TIME = np.iinfo(np.int64).max


class LinearRanker:
    def __init__(self, data: Data, priors: dict[str, float]) -> None:
        """`priors` has each feature's weight before anything is learned, unless PRIORS has a row for it."""
        self.features = list(priors)
        # Named after the features, so that weights which were stored for other ones are not loaded.
        name = f"ranking_{zlib.crc32(' '.join([*GATES, *priors]).encode()):08x}"
        self.weights = data.keep(f"{name}_weights", np.zeros((len(GATES), len(priors))))
        for by_gate, (feature, weight) in zip(self.weights.T, priors.items(), strict=True):
            fitted = PRIORS.get(feature, (weight,))
            by_gate[: len(fitted)], by_gate[-1] = fitted, DORMANT.get(feature, 0)
        self._learned = self._numbers(f for s in SIGNALS for f in s.features if f not in s.fixed)
        self._bounded = self._numbers(f for s in SIGNALS if s.bounded for f in s.features)
        self._content = self._numbers(f for s in SIGNALS if issubclass(s, Content) for f in s.features)
        self._chance, self._fatigue = map(self.features.index, ("exploration", "fatigue"))
        self._counts = self._numbers(["popular", *Trending.features])
        self._floors = np.full(len(priors), -np.inf, np.float32)
        self._floors[self._numbers(f for s in SIGNALS for f in s.positive)] = 0
        size = len(GATES) * len(self._learned)
        self._hessian = data.keep(f"{name}_hessian", np.zeros(size * (size + 1) // 2, np.float32))
        self._peaks = data.keep(f"{name}_peaks", np.full((len(priors), PEAKS), _UNBOUNDED, np.float32))
        self.samples = data.keep(f"{name}_samples", np.zeros(1, np.int64))
        self._precision = np.tile(PRIOR_PRECISION, len(self._learned))
        self._gradient, self._peak = np.zeros(size), np.zeros(len(priors), np.float32)
        self._pending = 0
        self._earlier: deque[tuple[int, Array, Array]] = deque(maxlen=UNDOABLE)

    def weigh(self, matrix: FeatureMatrix, stats: ItemStats) -> Array:
        """Each list's weights. This also clips the matrix's features, and gives an untried item its lift."""
        _clip(matrix.features, self._bounded, self._peaks)
        weights = weights_for(gates := _gates(matrix, stats), self.weights)
        _constrain(weights, gates, self._floors, self._counts)
        promote(matrix, weights, stats.data.item_keys.values, self._chance, self._fatigue, self._content)
        return weights

    def unlearn(self, since: int) -> None:
        """Take back the last steps, if they learned from events at this time or later."""
        while self._earlier and self._earlier[-1][0] >= since:
            _, self.weights[:], self._peaks[:] = self._earlier.pop()
        self._gradient[:] = self._peak[:] = self._pending = 0

    def learn(self, matrix: FeatureMatrix, stats: ItemStats, labels: Array, ts: int) -> None:
        """`labels[n, at]` weighs a candidate that list n's user likes, and is -1 for one to leave out."""
        features, gates = matrix.features, _gates(matrix, stats)
        features[self._chance] = 0
        _note_peaks(features, labels, self._peak)
        _clip(features, self._bounded, self._peaks)
        weights, sums = weights_for(gates, self.weights), (self._gradient, self._hessian)
        taken = _accumulate(features, self._learned, matrix.candidates.sizes, weights, gates, labels, *sums)
        self._pending += taken
        self.samples += taken
        if self._pending >= SAMPLES_PER_STEP:
            self._earlier.append((ts, self.weights.copy(), self._peaks.copy()))
            step = _solve(self._hessian, self._precision, self._gradient).reshape(-1, len(GATES)).T
            self.weights[:, self._learned] += step * (LONGEST_STEP / max(abs(step).max(), LONGEST_STEP))
            self._hessian *= MEMORY**self._pending
            self._peaks[:] = np.column_stack([self._peaks[:, 1:], self._peak])
            self._gradient[:] = self._peak[:] = self._pending = 0

    def _numbers(self, features: Iterable[str]) -> Indices:
        return indices([self.features.index(feature) for feature in features if feature in self.features])


def _gates(matrix: FeatureMatrix, stats: ItemStats) -> Array:
    total = max(float(stats.totals.overall[0, ENTRIES]), DORMANT_FROM)
    return gates_of(matrix.candidates, *stats.data.rows[:2], stats.timeline.milestones(), total)


@kernel
def gates_of(candidates: Candidates, lines: Array, entries: Array, milestones: Array, total: float) -> Array:
    """A row of GATES for each list, from the number of its own items and the age of the newest."""
    gates = np.zeros((len(candidates.users), len(GATES)))
    for n, user in enumerate(candidates.users):
        size, away = candidates.own_sizes[n], age_of(_END_OF_TIME, milestones)
        likes_any = False
        for liking in candidates.strengths[n, :size]:
            likes_any |= liking > 0
        gates[n, 0], gates[n, 1] = 1, not likes_any
        if user >= 0 and lines[user]["size"]:
            newest = line_entries(lines[user], entries)[-1]
            # Any other newest own item came with a query, so the user is here now.
            away = age_of(newest["ts"], milestones) if newest["other"] == candidates.own[n, 0] else away
        if likes_any:
            gates[n, 2] = size / (size + 20)
            gates[n, 3] = 1 / (1 + (away / 100) ** 2)
            gates[n, 4] = np.log((away + 50) / 1000) / 3
            gates[n, 5] = 1 / (1 + (away / 16) ** 2)
            gates[n, 6] = min(2 * away / total, 1.0) ** 2
    return gates


@bare_kernel
def _constrain(weights: Array, gates: Array, floors: Array, counts: Indices) -> None:
    """Whatever a stream has taught, a stranger never gets the least liked items first."""
    for n in range(len(weights)):
        for f, floor in enumerate(floors):
            weights[n, f] = max(weights[n, f], floor)
        short = LEAST_POPULARITY
        for f in counts:
            short -= weights[n, f]
        weights[n, counts[0]] += gates[n, 1] * max(short, 0.0)


@bare_kernel
def _note_peaks(features: Array, labels: Array, peak: Array) -> None:
    for n in range(features.shape[1]):
        for at in range(features.shape[2]):
            for f in range(len(features) if labels[n, at] > 0 else 0):
                peak[f] = max(peak[f], features[f, n, at])


@bare_kernel
def _clip(features: Array, bounded: Indices, peaks: Array) -> None:
    for f in bounded:
        highest = second = np.float32(0)
        for peak in peaks[f]:
            highest, second = max(highest, peak), max(second, min(highest, peak))
        for n in range(features.shape[1]):
            values = features[f, n]
            for at in range(len(values)):
                values[at] = min(values[at], second + np.float32(HEADROOM))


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
    learned: Indices,
    sizes: Indices,
    weights: Array,
    gates: Array,
    labels: Array,
    gradient: Array,
    hessian: Array,
) -> int:
    """Add each list's gradient and Hessian, and return how many had a hit.

    Both are by learned feature, then by gate. The Hessian is its lower triangle, row after row.
    """
    count, width, taken = len(learned), gates.shape[1], 0
    spread, chances = np.empty((count, HEAD), np.float32), np.empty(HEAD, np.float32)
    gated = np.empty(count * width, np.float32)
    for n in range(len(gates)):
        scores = scores_of(features, n, sizes[n], weights)
        for at in range(len(scores)):
            scores[at] = scores[at] if labels[n, at] >= 0 else -np.inf
        head, worth, total = best_of(scores, HEAD), 0.0, 0.0
        for place, at in enumerate(head):
            chances[place] = np.exp(scores[at] - scores[head[0]])
            total += chances[place]
            worth += max(labels[n, at], 0.0)
        if not worth:
            continue
        taken += 1
        for row, f in enumerate(learned):
            expected = found = variance = 0.0
            for place, at in enumerate(head):
                expected += chances[place] / total * features[f, n, at]
                found += max(labels[n, at], 0.0) * features[f, n, at]
            for place, at in enumerate(head):
                spread[row, place] = (features[f, n, at] - expected) * np.sqrt(chances[place] / total)
                variance += spread[row, place] ** 2
            if not variance:
                continue
            for other in range(row + 1):
                product = np.float32(0)
                for place in range(len(head)):
                    product += spread[row, place] * spread[other, place]
                for g in range(width):
                    gated[other * width + g] = product * gates[n, g]
            for g in range(width):
                line, weight = row * width + g, np.float32(worth * gates[n, g])
                gradient[line] += gates[n, g] * (found - worth * expected)
                sums = hessian[line * (line + 1) // 2 :]
                for column in range(line + 1 if weight else 0):
                    sums[column] += weight * gated[column]
    return taken


@vector_kernel
def _solve(hessian: Array, precision: Array, gradient: Array) -> Array:
    """(hessian + diag(precision))^-1 gradient, by Cholesky. LAPACK would wake a pool of threads.

    Features that say nothing in this store have a diagonal of zero, and are left out.
    """
    used, size = np.empty(len(gradient), np.int64), 0
    for line in range(len(gradient)):
        used[size] = line
        size += hessian[line * (line + 3) // 2] > 0
    lower, step, whole = np.zeros((size, size)), np.empty(size), np.zeros(len(gradient))
    for row, line in enumerate(used[:size]):
        step[row] = gradient[line]
        for column in range(row + 1):
            rest = np.float64(hessian[line * (line + 1) // 2 + used[column]])
            for at in range(column):
                rest -= lower[row, at] * lower[column, at]
            if column < row:
                lower[row, column] = rest / lower[column, column]
                step[row] -= lower[row, column] * step[column]
            else:
                lower[row, row] = np.sqrt(max(rest, -precision[line] / 2) + precision[line])
        step[row] /= lower[row, row]
    for row in range(size - 1, -1, -1):
        whole[used[row]] = step[row] = step[row] / lower[row, row]
        for column in range(row):
            step[column] -= lower[row, column] * step[row]
    return whole
