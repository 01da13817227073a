"""`make chaos`: seeded runs of each setup on real ratings, then one without fencing, which must fail."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.datasets import add_data_flag, read_set
from freshrec.errors import FreshrecError
from freshrec_workers.local.servers import WorkerProcess
from tests.chaos.cluster_havoc import CLUSTER_FAULTS, ClusterHavoc
from tests.chaos.havoc import FAULTS, CrampedWorker, Havoc, UnfencedWorker

SETUPS = {
    "plain": (Havoc, WorkerProcess, FAULTS * 2),
    "cluster": (ClusterHavoc, WorkerProcess, CLUSTER_FAULTS * 2),
    "bounded": (Havoc, CrampedWorker, FAULTS * 2),
    "bounded-cluster": (ClusterHavoc, CrampedWorker, CLUSTER_FAULTS * 2),
}
RUNS = [*SETUPS, "unfenced"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, nargs="*", default=[1, 2])
parser.add_argument("--runs", nargs="*", choices=RUNS, default=RUNS)
add_data_flag(parser)
arguments = parser.parse_args()
ratings = read_set("ml-latest-small", arguments.data).events()


def run(seed, havoc, worker, faults):
    with tempfile.TemporaryDirectory() as folder:
        return havoc(Path(folder), seed, workers=2 + seed % 2, kind=worker).run(ratings, faults)


for name in [name for name in arguments.runs if name in SETUPS]:
    for seed in arguments.seeds:
        done = run(seed, *SETUPS[name])
        print(f"{name}, seed {seed}: exact after {done.total()} faults: {dict(done)}", flush=True)
if "unfenced" in arguments.runs:
    try:
        run(0, Havoc, UnfencedWorker, ["freeze", "rollback"] * 4)
    except (AssertionError, FreshrecError) as failure:
        print(f"Without fencing it fails, as it should: {str(failure).strip()[-200:] or 'the state differs'}")
    else:
        raise SystemExit("Without fencing nothing went wrong, so these runs prove nothing about it")
