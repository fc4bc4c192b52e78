"""A matrix that arrives once, in blocks of rows. `read` stacks it, and `convert` passes it on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.limits import check_bytes, max_bytes
from featurenet_dist.rows import Block, Rows
from featurenet_dist.tasks import spans

VALUES_PER_BLOCK = 2**21
PENDING = np.empty(0)


@dataclass
class Stream:
    """Names and labels that come with the blocks are `PENDING` in the `Dataset` until the last has been taken."""

    blocks: Iterator[Block]
    n_columns: int
    #: The size of the whole, where the file declares it.
    n_bytes: int = 0
    #: Otherwise, how much of the file has been read, from which the size is projected.
    share_read: Callable[[], float] = lambda: 1.0
    #: The number of rows, where the file declares it.
    n_rows: int = 0

    def stack(self, source: object) -> Block:
        check_bytes(self.n_bytes, source)
        limit, held, n_rows = max_bytes(), 0, 0
        values, indices, lengths = np.empty((0, self.n_columns)), np.empty(0, np.int32), []
        for block in self.blocks:
            held += n_bytes(block)
            if (projected := held / self.share_read()) > limit:
                check_bytes(projected, source)
            if sp.issparse(block):
                indices = _grown(indices, len(indices), block.indices[: block.nnz].astype(np.int32, copy=False))
                values = _grown(values, len(indices) - block.nnz, block.data[: block.nnz])
                lengths.append(np.diff(block.indptr))
            else:
                # Pages that are never written cost nothing, so the first guess may be generous.
                n_expected = self.n_rows or int(1.1 * len(block) / self.share_read())
                values = _grown(values, n_rows, block, n_expected)
            n_rows += block.shape[0]
        if not lengths:
            values.resize((n_rows, values.shape[1]), refcheck=False)
            return values
        indptr = np.concatenate([[0], *lengths]).cumsum().astype(sp.get_index_dtype(maxval=len(indices)))
        return sp.csr_array((values, indices, indptr), shape=(n_rows, self.n_columns))


def _grown(array: np.ndarray, n_used: int, more: np.ndarray, n_expected: int = 0) -> np.ndarray:
    """Growing in place needs no second copy, as concatenating would."""
    n_needed = n_used + len(more)
    if not n_used:
        array = np.empty((max(n_needed, n_expected), *more.shape[1:]), more.dtype)
    elif len(array) < n_needed:
        array.resize((n_needed, *more.shape[1:]), refcheck=False)
    array[n_used:n_needed] = more
    return array


def compact(X: np.ndarray, rows: list[int], columns: list[int]) -> np.ndarray:
    """Some rows and columns of a C-ordered matrix, both in rising order. They overwrite it, to need no more memory."""
    if (len(rows), len(columns)) == X.shape:
        return X
    kept = X.reshape(-1)[: len(rows) * len(columns)].reshape(len(rows), len(columns))
    for start, stop in row_ranges(len(rows), 8 * X.size):
        kept[start:stop] = X[rows[start:stop]].take(columns, axis=1)
    return kept


def n_bytes(block: Block) -> int:
    return int(block.data.nbytes + block.indices.nbytes if sp.issparse(block) else block.nbytes)


def row_ranges(n_rows: int, n_values: int) -> list[tuple[int, int]]:
    """The start and stop of blocks that hold about `VALUES_PER_BLOCK` values each."""
    return spans(n_rows, max(1, VALUES_PER_BLOCK * n_rows // max(1, n_values)))


def as_stream(X: Any) -> Stream:
    if isinstance(X, Stream):
        return X
    if isinstance(X, Rows):
        blocks = (X.read(*span) for span in row_ranges(len(X), X.n_stored))
        return Stream(blocks, X.shape[1], X.n_stored * (X.dtype.itemsize + 4 * X.sparse))
    return Stream((X[start:stop] for start, stop in row_ranges(X.shape[0], X.size)), X.shape[1])


def loaded(X: Any, source: object) -> Block:
    return as_stream(X).stack(source) if isinstance(X, Stream | Rows) else X


def width(X: Any) -> int:
    return X.n_columns if isinstance(X, Stream) else int(X.shape[1])


def select_columns(X: Any, columns: list[int]) -> Any:
    """What was lazy stays lazy."""
    if isinstance(X, Stream):
        return replace(X, blocks=(block[:, columns] for block in X.blocks), n_columns=len(columns))
    return SelectedColumns(X, columns) if isinstance(X, Rows) else X[:, columns]


def keep_columns(dataset: Dataset, columns: list[int]) -> None:
    dataset.X = select_columns(dataset.X, columns)
    if dataset.column_names is not None:
        dataset.column_names = [dataset.column_names[column] for column in columns]


class SelectedColumns(Rows):
    def __init__(self, rows: Rows, columns: list[int]) -> None:
        self.rows, self.columns, self.shape = rows, np.array(columns), (len(rows), len(columns))
        self.dtype, self.sparse, self.portable = rows.dtype, rows.sparse, rows.portable
        self.location = rows.location
        self.n_stored = rows.n_stored if rows.sparse else len(rows) * len(columns)  # at most, if sparse

    def read(self, start: int, stop: int) -> Block:
        return self.rows.read(start, stop)[:, self.columns]


def as_block(matrix: Any) -> Block:
    return sp.csr_array(matrix) if sp.issparse(matrix) else np.asarray(matrix)
