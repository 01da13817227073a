"""The one reader behind `load`, `evaluate` and `tune`."""

from dataclasses import dataclass, field
from pathlib import Path

from freshrec.events import Event
from freshrec_workers.files.database import Database
from freshrec_workers.files.forms import open_sheet
from freshrec_workers.files.items import read_items
from freshrec_workers.files.options import FileOptions
from freshrec_workers.files.ratings import read_ratings
from freshrec_workers.files.sheet import Sheet
from freshrec_workers.files.source import Source, open_source
from freshrec_workers.files.summary import Summary
from freshrec_workers.files.values import condition_column


@dataclass(frozen=True)
class Catalogue:
    """Item events with no time, and where they came from."""

    events: list[Event] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    digest: str = ""


def open_file(db: Database, path: str | Path, options: FileOptions) -> tuple[Source, Sheet]:
    source = open_source(path, db.folder, options.encoding)
    flags = [options.user, options.item, options.rating, options.time, *map(condition_column, options.where)]
    names = [flag for flag in flags if flag and flag != "none" and not flag.isdecimal()]
    return source, open_sheet(db, source, options.header, names)


def read_catalogue(
    db: Database, path: str | Path | None, options: FileOptions, ratings: Summary
) -> Catalogue:
    if path is None:
        return Catalogue()
    source = open_source(path, db.folder, options.encoding)
    item_column = ratings.columns.get("item", "item")
    sheet = open_sheet(db, source, None, [item_column, "id"])
    events, summary = read_items(db, source.name, sheet, item_column)
    return Catalogue(events, [summary], source.digest)


@dataclass(frozen=True)
class Reading:
    summaries: list[Summary]  # The events' first.
    descriptions: list[Event]


def read_files(db: Database, path: str | Path, items: str | Path | None, options: FileOptions) -> Reading:
    """Make the view `ratings(n, usr, item, rating, type, ts)`, and read the catalogue."""
    source, sheet = open_file(db, path, options)
    summary = read_ratings(db, source.name, sheet, options)
    catalogue = read_catalogue(db, items, options, summary)
    return Reading([summary, *catalogue.summaries], catalogue.events)
