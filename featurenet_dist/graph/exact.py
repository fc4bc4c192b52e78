"""The exact K-τ graph, as tasks: every pair of panels is correlated once, and then each panel gathers its links."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.correlate import tiles_of
from featurenet_dist.graph.gather import Strong, gather_links
from featurenet_dist.graph.layout import Layout
from featurenet_dist.graph.links import Links, both_ways, nonzero, to_weights
from featurenet_dist.graph.select import select_links
from featurenet_dist.graph.shortlist import NOBODY, Shortlists, best_keys, decode
from featurenet_dist.tasks import Arrays
from featurenet_dist.values import Parts


@dataclass(frozen=True)
class ExactGraph:
    """The three kinds of task. Each reads what those before it have left in `pairs` and `chosen`."""

    layout: Layout
    points: Parts
    k: int
    tau: float
    pairs: Parts
    chosen: Parts

    @property
    def spans(self) -> list[tuple[int, int]]:
        return self.layout.spans

    @property
    def pairs_of_panels(self) -> list[tuple[int, int]]:
        panels = range(len(self.spans))
        return [(i, j) for i in panels for j in panels if i < j] + [(i, i) for i in panels]  # short tasks last

    def correlate(self, pair: tuple[int, int]) -> dict[str, np.ndarray]:
        left, of_rows = self._begin(pair[0])
        right, of_columns = (left, of_rows) if pair[0] == pair[1] else self._begin(pair[1])

        most = min(self.layout.tile, len(of_rows.keys)) * min(self.layout.tile, len(of_columns.keys)) + 1
        ends, values = np.empty((2, most), np.uint16), np.empty(most, np.float32)
        found_ends, found_values = [], []
        origin, tau = (self.spans[pair[0]][0], self.spans[pair[1]][0]), np.float32(self.tau)
        for row, column, tile in tiles_of(left, right, self.layout.width, self.layout.tile):
            count = select_links(tile, (row, column), origin, tau, of_rows, of_columns, ends, values)
            found_ends.append(ends[:, :count].copy())
            found_values.append(values[:count].copy())
        strong = {"ends": np.concatenate(found_ends, axis=1), "values": nonzero(np.concatenate(found_values))}
        return strong | {"of_rows": of_rows.best()} | ({} if left is right else {"of_columns": of_columns.best()})

    def merge_shortlists(self, panel: int) -> dict[str, np.ndarray]:
        """The links that a panel's rows have only because of K."""
        keys = [self.pairs[other, panel]["of_columns"] for other in range(panel)]
        keys += [self.pairs[panel, other]["of_rows"] for other in range(panel, len(self.spans))]
        targets, values = decode(best_keys(np.hstack(keys), self.k))
        weak = (targets != NOBODY) & (values < np.float32(self.tau))
        return Links.chosen(self.spans[panel][0], targets, values, weak)._asdict()

    def links(self, panel: int) -> sp.csr_array:
        return to_weights(self.correlations(panel))

    def correlations(self, panel: int) -> sp.csr_array:
        earlier = [self._strong(other, panel, side=1) for other in range(panel + 1)]
        later = [self._strong(panel, other, side=0) for other in range(panel, len(self.spans))]
        return gather_links(earlier + later, both_ways(self.chosen, self.spans, panel))

    def _begin(self, panel: int) -> tuple[Arrays, Shortlists]:
        start, stop = self.spans[panel]
        return self.points[panel], Shortlists.empty(stop - start, self.k)

    def _strong(self, *pair: int, side: int) -> Strong:
        """A pair's links, as its panel on this `side` sees them."""
        part = self.pairs[pair]
        return Strong(part["ends"][side], part["ends"][1 - side], part["values"], self.spans[pair[1 - side]][0])
