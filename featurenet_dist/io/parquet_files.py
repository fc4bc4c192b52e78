"""A Parquet file or a folder of them, on a file system or on S3, as one table that is read by row groups."""

import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from uuid import uuid4

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io.limits import check_bytes
from featurenet_dist.io.source import explaining
from featurenet_dist.resources import usable_cores

PARQUET = (".parquet", ".pq")
#: Decoded at a time for a reader of a few rows.
VALUES_PER_BATCH, MOST_ROWS_PER_BATCH = 2**20, 2**15


def parquet_parts(location: str | Path) -> list[str]:
    """A folder's Parquet files, with part 10 after part 9. Spark and Dask start other files' names with _ or a dot."""
    if _is_remote(location):
        from featurenet_dist.store.folders import open_folder

        names = open_folder(location).files()
    else:
        names = [path.relative_to(location).as_posix() for path in Path(location).rglob("*") if path.is_file()]
    if "_INCOMPLETE" in names:
        raise InputError(f"{location} is being written, or its job was stopped halfway. Write it again.")
    found = [name for name in names if not any(step.startswith(("_", ".")) for step in name.split("/"))]
    parts = [name for name in found if Path(name).suffix.lower() in PARQUET]
    if not parts and Path(location).suffix.lower() in PARQUET:
        parts = found
    return sorted(parts, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


class ParquetTable:
    """A subfolder called `site=A` gives its rows that column. A pickled copy is small, and reads for itself."""

    def __init__(self, location: str | Path) -> None:
        import pyarrow as pa

        self.name = str(location)
        self.location = self.name.rstrip("/") if _is_remote(location) else str(Path(location).resolve())
        self._parts = [""] if _is_file(self.location) else parquet_parts(location)
        if not self._parts:
            raise InputError(f"{location} holds no Parquet files.")
        self._footers: dict[int, Any] = {}
        self._first = self._open(0)
        schemas = self._read_footers()
        groups = [[footer.row_group(g) for g in range(footer.num_row_groups)] for footer in self._footers.values()]
        largest = max((group.total_byte_size for part in groups for group in part), default=0)
        check_bytes(largest, f"A row group of {location}")
        #: The number of each file's first row group, and the row at which each row group starts.
        self._first_groups = np.cumsum([0, *map(len, groups)])
        self._starts = np.cumsum([0, *(group.num_rows for part in groups for group in part)])
        self.n_rows = int(self._starts[-1])

        self.stored = pa.unify_schemas(schemas, promote_options="permissive") if len(schemas) > 1 else schemas[0]
        self._differing = {part for part, schema in enumerate(schemas) if not schema.equals(self.stored)}
        self.keys = [key for key in self._partition(0) if key not in self.stored.names]
        self.schema = self.stored
        for key in self.keys:
            self.schema = self.schema.append(pa.field(key, pa.string()))
        index = (schemas[0].pandas_metadata or {}).get("index_columns", [])
        self.index = [name for name in index if isinstance(name, str)]
        self._token = uuid4().hex

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_footers": {}, "_first": None}

    def batches(self, size: int, columns: Sequence[str] | None = None) -> Iterator[Any]:
        """All rows in order, of all columns or of some."""
        for part in range(len(self._parts)):
            file = self._first if part == 0 and self._first else self._open(part, ahead=columns is not None)
            yield from self._batches_of(file, part, range(file.num_row_groups), size, columns)

    def read(self, start: int, stop: int, columns: Sequence[str], values_per_row: int = 1) -> Iterator[Any]:
        """Some rows of some columns, in batches.

        A row group can only be decoded from its start. So a reader that stops within one leaves its place to the next.
        """
        key, group = (self._token, *columns), int(np.searchsorted(self._starts, start, "right")) - 1
        first_row = int(self._starts[group])
        size = int(np.clip(VALUES_PER_BATCH // values_per_row, 8, MOST_ROWS_PER_BATCH))
        cursor = _take_cursor(key, first_row, start) or _Cursor(key, first_row, self._from_group(group, size, columns))
        with explaining(self.name):
            yield from cursor.advance(start, stop)
        if stop not in self._starts and stop - first_row >= size:  # or starting afresh costs one batch
            _leave_cursor(cursor)

    def _from_group(self, first: int, size: int, columns: Sequence[str]) -> Iterator[Any]:
        for part in range(int(np.searchsorted(self._first_groups, first, "right")) - 1, len(self._parts)):
            file = self._open(part, ahead=True)
            for group in range(max(0, first - self._first_groups[part]), file.num_row_groups):
                yield from self._batches_of(file, part, [group], size, columns)

    def _batches_of(
        self, file: Any, part: int, groups: Sequence[int], size: int, columns: Sequence[str] | None
    ) -> Iterator[Any]:
        import pyarrow as pa

        stored = None if columns is None else [name for name in columns if name not in self.keys]
        schema = self.stored if stored is None else pa.schema([self.stored.field(name) for name in stored])
        # Whoever asks for columns is one of many tasks.
        for batch in file.iter_batches(size, list(groups), stored, use_threads=columns is None):
            if part in self._differing:
                batch = batch.select(schema.names).cast(schema)
            for key in self.keys:
                batch = batch.append_column(key, pa.repeat(self._partition(part).get(key, ""), batch.num_rows))
            yield batch if columns is None else batch.select(list(columns))

    def _open(self, part: int, ahead: bool = False) -> Any:
        """On S3, reading `ahead` fetches a row group's columns in a few large requests."""
        from pyarrow.parquet import ParquetFile

        source: Any = f"{self.location}/{self._parts[part]}".rstrip("/")
        if _is_remote(source):
            from featurenet_dist.store.folders import s3_files

            source = s3_files().open(source, cache_type="none")
        ahead = ahead and _is_remote(self.location)
        return ParquetFile(source, metadata=self._footers.get(part), pre_buffer=ahead, buffer_size=2**16)

    def _read_footers(self) -> list[Any]:
        """Keep each file's footer, and return its schema."""
        schemas = []
        for part, name in enumerate(self._parts):
            file = self._open(part) if part else self._first
            self._footers[part] = file.metadata
            schemas.append(file.schema_arrow)
            if part and (differing := set(schemas[0].names) ^ set(schemas[part].names)):
                raise InputError(
                    f"Only one of {self._parts[0]} and {name} in {self.name} has the column {min(differing)!r}. "
                    "Make the parts agree."
                )
        return schemas

    def _partition(self, part: int) -> dict[str, str]:
        steps = [unquote(step).partition("=") for step in self._parts[part].split("/")[:-1]]
        return {key: value.replace("__HIVE_DEFAULT_PARTITION__", "") for key, _, value in steps if value}


@dataclass(eq=False)
class _Cursor:
    """A place in a table: the next row, the batches after it, and the rest of the batch that it is in."""

    key: tuple[str, ...]
    row: int
    batches: Iterator[Any]
    rest: Any = ()

    def advance(self, start: int, stop: int) -> Iterator[Any]:
        while self.row < stop:
            if not len(self.rest):
                self.rest = next(self.batches, None)
            if self.rest is None:
                raise EOFError("it has lost rows since it was opened")
            taken, self.rest = self.rest[: stop - self.row], self.rest[stop - self.row :]
            if self.row + len(taken) > start:
                yield taken[max(0, start - self.row) :]
            self.row += len(taken)


#: They belong to the process, since a worker unpickles the table anew for each task.
_idle_cursors: list[_Cursor] = []
_cursors_lock = threading.Lock()


def _take_cursor(key: tuple[str, ...], first_row: int, start: int) -> _Cursor | None:
    """The idle one that is nearest before `start`, within the row group that begins at `first_row`."""
    with _cursors_lock:
        _idle_cursors[:] = [cursor for cursor in _idle_cursors if cursor.key != key or cursor.row >= first_row]
        usable = [cursor for cursor in _idle_cursors if cursor.key == key and cursor.row <= start]
        nearest = max(usable, key=lambda cursor: cursor.row, default=None)
        if nearest is not None:
            _idle_cursors.remove(nearest)
        return nearest


def _leave_cursor(cursor: _Cursor) -> None:
    most = 2 * usable_cores()  # for each task at work, its numbers and its names
    with _cursors_lock:
        _idle_cursors.append(cursor)
        del _idle_cursors[:-most]


def _is_remote(location: str | Path) -> bool:
    return "://" in str(location)


def _is_file(location: str) -> bool:
    if not _is_remote(location):
        return not Path(location).is_dir()
    from featurenet_dist.store.folders import open_folder

    return open_folder(location).exists("")
