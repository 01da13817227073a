"""What can be wrong with a deployment, and what to do about it. The gravest comes first."""

from collections.abc import Iterator

from freshrec.errors import FreshrecError
from freshrec.topic import CompactedTopicError
from freshrec_workers.monitoring.status import Problem, Status
from freshrec_workers.store.reports import INPUT_SETTINGS, RECENT_SECONDS, Report, ServerReport
from freshrec_workers.words import counted, duration, number, runs, size

CODES = (
    "kafka_unreachable",
    "no_topic",
    "redis_unreachable",
    "redis_too_old",
    "redis_read_only",
    "redis_node_down",
    "wrong_store",
    "state_lost",
    "events_lost",
    "compacted_topic",
    "retention_risk",
    "redis_memory",
    "redis_evicts",
    "no_worker",
    "stuck_worker",
    "waiting_worker",
    "unowned_shard",
    "no_source",
    "source_lag",
    "growing_lag",
    "backlog",
    "stale_lists",
    "reject_burst",
    "stale_server",
    "settings_differ",
    "no_server",
)
NO_SERVER = Problem(
    "no_server",
    "No API server is running, so queries get no answer",
    "Start one with `freshrec serve`, or with `freshrec up --detach` on the local stack",
)

_LATE_SECONDS = 10.0
_LATE_SOURCE_SECONDS = 60.0
_STALE_SERVER_SECONDS = 30.0
_RETENTION_SHARE = 0.5
_MEMORY_SHARE = 0.85
_BURST_RECORDS, _BURST_SHARE = 20, 0.05


def from_error(code: str, error: FreshrecError | str) -> Problem:
    """An error is one line: its cause, a semicolon, and its remedy."""
    cause, _, remedy = str(error).rpartition("; ")
    if not cause:
        return Problem(code, remedy, "See the server's log")
    return Problem(code, cause, remedy[:1].upper() + remedy[1:])


def diagnose(status: Status) -> Iterator[Problem]:
    for check in (
        _compaction,
        _retention,
        _redis,
        _workers,
        _sources,
        _lag,
        _lists,
        _rejects,
        _servers,
        _settings,
    ):
        yield from check(status)


def _compaction(status: Status) -> Iterator[Problem]:
    if status.durability and status.durability.compacted:
        yield from_error("compacted_topic", CompactedTopicError(status.topic))


def _retention(status: Status) -> Iterator[Problem]:
    if not (limits := status.retention):
        return
    unread = max((shard.lag_bytes or 0 for shard in status.shards), default=0)
    if limits.seconds is not None and (status.lag_seconds or 0) > _RETENTION_SHARE * limits.seconds:
        setting = "retention.ms"
        message = f"An unread event is {duration(status.lag_seconds)} old, and Kafka keeps it for "
        message += duration(limits.seconds)
    elif limits.bytes is not None and unread > _RETENTION_SHARE * limits.bytes:
        setting = "retention.bytes"
        message = f"A partition has about {size(unread)} unread, and Kafka keeps {size(limits.bytes)}"
    else:
        return
    yield Problem("retention_risk", message, f"Raise the topic's {setting} now, then let workers catch up")


def _redis(status: Status) -> Iterator[Problem]:
    for node in status.redis_nodes:
        if node.slots and not node.up:
            message = f"The Redis node {node.address} is down, and no replica has taken over its slots"
            yield Problem(
                "redis_node_down", message, "Allow a failover some seconds; otherwise start the node"
            )
    for name, memory in status.memories().items():
        if memory.limit and memory.used > _MEMORY_SHARE * memory.limit:
            message = (
                f"{name} uses {size(memory.used)} of {size(memory.limit)}, and workers pause when it is full"
            )
            yield Problem("redis_memory", message, "Give Redis more memory, and raise its maxmemory")
        if memory.policy.startswith("allkeys"):
            message = f"{name} may evict ratings, since its maxmemory-policy is {memory.policy}"
            yield Problem("redis_evicts", message, "Set it to noeviction, then run `freshrec verify`")


def _workers(status: Status) -> Iterator[Problem]:
    if status.workers == 0:
        remedy = "Start one with `freshrec worker`; if it ends, its last line says why"
        yield Problem("no_worker", "No worker is running, so lists do not change", remedy)
    for report in status.reports:
        if report.state == "stuck":
            message = f"The worker {report.name} has been on one batch for {duration(report.turn_seconds)}"
            yield Problem("stuck_worker", message, "Kill it and start another; no event is lost")
        if report.waiting_for:
            cause = from_error("waiting_worker", report.waiting_for)
            yield Problem(cause.code, f"The worker {report.name} is waiting: {cause.message}", cause.remedy)
    unowned = [shard.shard for shard in status.shards if not shard.owner]
    if status.workers and status.users is not None and (unowned or not status.shards):
        message = f"No worker holds {'shards' if unowned[1:] else 'shard'} {runs(unowned)}"
        if any(report.state == "loading" for report in status.reports):
            remedy = "Wait for the worker that is loading the store"
        else:
            remedy = "Allow 10 s for another worker to take over; then see the workers' logs"
        yield Problem("unowned_shard", message if unowned else "No worker holds a shard", remedy)


