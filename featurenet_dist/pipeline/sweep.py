"""Many embeddings of one data set, for a search. The rows are compared once, and each result is `FeatureNet`'s own."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.engines.threads import ThreadEngine, serial_blas
from featurenet_dist.graph.blocks import stack
from featurenet_dist.graph.exact import ExactGraph
from featurenet_dist.graph.links import Subgraphs
from featurenet_dist.pipeline.intake import take_in
from featurenet_dist.pipeline.planning import plan
from featurenet_dist.pipeline.training import Training
from featurenet_dist.recipe import Recipe, recipe_for
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import as_rows
from featurenet_dist.settings import Settings
from featurenet_dist.stage import Stage
from featurenet_dist.tasks import Arrays, MemoryWorkspace
from featurenet_dist.walks import walk_tables


class Sweep:
    """Serves every K up to `max_k` and every τ down to `min_tau`."""

    #: The settings that need a sweep of their own.
    SHAPES_GRAPH = ("recipe", "metric", "neighbors", "impute", "scaling", "n_linear", "whiten", "n_components")

    def __init__(self, X: Any, settings: Settings, max_k: int, min_tau: float) -> None:
        settings = settings.replace(k=max_k, tau=min_tau, engine="threads", dask=None, ray=None)
        engine, parts = ThreadEngine(usable_cores(settings.n_jobs)), MemoryWorkspace()
        intake = take_in(as_rows(X), settings, engine)
        plan(intake.rows, intake.nodes, settings, stored=False)
        self._nodes, facts = intake.nodes, {"n_nodes": len(intake.nodes)}
        self._recipe = recipe_for(settings)(settings, Stage(parts, "kept"), Stage(parts, "work"), facts)
        self._recipe.work.put("nodes", {"of_row": intake.nodes.of_row})
        with serial_blas():
            self._recipe.prepare(intake.rows, intake.nodes, engine)
        linker = self._recipe.linker(self._nodes, Stage(MemoryWorkspace(), "graph"), engine)
        self._subgraphs = None
        if isinstance(linker, ExactGraph):
            self._subgraphs = Subgraphs(stack(engine.map(linker.correlations, range(len(linker.spans)), "Linking")))
        parts.drop("kept")  # only new rows need them
        self._latest: tuple[tuple[int, float], sp.csr_array, Arrays] | None = None

    def graph_key(self, k: int, tau: float) -> str:
        """Equal for equal graphs."""
        graph = self._graph(k, tau)
        return hashlib.sha256(
            graph.indptr.astype(np.int64).tobytes() + graph.indices.tobytes() + graph.data.tobytes()
        ).hexdigest()[:20]

    def embed(self, k: int, tau: float, threads: int = 1, **changes: Any) -> np.ndarray:
        if self._latest is None or self._latest[0] != (k, tau):
            graph = self._graph(k, tau)
            self._latest = (k, tau), graph, walk_tables(graph, threads)
        _, graph, tables = self._latest
        recipe = self._with(k=k, tau=tau, **changes)
        training = Training(recipe.settings, len(self._nodes), recipe.dimensions)
        vectors = training.vectors(lambda _: tables, ThreadEngine(threads))
        with serial_blas():
            vectors = recipe.refine(vectors, lambda: graph, threads)
            return recipe.finish(vectors, self._nodes, threads)[0]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}

    def _with(self, **changes: Any) -> Recipe:
        return replace(self._recipe, settings=self._recipe.settings.replace(**changes))

    def _graph(self, k: int, tau: float) -> sp.csr_array:
        if self._subgraphs:
            return self._subgraphs.links(k, tau)
        linker = self._with(k=k, tau=tau).linker(self._nodes, Stage(MemoryWorkspace(), "graph"), ThreadEngine(1))
        return stack(map(linker.links, range(len(linker.spans))))
