"""The correlations between two panels, one cache-sized tile at a time."""

from collections.abc import Iterator

import numpy as np

from featurenet_dist.graph.panels import panel_length, sparse_rows
from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.parallel import frozen
from featurenet_dist.kernels.simd import LANES
from featurenet_dist.tasks import Arrays, spans

#: A sparse panel fuller than this is multiplied faster as dense tiles, where those are small enough.
DENSE_SHARE, MAX_DENSE_TILE = 0.15, 2**22


def tiles_of(
    left: Arrays, right: Arrays, width: int, size: int, blas: bool = True
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield (first row, first column, float32 tile), column by column. The next tile overwrites the last.

    A panel with itself yields only the tiles on and above the diagonal. Without `blas`, sparse products are summed in a
    fixed order, whatever other rows the panels hold.
    """
    rows, columns = spans(panel_length(left), size), spans(panel_length(right), size)
    buffer = np.empty(rows[0][1] * columns[0][1] + LANES, np.float32)  # a scan reads whole vectors
    products: type[_DenseProducts | _FilledProducts | _SparseProducts]
    if "points" in left:
        products = _DenseProducts
    elif blas and len(left["data"]) > DENSE_SHARE * panel_length(left) * width and size * width <= MAX_DENSE_TILE:
        products = _FilledProducts
    else:
        products = _SparseProducts
    for column_span in columns:
        multiply = products(right, column_span, width)
        for start, stop in rows:
            if left is not right or start <= column_span[0]:
                shape = stop - start, column_span[1] - column_span[0]
                tile = buffer[: shape[0] * shape[1]].reshape(shape)
                multiply(left, start, stop, tile)
                yield start, column_span[0], tile


class _DenseProducts:
    def __init__(self, panel: Arrays, span: tuple[int, int], width: int) -> None:
        self.columns = panel["points"][slice(*span)].T

    def __call__(self, panel: Arrays, start: int, stop: int, tile: np.ndarray) -> None:
        np.matmul(panel["points"][start:stop], self.columns, out=tile)


class _FilledProducts:
    def __init__(self, panel: Arrays, span: tuple[int, int], width: int) -> None:
        self.width = width
        self.columns = self._centred(panel, *span).T

    def __call__(self, panel: Arrays, start: int, stop: int, tile: np.ndarray) -> None:
        np.matmul(self._centred(panel, start, stop), self.columns, out=tile)

    def _centred(self, panel: Arrays, start: int, stop: int) -> np.ndarray:
        means = panel["offsets"][start:stop, None] / np.sqrt(self.width)
        return sparse_rows(panel, self.width)[start:stop].toarray() - means


class _SparseProducts:
    def __init__(self, panel: Arrays, span: tuple[int, int], width: int) -> None:
        by_column = sparse_rows(panel, width)[slice(*span)].tocsc()
        self.columns = _unsigned(by_column.data, by_column.indices, by_column.indptr, panel["offsets"][slice(*span)])

    def __call__(self, panel: Arrays, start: int, stop: int, tile: np.ndarray) -> None:
        rows = panel["data"], panel["indices"], panel["indptr"][start : stop + 1], panel["offsets"][start:stop]
        _multiply_sparse(_unsigned(*rows), self.columns, tile)


def _unsigned(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, ...]:
    """With indices that numba need not test for a sign."""
    return frozen(data), *(frozen(part, np.int32).view(np.uint32) for part in (indices, indptr)), frozen(offsets)


@kernel
def _multiply_sparse(rows: tuple[np.ndarray, ...], columns: tuple[np.ndarray, ...], tile: np.ndarray) -> None:
    values, terms, row_starts, row_offsets = rows
    other_values, others, term_starts, other_offsets = columns
    sums = np.zeros(tile.shape[1])
    for row in range(len(tile)):
        for entry in range(row_starts[row], row_starts[row + 1]):
            value, term = values[entry], terms[entry]
            for other in range(term_starts[term], term_starts[term + np.uint32(1)]):
                sums[others[other]] += value * other_values[other]
        offset = row_offsets[row]
        for column in range(len(sums)):
            tile[row, column] = sums[column] - offset * other_offsets[column]
            sums[column] = 0
