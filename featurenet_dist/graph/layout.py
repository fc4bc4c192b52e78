"""How nodes are cut into panels and tiles. It follows from the data alone, since BLAS rounds by shape."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from featurenet_dist.tasks import spans

TILE = 1024
#: Enough pairs of panels to occupy a cluster, and few enough to keep the task graph small.
MAX_PANELS = 64
#: Links within a pair of panels are held as 16-bit positions.
MAX_PANEL_ROWS = 2**16
MAX_PANEL_VALUES = 2**24
#: Below these, float64 costs nothing that a user would notice, and keeps exact ties exact.
MAX_FLOAT64_PRODUCTS, MAX_FLOAT64_VALUES = 2e10, 2e7


@dataclass(frozen=True)
class Layout:
    n_nodes: int
    width: int
    panel: int
    tile: int
    dtype: type

    @classmethod
    def for_data(cls, n_nodes: int, width: int, values_per_row: float) -> "Layout":
        count = max(min(-(-n_nodes // 512), 4), min(-(-n_nodes // (4 * TILE)), MAX_PANELS))
        panel = min(-(-n_nodes // count), MAX_PANEL_ROWS, max(8, int(MAX_PANEL_VALUES / max(values_per_row, 1))))
        tile = -(-panel // -(-panel // TILE))
        small = n_nodes**2 * width <= MAX_FLOAT64_PRODUCTS and n_nodes * width <= MAX_FLOAT64_VALUES
        return cls(n_nodes, width, panel, tile, np.float64 if small else np.float32)

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        return spans(self.n_nodes, self.panel)
