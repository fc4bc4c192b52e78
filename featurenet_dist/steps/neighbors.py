"""From points to a graph: index the nodes, list each point's nearest, and link them."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from featurenet_dist.graph.cells import RECALL_SAMPLE, SAMPLE_PER_CELL, Cells, find_cells
from featurenet_dist.graph.census import Nodes
from featurenet_dist.graph.graph import Graph, graph_part
from featurenet_dist.graph.index import Index
from featurenet_dist.graph.layout import MAX_PANEL_VALUES
from featurenet_dist.graph.links import LinkRule, both_ways, listed_links, to_weights
from featurenet_dist.graph.nearest import Neighbours
from featurenet_dist.job import Estimate, Work, step
from featurenet_dist.progress import log
from featurenet_dist.tasks import Arrays, spans
from featurenet_dist.values import Parts, Value, sketch

INDEXED_AT_ONCE = 2**15
#: One core's rates, which serve only the estimates of time.
PRODUCTS_PER_SECOND, LINKS_PER_SECOND = 3e10, 1e7


class Points(Protocol):
    """Points whose products are their similarities. There is one for each row, or one for each node."""

    @property
    def parts(self) -> Parts: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    def panel(self, number: int) -> Arrays: ...
    def unit_points(self, nodes: Nodes) -> np.ndarray:
        """The nodes' points, as one float32 array."""


@dataclass(frozen=True)
class NeighborLists(Value):
    """The nearest nodes of each point, in the points' own parts."""

    parts: Parts
    length: int

    def __len__(self) -> int:
        return sum(self.parts.lengths["nodes"])

    def part(self, number: int) -> Neighbours:
        return Neighbours(**self.parts[number])

    def of_rows(self, wanted: np.ndarray, length: int) -> Neighbours:
        """The start of the `wanted` points' lists. `wanted` ascends."""
        shape, bounds = (len(wanted), min(length, self.length)), self.parts.bounds("nodes")
        found = Neighbours(np.empty(shape, np.int32), np.empty(shape, np.float32))
        cuts = np.searchsorted(wanted, bounds)
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            here = slice(cuts[number], cuts[number + 1])
            found.nodes[here], found.similarities[here] = (
                self.part(number).first(length).of(wanted[here] - bounds[number])
            )
        return found

    def of_nodes(self, nodes: Nodes, length: int, wanted: np.ndarray | slice = slice(None)) -> Neighbours:
        places = np.arange(len(nodes)) if len(self) == len(nodes) else nodes.rows
        return self.of_rows(places[wanted], length)

    @property
    def part_bytes(self) -> float:
        return self.parts.nbytes / self.parts.count


