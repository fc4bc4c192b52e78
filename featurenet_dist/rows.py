"""One way to read a block of rows, whether the matrix is in memory, in a file or in a lazy array."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from featurenet_dist.budget import require_memory
from featurenet_dist.errors import InputError

Block: TypeAlias = Any  # a 2-D NumPy array or a SciPy CSR array
#: The class, and the fold, of a row without a label. Such rows are neither trained on nor scored.
UNLABELLED = -1
#: A data frame's values lie by column. A small one is reordered once, and not in each pass over its rows.
MOST_BYTES_REORDERED = 2**25


class Rows(ABC):
    """A samples × features matrix that is read in blocks."""

    shape: tuple[int, int]
    dtype: np.dtype
    sparse: bool
    #: Values held: every cell, or a sparse matrix's entries.
    n_stored: int
    #: Whether a pickled copy is small and reads for itself, so that workers can fetch their own blocks.
    portable: bool
    #: The file or store that portable rows read.
    location: str | None = None

    @abstractmethod
    def read(self, start: int, stop: int) -> Block:
        """Rows `start` to `stop` as stored. The caller must not change them."""

    def __len__(self) -> int:
        return self.shape[0]


class ArrayRows(Rows):
    """Anything that can be sliced by rows: NumPy, SciPy CSR, Dask and zarr arrays."""

    portable = False

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape, self.dtype, self.sparse = array.shape, np.dtype(array.dtype), sp.issparse(array)
        self.n_stored = int(array.nnz) if self.sparse else int(array.shape[0]) * int(array.shape[1])

    def read(self, start: int, stop: int) -> Block:
        block = self.array[start:stop]
        return sp.csr_array(block) if self.sparse else np.asarray(unmasked(block))


class NpyRows(Rows):
    """A .npy file, mapped afresh for each block so that pages already read are let go."""

    sparse = False
    portable = True

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).resolve()
        self.location = str(self.path)
        mapped = np.load(self.path, mmap_mode="r")
        self.shape, self.dtype, self.n_stored = mapped.shape, mapped.dtype, mapped.size

    def read(self, start: int, stop: int) -> Block:
        return np.asarray(np.load(self.path, mmap_mode="r")[start:stop])


def csr_rows(stored: Any, start: int, stop: int, n_columns: int) -> sp.csr_array:
    """Some rows of a zarr or HDF5 group that holds `data`, `indices` and `indptr`."""
    indptr = stored["indptr"][start : stop + 1]
    entries = slice(int(indptr[0]), int(indptr[-1]))
    indices = stored["indices"][entries]
    indptr = (indptr - indptr[0]).astype(np.int32 if len(indices) < 2**31 else np.int64)
    block = sp.csr_array((stored["data"][entries], indices, indptr), shape=(stop - start, n_columns))
    block.check_format(full_check=True)  # the kernels trust these indices
    return block


def unmasked(X: Any) -> Any:
    """X, with NaN for whatever a mask hides. NumPy and scikit-learn would use the hidden values."""
    if np.ma.isMaskedArray(X) and np.ma.is_masked(X) and X.dtype.kind in "biuf":
        return np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    return X


def as_rows(X: Any) -> Rows:
    """Wrap a matrix without loading it."""
    if isinstance(X, Rows):
        rows = X
    elif sp.issparse(X):
        rows = ArrayRows(X.tocsr())
    else:
        array = X if hasattr(X, "chunks") else np.asarray(unmasked(X))
        if array.ndim != 2:
            raise InputError(f"Expected a 2-D matrix of samples × features, got shape {array.shape}. Reshape it.")
        is_small = isinstance(array, np.ndarray) and array.nbytes <= MOST_BYTES_REORDERED
        rows = ArrayRows(np.ascontiguousarray(array) if is_small else array)
    if rows.dtype.kind not in "biuf":
        raise InputError(f"Expected real numbers, got values of type {rows.dtype}. Convert or leave out those columns.")
    return rows


def in_memory(X: Any) -> Block:
    """The whole matrix, as a NumPy array or SciPy CSR array."""
    rows = as_rows(X)
    if rows.portable:
        require_memory(rows.n_stored * (rows.dtype.itemsize + 4 * rows.sparse), f"Loading {rows.location}")
    return rows.read(0, len(rows))
