"""Panels: runs of rows, scaled so that the product of two rows is their similarity.

A dense panel is {"points"}. A sparse one is {"data", "indices", "indptr", "offsets"}: centring would fill it, so a
product is corrected instead, by subtracting the product of the two rows' offsets.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import values_of
from featurenet_dist.graph.ranks import rank_rows
from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.maths import sum_of, summing_kernel
from featurenet_dist.rows import Block
from featurenet_dist.tasks import Arrays, spans


def make_panel(blocks: Iterable[Block], n_rows: int, metric: str, dtype: type) -> Arrays:
    """One panel from canonical blocks, which it overwrites. A row with no direction becomes zeros."""
    points, pieces, done = None, [], 0
    for block in blocks:
        offsets = _standardise(block, metric)
        if sp.issparse(block):
            pieces.append({"data": block.data, "indices": block.indices, "indptr": block.indptr, "offsets": offsets})
        else:
            points = np.empty((n_rows, block.shape[1]), dtype) if points is None else points
            points[done : done + len(block)] = block
        done += block.shape[0]
    return join_panels(pieces) if points is None else {"points": points}


def join_panels(panels: Sequence[Arrays]) -> Arrays:
    if len(panels) == 1:
        return panels[0]
    joined = {name: np.concatenate([panel[name] for panel in panels]) for name in panels[0] if name != "indptr"}
    if "indptr" in panels[0]:
        lengths = np.concatenate([[0], *(np.diff(panel["indptr"]) for panel in panels)])
        joined["indptr"] = np.cumsum(lengths, dtype=np.int32)
    return joined


def panel_length(panel: Arrays) -> int:
    return len(panel["points"] if "points" in panel else panel["offsets"])


def sparse_rows(panel: Arrays, width: int) -> sp.csr_array:
    return sp.csr_array((panel["data"], panel["indices"], panel["indptr"]), shape=(panel_length(panel), width))


def unit_rows(matrix: np.ndarray) -> np.ndarray:
    """A float32 copy whose rows have length one, or are zero."""
    blocks = (np.array(matrix[start:stop], np.float64, order="C") for start, stop in spans(len(matrix), 4096))
    return make_panel(blocks, len(matrix), "cosine", np.float32)["points"]


def _standardise(block: Block, metric: str) -> np.ndarray:
    n, width = block.shape
    data, indptr = values_of(block)
    if metric == "spearman":
        rank_rows(data, indptr, width)
    offsets = np.zeros(n)
    _scale_rows(data, indptr, width, metric != "cosine", offsets)
    return offsets


# These sums stand apart so that they alone may be reordered, which vectorises them.
@summing_kernel
def _size(values: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += abs(values[i])
    return total


@summing_kernel
def _sum_of_squares(values: np.ndarray, around: float) -> float:
    total = 0.0
    for i in range(len(values)):
        total += (values[i] - around) ** 2
    return total


@kernel
def _scale_rows(data: np.ndarray, indptr: np.ndarray, width: int, centre: bool, offsets: np.ndarray) -> None:
    for row in range(len(offsets)):
        values = data[indptr[row] : indptr[row + 1]]
        full = len(values) == width
        # Shifting by a value of the row is exact where it matters most: near 1e9, with a spread of 1.
        shift = values[0] if centre and full else 0.0
        for i in range(len(values)):
            values[i] -= shift
        size = _size(values)
        if size == 0:
            continue
        unit = 2.0 ** -min(max(np.floor(np.log2(size)), -1000), 1000)  # so that squares neither overflow nor vanish
        for i in range(len(values)):
            values[i] *= unit
        mean = sum_of(values) / width if centre else 0.0
        scale = (_sum_of_squares(values, mean) + (width - len(values)) * mean**2) ** -0.5
        removed = mean if full else 0.0
        for i in range(len(values)):
            values[i] = (values[i] - removed) * scale
        offsets[row] = (mean - removed) * scale * np.sqrt(width)
