"""The head of a supervised model in format version 1, which is kept so that it places rows as it did."""

from dataclasses import dataclass

import numpy as np

from featurenet_dist.graph.nearest import Neighbours
from featurenet_dist.rows import Rows
from featurenet_dist.steps.blend import neighbour_means
from featurenet_dist.steps.views import View
from featurenet_dist.values import Value


@dataclass(frozen=True)
class LinearHead(Value):
    """Labels shape only two fixed maps, one of a row and one of its neighbours. No row's own label is looked up."""

    view: View
    vectors: np.ndarray

    def transform(self, rows: Rows, span: tuple[int, int], neighbours: Neighbours, plain: np.ndarray) -> np.ndarray:
        """As many features as there are `plain` ones, which fill what the classes leave."""
        leading, _ = self.view.transform(rows, span)
        leading += neighbour_means(self.vectors, neighbours)
        return np.hstack([leading, plain])[:, : plain.shape[1]]
