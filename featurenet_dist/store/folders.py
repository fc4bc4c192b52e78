"""Whole objects under one location, on a file system or on S3, with writes that a lost lease cuts off.

A write goes to the writer's lease folder first, and is moved into place only if the lease then still stands. Whoever
takes a lease over empties that folder, so a writer that stalled after its check has nothing left to move.
"""

import errno
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias
from uuid import uuid4

import numpy as np

from featurenet_dist.errors import StoreError, import_extra

Location: TypeAlias = str | os.PathLike[str]
Pieces: TypeAlias = Sequence[Any]  # bytes and 1-D uint8 arrays, stored end to end

HOLDER, ROOT = "holder.json", "zarr.json"
#: The only files that are ever deleted: zarr's metadata and chunks, and scratch parts.
OUR_FILES = re.compile(r"(.*/)?(zarr\.json|c([./]\d+)*|[^/]+\.fnpart)")
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
S3_DELETES_AT_ONCE = 32


@dataclass(frozen=True)
class Folder(ABC):
    """Keys are paths below `location`. Every failure is a `StoreError`."""

    location: str
    writable: bool = False
    #: The folder of the lease that writes depend on. None where nobody else can write.
    lease: str | None = None

    def read(self, key: str) -> np.ndarray | None:
        """An object's bytes, or None if it is not there."""
        with self._explaining("read"), suppress(FileNotFoundError, NotADirectoryError):
            return self._read(key)
        return None

    def exists(self, key: str) -> bool:
        with self._explaining("read"):
            return self._exists(key)

    def children(self, key: str = "") -> list[str]:
        with self._explaining("read"), suppress(FileNotFoundError):
            return self._children(key)
        return []

    def files(self, key: str = "") -> list[str]:
        """The key of every object under `key`, at any depth."""
        with self._explaining("read"):
            return [file for file in self._files(key) if not file.endswith("/")]

    def write(self, key: str, *pieces: Any) -> None:
        with self._changing():
            self._write(key, pieces)

    def delete(self, key: str) -> None:
        with self._changing():
            self._delete([key])

    def remove(self, key: str) -> None:
        """Delete our files under `key`, and leave anything else that was put there."""
        with self._changing():
            files = [file for file in self._files(key) if OUR_FILES.fullmatch(file)]
            self._delete(sorted(files, key=lambda file: file.count("/")))  # a group's listing before its members
            self._prune(key)

    def revoke(self, lease: str) -> None:
        """End a lease, ours or another job's, and discard the writes that wait in its folder."""
        with self._explaining("write to"):
            self._revoke(lease)

    def discard_if_empty(self) -> None:  # noqa: B027  (only a file system has empty folders)
        """Remove the location itself, provided that nothing is in it."""

    def check_lease(self) -> None:
        if self.lease is None or self.exists(f"{self.lease}/{HOLDER}"):
            return
        if not self.children():
            raise StoreError(
                f"{self.location} was removed, or this machine cannot see it. "
                "On a cluster, keep the run in a folder that every node shares, or on S3."
            )
        raise StoreError(
            f"This job no longer holds the lease on {self.location}, so it stopped writing. "
            "If another job has taken the run over, let that one finish."
        )

    @contextmanager
    def _changing(self) -> Iterator[None]:
        if not self.writable:
            raise StoreError(f"{self.location} was opened for reading only. Open it with open_run to change it.")
        with self._explaining("write to"):
            try:
                yield
            except OSError:
                self.check_lease()  # a lost lease shows as a vanished file
                raise

    @contextmanager
    def _explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except self._failures() as error:
            if getattr(error, "errno", None) in NO_SPACE:
                raise StoreError(
                    f"There is no space left for {self.location} ({error}). "
                    "Free some space or raise the quota, then run the same command: finished work is kept."
                ) from error
            raise StoreError(f"Cannot {verb} {self.location}: {error}. {self._remedy}") from error

    _remedy = "Check the path and its permissions."

    def _failures(self) -> tuple[type[Exception], ...]:
        return (OSError,)

    @abstractmethod
    def _read(self, key: str) -> np.ndarray: ...
    @abstractmethod
    def _exists(self, key: str) -> bool: ...
    @abstractmethod
    def _children(self, key: str) -> list[str]: ...
    @abstractmethod
    def _files(self, key: str) -> list[str]: ...
    @abstractmethod
    def _write(self, key: str, pieces: Pieces) -> None: ...
    @abstractmethod
    def _delete(self, keys: list[str]) -> None: ...
    @abstractmethod
    def _prune(self, key: str) -> None: ...
    @abstractmethod
    def _revoke(self, lease: str) -> None: ...


