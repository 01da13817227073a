"""Compiles the kernels into their cache on all cores, the first time that a version runs on a machine."""

import fcntl
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from freshrec.settings import EngineSettings
from freshrec_workers.data.kernel import cache_folder
from freshrec_workers.engine import warming

_MESSAGE = "Compiling the kernels, which is needed only once: %d of %d parts are done"
_JOBS = (*warming.FIRST, *warming.LATER, warming.warm_up)
_BYTES_A_COMPILER = 600 << 20

Progress = Callable[[int, int], None]  # Hears how many jobs are done, and of how many.


def show_progress(done: int, total: int) -> None:
    print(f"freshrec: {_MESSAGE % (done, total)}", file=sys.stderr, flush=True)


def log_progress(done: int, total: int) -> None:
    logging.getLogger(__name__).info(_MESSAGE, done, total)


def compile_kernels(
    everything: bool = False, progress: Progress = show_progress, memory: int = sys.maxsize
) -> None:
    """Return once those for a first list are cached, or all for a worker. It is quick when they are.

    Other processes do the work, as many as fit in `memory` bytes, since a compiler never gives back its own.
    Whatever they fail to cache is compiled on its first call.
    """
    folder, count = cache_folder(Path(warming.__file__)), len(_JOBS if everything else warming.FIRST)
    if folder is None or _done(folder, count) == count:
        return
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-P", "-m", __name__, str(count)]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted, shown = min(cores, count, max(memory // _BYTES_A_COMPILER, 1)), None
    with ExitStack() as stack:
        compilers = [
            stack.enter_context(Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL))
            for _ in range(wanted)
        ]
        while (done := _done(folder, count)) < count and any(c.poll() is None for c in compilers):
            if done != shown:
                progress(shown := done, count)
            time.sleep(0.05)
    progress(_done(folder, count), count)


def _exit_with_parent() -> None:
    """Standard input ends when the parent has all that it needs, or has died."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _compile(folder: Path, count: int) -> None:
    """First take the jobs that nobody has. Then wait for the others, and do any whose process has died."""
    for job in range(count):
        if _JOBS[job] is not warming.warm_up:  # That would compile the unfinished jobs' kernels again.
            _run(folder, job, wait=False)
    for job in range(count):
        _run(folder, job, wait=True)


def _run(folder: Path, job: int, wait: bool) -> None:
    with (folder / f"job-{job}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return
        if not _marker(folder, job).exists():
            _JOBS[job](EngineSettings.model_validate({}))
            _marker(folder, job).touch()


def _marker(folder: Path, job: int) -> Path:
    return folder / f"job-{job}.done"


def _done(folder: Path, count: int) -> int:
    return sum(_marker(folder, job).exists() for job in range(count))


if __name__ == "__main__" and (_folder := cache_folder(Path(warming.__file__))):
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _compile(_folder, int(sys.argv[1]))
