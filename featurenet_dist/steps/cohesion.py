"""How far a node's neighbours are each other's too, which tells whether the graph has communities."""

from dataclasses import dataclass

import numpy as np

from featurenet_dist.graph.blocks import sample_of
from featurenet_dist.graph.cells import search_on_threads
from featurenet_dist.graph.census import Nodes
from featurenet_dist.graph.panels import unit_rows
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.steps.neighbors import NeighborLists
from featurenet_dist.steps.views import Components
from featurenet_dist.values import Value

N_ASKED, N_NEIGHBOURS = 1024, 8
#: More nodes are thinned to this many. Deep inside a large community, neighbours differ by noise and share little.
MAX_NODES = 20_000


@dataclass(frozen=True)
class Cohesion(Value):
    #: 0 by chance, and 1 in cliques.
    share: float


@step(version=2)
def measure_cohesion(work: Work, points: Components, lists: NeighborLists, nodes: Nodes) -> Cohesion:
    n = min(len(nodes), MAX_NODES)
    if n <= N_NEIGHBOURS + 1:
        return Cohesion(1.0)
    asked = sample_of(np.arange(n), N_ASKED)
    if len(nodes) == n:
        others = lists.of_nodes(nodes, N_NEIGHBOURS + 1).nodes[:, 1:]
    else:
        others = _searched_around(asked, points.of_rows(sample_of(nodes.rows, n), unit_rows), work.threads)
    own = others[asked]
    shared = (others[own][..., None] == own[:, None, None]).any(axis=-1).mean()
    chance = N_NEIGHBOURS / n
    return Cohesion(float((shared - chance) / (1 - chance)))


@measure_cohesion.estimated_by
def _(points: Components, lists: NeighborLists, nodes: Nodes) -> Estimate[Cohesion]:
    memory = 96 * min(len(nodes), MAX_NODES) + 10**6
    if len(nodes) > MAX_NODES:
        memory += 6 * points.shape[1] * (MAX_NODES + N_ASKED * N_NEIGHBOURS)
    return Estimate(Cohesion(1.0), memory, read_per_task=max(points.part_bytes, lists.part_bytes), tasks=1)


def _searched_around(asked: np.ndarray, table: np.ndarray, threads: int) -> np.ndarray:
    """Each point's neighbours in the `table`, filled in for the `asked` points and for their neighbours."""
    others = np.zeros((len(table), N_NEIGHBOURS), np.int32)
    others[asked] = search_on_threads(table[asked], table, N_NEIGHBOURS + 1, threads).nodes[:, 1:]
    reached = np.unique(others[asked])
    others[reached] = search_on_threads(table[reached], table, N_NEIGHBOURS + 1, threads).nodes[:, 1:]
    return others
