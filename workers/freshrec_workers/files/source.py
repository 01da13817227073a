"""Opens a file, a folder, a glob or standard input, packed or not, as files that DuckDB can read."""

import csv
import glob
import gzip
import hashlib
import io
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from python_calamine import CalamineError, CalamineWorkbook

from freshrec_workers.files.options import FileError

_CHUNK = 1 << 20
_GZIP, _PARQUET, _ZIP, _OLD_EXCEL = b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_DAMAGE = (EOFError, RuntimeError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, CalamineError)


@dataclass(frozen=True)
class Part:
    """`path` is a private copy: Parquet as it was, or text in UTF-8 with plain line ends."""

    name: str
    path: Path
    form: str | None  # "Parquet", "a workbook", or None for text.
    keys: dict[str, str]  # The columns that its folders stand for, as `type=view/` does.


@dataclass(frozen=True)
class Source:
    name: str
    parts: list[Part]
    digest: str  # Of the copies, so packing and line ends do not make other content.


def open_source(path: str, folder: Path, encoding: str | None, sheet: str | None, flags: str) -> Source:
    """Copy `path`, or standard input for "-", into `folder`. `flags` is how this file's flags begin."""
    name, digest, parts = "standard input" if path == "-" else path, hashlib.sha256(), []
    if path == "-" and sys.stdin.closed:
        raise FileError("Standard input can be read only once: give a path for the items.")
    try:
        for file in _files(path):
            folders = [] if file == path else Path(file).parent.parts
            keys = dict(unquote(step).split("=", 1) for step in folders if "=" in step)
            with sys.stdin.buffer if path == "-" else Path(file).open("rb") as opened:
                for label, stream, form in _tables(name if file == path else file, opened, sheet):
                    reader = stream if form else io.TextIOWrapper(stream, encoding or "utf-8-sig")
                    garbled = set()
                    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as copy:
                        while chunk := reader.read(_CHUNK):
                            copy.write(data := chunk.encode() if isinstance(chunk, str) else chunk)
                            digest.update(data)
                            if encoding and not (form or chunk.isascii()):
                                garbled.add(_is_garbled(chunk, encoding))
                        parts += [Part(label, Path(copy.name), form, keys)] if copy.tell() else []
                    if garbled == {True}:
                        remedy = "give each file its own, with --encoding and --items-encoding"
                        raise FileError(f"The encoding of {label} is utf-8, not {encoding}: {remedy}.")
    except UnicodeError:
        remedy = f"name its encoding with {flags}encoding, such as utf-8, cp1252 or utf-16"
        raise FileError(f"{name} is not {encoding or 'utf-8'} text: {remedy}.") from None
    except LookupError:
        raise FileError(f"There is no encoding {encoding!r}: try utf-8, cp1252 or utf-16.") from None
    except _DAMAGE:
        raise FileError(f"{name} is cut short, damaged or locked: fetch it again, or unpack it.") from None
    except OSError as error:
        raise FileError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    if not parts:
        raise FileError(f"{name} is empty: give a file with a row for each event.")
    return Source(name, parts, digest.hexdigest())


def _is_garbled(text: str, encoding: str) -> bool:
    """Whether this was UTF-8 all along: in cp1252, its "é" reads as "Ã©" with no error."""
    meant = text.encode(encoding, "replace").decode("utf-8-sig", "replace")
    return meant != text.lstrip("\ufeff") and not meant.isascii() and "\ufffd" not in meant[:-1]


def _files(path: str) -> list[str]:
    if Path(path).is_dir():
        inside = [file.relative_to(path) for file in Path(path).rglob("*") if file.is_file()]
        return sorted(str(path / file) for file in inside if _holds_data(file))
    found = [] if Path(path).exists() else glob.glob(path, recursive=True)  # noqa: PTH207
    return sorted(f for f in found if Path(f).is_file() and _holds_data(Path(Path(f).name))) or [path]


def _holds_data(path: Path) -> bool:
    """Not so `_SUCCESS`, `.crc` files and `__MACOSX/`."""
    return not any(step.startswith((".", "_")) for step in path.parts)


def _tables(name: str, stream: Any, sheet: str | None) -> Iterator[tuple[str, Any, str | None]]:
    """The name, bytes and form of each table in a stream."""
    start = stream.peek(512)
    if start.startswith(_GZIP):
        yield from _tables(name, gzip.GzipFile(fileobj=stream), sheet)
    elif start.startswith((b"7z\xbc", b"\xfd7zXZ", b"BZh9", b"\x28\xb5\x2f")) or start[257:262] == b"ustar":
        raise FileError(f"{name} is packed with neither gzip nor zip alone: unpack it.")
    elif not start.startswith((_ZIP, _OLD_EXCEL)):
        yield name, stream, "Parquet" if start.startswith(_PARQUET) else None
    else:
        with tempfile.TemporaryFile() as whole:
            shutil.copyfileobj(stream, whole)
            archive = zipfile.ZipFile(whole) if start.startswith(_ZIP) else None
            if archive is None or _WORKBOOK_MEMBERS.intersection(archive.namelist()):
                whole.seek(0)
                yield from _sheets(name, CalamineWorkbook.from_filelike(whole), sheet)
                return
            files = [file for file in archive.namelist() if file[-1] != "/" and _holds_data(Path(file))]
            if len(files) != 1:
                raise FileError(f"{name} holds {len(files)} files: unpack it, and name the one to read.")
            yield from _tables(name, archive.open(files[0]), sheet)


def _sheets(name: str, book: CalamineWorkbook, wanted: str | None) -> Iterator[tuple[str, Any, str]]:
    if wanted not in (None, *book.sheet_names):
        raise FileError(f"{name} has no sheet {wanted!r}: its sheets are {', '.join(book.sheet_names)}.")
    for title in [wanted] if wanted else book.sheet_names:
        text, sheet = io.StringIO(), book.get_sheet_by_name(title, load_merged_cells=False)
        rows = sheet.iter_rows() if sheet.height else ()
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_shown, row) for row in rows)
        yield f"the sheet {title!r} of {name}", io.BytesIO(text.getvalue().encode()), "a workbook"


def _shown(value: Any) -> Any:
    """As a spreadsheet shows it: whole numbers have no ".0", and those past 15 digits are lost."""
    if isinstance(value, float) and value.is_integer():
        return int(value) if abs(value) < 1e15 else f"{value:.14E}"
    return value
