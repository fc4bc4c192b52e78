"""One pass over the data: which rows are copies, which are constant, and whether every value is finite."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from featurenet_dist.graph.blocks import VALUES_PER_READ, blocks_of, entries_of, rows_holding
from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.random import STEP, mix
from featurenet_dist.rows import Block, Rows
from featurenet_dist.tasks import Engine, spans
from featurenet_dist.values import Value

MAX_TASKS, MAX_TASK_ROWS = 256, 2**17
UNLINKED = -1


class Survey(NamedTuple):
    """What one pass finds out about each row."""

    hashes: np.ndarray  # (n, 2): 128 bits that are equal for equal rows, dense or sparse
    constant: np.ndarray
    n_bad: np.ndarray  # values that are NaN or infinite

    def unlinked(self, metric: str) -> np.ndarray:
        """The rows that have no similarity to any other."""
        return np.count_nonzero(self.hashes, axis=1) == 0 if metric == "cosine" else self.constant


@dataclass(frozen=True)
class Nodes(Value):
    """Which node of the graph stands for each row. Identical rows share one, and a constant row has none."""

    of_row: np.ndarray

    @classmethod
    def merging(cls, hashes: np.ndarray, unlinked: np.ndarray) -> "Nodes":
        order = np.argsort(hashes[:, 0], kind="stable")  # so each run of copies starts with its first row
        starts_run = np.r_[True, (hashes[order[1:]] != hashes[order[:-1]]).any(axis=1)]
        first = np.empty(len(order), np.int64)
        first[order] = order[starts_run][np.cumsum(starts_run) - 1]
        is_node = (first == np.arange(len(first))) & ~unlinked
        return cls(np.where(unlinked, UNLINKED, (np.cumsum(is_node) - 1)[first]))

    @cached_property
    def rows(self) -> np.ndarray:
        """The first row of each node."""
        highest_so_far = np.maximum.accumulate(np.r_[UNLINKED, self.of_row])
        return np.flatnonzero(np.diff(highest_so_far))

    def __len__(self) -> int:
        return len(self.rows)


def task_spans(rows: Rows, most: int | None = None) -> list[tuple[int, int]]:
    """Row ranges for a pass over the data, of which there are at `most` so many."""
    size = max(rows_holding(rows, VALUES_PER_READ), -(-len(rows) // min(most or MAX_TASKS, MAX_TASKS)))
    return spans(len(rows), size if most else min(size, MAX_TASK_ROWS))


def survey(rows: Rows, engine: Engine, tasks: list[tuple[int, int]] | None = None) -> Survey:
    found = engine.map(partial(_survey_span, rows), tasks or task_spans(rows), "Checking rows")
    return Survey(*map(np.concatenate, zip(*found, strict=True)))


def _survey_span(rows: Rows, span: tuple[int, int]) -> Survey:
    found = map(survey_block, blocks_of(rows, np.arange(*span)))
    return Survey(*map(np.concatenate, zip(*found, strict=True)))


def survey_block(block: Block) -> Survey:
    n, width = block.shape
    found = Survey(np.empty((n, 2), np.uint64), np.empty(n, np.bool_), np.empty(n, np.int64))
    _survey_rows(*entries_of(block), width, *found)
    return found


@kernel
def _survey_rows(
    data: np.ndarray,
    indptr: np.ndarray,
    columns: np.ndarray,
    width: int,
    hashes: np.ndarray,
    constant: np.ndarray,
    n_bad: np.ndarray,
) -> None:
    """`columns` lists each value's column, or just once if all rows are full."""
    for row in range(len(constant)):
        values = data[indptr[row] : indptr[row + 1]]
        where = columns if len(columns) < len(data) else columns[indptr[row] : indptr[row + 1]]
        usual = values[0] if len(values) == width else 0.0
        first_half = second_half = np.uint64(0)
        different = bad = 0
        for i in range(len(values)):
            bits = np.float64(values[i]).view(np.uint64)
            salt = np.uint64(where[i] + 1) * STEP
            # Zeros add nothing, so a row hashes alike dense and sparse.
            counts = np.uint64(values[i] != 0)
            mixed = mix(bits ^ salt)
            first_half += counts * mixed
            second_half += counts * mix(mixed + salt)
            different += values[i] != usual
            bad += not abs(values[i]) < np.inf
        hashes[row, 0], hashes[row, 1] = first_half, second_half
        constant[row], n_bad[row] = different == 0, bad
