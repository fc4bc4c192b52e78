"""A finished run, as a model: its features, its graph, and the placing of new rows."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from featurenet_dist.budget import workers_within
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.errors import InputError, StoreError
from featurenet_dist.graph.blocks import rows_holding
from featurenet_dist.recipe import Recipe, recipe_for
from featurenet_dist.recipe.base import Placement, query_spans
from featurenet_dist.recipe.missing import ImputedRows, require_finite
from featurenet_dist.rows import Rows, as_rows
from featurenet_dist.settings import Settings
from featurenet_dist.stage import Stage
from featurenet_dist.store.memory import MemoryRun
from featurenet_dist.tasks import Arrays, MemoryWorkspace, Workspace, spans

if TYPE_CHECKING:
    from featurenet_dist.store.run import Run

AnyRun: TypeAlias = "Run | MemoryRun"

#: The most values of new rows that a task compares with the training rows.
QUERY_VALUES = 2**23
#: A stored model with more bytes of points than this reads them a panel at a time, for each task.
MAX_POINTS_HELD = 100 * 10**6


class _PartlyHeld(MemoryWorkspace):
    def __init__(self, others: Workspace) -> None:
        super().__init__()
        self._others = others

    def get(self, name: str) -> Arrays:
        return super().get(name) if self.has(name) else self._others.get(name)


class Model:
    def __init__(self, run: AnyRun) -> None:
        record = run.record("train")
        if record is None:
            raise StoreError(f"{run.location} is not finished. Finish it with: featurenet train {run.location}")
        self.run, self.record = run, record
        #: With the recipe's choices filled in.
        self.settings = Settings(**record["settings"])
        self.supervised: bool = record["supervised"]
        self.n_columns: int = record["facts"]["n_columns"]

    @classmethod
    def open(cls, location: Any) -> "Model":
        from featurenet_dist.store.run import read_run

        return cls(read_run(location))

    @property
    def features(self) -> np.ndarray:
        return self.run.read_features()

    @property
    def graph(self) -> sp.csr_array:
        return self.run.read_graph()

    @property
    def column_names(self) -> Sequence[str] | None:
        return self._columns["names"].tolist() if "names" in self._columns else None

    def transform(self, X: Any, threads: int = 1, row_names: Sequence[str] | None = None) -> Placement:
        """Features for new rows, whose columns are the training rows' in the same order."""
        rows = as_rows(X)
        if rows.shape[1] != self.n_columns or len(rows) == 0:
            raise InputError(
                f"The model takes rows of {self.n_columns} features, but got {len(rows)} rows of {rows.shape[1]}."
            )
        if "means" in self._columns:
            rows = ImputedRows(rows, self._columns["means"])
        else:
            remedy = "Fill them, or fit the model with --impute mean (impute='mean')."
            require_finite(rows, remedy, row_names, self.column_names)
        recipe, output = self._recipe, self._output
        size = query_spans(len(rows), recipe.searches_cells)[0][1]
        if self.settings.recipe == "paper":
            size = min(size, rows_holding(rows, QUERY_VALUES))
        results = 8 * len(rows) * self.settings.n_components
        workers = workers_within(threads, self._task_bytes(rows, size), "Placing rows", results)
        place = partial(recipe.place, rows, output=output)
        placed = ThreadEngine(workers).map(place, spans(len(rows), size), "Placing rows")
        return Placement(*map(np.concatenate, zip(*placed, strict=True)))

    def in_memory(self) -> "Model":
        """This model, no longer tied to its folder."""
        if isinstance(self.run, MemoryRun):
            return self
        copy = MemoryRun()
        self._copy_to(copy)
        return Model(copy)

    def save(self, location: Any) -> None:
        from featurenet_dist.store.run import replacing_run

        source = self.in_memory()
        with replacing_run(location) as run:
            source._copy_to(run)

    def _copy_to(self, run: AnyRun) -> None:
        for name in self.record["parts"]:
            run.model.put(name, self.run.model.get(name))
        for stage in ("train", "walk", "graph", "data"):
            run.forget(stage)
        features, graph = self.features, self.graph
        run.write_rows(len(features), **self.run.read_rows())
        run.write_graph(graph.indptr, lambda a, b: (graph.indices[a:b], graph.data[a:b]), ThreadEngine(1))
        run.write_features(features)
        for stage in ("data", "graph", "train"):
            run.finish(stage, self.run.record(stage) or {})
        run.clear_work()
        run.clear_model(keep={name.split("/")[0] for name in self.record["parts"]})

    def _task_bytes(self, rows: Rows, size: int) -> float:
        queries = 16 * min(rows.n_stored * size / len(rows), QUERY_VALUES) + 1500 * size
        return queries + (3 * self._points_bytes / self._recipe.index.n_panels if self._streams_points else 0)

    @property
    def _points_bytes(self) -> float:
        return recipe_for(self.settings).points_bytes(self.record["facts"])

    @property
    def _streams_points(self) -> bool:
        return bool(self.run.location) and self._points_bytes > MAX_POINTS_HELD

    @cached_property
    def _parts(self) -> MemoryWorkspace:
        parts = _PartlyHeld(self.run.model)
        for name in self.record["parts"]:
            if not (self._streams_points and "/points/" in name):
                parts.put(name, self.run.model.get(name))
        return parts

    @cached_property
    def _columns(self) -> Arrays:
        return Stage(self.run.model, self.record["folders"]["columns"]).get("columns")

    @cached_property
    def _output(self) -> Arrays:
        return Stage(self._parts, self.record["folders"]["output"]).get("output")

    @cached_property
    def _recipe(self) -> Recipe:
        kept = Stage(self._parts, self.record["folders"]["points"])
        return recipe_for(self.settings, self.supervised)(self.settings, kept, kept, self.record["facts"])
