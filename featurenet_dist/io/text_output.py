"""Numbers as lines of text. Arrow formats them, in the fewest digits that give the same values back."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.io.stream import row_ranges
from featurenet_dist.resources import usable_cores

MAX_THREADS = 8


def number_lines(columns: Sequence[np.ndarray], separator: str) -> bytes:
    import pyarrow as pa
    from pyarrow.csv import WriteOptions, write_csv

    # `pa.array` would import pandas.
    arrays = [
        pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), [None, pa.py_buffer(column)])
        for column in map(_for_arrow, columns)
    ]
    lines, options = pa.BufferOutputStream(), WriteOptions(include_header=False, delimiter=separator)
    write_csv(pa.Table.from_arrays(arrays, list(map(str, range(len(arrays))))), lines, options)
    return lines.getvalue().to_pybytes()


def _for_arrow(column: np.ndarray) -> np.ndarray:
    """In this machine's byte order, and neither truth values nor half floats."""
    return np.ascontiguousarray(column, np.result_type(column, np.float32 if column.dtype.kind == "f" else np.uint8))


def matrix_lines(X: np.ndarray, separator: str, starts: Sequence[str] | None = None) -> Iterator[bytes]:
    """Blocks of lines, one for each row, which begin with that row's text of `starts`."""

    def block(_: object, span: tuple[int, int]) -> bytes:
        lines = number_lines(list(X[slice(*span)].T), separator)
        if starts is None:
            return lines
        return b"".join(map(bytes.__add__, map(str.encode, starts[slice(*span)]), lines.splitlines(keepends=True)))

    spans = row_ranges(len(X), 16 * X.size)
    return ThreadEngine(min(usable_cores(), MAX_THREADS)).stream(block, lambda _: {}, spans)


def cell_lines(rows: Iterable[Iterable[Any]], separator: str) -> list[str]:
    """Each row's cells, quoted where they must be, without the line's end."""
    lines: list[str] = []
    sink: Any = SimpleNamespace(write=lambda line: lines.append(line[:-1]))
    csv.writer(sink, delimiter=separator, lineterminator="\n").writerows(rows)
    return lines
