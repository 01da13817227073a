"""What is worth mending in a deployment, although its lists are fresh. A warning leaves it healthy."""

from collections.abc import Iterator

from freshrec.topic import safe_replication
from freshrec_workers.monitoring.status import Problem, Status
from freshrec_workers.words import counted, duration, number, size

WARNING_CODES = (
    "unsafe_topic",
    "redis_filling",
    "no_replica",
    "clock_skew",
    "unknown_types",
    "source_rejects",
    "server_overloaded",
    "server_errors",
)

_SKEW_SECONDS = 5.0  # Clocks that are kept in time differ by less.
_SKEW_REMEMBERED_SECONDS = 3600
_FILLING_SECONDS = 86_400
_FILLING_SHARE = 0.25  # A first load would fill any Redis at its rate, but it ends.
_NAMED_TYPES = 5
_REJECTED_SHARE = 0.01


def find_warnings(status: Status) -> Iterator[Problem]:
    for check in (_topic, _redis, _skew, _types, _sources, _servers):
        yield from check(status)


def _topic(status: Status) -> Iterator[Problem]:
    if not (found := status.durability):
        return
    if found.min_in_sync is None:
        message = f"The topic {status.topic} may be compacted: its configuration cannot be read"
        yield Problem("unsafe_topic", message, "Give freshrec's Kafka users the right DescribeConfigs on it")
    replicas, in_sync = safe_replication(found.brokers)
    risks: dict[str, str] = {}  # What is unsafe, and the change that mends it.
    if found.replicas < replicas:
        risks[f"has {counted(found.replicas, 'replica')} on {found.brokers} brokers"] = f"{replicas} replicas"
    if found.min_in_sync is not None and found.min_in_sync < in_sync:
        risks["accepts an event that only one broker has"] = f"min.insync.replicas={in_sync}"
    if found.unclean_elections and found.replicas > 1:
        risks["may elect a leader that lacks events"] = "unclean.leader.election.enable=false"
    if status.retention and status.retention.seconds is not None:
        risks[f"deletes events after {duration(status.retention.seconds)}"] = "retention.ms=-1"
    if status.retention and status.retention.bytes is not None:
        risks[f"keeps only {size(status.retention.bytes)} in each partition"] = "retention.bytes=-1"
    if risks:
        remedy = f"Give it {' and '.join(risks.values())}, so that the store can always be made again from it"
        yield Problem("unsafe_topic", f"The topic {status.topic} {', and '.join(risks)}", remedy)


def _redis(status: Status) -> Iterator[Problem]:
    for name, memory in status.memories().items():
        soon = memory.full_in_seconds is not None and memory.full_in_seconds < _FILLING_SECONDS
        if soon and memory.used > _FILLING_SHARE * (memory.limit or 0):
            message = f"{name} will be full in {duration(memory.full_in_seconds)} at the present rate"
            yield Problem("redis_filling", message, "Give Redis more memory or nodes, or set `retention`")
    followed = {node.replica_of for node in status.redis_nodes if node.up}
    if alone := [node.address for node in status.redis_nodes if node.slots and node.address not in followed]:
        message = f"No replica could take over from the Redis node {' or '.join(alone)}"
        yield Problem("no_replica", message, "Start the nodes that are down, or add replicas")


def _skew(status: Status) -> Iterator[Problem]:
    ahead = status.dated_ahead
    if ahead and ahead.seconds > _SKEW_SECONDS and ahead.seconds_ago < _SKEW_REMEMBERED_SECONDS:
        message = f"{counted(ahead.events, 'event')} came with a time in the future, "
        message += f"the latest by {duration(ahead.seconds)}; such an event counts from its arrival"
        yield Problem("clock_skew", message, "Check the producer's clock, and that its `ts` has a time zone")


def _types(status: Status) -> Iterator[Problem]:
    if unknown := list((status.unknown_types or {}).items()):
        named = ", ".join(f"{name} ({count:,})" for name, count in unknown[:_NAMED_TYPES])
        more = f" and {len(unknown) - _NAMED_TYPES} more" if unknown[_NAMED_TYPES:] else ""
        remedy = "Map each to a type, an op or `ignore` in the `types` setting"
        yield Problem("unknown_types", f"Events of unknown types count as views: {named}{more}", remedy)


def _sources(status: Status) -> Iterator[Problem]:
    for source in status.sources:
        if (rejected := sum(source.rejected.values())) > _REJECTED_SHARE * source.events:
            reason = max(source.rejected, key=source.rejected.__getitem__)
            message = (
                f"The source {source.name} has {counted(rejected, 'rejected record')}, mostly for {reason}"
            )
            yield Problem("source_rejects", message, "See `freshrec rejects`, and mend the source's settings")


def _servers(status: Status) -> Iterator[Problem]:
    if refusals := sum(report.refusals_per_second for report in status.server_reports):
        message = f"The API refuses {number(refusals)} requests a second, since its servers are busy"
        yield Problem("server_overloaded", message, "Start more with `freshrec serve`")
    if errors := sum(report.errors_per_second for report in status.server_reports):
        yield Problem("server_errors", f"The API fails {number(errors)} requests a second", "See its logs")
