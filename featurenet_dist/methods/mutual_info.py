"""Mutual information between each column and the class, for all columns in one pass over the non-zero values."""

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy
from sklearn.utils import check_scalar

from featurenet_dist.methods.selection import ColumnSelector
from featurenet_dist.rows import Block


class MutualInfoSelector(ColumnSelector):
    """Scores columns by mutual information with the class, in nats.

    In counts, each distinct value is a level, and the scores are those of scikit-learn's `mutual_info_classif` for
    discrete features. Measurements rarely repeat, so that each would seem to give the class away; a column's non-zero
    values are then cut into `n_bins` levels of equal size. `discrete=None` takes the data for counts when all values
    are whole and nine in ten have one digit.
    """

    def __init__(self, n_components: int = 2, discrete: bool | None = None, n_bins: int = 5) -> None:
        self.n_components = n_components
        self.discrete = discrete
        self.n_bins = n_bins

    def _score_columns(self, X: Block, codes: np.ndarray) -> np.ndarray:
        check_scalar(self.n_bins, "n_bins", int, min_val=2)
        columns = sp.csc_array(X, copy=True)
        columns.sum_duplicates()
        columns.eliminate_zeros()
        self.discrete_ = _looks_like_counts(columns) if self.discrete is None else self.discrete
        return _mutual_information(columns, codes, None if self.discrete_ else self.n_bins)


def _looks_like_counts(columns: sp.csc_array) -> bool:
    values, n_cells = columns.data, columns.shape[0] * columns.shape[1]
    return bool((values == np.rint(values)).all() and np.count_nonzero(np.abs(values) >= 10) <= n_cells / 10)


def _mutual_information(columns: sp.csc_array, codes: np.ndarray, n_bins: int | None) -> np.ndarray:
    n_rows, n_columns = columns.shape
    class_sizes, stored = np.bincount(codes), np.diff(columns.indptr)
    column = np.repeat(np.arange(n_columns), stored)
    order = np.lexsort((columns.data, column))
    classes = codes[columns.indices[order]]

    starts_column = np.diff(column, prepend=-1) != 0
    starts_level = starts_column | (np.diff(columns.data[order], prepend=0) != 0)
    if n_bins is not None:
        # Equal values share the bin of the first of them.
        first_equal = np.maximum.accumulate(np.where(starts_level, np.arange(len(column)), 0))
        bins = (first_equal - columns.indptr[column]) * n_bins // stored[column]
        starts_level = starts_column | (np.diff(bins, prepend=0) != 0)
    level, column_of_level = np.cumsum(starts_level) - 1, column[starts_level]

    def table(rows: np.ndarray, n: int) -> sp.coo_array:
        return sp.csr_array((np.ones(len(rows)), (rows, classes)), shape=(n, len(class_sizes))).tocoo()

    def per_column(owners: np.ndarray, terms: np.ndarray) -> np.ndarray:
        return np.bincount(owners, terms, minlength=n_columns)

    # n·I = Σ f(level and class) − Σ f(level) − Σ f(class) + f(n), where f(count) = count·log(count).
    cells, non_zero = table(level, len(column_of_level)), table(column, n_columns)
    total = per_column(column_of_level[cells.row], _f(cells.data)) - per_column(column_of_level, _f(np.bincount(level)))
    # Zero is a level too. Where a class has only zeros, its cell cancels its own term, so it is never visited.
    sizes = class_sizes[non_zero.col]
    total = total + per_column(non_zero.row, _f(sizes - non_zero.data) - _f(sizes)) - _f(n_rows - stored) + _f(n_rows)
    return np.maximum(total / n_rows, 0)


def _f(counts: np.ndarray) -> np.ndarray:
    return xlogy(counts, counts)
