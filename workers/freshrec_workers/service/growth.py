"""How fast Redis's memory grows. `status` looks only once, so a worker keeps the history."""

from collections import deque
from statistics import median

_SAMPLE_SECONDS = 2.0
_SHORTEST_SECONDS, _WINDOW_SECONDS = 10.0, 3600.0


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
        self.rates = {
            node: _slope(list(samples))
            for node, samples in self._samples.items()
            if len(samples) >= 3 and now - samples[0][0] >= _SHORTEST_SECONDS
        }


def _slope(samples: list[tuple[float, int]]) -> float:
    """From the medians of the first and last thirds, so that a buffer which swells briefly is no trend."""
    third = len(samples) // 3
    (then, before), (now, after) = (
        map(median, zip(*part, strict=True)) for part in (samples[:third], samples[-third:])
    )
    return round((after - before) / (now - then), 1)
