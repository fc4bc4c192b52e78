"""Values that are not finite: refused with their place, or filled with their column's mean."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.graph.blocks import blocks_of, canonical, fetch
from featurenet_dist.graph.census import survey_block, task_spans
from featurenet_dist.rows import Block, Rows
from featurenet_dist.tasks import Engine

Names = Sequence[str] | np.ndarray | None


def require_finite(
    rows: Rows, remedy: str, row_names: Names = None, column_names: Names = None, span: tuple[int, int] | None = None
) -> None:
    """A quick pass, and a thorough one only if something must be reported."""
    start, stop = span or (0, len(rows))
    blocks = fetch(rows, np.arange(start, stop)) if rows.dtype.kind == "f" else ()
    if not all(map(all_finite, blocks)):
        n_bad = count_missing(rows, (start, stop))
        refuse_missing(rows, int(n_bad.sum()), start + int(n_bad.nonzero()[0][0]), row_names, column_names, remedy)


def all_finite(block: Block) -> bool:
    return bool(np.isfinite(block.data if sp.issparse(block) else block).all())


def count_missing(rows: Rows, span: tuple[int, int]) -> np.ndarray:
    return np.concatenate([survey_block(block).n_bad for block in blocks_of(rows, np.arange(*span))])


def mostly_missing(n_missing: np.ndarray, n_columns: int) -> np.ndarray:
    """Imputing moves such a row to the centre, where it looks more ordinary than any real one."""
    return 2 * n_missing > n_columns


def refuse_missing(rows: Rows, count: int, row: int, row_names: Names, column_names: Names, remedy: str) -> None:
    """`row` is the first that has one."""
    entries = sp.coo_array(canonical(rows.read(row, row + 1)))
    column = int(entries.col[~np.isfinite(entries.data)].min())
    raise InputError(
        f"The data holds {count} missing values (NaN, infinity or empty cells). The first is in "
        f"{describe('row', row, row_names)}, {describe('column', column, column_names)}. {remedy}"
    )


def describe(noun: str, index: int, names: Names) -> str:
    return f"{noun} {index} (counted from 0)" if names is None else f"{noun} {str(names[index])!r}"


class ImputedRows(Rows):
    def __init__(self, rows: Rows, means: np.ndarray) -> None:
        self.rows, self.means = rows, means
        self.shape, self.sparse, self.n_stored, self.portable = rows.shape, rows.sparse, rows.n_stored, rows.portable
        self.dtype, self.location = np.dtype(np.float64), rows.location

    def read(self, start: int, stop: int) -> Block:
        block = canonical(self.rows.read(start, stop))
        if not self.sparse:
            return np.where(np.isfinite(block), block, self.means)
        block.data = np.where(np.isfinite(block.data), block.data, self.means[block.indices])
        return block


def column_means(rows: Rows, engine: Engine) -> np.ndarray:
    """Over the finite values. A column that has none gets zero."""
    most_tasks = max(1, 2**23 // rows.shape[1])  # each returns two numbers for every column
    sums, n_missing = np.sum(engine.map(partial(_column_sums, rows), task_spans(rows, most_tasks), "Imputing"), axis=0)
    return sums / np.maximum(len(rows) - n_missing, 1)


def _column_sums(rows: Rows, span: tuple[int, int]) -> np.ndarray:
    width = rows.shape[1]
    totals = np.zeros((2, width))
    for block in blocks_of(rows, np.arange(*span)):
        entries = sp.coo_array(block)
        finite = np.isfinite(entries.data)
        totals[0] += np.bincount(entries.col[finite], entries.data[finite], width)
        totals[1] += np.bincount(entries.col[~finite], minlength=width)
    return totals
