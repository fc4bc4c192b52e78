"""The stored points of the nodes, searched in full or cell by cell, one panel in memory at a time."""

from dataclasses import dataclass

import numpy as np

from featurenet_dist.graph.cells import cells_to_probe, find_cells
from featurenet_dist.graph.layout import MAX_PANEL_VALUES
from featurenet_dist.graph.nearest import Neighbours, nearest, search_points
from featurenet_dist.graph.panels import panel_length
from featurenet_dist.graph.shortlist import NOBODY, Shortlists, decode
from featurenet_dist.progress import log
from featurenet_dist.stage import Stage
from featurenet_dist.tasks import Arrays, spans


@dataclass(frozen=True)
class Index:
    """Panels `points/<i>` in node order; or, if `probes` is set, in the order of the cells in `cells`."""

    stage: Stage
    n_panels: int
    width: int
    probes: int | None = None
    recall: float | None = None
    margin: float = 0.0

    @classmethod
    def build(cls, stage: Stage, points: np.ndarray, approximate: bool, threads: int) -> "Index":
        """Store unit-length float32 `points`, unless an earlier attempt has."""
        panels = spans(len(points), max(1, MAX_PANEL_VALUES // 2 // points.shape[1]))
        order, search = np.arange(len(points)), {}
        if approximate:
            cells = stage.once("cells", lambda: _cells_part(points, threads))
            order, search = cells["nodes"], {name: cells[name].item() for name in ("probes", "recall", "margin")}
            log.info("Neighbours are approximate: recall %.3f on a sample.", search["recall"])
        for number, (start, stop) in enumerate(panels):
            if not stage.has("points", number):
                stage.put("points", {"points": points[order[start:stop]]}, number)
        return cls(stage, len(panels), points.shape[1], **search)

    def facts(self) -> dict:
        """What a run records, from which `Index(stage, **facts)` is this index again."""
        return {name: value for name, value in vars(self).items() if name != "stage"}

    def part_names(self) -> list[str]:
        points = [self.stage.name("points", number) for number in range(self.n_panels)]
        return [*points, self.stage.name("cells")] if self.probes else points

    def search(self, queries: Arrays, k: int) -> Neighbours:
        panels = (self.stage.get("points", number) for number in range(self.n_panels))
        if not self.probes:
            return nearest(queries, panels, k, self.width)

        cells, count = self.stage.get("cells"), panel_length(queries)
        askers = cells_to_probe(queries["points"], cells["centres"], self.probes, self.margin).tocsc()
        lists, first = Shortlists.empty(count, k), 0
        for panel in panels:
            bounds = np.clip(cells["bounds"] - first, 0, panel_length(panel))
            for cell in np.flatnonzero((np.diff(bounds) > 0) & (np.diff(askers.indptr) > 0)):
                asking = askers.indices[askers.indptr[cell] : askers.indptr[cell + 1]]
                points = panel["points"][bounds[cell] : bounds[cell + 1]]
                search_points(queries["points"], asking, points, first + int(bounds[cell]), lists)
            first += panel_length(panel)
        places, similarities = decode(lists.best())
        return Neighbours(np.where(places == NOBODY, NOBODY, cells["nodes"][places]), similarities)


def _cells_part(points: np.ndarray, threads: int) -> Arrays:
    cells = find_cells(points, threads)
    return {
        "centres": cells.centres,
        "nodes": np.argsort(cells.of_point, kind="stable").astype(np.int32),
        "bounds": np.r_[0, np.cumsum(np.bincount(cells.of_point, minlength=len(cells.centres)))],
        "probes": np.array(cells.probes),
        "margin": np.array(cells.margin),
        "recall": np.array(cells.recall),
    }
