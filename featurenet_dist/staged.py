"""Rows of data that are kept as parts, so that any worker can read its own blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import VALUES_PER_READ, rows_holding, stack
from featurenet_dist.job import Work, step
from featurenet_dist.rows import Block, Rows
from featurenet_dist.tasks import Arrays, MemoryWorkspace, spans
from featurenet_dist.values import Parts, Value


@dataclass(frozen=True)
class RowParts(Value):
    """Each part is a `block_part`."""

    parts: Parts
    n_columns: int
    sparse: bool
    dtype: str


class StagedRows(Rows):
    def __init__(self, stored: RowParts, items: Sequence[Any] = ()) -> None:
        """`items` are the parts' names, if they are not numbered."""
        self._items = items or range(stored.parts.count)
        self.stored, self._bounds = stored, stored.parts.bounds("ends" if stored.sparse else "values")
        self.shape, self.dtype, self.sparse = (
            (int(self._bounds[-1]), stored.n_columns),
            np.dtype(stored.dtype),
            stored.sparse,
        )
        self.n_stored = sum(stored.parts.lengths["values"]) * (1 if stored.sparse else stored.n_columns)
        self.portable = not isinstance(stored.parts.workspace, MemoryWorkspace)

    def read(self, start: int, stop: int) -> Block:
        bounds = self._bounds
        numbers = np.flatnonzero((bounds[:-1] < stop) & (bounds[1:] > start)).tolist()
        return stack(self._block(number)[max(0, start - bounds[number]) : stop - bounds[number]] for number in numbers)

    def _block(self, number: int) -> Block:
        part = self.stored.parts[self._items[number]]
        values = part["values"].astype(self.dtype, copy=False)
        if not self.sparse:
            return values
        indptr = np.r_[0, part["ends"]].astype(part["columns"].dtype)
        return sp.csr_array((values, part["columns"], indptr), shape=(len(part["ends"]), self.shape[1]))


@step(version=1)
def keep_rows(work: Work, rows: Rows) -> RowParts:
    tasks = spans(len(rows), rows_holding(rows, VALUES_PER_READ))
    parts = work.fill("rows", partial(_read_part, rows, tasks), range(len(tasks)), "Keeping rows")
    return RowParts(parts, rows.shape[1], rows.sparse, rows.dtype.name)


def _read_part(rows: Rows, tasks: list[tuple[int, int]], number: int) -> Arrays:
    return block_part(rows.read(*tasks[number]))


def block_part(block: Block) -> Arrays:
    if sp.issparse(block):
        return {"values": block.data, "columns": block.indices, "ends": block.indptr[1:]}
    return {"values": block}
