"""How much memory a process may take."""

from contextlib import suppress
from pathlib import Path

import psutil

from freshrec.settings import EngineSettings, Settings
from freshrec.settings.worker import LEAST_MEMORY, bytes_in

_SHARE_OF_MACHINE = 0.75
_SHARE_OF_CONTAINER = 0.9  # A process may pass its limit by a tenth, and a container would be killed for it.


def share_memory(settings: Settings, processes: int) -> Settings:
    """Unless `worker_memory` is set, divide the memory among processes that share a machine."""
    if settings.worker_memory or processes < 2:
        return settings
    share = max(memory_limit(settings) // processes, LEAST_MEMORY)
    return settings.replace(worker_memory=f"{share >> 20}MiB")


def memory_limit(settings: EngineSettings) -> int:
    """`worker_memory`, or else most of the container's or the machine's memory."""
    if given := getattr(settings, "worker_memory", None):
        return bytes_in(given)
    containers = (limit * _SHARE_OF_CONTAINER for limit in cgroup_limits())
    return int(min([psutil.virtual_memory().total * _SHARE_OF_MACHINE, *containers]))


def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """The limits of this process's control groups and of those above them, in both versions' layouts."""
    limits = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory/{}/memory.limit_in_bytes" if controllers else "{}/memory.max"
            for group in (Path(path), *Path(path).parents):
                with suppress(OSError, ValueError):  # No such file, or "max".
                    limits.append(int((root / "sys/fs/cgroup" / name.format(group).lstrip("/")).read_text()))
    return limits
