"""Temporary folders that do not outlive a killed job for ever.

A job holds a lock on each of its folders, which the system releases however the job ends. Later jobs remove the folders
that nobody holds.
"""

import shutil
import socket
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK = "lock"
CONTENTS = "contents"


@contextmanager
def temporary_folder(parent: str | Path | None = None) -> Iterator[Path]:
    """Yield an empty, private folder under `parent`, or else under the system's temporary folder."""
    from filelock import FileLock

    remove_abandoned(parent)
    with (
        tempfile.TemporaryDirectory(prefix=_prefix(), dir=parent, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder, LOCK), thread_local=False),
    ):
        # Made only once the lock is held, so that a folder which is just being set up never looks abandoned.
        contents = Path(folder, CONTENTS)
        contents.mkdir()
        yield contents


def remove_abandoned(parent: str | Path | None = None) -> None:
    """Remove the temporary folders of this machine's jobs that were killed."""
    for contents in list(Path(parent or tempfile.gettempdir()).glob(f"{_prefix()}*/{CONTENTS}")):
        from filelock import FileLock

        folder = contents.parent
        if folder.is_symlink():
            continue
        with suppress(OSError):  # it is in use, or another user's
            with FileLock(folder / LOCK, blocking=False):
                shutil.rmtree(contents)
            shutil.rmtree(folder)


def _prefix() -> str:
    """It names the machine, as some shared file systems do not show one machine's locks to another."""
    return f"featurenet-{zlib.crc32(socket.gethostname().encode()):08x}-"
