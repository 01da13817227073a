"""`rejects`."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from freshrec.settings import Settings
from freshrec_workers.cli.options import Json
from freshrec_workers.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from freshrec_workers.store.layout import Reject


def rejects(
    settings: Settings,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="Records to list for each reason.")] = 5,
    json: Json = False,
) -> None:
    """List the records that were not valid events, by reason, with their place in Kafka.

    Once the cause is mended, `freshrec replay` takes them in. JSON lists the latest 1,000.

    Examples:
      freshrec rejects
      freshrec rejects --json
    """
    from freshrec_workers.store.reading import open_store
    from freshrec_workers.store.rejects import latest_rejects, reject_counts
    from freshrec_workers.store.sources import Positions, source_statuses

    with open_store(settings) as store:
        counts, latest = reject_counts(store), latest_rejects(store)
        sources = source_statuses(store, dict.fromkeys([*settings.sources, *Positions(store).names()]))
    total = sum(sum(own.values()) for own in (counts, *(source.rejected for source in sources)))
    if json:
        of_sources = {
            source.name: {"reasons": source.rejected, "records": source.rejects} for source in sources
        }
        print_json({"rejected": total, "reasons": counts, "records": latest, "sources": of_sources})
        return
    say(f"{total:,} records were rejected." if total else "No record was rejected.")
    _list("", counts, latest, limit)
    for source in sources:
        _list(f", in the source {source.name}", source.rejected, source.rejects, limit)


def _list(where: str, counts: dict[str, int], latest: list["Reject"], limit: int) -> None:
    for reason, count in counts.items():
        say()
        say(f"{count:,} x {reason}{where}", "bold")
        rows = [
            (reject.partition, reject.offset, f"{datetime.fromtimestamp(reject.time, UTC):%Y-%m-%d %H:%M:%S}")
            for reject in latest
            if reject.reason == reason
        ][:limit]
        if rows:
            print_table([">partition", ">offset", "read at (UTC)"], rows)
