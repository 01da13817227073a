"""`make bench`: runs freshrec beside its peers, and writes the table in docs/benchmarks.md."""

import argparse
import re
import signal
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks import (
    api,
    backlog,
    baskets,
    bounded,
    clients,
    cluster,
    frames,
    latency,
    lifecycle,
    offline,
    refresh,
    replays,
    scale,
    shop,
)
from benchmarks.datasets import add_data_flag
from benchmarks.rig import Rig

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
PARTS = {
    **{protocol: partial(replays.beside_peers, protocol=protocol) for protocol in replays.FLOORS},
    "baskets": baskets.measure,
    "live": replays.live,
    "backlog": backlog.measure,
    "latency": latency.measure,
    "sources": shop.segment_rate,
    "retention": shop.levelling,
    "api": api.measure,
    "clients": clients.measure,
    "lifecycle": lifecycle.measure,
    "small": partial(scale.measure, count=scale.SMALL),
    "medium": partial(scale.measure, count=scale.MEDIUM),
    "large": partial(bounded.cost, count=scale.LARGE, bound="1GiB"),
    "bounded-quality": bounded.quality,
    "cluster": cluster.measure,
    "refresh": refresh.measure,
    "workers": scale.second_worker,
    "frames": frames.measure,
    "offline": offline.measure,
}


def write(part: str, rows: list[str]) -> None:
    """Replace a part's rows, which lie between its heading row and the next."""
    pattern = re.compile(rf"(^\| \*\*{part}\*\* .*\n)(?:\| (?!\*\*).*\n)*", re.MULTILINE)
    page = PAGE.read_text()
    if not pattern.search(page):
        page = re.sub(r"(?<=\|\n)\n", f"| **{part}** | | | |\n\n", page, count=1)
    PAGE.write_text(pattern.sub(lambda found: found[1] + "".join(f"{row}\n" for row in rows), page))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--print-only", action="store_true", help="leave the table as it is")
    add_data_flag(parser)
    flags = parser.parse_args()
    if unknown := set(flags.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped too.
    with ExitStack() as stack:
        rig = Rig(flags.data, flags.repeats, stack)
        for part in flags.parts or PARTS:
            rows = []
            for figure in PARTS[part](rig):
                rows.append(figure.row())
                print(rows[-1], flush=True)
            if not flags.print_only:
                write(part, rows)


if __name__ == "__main__":
    main()
