"""The quality replay: through `Recommender` beside the peers, and through Kafka, live workers and Redis."""

from collections.abc import Iterator
from statistics import geometric_mean

from benchmarks.datasets import read_set
from benchmarks.figures import Figure
from benchmarks.quality import PROTOCOL_SETS, Result, measure_quality
from benchmarks.rig import Deployment, Rig, cpu_seconds, until
from freshrec import Producer, Reader
from freshrec_workers.evaluation.history import History
from freshrec_workers.evaluation.protocols import Protocol
from freshrec_workers.evaluation.replay import System, replay
from freshrec_workers.evaluation.systems import RecommenderSystem
from freshrec_workers.store.waiting import wait

FLOORS = {"next": 1.05, "repeats": 1.15, "steps": 1.05}  # Times the best peer, on each set.
MEAN_FLOOR = 1.25  # For `next`.


def beside_peers(rig: Rig, protocol: Protocol) -> Iterator[Figure]:
    floor = FLOORS[protocol]
    ratios = []
    for name in PROTOCOL_SETS[protocol]:
        results = measure_quality(protocol, [name], folder=rig.data)
        lists = {result.system: result for result in results if result.measure != "RMSE"}
        own = lists.pop("freshrec")
        ratios.append(own.value / max(peer.value for peer in lists.values()))
        peers = ", ".join(f"{peer.system} {peer.value:.4f}" for peer in lists.values())
        target = f"{floor} times the best; {ratios[-1]:.2f}"
        yield Figure(
            f"nDCG@10 by `{protocol}` on {name}", _with_error(own), peers, target, ratios[-1] >= floor
        )
        if "rtrec" in lists:
            faster = lists["rtrec"].cpu_seconds / own.cpu_seconds
            seconds = f"{own.cpu_seconds:.1f}", f"rtrec {lists['rtrec'].cpu_seconds:.1f}"
            yield Figure(
                "… CPU-seconds of that replay", *seconds, f"40 times faster; {faster:.1f}", faster >= 40
            )
        if errors := {result.system: result.value for result in results if result.measure == "RMSE"}:
            lower = 1 - errors["freshrec"] / errors["river"]
            values = f"{errors['freshrec']:.4f}", f"River {errors['river']:.4f}"
            yield Figure("… progressive RMSE", *values, f"3% lower; {lower:.1%}", lower >= 0.03)
    if protocol == "next":
        mean = geometric_mean(ratios)
        yield Figure(
            "Geometric mean of those multiples", f"{mean:.2f}", "", str(MEAN_FLOOR), mean >= MEAN_FLOOR
        )


def _with_error(result: Result) -> str:
    return f"{result.value:.4f} ± {result.error:.4f}"


class Live(System):
    """Reads what apps would, once the workers are idle."""

    def __init__(self, deployment: Deployment, producer: Producer, reader: Reader) -> None:
        self._deployment, self._producer, self._reader = deployment, producer, reader

    def prepare(self, events: History, first: bool) -> tuple[History, bool]:
        return events, first

    def apply(self, prepared: tuple[History, bool]) -> None:
        events, first = prepared
        for event in events.descriptions if first else events.events():
            self._producer.send(event)
        self._producer.flush()
        if first:
            self._deployment.load(events)
        wait(self._deployment.settings, idle=True)

    def lists(self, users: list[str], model: str) -> list[list[str]]:
        found = self._reader.top_many(users)
        return [found[user].items for user in users]


def live(rig: Rig) -> Iterator[Figure]:
    for name, workers in (("ml-latest-small", 1), ("movietweetings-10k", 1), ("movietweetings-10k", 2)):
        yield live_replay(rig, name, workers)


def live_replay(rig: Rig, name: str, count: int) -> Figure:
    history = read_set(name, rig.data)
    [direct] = (scores.ndcg().value for scores in replay(history, RecommenderSystem()).scores.values())
    with rig.deployment() as deployment:
        workers = [deployment.start_worker() for _ in range(count)]
        until(lambda: sum(bool(report.partitions) for report in deployment.reports()) == count)
        before = cpu_seconds(deployment.server, *workers)
        with Producer(deployment.settings) as producer, Reader(deployment.settings) as reader:
            ndcg = replay(history, Live(deployment, producer, reader)).scores["default"].ndcg().value
        spent = cpu_seconds(deployment.server, *workers) - before
    return Figure(
        f"nDCG@10 on {name} read from Redis, {count} worker{'s' * (count > 1)}, `wait --idle` after each "
        "step; CPU-seconds of workers and of Redis",
        f"{ndcg:.4f}; {spent[1:].sum():.0f}, {spent[0]:.0f}",
        f"`Recommender` {direct:.4f}",
        f"within 3%; {ndcg / direct - 1:+.1%}",
        abs(ndcg / direct - 1) <= 0.03,
    )
