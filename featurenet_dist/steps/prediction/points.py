"""One view of some rows, held so that their inner products are quick whether the view is dense or sparse."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import stack
from featurenet_dist.rows import Block
from featurenet_dist.steps.scaling import scale_columns
from featurenet_dist.tasks import spans
from featurenet_dist.values import Value

#: BLAS multiplies a column faster than a sparse product does, once this share of its cells is filled.
COMMON_SHARE = 0.05
#: So that sparse rows stay small, at most this many columns are dense for each cell that a row fills.
COMMON_PER_FILLED = 4
#: The most values of a product that is only summed.
PRODUCT_VALUES = 2**21


@dataclass(frozen=True)
class Points(Value):
    """Often filled columns are `dense` and centred. The rest are `sparse`, and their means are near zero anyway."""

    dense: np.ndarray
    sparse: sp.csr_array

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def width(self) -> int:
        return self.dense.shape[1] + self.sparse.shape[1]

    def take(self, rows: np.ndarray | slice) -> "Points":
        dense = self.dense[rows]
        return Points(dense, self.sparse[rows] if self.sparse.shape[1] else _no_columns(len(dense)))

    def weighted(self, weights: np.ndarray | None, dtype: Any) -> "Points":
        """With each column multiplied by its weight, and without those whose weight is zero."""
        dense, sparse = self.dense, self.sparse
        if weights is None:
            return Points(dense.astype(dtype, copy=False), sparse.astype(dtype, copy=False))
        of_dense, of_sparse = np.split(weights.astype(dtype), [dense.shape[1]])
        kept = np.flatnonzero(of_dense)
        dense = (dense if len(kept) == len(of_dense) else dense.take(kept, axis=1)) * of_dense[kept]
        if sparse.shape[1]:
            values = sparse.data * of_sparse[sparse.indices]
            sparse = sp.csr_array((values, sparse.indices.copy(), sparse.indptr.copy()), shape=sparse.shape)
            sparse.eliminate_zeros()
        return Points(dense, sparse)

    def products(self, other: "Points") -> np.ndarray:
        """Of each of these rows with each of the other's."""
        products = self.dense @ other.dense.T
        if self.sparse.nnz and other.sparse.nnz:
            products += (self.sparse @ other.sparse.T).toarray()
        return products

    def row_squares(self) -> np.ndarray:
        squares = np.einsum("ij,ij->i", self.dense, self.dense)
        return squares + self.sparse.power(2).sum(axis=1) if self.sparse.nnz else squares

    def column_squares(self) -> np.ndarray:
        """Each column's sum of squares about its mean."""
        of_sparse = np.bincount(self.sparse.indices, self.sparse.data**2, self.sparse.shape[1])
        squares = np.concatenate([np.einsum("ij,ij->j", self.dense, self.dense), of_sparse])
        return np.maximum(squares - self.sums(np.ones((1, len(self))))[0] ** 2 / len(self), 0)

    def sums(self, factors: np.ndarray) -> np.ndarray:
        """`factors @ points`: a weighted sum of the rows for each row of `factors`."""
        factors = factors.astype(self.dense.dtype, copy=False)
        sums = factors @ self.dense
        return np.hstack([sums, factors @ self.sparse]) if self.sparse.shape[1] else sums

    def squared_sums(self, factors: np.ndarray) -> np.ndarray:
        """For each column, the sum of the squares of `sums(factors)`."""
        total = np.zeros(self.width)
        for start, stop in spans(len(factors), max(1, PRODUCT_VALUES // self.width)):
            sums = self.sums(factors[start:stop])
            total += np.einsum("ij,ij->j", sums, sums)
        return total

    def times(self, slopes: np.ndarray) -> np.ndarray:
        """`points @ slopes`."""
        of_dense, of_sparse = np.split(slopes.astype(self.dense.dtype, copy=False), [self.dense.shape[1]])
        return self.dense @ of_dense + self.sparse @ of_sparse


@dataclass(frozen=True)
class ColumnSplit(Value):
    """Turns a view's rows into `Points`, whose columns are the `common` ones and then the `rare` ones."""

    common: np.ndarray
    rare: np.ndarray
    #: For each of the view's columns. Together they bring the rows to about unit length.
    scales: np.ndarray
    centre: np.ndarray

    @classmethod
    def of(cls, sample: Block, scales: np.ndarray) -> Self:
        n, width = sample.shape
        filled = np.bincount(sample.indices, minlength=width) if sp.issparse(sample) else (sample != 0).sum(axis=0)
        filled[scales == 0] = 0
        fullest = np.argsort(-filled, kind="stable")[: COMMON_PER_FILLED * filled.sum() // n + 1]
        is_common = np.zeros(width, bool)
        is_common[fullest] = filled[fullest] >= min(COMMON_SHARE * n, filled.max())
        common, rare = np.flatnonzero(is_common), np.flatnonzero(~is_common & (filled > 0))
        centre = np.asarray(sample.sum(axis=0, dtype=np.float64))[common] / n
        squares = cls(common, rare, scales, centre).points(sample[:: max(1, n // 32)], np.float64).row_squares()
        return cls(common, rare, scales / (np.sqrt(squares.mean()) or 1), centre)

    @property
    def columns(self) -> np.ndarray:
        return np.concatenate([self.common, self.rare])

    def points(self, block: Block, dtype: Any = np.float32) -> Points:
        common = block if len(self.common) == block.shape[1] else block[:, self.common]
        dense = (common.toarray() if sp.issparse(common) else common) - self.centre
        dense *= self.scales[self.common]
        dense = np.ascontiguousarray(dense, dtype)
        if len(self.rare) == 0:
            return Points(dense, _no_columns(len(dense)))
        rare = sp.csr_array(block[:, self.rare], dtype=np.float64)
        return Points(dense, scale_columns(rare, self.scales[self.rare]).astype(dtype))


def stacked(pieces: list[Points]) -> Points:
    return Points(stack(piece.dense for piece in pieces), stack(piece.sparse for piece in pieces))


def _no_columns(n_rows: int) -> sp.csr_array:
    return sp.csr_array((n_rows, 0), dtype=np.float32)
