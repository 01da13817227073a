"""The public data sets that the benchmarks run on, read as `freshrec evaluate` reads them."""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

from freshrec_workers.evaluation.history import History, read_history
from freshrec_workers.files.options import FileOptions

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"


@dataclass(frozen=True)
class Files:
    ratings: str
    items: str | None = None
    options: FileOptions = field(default_factory=FileOptions)


SETS = {
    "ml-latest-small": Files("ratings.csv", "movies.csv"),
    "movietweetings-100k": Files("ratings.dat", "movies.dat"),
    "movietweetings-10k": Files("ratings.dat", "movies.dat"),
    "online-retail": Files(
        "transactions.csv.gz",
        "transactions.csv.gz",
        FileOptions(where=("Quantity>0",), items_attributes="none"),
    ),
    "deskdrop": Files("events.csv.gz", "items.csv.gz"),
    "globo": Files("events.csv.gz"),
    "retailrocket": Files("events.csv.gz"),
    "taobao": Files("events.csv.gz", "items.csv.gz"),
}


def read_set(name: str, folder: Path = FOLDER, seed: int = 0, described: bool = True) -> History:
    """One of SETS, with its titles and tags if it is to be `described`."""
    files = SETS[name]
    items = folder / name / files.items if files.items and described else None
    return read_history(folder / name / files.ratings, files.options, items, seed)


def add_data_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", type=Path, default=FOLDER, help="the folder that holds a folder for each set"
    )
