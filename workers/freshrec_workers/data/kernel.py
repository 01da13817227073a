"""Compiles kernels with numba, and caches them without ever running stale code.

numba notices a change to a kernel's own file, but not to a callee's. So each module's kernels are
cached in a folder named after the source of that module and of every module that it imports, and
after the limits that they read.
"""

import hashlib
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import UserProvidedCacheLocator

from freshrec import limits

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
_CACHE = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("freshrec") / "kernels")
_VECTOR = {"reassoc", "contract", "nsz", "arcp"}
_IMPORT = re.compile(r"^from freshrec_workers\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


class SourceLocator(UserProvidedCacheLocator):
    """Finds a module's cache by its source alone, so that every installation of that source shares it."""

    _py_file: str

    @classmethod
    def from_function(cls, function: Any, file: str) -> "SourceLocator":
        return cls(function, file)

    def get_cache_path(self) -> str:
        return str(_CACHE / _source_digest(Path(self._py_file)))


def cache_folder(source: Path) -> Path | None:
    """A folder for this source with this Python and numba, or None if nothing can be cached."""
    name = f"{_source_digest(source)}-{sys.implementation.cache_tag}-{numba.__version__}"
    return _CACHE / name if _can_cache() else None


@cache
def _can_cache() -> bool:
    try:
        _CACHE.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=_CACHE).close()
    except OSError as error:
        remedy = "so each start compiles them again; set NUMBA_CACHE_DIR to a folder that can be written"
        warnings.warn(f"Kernels cannot be cached in {_CACHE} ({error.strerror}), {remedy}", stacklevel=1)
        return False
    return True


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first call. Like NumPy, a kernel divides by zero without raising."""
    config = numba.config
    theirs, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, f"{__name__}.SourceLocator"
    try:
        compiled = numba.njit(
            function, cache=_can_cache(), nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options
        )
        return cast(Function, compiled)
    finally:
        config.CACHE_LOCATOR_CLASSES = theirs


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they run on vector units. NaN still works."""
    return kernel(function, fastmath=_VECTOR)


def bare_kernel(function: Function) -> Function:
    """A vector kernel that makes no array, and so need not count references to the many it is given."""
    return kernel(function, _nrt=False, fastmath=_VECTOR)


def exact_kernel(function: Function) -> Function:
    """A bare kernel whose sums keep their order."""
    return kernel(function, _nrt=False, fastmath=False)


def bare_helper(function: Function) -> Function:
    """A bare kernel that is merged into its callers, which spares copying tuples of arrays for each call."""
    return kernel(function, _nrt=False, fastmath=_VECTOR, forceinline=True)


def inline_kernel(function: Function) -> Function:
    """A small helper that is compiled into its callers, which spares counting references to its arrays."""
    return kernel(function, inline="always")


@cache
def _source_digest(source: Path) -> str:
    digest = hashlib.blake2b(source.read_bytes(), digest_size=8)
    text = source.read_text(encoding="utf-8")
    digest.update(
        repr([getattr(limits, name, None) for name in re.findall(r"\blimits\.([A-Z_]+)", text)]).encode()
    )
    for module, names in _IMPORT.findall(text):
        path = _PACKAGE.joinpath(*module.split("."))
        files = [path.with_suffix(".py"), *(path / f"{name}.py" for name in re.findall(r"\w+", names))]
        for file in filter(Path.is_file, files):
            digest.update(_source_digest(file).encode())
    return digest.hexdigest()
