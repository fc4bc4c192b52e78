"""Rows that were in the driver's memory, copied into a workspace so that workers can read their own blocks."""

import scipy.sparse as sp

from featurenet_dist.graph.blocks import VALUES_PER_READ, rows_holding, stack
from featurenet_dist.rows import Block, Rows
from featurenet_dist.tasks import spans
from featurenet_dist.values import Parts


class StagedRows(Rows):
    portable = True

    def __init__(self, rows: Rows, parts: Parts) -> None:
        self.shape, self.dtype, self.sparse, self.n_stored = rows.shape, rows.dtype, rows.sparse, rows.n_stored
        self._parts, self._size = parts, rows_holding(rows, VALUES_PER_READ)
        for number, span in enumerate(spans(len(rows), self._size)):
            block = rows.read(*span)
            arrays = (
                {"data": block.data, "indices": block.indices, "indptr": block.indptr}
                if self.sparse
                else {"data": block}
            )
            parts.put(number, arrays)

    def read(self, start: int, stop: int) -> Block:
        numbers = range(start // self._size, -(-stop // self._size))
        return stack(self._part(i)[max(0, start - i * self._size) : stop - i * self._size] for i in numbers)

    def _part(self, number: int) -> Block:
        part = self._parts[number]
        if not self.sparse:
            return part["data"]
        return sp.csr_array(
            (part["data"], part["indices"], part["indptr"]), shape=(len(part["indptr"]) - 1, self.shape[1])
        )
