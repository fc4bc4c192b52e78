"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path with the same name. What is written there, file or folder, becomes `path` on success.

    A folder at `path` is replaced only by a folder, and the caller must have checked that it may go.
    """
    if Path(path).is_char_device() or Path(path).is_fifo():  # renaming over /dev/null would destroy it
        yield Path(path)
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(2, "No such folder", str(target.parent))
    aside = Path(tempfile.mkdtemp(prefix=".featurenet-", dir=target.parent))
    temporary, previous = aside / Path(path).name, aside / f"{Path(path).name}.previous"
    try:
        yield temporary
        if temporary.is_file():
            with temporary.open("rb+") as file:  # Windows syncs only a handle that may write
                os.fsync(file.fileno())
        if target.exists() and temporary.is_dir() == target.is_dir():
            shutil.copymode(target, temporary)  # a private output stays private
        if target.exists() and temporary.is_dir():
            target.rename(previous)
        temporary.replace(target)
    finally:
        if previous.exists() and not target.exists():
            previous.rename(target)
        shutil.rmtree(aside, ignore_errors=True)
