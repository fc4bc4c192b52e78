"""The memory, disk and time of a job, as formulas."""

import numpy as np

from featurenet_dist.budget import spent_memory
from featurenet_dist.engines import wants_cluster
from featurenet_dist.graph.blocks import VALUES_PER_READ
from featurenet_dist.graph.layout import TILE, Layout
from featurenet_dist.graph.links import list_length
from featurenet_dist.kernels.simd import padded
from featurenet_dist.recipe import AutoRecipe, PaperRecipe, recipe_for
from featurenet_dist.recipe.auto import GRAPH_DIMENSIONS, MAX_LINEAR, MIN_LINEAR
from featurenet_dist.recipe.components import MAX_DENSE_VALUES, MAX_ROWS, MAX_SPARSE_VALUES
from featurenet_dist.recipe.eigen import OVERSAMPLING
from featurenet_dist.recipe.supervised import MAX_COMPONENTS
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import ArrayRows, Rows
from featurenet_dist.settings import Settings

MB = 10**6
#: Python with its libraries and kernels loaded, and the part of that which comes only after planning.
INTERPRETER_BYTES, UNLOADED_BYTES = 220 * MB, 80 * MB
#: What the allocator holds beyond what is in use.
SLACK = 1.12
#: One core's rates on the machine of docs/benchmarks.md. They serve only the estimate of time.
PRODUCTS_PER_SECOND, VALUES_PER_SECOND, LINKS_PER_SECOND, TOKEN_DIMENSIONS_PER_SECOND = 6e10, 2e8, 2e7, 2e8


