"""The stored points of the nodes, searched in full or cell by cell, one panel in memory at a time."""

from dataclasses import dataclass

import numpy as np

from featurenet_dist.graph.cells import Cells, cells_to_probe
from featurenet_dist.graph.nearest import Neighbours, nearest, search_points
from featurenet_dist.graph.panels import panel_length
from featurenet_dist.graph.shortlist import NOBODY, Shortlists, decode
from featurenet_dist.tasks import Arrays
from featurenet_dist.values import Parts, Value


@dataclass(frozen=True)
class Index(Value):
    """Panels of points, in the order of the nodes or, if there are `cells`, in theirs."""

    panels: Parts
    n_nodes: int
    width: int
    cells: Cells | None = None

    def search(self, queries: Arrays, k: int) -> Neighbours:
        """Each query's `k` nearest nodes, or all nodes if there are fewer."""
        k, cells = min(k, self.n_nodes), self.cells
        if cells is None:
            return nearest(queries, self.panels, k, self.width)

        askers = cells_to_probe(queries["points"], cells.centres, cells.probes, cells.margin)
        lists, first = Shortlists.empty(panel_length(queries), k), 0
        for panel in self.panels:
            bounds = np.clip(cells.bounds - first, 0, panel_length(panel))
            for cell in np.flatnonzero((np.diff(bounds) > 0) & (np.diff(askers.indptr) > 0)):
                asking = askers.indices[askers.indptr[cell] : askers.indptr[cell + 1]]
                points = panel["points"][bounds[cell] : bounds[cell + 1]]
                search_points(queries["points"], asking, points, first + int(bounds[cell]), lists)
            first += panel_length(panel)
        places, similarities = decode(lists.best())
        return Neighbours(np.where(places == NOBODY, NOBODY, cells.nodes[places]), similarities)

    @property
    def recall(self) -> float | None:
        return None if self.cells is None else self.cells.recall