def _sources(status: Status) -> Iterator[Problem]:
    for source in status.sources:
        if source.lag is None:
            remedy = "Create it, or correct its name in the sources setting"
            yield Problem("no_source", f"Kafka has no topic {source.name}, which is a source", remedy)
        if source.lost:
            message = f"Kafka deleted {counted(source.lost, 'unread record')} of the source {source.name}"
            remedy = "Raise that topic's retention, and run `freshrec resume --accept-gap`"
            yield Problem("events_lost", message, remedy)
        if status.workers and (source.lag_seconds or 0) > _LATE_SOURCE_SECONDS:
            message = f"The source {source.name} has {counted(source.lag, 'unread record')}, "
            message += f"the oldest for {duration(source.lag_seconds)}"
            yield Problem(
                "source_lag", message, "Wait while the number falls; otherwise see the workers' logs"
            )


def _lag(status: Status) -> Iterator[Problem]:
    """Lag on a shard that nobody works on has a problem of its own."""
    working = [report for report in status.reports if report.state == "working"]
    names = {report.name for report in working}
    shards = [shard for shard in status.shards if shard.owner in names]
    lag = sum(shard.lag or 0 for shard in shards)
    age = max((shard.lag_seconds or 0 for shard in shards), default=0)
    read = sum(report.recent.per_second("events") + report.recent.per_second("rejects") for report in working)
    # Less than a second's work is no backlog, whatever time its producer wrote on it.
    if age < _LATE_SECONDS or lag <= read or status.arrivals_per_second is None:
        return
    message = f"{counted(lag, 'event')} unread, the oldest for {duration(age)}"
    if not read:
        remedy = "Give a worker that has just started a moment; otherwise check its way to Kafka and Redis"
        yield Problem("growing_lag", f"{message}, and workers are reading none", remedy)
    elif status.arrivals_per_second >= read:
        message += f": {number(status.arrivals_per_second)} arrive a second, and workers read {number(read)}"
        remedy = "Add workers, up to one a shard; if theirs is not the busy processor, check Redis and Kafka"
        yield Problem("growing_lag", message, remedy)
    else:
        left = duration(round(lag / (read - status.arrivals_per_second)) or 1)
        yield Problem("backlog", f"{message}, and shrinking", f"Wait about {left}, or add workers")


def _lists(status: Status) -> Iterator[Problem]:
    """Storing an event is far quicker than refreshing a list, so lists can be behind with no lag."""
    if (waited := max((report.due_seconds for report in status.reports), default=0)) > _LATE_SECONDS:
        due = counted(sum(report.due for report in status.reports), "list")
        message = f"{due} behind their users' stored events, by up to {duration(waited)}"
        rate = number(status.refreshes_per_second)
        yield Problem("stale_lists", message, f"Wait while {rate} are refreshed a second, or add workers")


def _rejects(status: Status) -> Iterator[Problem]:
    rejects = sum(report.recent.rejects for report in status.reports)
    records = rejects + sum(report.recent.events for report in status.reports)
    if rejects >= max(_BURST_RECORDS, _BURST_SHARE * records):
        message = f"{rejects:,} of the {records:,} records of the last {RECENT_SECONDS} s were rejected"
        remedy = "See why with `freshrec rejects`; mend the producer, or a setting and then `freshrec replay`"
        yield Problem("reject_burst", message, remedy)


def _servers(status: Status) -> Iterator[Problem]:
    """While no worker works, every server's answers grow old, and that has a problem of its own."""
    if not any(report.state == "working" for report in status.reports):
        return
    for report in status.server_reports:
        if report.state != "loading" and (report.age_seconds or 0) > _STALE_SERVER_SECONDS:
            message = f"The server {report.name} answers from data {duration(report.age_seconds)} old"
            yield Problem("stale_server", message, "See its log, and restart it if that does not say why")


def _settings(status: Status) -> Iterator[Problem]:
    reports: list[Report | ServerReport] = [*status.reports, *status.server_reports]
    for report in reports[1:]:
        first, is_server = reports[0], isinstance(report, ServerReport)
        differences = [
            f"{name} ({first.settings.get(name, 'default')} and {report.settings.get(name, 'default')})"
            for name in sorted(first.settings | report.settings)
            if first.settings.get(name, ...) != report.settings.get(name, ...)
            and not (is_server and name in INPUT_SETTINGS)
        ]
        if differences:
            message = f"The processes {first.name} and {report.name} differ in {', '.join(differences)}"
            yield Problem("settings_differ", message, "Restart workers and servers with the same settings")
            return