class Costs:
    """Bytes and seconds, counted from the arrays that each stage holds."""

    def __init__(self, rows: Rows, n_nodes: int, settings: Settings, supervised: bool) -> None:
        self.supervised, recipe = supervised, recipe_for(settings)
        settings = recipe.with_defaults(settings)
        assert settings.k is not None and settings.tau is not None
        self.rows, self.n, self.settings, self.k, self.tau = rows, n_nodes, settings, settings.k, settings.tau
        self.auto, self.approximate = recipe is AutoRecipe, recipe.is_approximate(settings, n_nodes)
        self.exact = recipe is PaperRecipe and not self.approximate
        self.cores, self.held = usable_cores(settings.n_jobs), _held_bytes(rows)
        # Under a command's bound, names, labels and whatever a parser left behind count too.
        self.base = max(INTERPRETER_BYTES + self.held, spent_memory() + UNLOADED_BYTES)
        self.dimensions = max(settings.n_components, GRAPH_DIMENSIONS * self.auto)
        per_row = rows.n_stored / len(rows)
        self.layout = Layout.for_data(n_nodes, rows.shape[1], per_row)
        linear = settings.n_linear or max(MAX_LINEAR if rows.sparse else MIN_LINEAR, settings.n_components * 3 // 2)
        self.depth = min(linear, *rows.shape) if self.auto else per_row
        self.point_bytes = self.depth * (
            4 if self.auto else 12 if rows.sparse else np.dtype(self.layout.dtype).itemsize
        )
        self.list_bytes = 0 if self.exact else 8 * min(n_nodes, max(16, list_length(self.k, self.tau))) * len(rows)

    def links(self, k: int, tau: float, correlations: np.ndarray) -> int:
        if self.settings.metric == "precomputed":
            return self.rows.n_stored
        # About half of the rows that a row chooses do not choose it back.
        chosen = 1.5 * self.n * (k if self.exact else list_length(k, tau) - 1)
        strong = self.n**2 * (1 - np.searchsorted(correlations, tau) / len(correlations)) if len(correlations) else 0
        return int(min(max(chosen, strong + chosen / 2), self.n * (self.n - 1)))

    def memory(self, links: int, spills: bool, workers: int) -> int:
        n, n_rows, points = self.n, len(self.rows), self.n * self.point_bytes
        axes = 4 * self.depth * self.rows.shape[1] * self.auto
        # A worker holds a block of rows and, if it reads them from a store, its own copy of the axes.
        reading = workers * (12 * min(self.rows.n_stored, VALUES_PER_READ) + 24 * self.rows.shape[1] + axes * spills)
        if self.exact:
            kept, linking = points * (not spills), reading + self._exact_linking(links, spills, workers)
        else:
            kept = axes + (2 * points + self.list_bytes) * (not spills)
            searching = 1.25 * points + workers * min(100 * MB, 4 * points)
            linking = max(self._components(self.depth), reading + searching, 2 * self.list_bytes + 16 * links)

        width = 4 * padded(self.dimensions)
        buffers = min(n, 22_000) * 2 * width * min(32, max(2, n // 4096)) + (2 * workers + 2) * 4 * MB
        graph = (16 if spills or n == n_rows else 24) * links + min(n, 16_384) ** 2 / 8
        training = graph + n * (4 * width + 4 * workers + 64) + buffers
        finishing = (points + 2 * self.list_bytes) * self.auto + 3 * width * n_rows + 8 * links * (not spills)
        finishing = max(finishing, (points + graph / 2 + 5 * width * n) * self.auto)  # smoothing
        if self.supervised:
            finishing += max(self._components(MAX_COMPONENTS), 32 * MAX_COMPONENTS * min(n, MAX_ROWS))

        peak = kept + 64 * n_rows + max(linking, training, finishing)
        if wants_cluster(self.settings):
            from featurenet_dist.engines.cluster import PROCESS_BYTES, SERVERS_BYTES

            peak = max(peak, kept + training + graph) + SERVERS_BYTES + workers * PROCESS_BYTES
        return int(self.base + SLACK * peak)

    def _exact_linking(self, links: int, spills: bool, workers: int) -> float:
        correlating = 2 * self.layout.panel * (self.point_bytes + 48 * self.k) + 16 * TILE**2
        gathering = 32 * links * min(2 * self.layout.panel / self.n, 1)  # a panel of hubs has twice its share
        results = 12 * links + 8 * self.k * self.n * len(self.layout.spans)
        return workers * max(correlating, gathering) + results * (not spills)

    def _components(self, count: float) -> float:
        """To find this many principal components."""
        rows, n = self.rows, min(self.n, MAX_ROWS)
        values = rows.n_stored * n / len(rows)
        if rows.sparse:
            values, columns = min(values, MAX_SPARSE_VALUES), min(rows.shape[1], values / 20)
            return self.auto * (56 * values + 20 * (count + OVERSAMPLING) * (columns + 2 * n))
        per_value = 5 + rows.dtype.itemsize * (rows.portable and values <= MAX_DENSE_VALUES)  # a file is read once
        return self.auto * max(
            per_value * min(values, MAX_DENSE_VALUES) + 40 * (count + OVERSAMPLING) * n, 160 * rows.shape[1]
        )

    def disk(self, links: int) -> int:
        return int(20 * links + self.n * (self.point_bytes * (1 + self.auto) + 16 * self.dimensions) + self.list_bytes)

    def seconds(self, links: int) -> float:
        compared = self.n * (min(self.n, 20 * self.n**0.5) if self.approximate else self.n / (1 + self.exact))
        tokens = self.n * self.settings.n_walks * self.settings.walk_length
        return (
            (2 + 3 * self.auto) * self.rows.n_stored / VALUES_PER_SECOND
            + compared * (self.depth + 20) / PRODUCTS_PER_SECOND * (5 if self.exact and self.rows.sparse else 1)
            + links / LINKS_PER_SECOND
            + tokens * (self.dimensions + 8) / TOKEN_DIMENSIONS_PER_SECOND
        )


def _held_bytes(rows: Rows) -> int:
    """The memory that the input itself takes."""
    while hasattr(rows, "rows"):
        rows = rows.rows
    if not isinstance(rows, ArrayRows) or hasattr(rows.array, "chunks"):
        return 0
    if rows.sparse:
        return rows.array.data.nbytes + rows.array.indices.nbytes
    return 0 if isinstance(rows.array.base, np.memmap) else rows.array.nbytes