@step(version=1)
def build_index(work: Work, points: Points, nodes: Nodes, approximate: bool) -> Index:
    table = points.unit_points(nodes)
    cells, order = None, np.arange(len(table))
    if approximate:
        pieces = [{"points": piece} for piece in np.array_split(table, -(-len(table) // INDEXED_AT_ONCE))]
        chunks = work.fill("scratch/points", pieces.__getitem__, range(len(pieces)), "Indexing", here=True)
        cells = find_cells(table, chunks, work.engine)
        order = cells.nodes
        log.info("Neighbours are approximate: recall %.3f on a sample.", cells.recall)
    panels = _index_panels(*table.shape)

    def panel(number: int) -> Arrays:
        return {"points": table[order[slice(*panels[number])]]}

    parts = work.fill("points", panel, range(len(panels)), "Indexing", here=True)
    return Index(parts, len(table), table.shape[1], cells)


@build_index.estimated_by
def _(points: Points, nodes: Nodes, approximate: bool) -> Estimate[Index]:
    n, width = len(nodes), points.shape[1]
    panels = Parts.sketch(4 * n * width, len(_index_panels(n, width)))
    cells, clustering, seconds = None, 0.0, 0.0
    if approximate:
        n_cells = int(np.sqrt(2 * n))
        cells = Cells(sketch(n_cells, width), sketch(n, dtype=np.int32), sketch(n_cells + 1, dtype=np.int64), 0, 0, 1)
        clustering = 4 * width * min(n, SAMPLE_PER_CELL * n_cells) + 24 * RECALL_SAMPLE * n_cells + 24 * n
        seconds = n * (n_cells + 2 * RECALL_SAMPLE) * width / PRODUCTS_PER_SECOND
    converting = 6 * points.parts.nbytes / points.parts.count
    memory = 4 * n * width + 8 * n + max(clustering, converting)
    panel_bytes = 4 * width * _index_panels(n, width)[0][1]
    result = Index(panels, n, width, cells)
    return Estimate(result, memory, read_per_task=panel_bytes, tasks=panels.count, seconds=seconds)


def _index_panels(n_nodes: int, width: int) -> list[tuple[int, int]]:
    return spans(n_nodes, max(1, MAX_PANEL_VALUES // 2 // width))


@step(version=1)
def find_neighbors(work: Work, index: Index, points: Points, length: int) -> NeighborLists:
    search = partial(_search, index, points, length)
    parts = work.fill("lists", search, range(points.parts.count), "Finding neighbours")
    return NeighborLists(parts, min(length, index.n_nodes))


@find_neighbors.estimated_by
def _(index: Index, points: Points, length: int) -> Estimate[NeighborLists]:
    (n, width), length, n_parts = points.shape, min(length, index.n_nodes), points.parts.count
    compared = index.n_nodes if index.cells is None else min(index.n_nodes, 10 * index.n_nodes**0.5)
    per_query = 44 * length + 12 * width + (0 if index.cells is None else 600)
    return Estimate(
        NeighborLists(Parts.sketch(8 * n * length, n_parts, nodes=n), length),
        memory_per_task=per_query * n / max(n_parts - 1, 1),
        read_per_task=min(2, index.panels.count) * 4 * width * _index_panels(index.n_nodes, width)[0][1],
        tasks=n_parts,
        seconds=n * compared * (width + 20) / PRODUCTS_PER_SECOND,
    )


def _search(index: Index, points: Points, length: int, number: int) -> Arrays:
    return index.search(points.panel(number), length)._asdict()


@step(version=1)
def link_neighbors(
    work: Work, lists: NeighborLists, nodes: Nodes, rule: LinkRule, by_rank: bool, one_sided: float
) -> Graph:
    """The K-τ graph within each node's list. `listed_links` and `both_ways` explain the last two arguments."""
    panels = _link_panels(len(nodes))

    choose = partial(_chosen_links, lists, nodes, rule, by_rank, panels)
    chosen = work.fill("scratch/chosen", choose, range(len(panels)), "Choosing neighbours", here=len(panels) == 1)
    gather = partial(_linked_panel, chosen, panels, one_sided)
    return Graph(work.fill("links", gather, range(len(panels)), "Linking"), nodes)


@link_neighbors.estimated_by
def _(lists: NeighborLists, nodes: Nodes, rule: LinkRule, by_rank: bool, one_sided: float) -> Estimate[Graph]:
    n, panels = len(nodes), _link_panels(len(nodes))
    chosen = n * (min(rule.list_length, n) - 1)
    links = min(1.6 * chosen, n * (n - 1))  # over half of the rows that a row chooses do not choose it back
    return Estimate(
        Graph.sketch(n, links, len(panels), nodes),
        memory_per_task=100 * chosen * panels[0][1] / n + 8 * n,
        read_per_task=lists.part_bytes + 24 * chosen / len(panels),
        tasks=len(panels),
        scratch=12 * chosen,
        seconds=links / LINKS_PER_SECOND,
    )


def _link_panels(n_nodes: int) -> list[tuple[int, int]]:
    return spans(n_nodes, max(8192, -(-n_nodes // 16)))


def _chosen_links(
    lists: NeighborLists, nodes: Nodes, rule: LinkRule, by_rank: bool, panels: list[tuple[int, int]], number: int
) -> Arrays:
    own = lists.of_nodes(nodes, rule.list_length, slice(*panels[number]))
    return listed_links(own, panels[number][0], rule, by_rank)._asdict()


def _linked_panel(chosen: Parts, panels: list[tuple[int, int]], one_sided: float, number: int) -> Arrays:
    return graph_part(to_weights(both_ways(chosen, panels, number, one_sided)))
