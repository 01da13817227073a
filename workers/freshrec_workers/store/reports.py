"""What each worker and each API server says of itself, about once a second. A report names no user."""

from contextlib import suppress
from math import log2
from typing import Any, Literal, NamedTuple, Self

import msgspec

from freshrec.settings import EngineSettings, Settings
from freshrec_workers.store.layout import StateKeys

SILENT_SECONDS = 5.0  # A worker whose report is older counts as gone.
STUCK_SECONDS = 15.0  # No batch takes this long.
RECENT_SECONDS = 10
INPUT_SETTINGS = ("fields", "sources")  # These say how records are read, which only workers do.
CUTOFF = 10  # A like is a hit in the first ten places.

# Upper bounds in seconds. The counts that go with them have one more, for all that is slower.
LATENCY_BOUNDS = [round(step * 10.0**power, 4) for power in range(-3, 3) for step in (1, 1.5, 2, 3, 5, 7)]

State = Literal["loading", "working", "standby", "waiting", "stuck"]

# Redis's own clock dates each report, and a full Redis takes it too: that is when it matters most.
_WRITE = """#!lua flags=allow-oom
local time = redis.call('TIME')
local now, stored = time[1] + time[2] / 1e6, redis.call('HGETALL', KEYS[1])
for at = 1, #stored, 2 do
    if math.abs(now - (tonumber(string.match(stored[at + 1], '^%S*')) or 0)) > tonumber(ARGV[3]) then
        redis.call('HDEL', KEYS[1], stored[at])
    end
end
redis.call('HSET', KEYS[1], ARGV[1], string.format('%.3f ', now) .. ARGV[2])
"""
# In a cluster, the time must come from the node that dated the reports.
_READ = """#!lua flags=no-writes
return {redis.call('HVALS', KEYS[1]), redis.call('TIME')}
"""
# Redis refuses to start a script that may write whenever it would refuse a write.
_MAY_WRITE = """#!lua flags=allow-oom
return 1
"""


class Counts(msgspec.Struct):
    """Work done in some seconds."""

    seconds: float = 0.0
    cpu_seconds: float = 0.0
    events: int = 0
    rejects: int = 0
    refreshes: int = 0

    def per_second(self, name: str) -> float:
        return getattr(self, name) / self.seconds if self.seconds else 0.0


class Score(NamedTuple):
    hits: int
    gain: float  # The sum of each like's nDCG, which with one hit is 1 / log2(place + 1).

    @classmethod
    def of(cls, places: list[int]) -> Self:
        hits = places[:CUTOFF]
        return cls(sum(hits), sum(count / log2(place + 1) for place, count in enumerate(hits, 1)))


class Report(msgspec.Struct):
    """Fields have defaults, so that workers of two versions can be watched during an upgrade."""

    name: str
    state: State
    version: str = ""
    http: str = ""
    waiting_for: str | None = None
    turn_seconds: float = 0.0  # How long the present batch has taken.
    partitions: list[int] = []
    due: int = 0  # Users whose list is behind their own events.
    due_seconds: float = 0.0  # How long the first of them has waited.
    memory: int = 0
    total: Counts = msgspec.field(default_factory=Counts)
    recent: Counts = msgspec.field(default_factory=Counts)
    latest: Counts = msgspec.field(default_factory=Counts)
    latencies: list[int] = []  # Events of the last minute, by LATENCY_BOUNDS.
    places: list[int] = []  # The latest likes by their place in the user's list; misses come last.
    popular_places: list[int] = []
    weights: dict[str, float] = {}
    settings: dict[str, Any] = {}  # As `shaping_settings` gives them.
    redis_growth: dict[str, float] = {}  # Bytes a second, by primary. Only the holder of shard 0 measures it.
    # The rest count from the worker's start. `Meter` says what they mean.
    types: dict[str, int] = {}
    unknown_types: dict[str, int] = {}
    ignored: dict[str, int] = {}
    ahead: int = 0
    ahead_seconds: float = 0.0
    ahead_at: float = 0.0
    shown: int = 0
    taken_up: int = 0


class ServerReport(msgspec.Struct):
    name: str
    state: Literal["loading", "serving", "waiting"]
    version: str = ""
    http: str = ""
    waiting_for: str | None = None
    age_seconds: float | None = None  # Since it last knew its copy of the store to be current.
    position: int = 0  # The feed entries that it has taken in, over all shards.
    memory: int = 0
    requests_per_second: float = 0.0
    refusals_per_second: float = 0.0  # For overload.
    errors_per_second: float = 0.0
    settings: dict[str, Any] = {}


def shaping_settings(settings: Settings) -> dict[str, Any]:
    """The settings that shape lists and are not at their default. All processes must agree on them."""
    names = {*EngineSettings.model_fields, *INPUT_SETTINGS}
    return settings.model_dump(mode="json", include=names, exclude_defaults=True)


class Reports:
    def __init__(self, redis: Any, prefix: str) -> None:
        self._redis, self._keys = redis, StateKeys(prefix)
        self._scripts: dict[str, Any] = {}

    def write(self, report: Report) -> None:
        """Store a report, and drop those of workers that are gone."""
        self._store(self._keys.workers, report)

    def write_server(self, report: ServerReport) -> None:
        self._store(self._keys.servers, report)

    def remove(self, name: str) -> None:
        self._redis.hdel(self._keys.workers, name)

    def remove_server(self, name: str) -> None:
        self._redis.hdel(self._keys.servers, name)

    def read(self) -> tuple[float, list[Report]]:
        """The time by Redis's clock, and the reports of the workers that are alive."""
        return self._alive(self._keys.workers, Report)

    def read_servers(self) -> list[ServerReport]:
        return self._alive(self._keys.servers, ServerReport)[1]

    def check_writable(self) -> None:
        """Raise what Redis would answer to a report, and write nothing."""
        self._run(_MAY_WRITE, self._keys.workers)

    def _store(self, key: str, report: Report | ServerReport) -> None:
        self._run(_WRITE, key, report.name, msgspec.json.encode(report), SILENT_SECONDS)

    def _run(self, script: str, key: str, *arguments: Any) -> Any:
        if script not in self._scripts:  # Not before, since registering connects to Redis.
            self._scripts[script] = self._redis.register_script(script)
        return self._scripts[script]([key], arguments)

    def _alive(self, key: str, kind: type) -> tuple[float, list[Any]]:
        stored, (seconds, micros) = self._run(_READ, key)
        now, alive = int(seconds) + int(micros) / 1e6, list[Any]()
        for value in stored:
            with suppress(ValueError, msgspec.DecodeError):  # The next write drops what is no report.
                written, report = value.split(b" ", 1)
                if abs(now - float(written)) <= SILENT_SECONDS:
                    alive.append(msgspec.json.decode(report, type=kind))
        return now, sorted(alive, key=lambda report: report.name)
