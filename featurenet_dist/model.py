"""A fitted model, which places new rows, and the whole result of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from featurenet_dist.budget import workers_within
from featurenet_dist.data import Columns
from featurenet_dist.engines.threads import ThreadEngine, serial_blas
from featurenet_dist.errors import InputError
from featurenet_dist.graph.graph import Graph
from featurenet_dist.job import Estimate, Job, Work, step
from featurenet_dist.missing import ImputedRows, count_missing, mostly_missing, require_finite
from featurenet_dist.rows import Rows, as_rows
from featurenet_dist.settings import Settings
from featurenet_dist.tasks import Arrays, MemoryWorkspace, spans
from featurenet_dist.values import Partitioned, Parts, Value, parts_of

if TYPE_CHECKING:
    from featurenet_dist.steps.decoder import Decoder

#: The most values of new rows that a task holds.
QUERY_VALUES = 2**23
#: A new row is unfamiliar if it fits in worse than all but this share of the training rows.
UNFAMILIAR_SHARE = 0.001
MISSING_REMEDY = "Fill them, or fit the model with --impute mean (impute='mean')."


class Placement(NamedTuple):
    features: np.ndarray
    #: Which rows are unlike any training row, or mostly imputed, so that their features are a guess.
    unfamiliar: np.ndarray


@dataclass(frozen=True)
class Placer(Value):
    """The values of a recipe's steps, with which it gives any row its features."""

    def place(self, rows: Rows, span: tuple[int, int]) -> Placement:
        """A row's result does not depend on the other rows."""
        raise NotImplementedError

    def locate(self, rows: Rows, span: tuple[int, int]) -> tuple[Placement, np.ndarray]:
        """As `place`, with each row's nearest node. Only a recipe that takes landmarks needs it."""
        raise NotImplementedError

    def rows_per_task(self, rows: Rows) -> int:
        return task_size(len(rows), by_cells=False)

    def task_bytes(self, rows: Rows, size: int) -> float:
        """What a task of so many rows holds besides them and their neighbours."""
        return 0

    @property
    def supervised(self) -> bool:
        return False

    @property
    def joins_batches(self) -> bool:
        return False

    def for_batches(self, rows: Rows, batch: Any) -> "Placer":
        """A placer for these very `rows`, whose batches are `batch`. Only one that joins batches has this."""
        raise NotImplementedError

    @property
    def notes(self) -> list[str]:
        """What the user should know of its features."""
        return []

    @property
    def recall(self) -> float | None:
        """Of the search for neighbours, if it is approximate."""
        return None


