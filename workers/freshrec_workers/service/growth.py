"""How fast Redis's memory grows. `status` looks only once, so a worker keeps the history."""

from collections import deque
from statistics import median

_SAMPLE_SECONDS = 2.0
_SHORTEST_SECONDS, _WINDOW_SECONDS = 10.0, 3600.0
# New connections and scripts take about this much after a start, so for a while only more counts as growth.
_NOISE_BYTES, _SETTLED_SECONDS = 1 << 20, 600.0


class MemoryGrowth:
    def __init__(self) -> None:
        self.rates: dict[str, float] = {}  # Bytes a second, by primary.
        self.next_sample_at = 0.0
        self._samples: dict[str, deque[tuple[float, int]]] = {}

    def note(self, now: float, used: dict[str, int]) -> None:
        """Take the bytes that each primary uses."""
        self.next_sample_at = now + _SAMPLE_SECONDS
        self._samples = {node: self._samples.get(node, deque()) for node in used}
        for node, samples in self._samples.items():
            samples.append((now, used[node]))
            while samples[0][0] < now - _WINDOW_SECONDS:
                samples.popleft()
        slopes = {node: _slope(list(samples)) for node, samples in self._samples.items()}
        self.rates = {node: slope for node, slope in slopes.items() if slope is not None}


def _slope(samples: list[tuple[float, int]]) -> float | None:
    """From the medians of the first and last thirds, so that a buffer which swells briefly is no trend."""
    third, watched = len(samples) // 3, samples[-1][0] - samples[0][0]
    if not third or watched < _SHORTEST_SECONDS:
        return None
    (then, before), (now, after) = (
        map(median, zip(*part, strict=True)) for part in (samples[:third], samples[-third:])
    )
    if watched < _SETTLED_SECONDS and abs(after - before) < _NOISE_BYTES:
        return None
    return round((after - before) / (now - then), 1)
