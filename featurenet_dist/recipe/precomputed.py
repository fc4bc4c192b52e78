"""A graph that the user brings: an n × n matrix of link weights, where zero is no link."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.graph.blocks import blocks_of
from featurenet_dist.graph.census import UNLINKED, Nodes, Survey
from featurenet_dist.graph.links import Linker
from featurenet_dist.kernels.combine import combine
from featurenet_dist.recipe.base import Placement, Recipe
from featurenet_dist.recipe.paper import PaperRecipe
from featurenet_dist.rows import ArrayRows, Rows
from featurenet_dist.settings import Settings
from featurenet_dist.stage import Stage
from featurenet_dist.tasks import Arrays, Engine


@dataclass(frozen=True)
class _GivenGraph:
    work: Stage
    spans: list[tuple[int, int]]

    def links(self, panel: int) -> sp.csr_array:
        graph = self.work.get("graph")
        return sp.csr_array((graph["data"], graph["indices"], graph["indptr"]), shape=(self.spans[0][1],) * 2)


class PrecomputedRecipe(Recipe):
    """Every link is used, so K and τ play no part. A row's features are the mean of its neighbours' vectors."""

    K, TAU = PaperRecipe.K, PaperRecipe.TAU

    @classmethod
    def find_nodes(cls, settings: Settings, rows: Rows, found: Survey) -> Nodes:
        if rows.shape[0] != rows.shape[1]:
            raise InputError(f"A precomputed graph must be square, not {rows.shape[0]} × {rows.shape[1]}.")
        linked = np.diff(_undirected(rows).indptr) > 0
        return Nodes(np.where(linked, np.cumsum(linked) - 1, UNLINKED))

    def prepare(self, rows: Rows, nodes: Nodes, engine: Engine) -> None:
        graph = _undirected(rows)[nodes.rows][:, nodes.rows].astype(np.float32)
        graph.sort_indices()
        self.work.put("graph", {"data": graph.data, "indices": graph.indices, "indptr": graph.indptr})
        given = _weights(rows, (0, len(rows)))
        self.work.put("given", {"data": given.data, "indices": given.indices, "indptr": given.indptr})

    def linker(self, nodes: Nodes, work: Stage, engine: Engine) -> Linker:
        return _GivenGraph(self.work, [(0, len(nodes))])

    def finish(self, vectors: np.ndarray, nodes: Nodes, threads: int) -> tuple[np.ndarray, Arrays]:
        n, given = len(nodes.of_row), self.work.get("given")
        output = {"vectors": np.vstack([vectors, vectors.mean(axis=0)])[nodes.of_row], "mean": vectors.mean(axis=0)}
        if self.settings.recipe == "paper":
            return output["vectors"], output
        rows = ArrayRows(sp.csr_array((given["data"], given["indices"], given["indptr"]), shape=(n, n)))
        return self.place(rows, (0, n), output).features, output

    def place(self, rows: Rows, span: tuple[int, int], output: Arrays) -> Placement:
        weights = _weights(rows, span)
        totals = weights.sum(axis=1)[:, None]
        means = combine(weights, output["vectors"]) / np.where(totals > 0, totals, 1)
        return Placement(np.where(totals > 0, means, output["mean"]).astype(np.float32), totals[:, 0] == 0)

    def part_names(self) -> list[str]:
        return []


def _weights(rows: Rows, span: tuple[int, int]) -> sp.csr_array:
    weights = sp.vstack([sp.csr_array(block) for block in blocks_of(rows, np.arange(*span))], format="csr")
    if weights.nnz and weights.data.min() < 0:
        raise InputError(
            f"Negative values in data: a precomputed graph has the weight {weights.data.min():g}. "
            "Give similarities of zero or more, not distances or correlations."
        )
    return weights


def _undirected(rows: Rows) -> sp.csr_array:
    graph = _weights(rows, (0, len(rows))).astype(np.float32)
    upper = sp.triu(graph.maximum(graph.T), k=1, format="csr")
    return upper + upper.T