@dataclass(frozen=True)
class Adjustment(Value):
    """A map of each row's finished features, such as a rotation."""

    def transform(self, features: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def width_after(self, width: int) -> int:
        """The features that it makes of this many."""
        return width


@dataclass(frozen=True)
class Model(Value):
    #: With the recipe's choices filled in.
    settings: Settings
    columns: Columns
    placer: Placer
    adjustments: tuple[Adjustment, ...] = ()
    #: Maps features back to the columns.
    decoder: "Decoder | None" = None

    @property
    def supervised(self) -> bool:
        return self.placer.supervised

    @property
    def column_names(self) -> list[str] | None:
        return None if self.columns.names is None else self.columns.names.tolist()

    def for_batches(self, X: Any, batch: Any) -> "Model":
        """A model for these very rows. One that joins batches must be told theirs before it can place them."""
        if not self.placer.joins_batches:
            if batch is not None:
                raise InputError(
                    "This model was fitted without joining batches. Fit it with batch=, or leave that out."
                )
            return self
        rows = self.checked(X)
        filled = rows if self.columns.means is None else ImputedRows(rows, self.columns.means)
        with serial_blas():
            return replace(self, placer=self.placer.for_batches(filled, batch))

    def transform(self, X: Any, threads: int = 1, row_names: Sequence[str] | None = None) -> Placement:
        """Features for new rows, whose columns are the training rows' in the same order."""
        rows = self.checked(X, row_names)
        size = self.placer.rows_per_task(rows)
        workers = self.workers_for(rows, threads, 8 * len(rows) * self.settings.n_components)
        placed = ThreadEngine(workers).map(partial(self.place, rows), spans(len(rows), size), "Placing rows")
        return Placement(*map(np.concatenate, zip(*placed, strict=True)))

    def checked(self, X: Any, row_names: Sequence[str] | None = None) -> Rows:
        rows = self.matched(X)
        if self.columns.means is None:
            require_finite(rows, MISSING_REMEDY, row_names, self.columns.names)
        return rows

    def matched(self, X: Any) -> Rows:
        """`X`, if it has the right shape. None of it is read."""
        rows = as_rows(X)
        if rows.shape[1] != self.columns.count or len(rows) == 0:
            raise InputError(
                f"The model takes rows of {self.columns.count} features, but got {len(rows)} rows of {rows.shape[1]}."
            )
        return rows

    def place(self, rows: Rows, span: tuple[int, int]) -> Placement:
        """One task of `transform`."""
        if self.columns.means is None:
            features, unfamiliar = self.placer.place(rows, span)
        else:
            features, unfamiliar = self.placer.place(ImputedRows(rows, self.columns.means), span)
            unfamiliar = unfamiliar | mostly_missing(count_missing(rows, span), self.columns.count)
        for adjustment in self.adjustments:
            features = adjustment.transform(features)
        return Placement(features, unfamiliar)

    def workers_for(self, rows: Rows, wanted: int, result_bytes: float) -> int:
        """As many of the `wanted` workers as fit in memory beside the results."""
        return workers_within(wanted, self._task_bytes(rows), "Placing rows", result_bytes)

    def _task_bytes(self, rows: Rows) -> float:
        size = self.placer.rows_per_task(rows)
        queries = 16 * min(rows.n_stored * size / len(rows), QUERY_VALUES) + 1500 * size
        streamed = [parts for parts in parts_of(self) if not isinstance(parts.workspace, MemoryWorkspace)]
        return queries + self.placer.task_bytes(rows, size) + sum(3 * parts.nbytes / parts.count for parts in streamed)


@dataclass(frozen=True)
class Fit:
    """What a recipe returns. The results for each row stay in their parts until someone gathers them."""

    model: Model
    features: Partitioned
    graph: Graph

    def adjusted(self, job: Job, adjustment: Adjustment) -> "Fit":
        """This fit, with one more map of the features of training rows and new rows alike."""
        model = replace(self.model, adjustments=(*self.model.adjustments, adjustment))
        return replace(self, model=model, features=job.step(adjust, self.features, adjustment))


@step(version=1)
def adjust(work: Work, features: Partitioned, adjustment: Adjustment) -> Partitioned:
    make = partial(_adjusted_part, features, adjustment)
    parts = work.fill("features", make, range(features.parts.count), "Adjusting features")
    return feature_parts(parts, adjustment.width_after(features.shape[1]))


@adjust.estimated_by
def _(features: Partitioned, adjustment: Adjustment) -> Estimate[Partitioned]:
    part_bytes = features.parts.nbytes / features.parts.count
    result = sketch_features(len(features), adjustment.width_after(features.shape[1]))
    return Estimate(result, memory_per_task=5 * part_bytes)


def _adjusted_part(features: Partitioned, adjustment: Adjustment, number: int) -> Arrays:
    return finished_part(adjustment.transform(features.part(number)))


def finished_part(features: np.ndarray) -> Arrays:
    if not np.isfinite(features).all():
        raise InputError("The values are too large to work with. Divide them, so that none is above 1e150.")
    return {"features": features}


def feature_parts(parts: Parts, d: int) -> Partitioned:
    return Partitioned(parts, "features", (d,))


def sketch_features(n_rows: int, d: int) -> Partitioned:
    n_parts = len(spans(n_rows, task_size(n_rows, by_cells=True)))
    return feature_parts(Parts.sketch(4 * n_rows * d, n_parts, features=n_rows), d)


def task_size(n_rows: int, by_cells: bool) -> int:
    """Rows that one task places. A search by cells needs many at once, so that each cell's queries fill the lanes."""
    return int(np.clip(n_rows // 16, 256, 2**15 if by_cells else 2**12))


def least_familiar(best_matches: np.ndarray) -> float:
    """The similarity to its nearest node below which a new row is unfamiliar, from those of the nodes themselves."""
    return float(np.quantile(best_matches, UNFAMILIAR_SHARE, method="lower")) - 1e-5
