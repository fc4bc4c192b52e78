"""Skip-gram's vectors, joined with the components and then smoothed over the graph."""

from functools import partial

import numpy as np

from featurenet_dist.engines.threads import serial_blas
from featurenet_dist.graph.blocks import sample_of
from featurenet_dist.graph.graph import Graph
from featurenet_dist.graph.smoothing import smoothed
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.kernels.combine import combine
from featurenet_dist.kernels.simd import padded
from featurenet_dist.steps.blend import joint_axes, joint_axes_bytes, spread
from featurenet_dist.steps.node2vec import Vectors
from featurenet_dist.steps.scaling import MAX_ROWS
from featurenet_dist.steps.views import Components
from featurenet_dist.tasks import Engine
from featurenet_dist.values import sketch

START_GRAPH_WEIGHT = 0.7
#: The spread that the vectors start with, where a link of length one pulls half as hard as a short one.
START_SPREAD = 3.0


@step(version=1)
def smooth(work: Work, vectors: Vectors, graph: Graph, points: Components, steps: int, d: int) -> Vectors:
    memory = _estimate(vectors, graph, points, steps, d).memory
    return Vectors(work.engine.host(partial(_smooth, vectors.table, graph, points, steps, d), int(memory)))


@smooth.estimated_by
def _estimate(vectors: Vectors, graph: Graph, points: Components, steps: int, d: int) -> Estimate[Vectors]:
    n, width = len(vectors.table), points.shape[1]
    starting = 4 * n * (width + d + 2) + joint_axes_bytes(n, width + vectors.table.shape[1]) / 2
    moving = 8 * graph.nnz + n * (8 * padded(d) + 8 * d + 32)
    reading = max(points.part_bytes, 1.3 * graph.parts.nbytes / graph.parts.count)
    seconds = steps * (graph.nnz + 8 * n) * padded(d) / 3e9
    return Estimate(Vectors(sketch(n, d)), max(starting, moving) + 2e6, read_per_task=reading, tasks=1, seconds=seconds)


def _smooth(vectors: np.ndarray, graph: Graph, points: Components, steps: int, d: int, engine: Engine) -> np.ndarray:
    assert graph.nodes is not None
    with serial_blas():
        start = _first_layout(vectors, points.of_rows(graph.nodes.rows), d, engine.threads)
    start *= START_SPREAD / spread(start)
    return np.ascontiguousarray(smoothed(start, graph.gather(engine.threads), steps, engine.threads))


def _first_layout(vectors: np.ndarray, components: np.ndarray, d: int, threads: int) -> np.ndarray:
    """Skip-gram alone scatters the patches of a long, thin manifold, and they would stay so."""
    sample = sample_of(np.arange(len(vectors)), MAX_ROWS)
    from_linear, from_graph, mean = joint_axes(components[sample], vectors[sample], START_GRAPH_WEIGHT, d)
    layout = combine(components, from_linear, threads, np.float32)
    layout += combine(vectors, from_graph, threads, np.float32)
    layout -= mean
    return layout
