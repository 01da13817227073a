"""Loads a file: reads all of it, says what it holds, and only then sends it."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from freshrec.connections import connect_redis, redis_errors
from freshrec.settings import Settings
from freshrec_workers.files.database import scratch_database
from freshrec_workers.files.options import FileOptions
from freshrec_workers.files.reader import read_files
from freshrec_workers.files.records import event_records, item_records, mapped
from freshrec_workers.files.sender import send
from freshrec_workers.files.summary import EXAMPLES, Summary


@dataclass(frozen=True)
class Loaded:
    files: list[Summary]
    sent: int
    first: list[Any] = field(default_factory=list)  # In a dry run, each file's first events.


def load_file(
    settings: Settings,
    path: str | Path | None,
    items: str | Path | None = None,
    options: FileOptions | None = None,
    dry_run: bool = False,
    understood: Callable[[list[Summary]], None] = lambda summaries: None,
    advance: Callable[[float], None] = lambda share: None,
) -> Loaded:
    """Send the items' descriptions, then the file's events, and return once Kafka has them all."""
    with scratch_database() as db:
        reading = read_files(db, path, items, replace(options or FileOptions(), settings=settings))
        understood(summaries := reading.summaries)
        described_at = loaded_at = time.time()
        if items is not None and not dry_run:
            content = hashlib.sha256(msgspec.json.encode(reading.catalogue)).hexdigest()
            described_at = _first_loaded(settings, content, catalogue=True)
        if summaries[0].untimed and not dry_run:
            loaded_at = _first_loaded(settings, reading.digest)
        streams = [item_records(reading.catalogue, described_at)]
        streams += [] if path is None else [event_records(db, loaded_at)]
        streams = [mapped(chunks, settings.fields) for chunks in streams]
        if dry_run:
            first = [value for chunks in streams for _, value in next(chunks, [])[:EXAMPLES]]
            return Loaded(summaries, 0, list(map(msgspec.json.decode, first)))
        total = sum(summary.events for summary in summaries)
        return Loaded(summaries, send(settings, chain(*streams), lambda sent: advance(sent / total)))


def _first_loaded(settings: Settings, digest: str, catalogue: bool = False) -> float:
    """When this content was first loaded, so that its rows with no time always get the same one."""
    key = f"{settings.prefix}:state:loads"
    with redis_errors(settings), connect_redis(settings) as redis:
        # Only the last catalogue is remembered: tonight's may undo last night's by repeating an older one.
        last: Any = redis.hget(key, "catalogue") if catalogue else None
        if catalogue and last not in (digest, digest.encode()):
            redis.hdel(key, last or digest)
            redis.hset(key, "catalogue", digest)
        redis.hsetnx(key, digest, f"{time.time():.6f}")
        stored: Any = redis.hget(key, digest)
    return float(stored)
