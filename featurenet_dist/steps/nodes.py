"""Between rows and nodes: identical rows share a node, and a constant row has none."""

from functools import partial

import numpy as np

from featurenet_dist.data import CheckedRows
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.errors import InputError
from featurenet_dist.graph.census import Nodes, survey
from featurenet_dist.graph.graph import Graph, graph_part, with_copies
from featurenet_dist.job import Estimate, Job, Work, step
from featurenet_dist.steps.extension import link_all_rows
from featurenet_dist.tasks import Arrays, Engine
from featurenet_dist.values import Partitioned


@step(version=1)
def distinct_rows(work: Work, rows: CheckedRows, metric: str) -> Nodes:
    return _nodes_of(rows, metric, work.engine)


@distinct_rows.estimated_by
def _(rows: CheckedRows, metric: str) -> Estimate[Nodes]:
    # All later sizes follow from the nodes, so these are the real ones if the rows have been surveyed.
    nodes = _nodes_of(rows, metric, ThreadEngine(1)) if rows.surveyed else Nodes(np.arange(len(rows)))
    return Estimate(nodes, memory=80 * len(rows))


def _nodes_of(rows: CheckedRows, metric: str, engine: Engine) -> Nodes:
    found = rows.surveyed or survey(rows, engine)
    return require_two(Nodes.merging(found.hashes, found.unlinked(metric)))


def require_two(nodes: Nodes) -> Nodes:
    if len(nodes) < 2:
        raise InputError(
            f"Of the {len(nodes.of_row)} samples, {len(nodes)} can be linked, and a graph takes at least 2. "
            "The others are constant or copies. Check that the right columns were read."
        )
    return nodes


def among_rows(job: Job, graph: Graph, nearest: Partitioned | None = None) -> Graph:
    """The n × n graph, which is only for users to see: walks go among the nodes.

    Rows that are not landmarks are linked to their `nearest` nodes.
    """
    if graph.nodes is None:
        return graph
    has_copies = len(graph.nodes) < len(graph.nodes.of_row)
    seen = job.step(link_copies, graph) if has_copies else graph
    if graph.landmarks is None:
        return seen
    return job.step(link_all_rows, seen, graph.landmarks, graph.n_rows, graph.landmarks[graph.nodes.rows], nearest)


@step(version=1)
def link_copies(work: Work, graph: Graph) -> Graph:
    return Graph(work.fill("links", partial(_with_copies, graph), range(graph.parts.count), "Linking copies"))


@link_copies.estimated_by
def _(graph: Graph) -> Estimate[Graph]:
    assert graph.nodes is not None
    n, n_parts = len(graph.nodes.of_row), graph.parts.count
    result = Graph.sketch(n, graph.nnz + 2 * (n - len(graph.nodes)), n_parts)
    return Estimate(result, memory_per_task=60 * n, read_per_task=3 * graph.parts.nbytes / n_parts, tasks=n_parts)


def _with_copies(graph: Graph, number: int) -> Arrays:
    assert graph.nodes is not None
    start = int(graph.parts.bounds("ends")[number])
    return graph_part(with_copies(graph.panel(number), graph.nodes, start))
