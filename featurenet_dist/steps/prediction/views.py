"""The views in which the head sees a row: the fit's own, and some that earn their place only with a target."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.blocks import blocks_of, canonical, gather, rows_holding, sample_of, values_of
from featurenet_dist.rows import ArrayRows, Block, Rows
from featurenet_dist.steps.prediction.ordered import Edges, Filter, Shapes, Slopes, column_order
from featurenet_dist.steps.prediction.points import ColumnSplit, Points, stacked
from featurenet_dist.steps.ranks_and_logs import RanksAndLogs, column_fences, fit_ranks_and_logs
from featurenet_dist.steps.scaling import evening_scales
from featurenet_dist.steps.views import View
from featurenet_dist.values import Value, sketch

#: Each view, and the weightings of its columns that the library tries.
WEIGHTINGS = {
    "ranks": ("even", "mild", "sharp", "gradient"),
    "logs": ("even", "mild", "sharp"),
    "values": ("even", "mild", "gradient"),
    "slopes": ("even", "mild"),
    "shapes": ("even", "mild"),
    "edges": ("even", "mild"),
    "components": ("even",),
    "graph": ("even",),
}
#: Those that have a column for each of the data's.
COLUMN_VIEWS = ("ranks", "logs", "values")
#: Scales are read off a sample that holds about this many values.
SAMPLE_VALUES, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 2**21, 64, 20_000
#: An order among the columns is sought in this many rows, if this share of their cells is filled.
ORDER_ROWS, ORDER_FILLED = 128, 0.1
VALUES_PER_BLOCK = 2**20


@dataclass(frozen=True)
class HeadViews(Value):
    scaling: RanksAndLogs
    #: Gives the components among which the graph was linked.
    projection: View
    #: (columns, 2): the bounds at which wild values are cut off.
    fences: np.ndarray
    filters: dict[str, Filter]
    splits: dict[str, ColumnSplit]

    @classmethod
    def fit(cls, rows: Rows, chosen: np.ndarray, projection: View, features: np.ndarray) -> Self:
        """To the `chosen` rows, which have these `features` from the graph."""
        scaling = projection.scaling
        if not isinstance(scaling, RanksAndLogs):
            scaling = fit_ranks_and_logs(rows, chosen)
        sample = canonical(gather(rows, chosen))
        fences, splits = column_fences(rows, chosen), {}
        views = cls(scaling, projection, fences, _filters(_fenced(sample, fences)), {})
        for name, block in views._unscaled(sample, (*COLUMN_VIEWS, "components", *views.filters)):
            splits[name] = ColumnSplit.of(block, _column_scales(name, block, scaling))
        return replace(views, splits=splits | {"graph": ColumnSplit.of(features, np.ones(features.shape[1]))})

    @classmethod
    def sketch(cls, projection: View) -> Self:
        return cls(
            cast(RanksAndLogs, projection.scaling), projection, sketch(len(projection.scales), dtype=np.float64), {}, {}
        )

    def only(self, names: Collection[str]) -> Self:
        filters = {name: each for name, each in self.filters.items() if name in names}
        return replace(self, filters=filters, splits={name: self.splits[name] for name in self.splits if name in names})

    def points(self, rows: Rows, wanted: np.ndarray, features: np.ndarray) -> dict[str, Points]:
        """The `wanted` rows, which have these `features` from the graph, in each view."""
        pieces: dict[str, list[Points]] = {name: [] for name in self.splits}
        for block in blocks_of(rows, wanted, VALUES_PER_BLOCK):
            for name, unscaled in self._unscaled(block, self.splits):
                pieces[name].append(self.splits[name].points(unscaled))
        if "graph" in self.splits:
            pieces["graph"].append(self.splits["graph"].points(features))
        return {name: stacked(pieces.pop(name)) for name in self.splits}

    def _unscaled(self, block: Block, names: Collection[str]) -> Iterator[tuple[str, Block]]:
        if "ranks" in names or "logs" in names:
            both = self.scaling.apply(block.copy())
            yield from ((name, both[:, first::2]) for first, name in enumerate(("ranks", "logs")) if name in names)
            del both
        fenced = _fenced(block, self.fences)
        if "values" in names:
            yield "values", fenced
        yield from ((name, each.apply(_dense(fenced))) for name, each in self.filters.items() if name in names)
        if "components" in names:
            yield "components", self.projection.transform(ArrayRows(block), (0, block.shape[0]))[0]


def view_sample_size(rows: Rows) -> int:
    return int(np.clip(rows_holding(rows, SAMPLE_VALUES), MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))


def _fenced(block: Block, fences: np.ndarray) -> Block:
    """A copy, in which zeros stay zero."""
    if not sp.issparse(block):
        return np.where(block == 0, 0, np.clip(block, *fences.T))
    return sp.csr_array((np.clip(block.data, *fences[block.indices].T), block.indices, block.indptr), block.shape)


def _filters(sample: Block) -> dict[str, Filter]:
    n, width = sample.shape
    if np.count_nonzero(values_of(sample)[0]) < ORDER_FILLED * n * width:
        return {}
    sample = _dense(sample[sample_of(np.arange(n), ORDER_ROWS)])
    line = column_order(sample)
    if line == width:
        return {"slopes": Slopes(), "shapes": Shapes.fit(sample)}
    return {"slopes": Slopes(), "edges": Edges(line)} if line else {}


def _column_scales(name: str, block: Block, scaling: RanksAndLogs) -> np.ndarray:
    if name in ("ranks", "edges", "components"):  # these are comparable already
        return np.ones(block.shape[1])
    means = block.mean(axis=0)
    variances = (block * block).mean(axis=0) - means**2 if sp.issparse(block) else block.var(axis=0)
    deviations = np.sqrt(np.where(variances > 1e-14 * means**2, variances, 0)).astype(np.float64)
    if name in ("values", "shapes"):
        # Standardised, whatever their units. A column that is mostly zero counts by the size of its other values.
        return np.sqrt((block != 0).mean(axis=0)) / np.where(deviations > 0, deviations, np.inf)
    return evening_scales(deviations, scaling.rank_variances + 1e-12 if name == "logs" else deviations, 1)


def _dense(block: Block) -> np.ndarray:
    return block.toarray() if sp.issparse(block) else block
