"""`evaluate` and `tune`, as a user runs them."""

import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.datasets import read_set
from benchmarks.figures import Figure, mebibytes
from benchmarks.generated import generated
from benchmarks.rig import Rig, peak_bytes_of


def measure(rig: Rig) -> Iterator[Figure]:
    from benchmarks.peers.river_mf import river_errors

    real = [rig.data / "ml-latest-small/ratings.csv", rig.data / "movietweetings-100k/ratings.dat"]
    _run("evaluate", rig.data / "movietweetings-10k/ratings.dat")  # Compiles the kernels.
    for path in real:
        seconds, memory = _run("evaluate", path)
        river = river_errors(read_set(path.parent.name, rig.data))[1]
        target = f"5 times River; {seconds / river:.1f}"
        ours, peer = f"{seconds:.1f} s, {memory}", f"one pass of River {river:.1f} s"
        yield Figure(f"`evaluate` on {path.parent.name}", ours, peer, target, seconds <= 5 * river)
    with rig.deployment() as deployment:
        seconds, memory = _run("evaluate", deployment.save(generated(1_000_000)))
        yield Figure("`evaluate` on a million generated ratings", f"{seconds:.0f} s, {memory}")
    seconds, memory = _run("tune", real[1])
    yield Figure(f"`tune` on {real[1].parent.name}", f"{seconds:.0f} s, {memory}")


def _run(*command: object) -> tuple[float, str]:
    began = time.perf_counter()
    line = [sys.executable, "-m", "freshrec_workers", *map(str, command)]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    # The peak that the system reports for a child that has ended includes its parent's.
    while process.poll() is None:
        peak = max(peak, peak_bytes_of(process.pid))
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    return time.perf_counter() - began, mebibytes(peak)
