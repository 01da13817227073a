"""A status, laid out for people. `status` and `top` share these parts."""

from collections import Counter
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from freshrec_workers.cli.output import table, text
from freshrec_workers.monitoring.status import RedisMemory, Status, TakeUp
from freshrec_workers.store.reports import CUTOFF, LATENCY_BOUNDS
from freshrec_workers.words import UNKNOWN, counted, duration, number, runs, size

_STATE_STYLES = {
    "working": "green",
    "serving": "green",
    "standby": "",
    "loading": "yellow",
    "waiting": "red",
    "stuck": "red",
}
_RATES = ("events", "refreshes", "rejects")
_YEAR = 365 * 86_400
_NAMED = 6  # Of a long list of weights or kinds, this many of the largest are shown.


def status_view(status: Status) -> RenderableType:
    parts: list[RenderableType] = [headline(status)]
    if status.problems or status.warnings:
        parts += ["", problems(status)]
    if rows := list(_facts(status)):
        parts += ["", table(["", ""], [(text(name, "bold"), value) for name, value in rows])]
    return Group(*parts, *tables(status))


def tables(status: Status) -> Iterator[RenderableType]:
    """Those that have any rows, each after an empty line."""
    for found in (sources(status), workers(status), servers(status), nodes(status)):
        if found.row_count:
            yield from ("", found)


def headline(status: Status) -> Text:
    verdict = text("Healthy", "bold green") if status.healthy else text("Unhealthy", "bold red")
    return Text.assemble(verdict, text(f"  prefix {status.prefix}, topic {status.topic}"))


def problems(status: Status, warnings: bool = True) -> Table:
    rows: list[tuple[object, object]] = []
    for found, colour in ((status.problems, "red"), (status.warnings if warnings else [], "yellow")):
        for problem in found:
            rows.append((text(problem.code, colour), f"{problem.message}."))
            rows.append(("", text(f"{problem.remedy}.", "bold")))
    return table(["", ""], rows)


def workers(status: Status) -> Table:
    rows = [
        (
            report.name,
            text(report.state, _STATE_STYLES[report.state]),
            runs(report.partitions),
            number(report.latest.per_second("events")),
            f"{report.latest.per_second('cpu_seconds'):.0%}",
            size(report.memory),
            report.http.rpartition(":")[2],
        )
        for report in status.reports
    ]
    return table(["worker", "state", "shards", ">events/s", ">cpu", ">memory", ">port"], rows)


def sources(status: Status) -> Table:
    rows = [
        (
            source.name,
            number(source.lag),
            number(source.events),
            number(sum(source.rejected.values())),
            by_kind(dict(Counter(source.ignored).most_common())),
        )
        for source in status.sources
    ]
    return table(["source", ">lag", ">events", ">rejected", "ignored"], rows)


def servers(status: Status) -> Table:
    rows = [
        (
            report.name,
            text(report.state, _STATE_STYLES[report.state]),
            duration(report.age_seconds),
            number(report.requests_per_second),
            size(report.memory),
            report.http.rpartition(":")[2],
        )
        for report in status.server_reports
    ]
    return table(["server", "state", ">data's age", ">requests/s", ">memory", ">port"], rows)


def nodes(status: Status) -> Table:
    rows = [
        (
            node.address,
            node.role if node.up else text("down", "red"),
            node.slots or "",
            node.replica_of,
            memory(node.memory) + forecast(node.memory),
        )
        for node in status.redis_nodes
    ]
    return table(["Redis node", "role", ">slots", "replica of", "memory"], rows)


def lag(status: Status) -> str:
    age = f", the oldest {duration(status.lag_seconds)} old" if status.lag else ""
    return counted(status.lag, "event") + age


def latency(status: Status) -> str:
    if not status.latency:
        return "none in the last minute" if status.workers else UNKNOWN
    return f"half {bound(status.latency.p50)}, 99% {bound(status.latency.p99)}"


def bound(seconds: float | None) -> str:
    return f"within {duration(seconds)}" if seconds else f"over {duration(LATENCY_BOUNDS[-1])}"


def stored(status: Status) -> str:
    """Of visitors, ratings and interactions, it names only what this deployment has."""
    counts = {"user": status.users, "visitor": status.visitors, "item": status.items}
    counts |= {"rating": status.ratings, "interaction": status.interactions}
    return ", ".join(counted(n, noun) for noun, n in counts.items() if n or noun in ("user", "item"))


def by_kind(counts: dict[str, int]) -> str:
    named = [f"{kind} {count:,}" for kind, count in counts.items()]
    return ", ".join(named[:_NAMED]) + (f" and {len(named) - _NAMED} more" if named[_NAMED:] else "")


def take_up(found: TakeUp) -> str:
    return f"{found.rate:.1%} of {counted(found.shown, 'shown item')}"


def forecast(redis: RedisMemory | None) -> str:
    if not redis or redis.bytes_per_second is None:
        return ""
    if redis.full_in_seconds is None or redis.full_in_seconds > _YEAR:
        return ", enough for over a year at this rate"
    return f", full in {duration(redis.full_in_seconds)} at this rate"


def memory(redis: RedisMemory | None) -> str:
    return f"{size(redis.used)} of {size(redis.limit)}" if redis else UNKNOWN


def quality(status: Status) -> str:
    if not (found := status.quality):
        return "no like scored yet"
    return (
        f"hit@{CUTOFF} {found.hit_rate:.1%} (popular {found.popular_hit_rate:.1%}), "
        f"nDCG {found.ndcg:.3f} ({found.popular_ndcg:.3f}), {counted(found.likes, 'like')}"
    )


def _facts(status: Status) -> Iterator[tuple[str, str]]:
    if status.users is None:
        return
    yield "Lag", lag(status)
    rates = [f"{number(getattr(status, f'{kind}_per_second'))} {kind}" for kind in _RATES]
    yield "A second", ", ".join(rates)
    yield "Event to list", latency(status)
    if (ages := status.list_ages) and ages.sampled:
        standing = "none due" if ages.settled and not status.lag else "some due"
        spread = f"median {duration(ages.median)}, oldest {duration(ages.oldest)}"
        yield "Age of lists", f"{spread} (of {ages.sampled} sampled); {standing}"
    yield "Stored", stored(status)
    if status.types:
        yield "Events by type", by_kind(status.types)
    if status.ignored:
        yield "Ignored records", by_kind(status.ignored)
    yield "Redis", memory(status.redis_memory) + forecast(status.redis_memory)
    if status.reject_reasons:
        reason, count = next(iter(status.reject_reasons.items()))
        yield "Rejected", f"{number(status.rejected)}, of which {count:,} x {reason}"
    if status.ignored_fields:
        yield "Ignored fields", ", ".join(status.ignored_fields)
    if status.workers:
        yield "Quality", quality(status)
    if status.take_up:
        yield "Take-up", take_up(status.take_up)
    if status.weights:
        heaviest = sorted(status.weights.items(), key=lambda pair: -abs(pair[1]))[:_NAMED]
        yield "Top weights", ", ".join(f"{name} {weight:.2f}" for name, weight in heaviest)
