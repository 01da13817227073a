"""`export`, `verify`, `rebuild`, `replay` and `resume`."""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated

import msgspec
import typer

from freshrec.errors import FreshrecError, InvalidEventError, SettingsError
from freshrec.events import to_seconds
from freshrec.settings import Settings
from freshrec_workers.cli.options import Json, number_or_text
from freshrec_workers.cli.output import print_json, print_table, say, say_or_json

_SHOWN = 20


def export(
    settings: Settings,
    file: Annotated[
        Path | None, typer.Argument(help="Where to write; - is standard output.", dir_okay=False)
    ] = None,
    lists: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, help="Write every user's list instead: .csv, .parquet or .jsonl."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Write everything that is stored as JSON Lines, which `load` reads.

    Deletes stay in force, and so do erasures, which are written without their ids.

    With --lists, write a row for each place in each user's list: user, rank, item, score and because.

    Examples:
      freshrec export backup.jsonl
      freshrec export - | gzip > backup.jsonl.gz
      freshrec export --lists lists.csv
    """
    if not (path := file or lists) or (file and lists):
        raise SettingsError("export takes either a FILE for the events, or --lists FILE")
    with _output(path) as out:
        count = _write_lists(settings, path, out) if lists else _write_export(settings, out)
    if str(path) != "-":
        what = "lists" if lists else "events"
        say_or_json(json, {what: count}, f"Wrote {count:,} {what} to {path}.")


def verify(settings: Settings, json: Json = False) -> None:
    """Check that no state is lost, and that each user's mean and signature agree with their ratings.

    Exit 1 if not.

    Examples:
      freshrec verify
    """
    from freshrec_workers.store import verification
    from freshrec_workers.store.reading import open_store

    with open_store(settings) as store:
        verdict = verification.verify(store)
    if json:
        print_json(verdict)
    elif verdict.damaged:
        shown = list(verdict.damaged.items())[:_SHOWN]
        print_table(["user", "wrong"], [(user, ", ".join(wrong)) for user, wrong in shown])
    else:
        say(f"All {verdict.users:,} users' means and signatures agree with their ratings.")
    if verdict.damaged:
        raise FreshrecError(f"{len(verdict.damaged):,} users have damaged state; run `freshrec rebuild`")


def rebuild(
    settings: Settings,
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="S", help="Stop waiting after S seconds.")
    ] = None,
    json: Json = False,
) -> None:
    """Have the workers make all derived state anew from the ratings, and wait for that.

    Apps keep reading the last lists meanwhile, and new events wait in Kafka.

    Examples:
      freshrec rebuild
    """
    from freshrec_workers.store.audit import expect_whole
    from freshrec_workers.store.reading import open_store
    from freshrec_workers.store.waiting import wait

    with open_store(settings) as store:
        expect_whole(store)  # Or what is left would be made to look right.
        store.update_meta(rebuilds=store.meta.rebuilds + 1)
    wait(settings, idle=True, timeout=timeout)
    say_or_json(json, {"done": True}, "Rebuilt.")


def replay(
    settings: Settings,
    since: Annotated[str, typer.Option(metavar="TIME", help="When Kafka got them: ISO 8601 or Unix time.")],
    json: Json = False,
) -> None:
    """Have the workers read the topic again. Events that are already stored change nothing.

    If Redis has lost part of the state, they repair the store first, and read from the oldest record.

    Examples:
      freshrec replay --since 2026-03-01T08:00
      freshrec replay --since 0
    """
    from freshrec.topic import Topic
    from freshrec_workers.store.audit import audit
    from freshrec_workers.store.offsets import rewind
    from freshrec_workers.store.reading import open_store
    from freshrec_workers.store.sources import rewind_sources

    try:
        seconds = to_seconds(number_or_text(since), time.time())
    except InvalidEventError:
        raise SettingsError("--since takes a past time, such as 2026-03-01T08:00 or 1772352000") from None
    with open_store(settings) as store, Topic(settings) as topic:
        lost = audit(store)
        seconds = 0.0 if lost else seconds
        records = rewind(store, topic, seconds) + rewind_sources(settings, store, seconds)
        done = f"The workers will read {records:,} records again."
        if lost:
            store.ask_for_repair(topic.end_offsets())
            done = f"Redis had lost part of the stored state ({', '.join(lost)}). {done}"
            if any(topic.start_offsets()):
                done += " Kafka has deleted its oldest records, so load your latest export too."
    say_or_json(json, {"records": records, "lost": lost}, done)


def resume(
    settings: Settings,
    accept_gap: Annotated[
        bool, typer.Option("--accept-gap", help="Agree that those events are lost.")
    ] = False,
    json: Json = False,
) -> None:
    """Let workers go on after Kafka has lost events that they had not read.

    Examples:
      freshrec resume --accept-gap
    """
    from freshrec.topic import Topic
    from freshrec_workers.store import offsets
    from freshrec_workers.store.reading import open_store
    from freshrec_workers.store.sources import accept_source_gaps

    if not accept_gap:
        raise SettingsError("resume gives up on the events that Kafka has lost; say so with --accept-gap")
    with open_store(settings) as store, Topic(settings) as topic:
        gaps, sources = offsets.accept_gap(store, topic), accept_source_gaps(store)
    done = [f"The source {name} goes on without the records that it has lost." for name in sources]
    if gaps:
        done.append(
            f"Partitions {', '.join(map(str, gaps))} go on from their oldest records. Start the workers."
        )
    found = {"partitions": gaps, "sources": sources}
    say_or_json(json, found, " ".join(done) or "There is no gap; nothing was changed.")


@contextmanager
def _output(file: Path) -> Iterator[IO[bytes]]:
    if str(file) == "-":
        yield sys.stdout.buffer
        return
    try:
        # A pipe or a device is written to, never replaced.
        with file.open("wb") if file.exists() and not file.is_file() else _replacing(file.resolve()) as out:
            yield out
    except FreshrecError:
        raise
    except OSError as error:
        raise FreshrecError(f"Cannot write {file} ({error.strerror}); name another place") from None


@contextmanager
def _replacing(file: Path) -> Iterator[IO[bytes]]:
    """Write beside the file and then move, so that a failure leaves an earlier export whole."""
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".export-") as folder:
        draft = Path(folder) / file.name
        draft.touch(mode=0o600)
        with draft.open("wb") as out:
            yield out
        draft.replace(file)


def _write_lists(settings: Settings, file: Path, out: IO[bytes]) -> int:
    from freshrec_workers.files.list_files import write_lists
    from freshrec_workers.store.reading import open_store, users_lists

    with open_store(settings) as store:
        return write_lists(users_lists(store), file.suffix, out)


def _write_export(settings: Settings, out: IO[bytes]) -> int:
    from freshrec_workers.store.export import exported
    from freshrec_workers.store.reading import open_store

    events = 0
    with open_store(settings) as store:
        for batch in exported(store, settings):
            out.write(msgspec.json.Encoder().encode_lines(batch))
            events += len(batch)
    return events
