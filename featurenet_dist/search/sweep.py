"""Many fits of one data set, which share the results of their steps. Each gives exactly what `FeatureNet` would."""

from dataclasses import replace
from typing import Any

import numpy as np

from featurenet_dist.data import CheckedRows, check_data
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.graph.links import LinkRule
from featurenet_dist.job import Job
from featurenet_dist.pipeline.planning import plan
from featurenet_dist.recipes import recipe_for, stop_at_graph
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import as_rows
from featurenet_dist.settings import Settings
from featurenet_dist.steps.correlation import standardize
from featurenet_dist.steps.neighbors import build_index
from featurenet_dist.tasks import MemoryWorkspace
from featurenet_dist.values import Parts, fingerprint, with_parts

#: The settings that no step before the graph takes. Any other needs a sweep of its own.
LATE_SETTINGS = (
    "k",
    "tau",
    "p",
    "q",
    "n_walks",
    "walk_length",
    "window",
    "negative",
    "ns_exponent",
    "epochs",
    "trainer",
    "graph_weight",
    "smoothing",
)


class Sweep:
    """Serves every K up to `max_k` and every τ down to `min_tau`. It holds no rows, so it is light to send."""

    def __init__(self, X: Any, settings: Settings, max_k: int, min_tau: float) -> None:
        self._settings = settings.replace(k=max_k, tau=min_tau, engine="threads", dask=None, ray=None)
        self._recipe, self._widest = recipe_for(settings), LinkRule(max_k, min_tau)
        job = Job(ThreadEngine(usable_cores(settings.n_jobs)))
        data = check_data(as_rows(X), settings.impute, job.engine)
        plan(self._recipe, data, self._settings, stored=False, widest=self._widest)
        stop_at_graph(self._recipe, job, data, self._settings, self._widest)
        self._data, self._results = replace(data, rows=CheckedRows(data.rows.outline)), job.latest
        for name in self._results.keys() & {standardize.name, build_index.name}:  # only new rows need these points
            self._results[name] = with_parts(self._results[name], _emptied)

    def graph_key(self, k: int | None, tau: float | None) -> str:
        """Equal for equal graphs."""
        settings = self._settings.replace(k=k, tau=tau)
        graph, _ = stop_at_graph(self._recipe, self._job(1), self._data, settings, self._widest)
        return fingerprint(graph.gather())

    def embed(self, threads: int = 1, **changes: Any) -> np.ndarray:
        fit = self._recipe(self._job(threads), self._data, self._settings.replace(**changes), self._widest)
        return fit.features.gather()

    def _job(self, threads: int) -> Job:
        return Job(ThreadEngine(threads), latest=self._results)


def _emptied(parts: Parts) -> Parts:
    return replace(parts, workspace=MemoryWorkspace())
