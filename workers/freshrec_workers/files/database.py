"""The scratch database in which files are read and sorted."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import duckdb

from freshrec_workers.files.options import FileError

MEMORY = "1GB"  # Beyond this, DuckDB works on disk.
_THREADS = 4  # Each needs its own share of that memory.


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.execute, self.register, self.folder = connection.execute, connection.register, folder
        self.new_name = map("table{}".format, count()).__next__

    def row(self, query: str) -> tuple[Any, ...]:
        return self.execute(query).fetchall()[0]

    def column(self, query: str) -> list[Any]:
        return [row[0] for row in self.execute(query).fetchall()]

    def first(self, query: str) -> Any:
        """The first value that a query finds, or None."""
        return next(iter(self.column(f"{query} limit 1")), None)


@contextmanager
def scratch_database() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="freshrec-") as folder:
        config: dict[str, Any] = {
            "memory_limit": MEMORY,
            "threads": min(os.cpu_count() or 1, _THREADS),
            "temp_directory": folder,
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=config) as connection:
            with suppress(duckdb.InvalidInputException):  # Jupyter with no widgets, and so with no bar.
                connection.execute("set enable_progress_bar = false")
            try:
                yield Database(connection, Path(folder))
            except (duckdb.InvalidInputException, duckdb.IOException, duckdb.OutOfMemoryException) as error:
                cause = str(error).splitlines()[0]
                if "Maximum line size" in str(error):
                    raise FileError(f"Line {cause.split()[-1]} is longer than 2 MB: remove it.") from None
                raise FileError(f"{cause}. Check the file, and the free space in TMPDIR.") from None


def literal(text: str) -> str:
    """Text as an SQL constant."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