class LocalFolder(Folder):
    def _read(self, key: str) -> np.ndarray:
        with Path(self.location, key).open("rb") as file:
            content = np.empty(os.fstat(file.fileno()).st_size, np.uint8)
            return content[: file.readinto(content.data)]

    def _exists(self, key: str) -> bool:
        return Path(self.location, key).is_file()

    def _children(self, key: str) -> list[str]:
        return [path.name for path in Path(self.location, key).iterdir()]

    def _files(self, key: str) -> list[str]:
        found = os.walk(Path(self.location, key))
        return [
            Path(parent, name).relative_to(self.location).as_posix() for parent, _, names in found for name in names
        ]

    def _write(self, key: str, pieces: Pieces) -> None:
        target = Path(self.location, key)
        if self.lease is None:
            target.parent.mkdir(parents=True, exist_ok=True)
        staged = self._aside(target)
        try:
            with staged.open("xb") as file:
                file.writelines(pieces)
                if key == ROOT:  # any other object that a power cut damages is found out, and made again
                    file.flush()
                    os.fsync(file.fileno())
            self.check_lease()
            target.parent.mkdir(parents=True, exist_ok=True)
            staged.replace(target)
        except BaseException:
            staged.unlink(missing_ok=True)
            raise

    def _delete(self, keys: list[str]) -> None:
        self.check_lease()
        for key in keys:
            target = Path(self.location, key)
            try:
                target.replace(self._aside(target)).unlink()  # by way of the lease's folder, so it is fenced too
            except FileNotFoundError:
                self.check_lease()
            except OSError as error:
                if error.errno not in NO_SPACE:
                    raise
                target.unlink()  # a move can need space

    def _prune(self, key: str) -> None:
        for parent, _, _ in os.walk(Path(self.location, key), topdown=False):
            with suppress(OSError):
                Path(parent).rmdir()

    def _revoke(self, lease: str) -> None:
        folder = Path(self.location, lease)
        (folder / HOLDER).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            folder.parent.rmdir()

    def discard_if_empty(self) -> None:
        with suppress(OSError):
            Path(self.location).rmdir()

    def _aside(self, target: Path) -> Path:
        parent = target.parent if self.lease is None else Path(self.location, self.lease)
        return parent / f"{uuid4().hex}.partial"


class S3Folder(Folder):
    _remedy = "Check that the bucket exists, and the AWS credentials and AWS_ENDPOINT_URL on every machine."

    def copy(self, source: str, key: str) -> None:
        """Within the store, so that no byte passes through this machine."""
        with self._changing():
            s3_files().cp_file(self._path(source), self._path(key))

    def _failures(self) -> tuple[type[Exception], ...]:
        s3_files()
        from botocore.exceptions import BotoCoreError, ClientError

        return (OSError, BotoCoreError, ClientError)

    def _read(self, key: str) -> np.ndarray:
        return np.frombuffer(bytearray(s3_files().cat_file(self._path(key))), np.uint8)

    def _exists(self, key: str) -> bool:
        with suppress(FileNotFoundError):
            return s3_files().info(self._path(key))["type"] == "file"
        return False

    def _children(self, key: str) -> list[str]:
        # A console's "folder" is an empty object named like the prefix.
        paths = s3_files().ls(self._path(key), detail=False)
        return [path.rpartition("/")[2] for path in paths if not path.endswith("/")]

    def _files(self, key: str) -> list[str]:
        return [path.removeprefix(f"{self._path('')}/") for path in s3_files().find(self._path(key))]

    def _write(self, key: str, pieces: Pieces) -> None:
        if self.lease is None:
            s3_files().pipe_file(self._path(key), b"".join(pieces))
            return
        staged = self._path(f"{self.lease}/{uuid4().hex}.partial")
        s3_files().pipe_file(staged, b"".join(pieces))
        try:
            self.check_lease()
            s3_files().cp_file(staged, self._path(key))
        finally:
            s3_files().rm_file(staged)

    def _delete(self, keys: list[str]) -> None:
        # One request for each object. s3fs's `rm` would read [ and * in a location as a pattern, and older stores
        # refuse a batch that comes with today's checksum in place of Content-MD5.
        with ThreadPoolExecutor(S3_DELETES_AT_ONCE) as pool:
            for start in range(0, len(keys), S3_DELETES_AT_ONCE):
                self.check_lease()
                list(pool.map(s3_files().rm_file, map(self._path, keys[start : start + S3_DELETES_AT_ONCE])))

    def _prune(self, key: str) -> None:
        """S3 has no empty folders."""

    def _revoke(self, lease: str) -> None:
        s3_files().rm_file(self._path(f"{lease}/{HOLDER}"))
        for key in self._files(lease):
            s3_files().rm_file(self._path(key))

    def _path(self, key: str) -> str:
        return f"{self.location.removeprefix('s3://')}/{key}".rstrip("/")


def open_folder(location: Location, writable: bool = False) -> Folder:
    text = os.fspath(location)
    if text.startswith("s3://"):
        return S3Folder(text.rstrip("/"), writable)
    if "://" in text:
        raise StoreError(f"Cannot use {text}. Give a folder, or an address that starts with s3://.")
    return LocalFolder(str(Path(text).expanduser().resolve()), writable)  # workers start in other directories


def s3_files() -> Any:
    s3fs = import_extra("s3fs", "s3", "An s3:// location")
    # Other processes write here too, so no listing is cached. s3fs retries neither a server's error nor a
    # throttled HEAD. botocore does: five times in this mode, or as often as AWS_MAX_ATTEMPTS says.
    return s3fs.S3FileSystem(use_listings_cache=False, config_kwargs={"retries": {"mode": "legacy"}})
