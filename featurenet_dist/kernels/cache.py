"""Compiled kernels on disk, safe against upgrades, full disks and processes that compile at the same moment.

numba's own files fail at all three. It judges an entry by the kernel's own source file, though the entry holds the code
and constants of others. And it numbers entries in a shared index, where two writers can take the same number. Here an
entry is one file, named after everything that went into it.
"""

import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

PACKAGE = Path(__file__).parents[1]
#: An import at the top of a file: the module within our package, and the names taken from it.
IMPORT = re.compile(rf"^from {PACKAGE.name}((?:\.\w+)*) import (\([^)]*\)|.*)", re.MULTILINE)


class KernelCache(FunctionCache):
    """numba chooses the folder and serialises the code. A cache that cannot be used only costs a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = Path(function.__code__.co_filename)
        name = re.sub(r"[<>]", "", f"{source.stem}.{function.__qualname__}.{sys.implementation.cache_tag}")
        self._cache_file = _Entries(Path(self.cache_path), name, _source_stamp(source))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _Entries:
    """One kernel's files: one for each signature and kind of processor."""

    def __init__(self, folder: Path, name: str, stamp: str) -> None:
        self._folder, self._name, self._stamp = folder, name, stamp

    def load(self, key: Any) -> Any:
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # absent, or cut short by a power failure
            return pickle.loads(self._path(key).read_bytes())
        return None

    def save(self, key: Any, code: Any) -> None:
        for entry in self._folder.glob(f"{self._name}.*.kernel"):
            if self._stamp not in entry.name:
                entry.unlink(missing_ok=True)
        aside = self._folder / f"{uuid4().hex}.partial"
        try:
            aside.write_bytes(dumps(code))
            aside.replace(self._path(key))
        finally:
            aside.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._name}.{self._stamp}.{_digest(repr(key))}.kernel"


@cache
def _source_stamp(source: Path) -> str:
    """A digest of numba's version, this file, and every file of ours that it imports, directly or not."""
    reached = [source]
    for file in reached:
        reached += [imported for imported in _imports(file) if imported not in reached]
    return _digest("\0".join([numba.__version__, *map(_text, reached)]))


@cache
def _imports(source: Path) -> list[Path]:
    modules = []
    for module, names in IMPORT.findall(_text(source)):
        stem = PACKAGE.joinpath(*module.split("."))
        modules += [stem, *(stem / name for name in re.findall(r"\w+", names))]  # a name may be a module too
    files = [file for stem in modules for file in (stem.with_suffix(".py"), stem / "__init__.py")]
    return [file for file in files if file.is_file()]


@cache
def _text(source: Path) -> str:
    return source.read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]
