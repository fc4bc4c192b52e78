"""Parts of an .h5ad file that stay in it. Each read opens the file, so a pickled copy reads for itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from featurenet_dist.errors import import_extra
from featurenet_dist.io.source import explaining
from featurenet_dist.long_columns import LazyNames
from featurenet_dist.rows import Block, Rows, csr_rows


class BackedRows(Rows):
    """A dense or CSR matrix."""

    portable = True
    location: str

    def __init__(self, path: Path, member: str) -> None:
        self.location, self._member = str(path.resolve()), member
        with opened(self.location) as file:
            X = file[member]
            self.sparse = not hasattr(X, "shape")
            values = X["data"] if self.sparse else X
            n_rows, n_columns = X.attrs["shape"] if self.sparse else X.shape
            self.shape, self.dtype, self.n_stored = (int(n_rows), int(n_columns)), values.dtype, int(values.size)

    def read(self, start: int, stop: int) -> Block:
        start, stop, _ = slice(start, stop).indices(len(self))
        with opened(self.location) as file:
            X = file[self._member]
            return csr_rows(X, start, stop, self.shape[1]) if self.sparse else X[start:stop]


class BackedNames(LazyNames):
    def __init__(self, path: Path, index: Any) -> None:
        texts = index if hasattr(index, "shape") else index["values"]
        super().__init__(len(texts))
        self._location, self._member = str(path.resolve()), texts.name

    def read(self, start: int, stop: int) -> list[str]:
        with opened(self._location) as file:
            return file[self._member].asstr()[start:stop].tolist()


@contextmanager
def opened(path: str | Path) -> Iterator[Any]:
    with explaining(path), import_extra("h5py", "hdf5", "An .h5ad file").File(path, "r") as file:
        yield file


def is_read_by_rows(matrix: Any) -> bool:
    return matrix.attrs.get("encoding-type") == "csr_matrix" or len(getattr(matrix, "shape", None) or ()) == 2


def holds_plain_names(index: Any) -> bool:
    return index.attrs.get("encoding-type") in ("string-array", "nullable-string-array")


def cells_of(column: Any) -> np.ndarray:
    """A pandas column or array as numbers, or else as objects with None for a gap."""
    import pandas as pd

    values = pd.Series(column, copy=False)
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        return values.to_numpy()
    codes, found = pd.factorize(values)
    return np.array([*found.tolist(), None], object)[codes]  # a gap has the code -1
