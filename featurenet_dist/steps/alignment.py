"""Give a refit the features of an earlier model, so that whatever was trained on those still works."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.graph.blocks import gather, reading_bytes, rows_holding, sample_of
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.kernels.combine import combine
from featurenet_dist.model import Adjustment, Model
from featurenet_dist.rows import Rows
from featurenet_dist.values import Partitioned, sketch

MAX_SAMPLE, SAMPLE_VALUES = 10_000, 2**24
#: The ridge penalty on leaving a plain rotation, as a share of a feature's mean sum of squares.
PENALTY = 0.01
#: The refit has this many times the features, so that they cover the earlier ones' faint directions too.
WIDENING, MAX_WIDENED = 4, 128


@dataclass(frozen=True)
class Alignment(Adjustment):
    matrix: np.ndarray  # float32 (the refit's features, the earlier model's)
    offset: np.ndarray

    def transform(self, features: np.ndarray) -> np.ndarray:
        return (combine(features, self.matrix) + self.offset).astype(np.float32)

    def width_after(self, width: int) -> int:
        return self.matrix.shape[1]


@step(version=1)
def fit_alignment(work: Work, rows: Rows, features: Partitioned, earlier: Model, batch: np.ndarray | None) -> Alignment:
    """Regress the earlier model's features of these rows on the refit's.

    Rows that the earlier model finds unfamiliar have no say. Where only they vary, the map is a plain rotation, so a
    class that is new to the study gets a place of its own.
    """
    d = earlier.settings.n_components
    wanted = sample_of(np.arange(len(rows)), _sample_size(rows, features))
    batches = batch[wanted] if batch is not None and earlier.placer.joins_batches else None
    sample = work.take(partial(gather, rows), wanted)
    before, unfamiliar = earlier.for_batches(sample, batches).transform(sample, work.threads)
    known = ~unfamiliar
    if known.sum() < min(d + 1, len(known) / 2):
        raise InputError(
            f"Only {known.sum()} of {len(known)} rows are like the earlier model's, which is too few to align to it. "
            "Include the rows that it was fitted on, in the same units."
        )
    old, new = before[known].astype(np.float64), work.take(features.take, wanted)[known].astype(np.float64)
    old_mean, new_mean = old.mean(axis=0), new.mean(axis=0)
    old, new = old - old_mean, new - new_mean

    left, _, right = np.linalg.svd(new[:, :d].T @ old)
    matrix = np.zeros((new.shape[1], d))
    matrix[:d] = left @ right * np.linalg.norm(old) / (np.linalg.norm(new[:, :d]) or 1)
    scatter = new.T @ new
    penalty = PENALTY * scatter.diagonal().mean() or 1
    matrix += np.linalg.solve(scatter + penalty * np.eye(len(scatter)), new.T @ (old - new @ matrix))
    return Alignment(matrix.astype(np.float32), old_mean - new_mean @ matrix)


@fit_alignment.estimated_by
def _(rows: Rows, features: Partitioned, earlier: Model, batch: np.ndarray | None) -> Estimate[Alignment]:
    n, width, d = min(len(rows), _sample_size(rows, features)), features.shape[1], earlier.settings.n_components
    memory = 12 * n * rows.n_stored / len(rows) + reading_bytes(rows) + n * (24 * width + 1500) + 8 * len(rows)
    return Estimate(Alignment(sketch(width, d), sketch(d)), memory)


def _sample_size(rows: Rows, features: Partitioned) -> int:
    return max(8 * features.shape[1], min(MAX_SAMPLE, rows_holding(rows, SAMPLE_VALUES)))
