"""The file that `Recommender.save` writes: a zip of JSON, MessagePack and NumPy arrays, with no pickle.

`contents.msgpack` and `facts.npy` hold what the engine was told, and any later release can learn from them.
The entries under `snapshot/` hold the models' memory, which only the code that wrote them can use.
"""

import hashlib
import json
import tempfile
import warnings
import zipfile
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from freshrec.errors import FreshrecError
from freshrec.settings import EngineSettings
from freshrec_workers.data.arrays import FACT, Array
from freshrec_workers.data.descriptions import Description
from freshrec_workers.data.erasures import Erasures
from freshrec_workers.data.ids import id_bytes, id_text
from freshrec_workers.engine.engine import Engine
from freshrec_workers.engine.intake import Intake
from freshrec_workers.engine.local import LocalIntake
from freshrec_workers.engine.snapshot import Copier, Restorer

FORMAT = 1
_HEADER, _CONTENTS, _FACTS, _SNAPSHOT = "freshrec.json", "contents.msgpack", "facts.npy", "snapshot/tree.json"
_FIRST_NAME_AT = 30  # In any zip, the place of the first entry's name.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError)


class Contents(msgspec.Struct):
    """Users and items are numbered by their places in the first two lists, where an empty id is a gap."""

    users: list[bytes]
    items: list[bytes]
    user_descriptions: dict[int, Description]
    item_descriptions: dict[int, Description]
    erasure_key: bytes
    erasures: dict[bytes, dict[bytes, int]]
    state: list[tuple[tuple[int, bytes], tuple[bytes, int]]]  # Visits, and the arrivals of early events.


def save(local: LocalIntake, path: Path) -> None:
    """The file appears whole or not at all, and only its owner may read it."""
    engine, copier = local.intake.engine, Copier()
    settings = engine.settings.model_dump(mode="json", exclude_unset=True)
    header = {"format": FORMAT, "code": _code_digest(), "settings": settings}
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".freshrec-") as folder:
        (draft := Path(folder, "draft")).touch(0o600)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(_HEADER, json.dumps(header))
            archive.writestr(_CONTENTS, msgspec.msgpack.encode(_contents_of(local)))
            facts = map(engine.data.matrix.facts_of, range(len(engine.data.users)))
            _write_array(archive, _FACTS, np.frombuffer(b"".join(f.tobytes() for f in facts), FACT))
            archive.writestr(_SNAPSHOT, json.dumps(copier.copy(local)))
            for number, array in copier.arrays.items():
                _write_array(archive, f"snapshot/{number}.npy", array)
        draft.replace(path)


def is_saved(path: Path) -> bool:
    """Whether a file starts as `save` starts one, even if it is cut short."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(_FIRST_NAME_AT + len(_HEADER)).endswith(_HEADER.encode())


def load(path: Path, changes: dict[str, Any]) -> LocalIntake:
    """The engine in a saved file, with some settings changed."""
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read(_HEADER))
            if header["format"] != FORMAT:
                raise FreshrecError(f"{path} has format {header['format']}, not {FORMAT}; upgrade freshrec")
            settings = EngineSettings(**header["settings"] | changes)
            local = LocalIntake(Engine(settings))
            if header["code"] != _code_digest():
                warnings.warn(
                    f"Another version of freshrec saved {path}, so its models learn anew", stacklevel=3
                )
            elif settings == EngineSettings(**header["settings"]):
                restorer = Restorer(lambda number: _read_array(archive, f"snapshot/{number}.npy"))
                restorer.restore(json.loads(archive.read(_SNAPSHOT)), local)
                local.intake.engine.ranker.filter.derive()
                return local
            contents = msgspec.msgpack.decode(archive.read(_CONTENTS), type=Contents)
            _relearn(local, contents, _read_array(archive, _FACTS).astype(FACT))
            return local
    except FreshrecError:
        raise
    except _DAMAGE as error:
        raise FreshrecError(f"{path} is damaged or cut short; save it again, or restore a copy") from error


def _contents_of(local: LocalIntake) -> Contents:
    data, erasures = local.intake.engine.data, local.intake.erasures
    return Contents(
        list(map(id_bytes, data.users.ids)),
        list(map(id_bytes, data.items.ids)),
        data.user_descriptions.of,
        data.item_descriptions.of,
        erasures.key,
        erasures.times,
        list(local.state.values.items()),
    )


def _relearn(local: LocalIntake, contents: Contents, facts: Array) -> None:
    engine, erasures = local.intake.engine, Erasures(contents.erasure_key)
    data, erasures.times = engine.data, contents.erasures
    engine.add(*([id_text(id_) for id_ in ids if id_] for ids in (contents.users, contents.items)))
    for field, ids, metadata, descriptions in (
        ("user", contents.users, contents.user_descriptions, data.user_descriptions),
        ("item", contents.items, contents.item_descriptions, data.item_descriptions),
    ):
        without_gaps = np.cumsum(list(map(bool, ids)), dtype=np.int32) - 1
        facts[field] = without_gaps[facts[field]]
        for number, description in metadata.items():
            descriptions.merge(int(without_gaps[number]), description)
    engine.restore(facts, relearn=True)
    local.state.values.update(contents.state)
    local.intake = Intake(engine, erasures, local.state)


def _write_array(archive: zipfile.ZipFile, name: str, array: Array) -> None:
    with archive.open(name, "w", force_zip64=True) as entry:
        np.lib.format.write_array(entry, array, allow_pickle=False)


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as entry:
        return np.lib.format.read_array(entry, allow_pickle=False)


@cache
def _code_digest() -> str:
    package = Path(__file__).parent.parent
    files = sorted(file for part in ("data", "models", "engine") for file in (package / part).rglob("*.py"))
    return hashlib.blake2b(b"".join(file.read_bytes() for file in files), digest_size=8).hexdigest()
