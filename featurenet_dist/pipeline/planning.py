"""What a job will need, estimated from a sample before it starts, and how to run it within its memory."""

from dataclasses import dataclass

import numpy as np

from featurenet_dist.engines import wants_cluster
from featurenet_dist.engines.resources import usable_cores, usable_memory
from featurenet_dist.errors import BudgetError
from featurenet_dist.graph.blocks import VALUES_PER_READ, blocks_of, rows_holding, sample_of
from featurenet_dist.graph.census import Nodes
from featurenet_dist.graph.correlate import tiles_of
from featurenet_dist.graph.layout import TILE, Layout
from featurenet_dist.graph.links import list_length
from featurenet_dist.graph.panels import make_panel
from featurenet_dist.kernels.simd import padded
from featurenet_dist.recipe import AutoRecipe, PaperRecipe, recipe_for
from featurenet_dist.recipe.auto import GRAPH_DIMENSIONS, MAX_LINEAR, MIN_LINEAR
from featurenet_dist.recipe.components import MAX_DENSE_VALUES, MAX_ROWS
from featurenet_dist.rows import ArrayRows, Rows
from featurenet_dist.settings import Settings, format_size

MB = 10**6
#: Python with its libraries and kernels loaded.
INTERPRETER_BYTES = 220 * MB
#: What the allocator holds beyond what is in use.
SLACK = 1.12
SAMPLE_ROWS = 2048
#: One core's rates on the machine of docs/benchmarks.md. They serve only the estimate of time.
PRODUCTS_PER_SECOND, VALUES_PER_SECOND, LINKS_PER_SECOND, TOKEN_DIMENSIONS_PER_SECOND = 6e10, 2e8, 2e7, 2e8


@dataclass(frozen=True)
class Plan:
    #: Entries of the graph, which holds each link in both directions.
    links: int
    memory: int
    #: Of the run, or of the temporary folder that stands in for it.
    disk: int
    seconds: float
    #: Whether intermediate results go to disk, and how many tasks may run at once.
    spills: bool
    workers: int

    def describe(self) -> str:
        return (
            f"About {self.links:,} stored links, {format_size(self.memory)} of memory, {format_size(self.disk)} of "
            f"disk and {self.seconds:.2g} s on {self.workers} workers."
        )


def plan(rows: Rows, nodes: Nodes, settings: Settings, stored: bool, always_sample: bool = False) -> Plan:
    """The quickest way to run a job within its memory, or a `BudgetError` with settings that would fit."""
    costs = _Costs(rows, len(nodes), settings)
    budget = settings.memory_bytes or usable_memory()
    k, tau = costs.k, costs.tau
    correlations = np.zeros(0)
    fits_if_complete = costs.memory(len(nodes) ** 2, False, costs.cores) <= budget / 4
    if costs.exact and (always_sample or not fits_if_complete):
        correlations = _sampled_correlations(rows, nodes, settings.metric)

    links = costs.links(k, tau, correlations)
    options = [(True, workers) for workers in range(costs.cores, 0, -1)]
    for spills, workers in options if stored else [(False, costs.cores), *options]:
        memory = costs.memory(links, spills, workers)
        if memory <= budget:
            return Plan(links, memory, costs.disk(links) * spills, costs.seconds(links) / workers, spills, workers)

    remedies = [f"--memory {format_size(memory + 50 * MB).replace(' ', '')}"]
    candidates = [(k, higher / 100) for higher in range(int(tau * 100) + 1, 101)]
    candidates += [(k >> shift, 1.0) for shift in range(1, k.bit_length())]
    for fewer, higher in candidates:
        if costs.memory(int(1.1 * costs.links(fewer, higher, correlations)), True, 1) <= budget:
            remedies.insert(0, f"--tau {higher:g}" + f" --k {fewer}" * (fewer != k))
            break
    if costs.held > budget / 4:
        remedies.append("`featurenet convert`, so that the data stays on disk")
    raise BudgetError(
        f"K = {k} and τ = {tau:g} give about {links:,} stored links, and the job would need {format_size(memory)} of "
        f"memory, but may use {format_size(budget)}. It would fit with {' or '.join(remedies)}."
    )


class _Costs:
    """Bytes and seconds, counted from the arrays that each stage holds."""

    def __init__(self, rows: Rows, n_nodes: int, settings: Settings) -> None:
        recipe = recipe_for(settings)
        settings = recipe.with_defaults(settings)
        assert settings.k is not None and settings.tau is not None
        self.rows, self.n, self.settings, self.k, self.tau = rows, n_nodes, settings, settings.k, settings.tau
        self.auto, self.approximate = recipe is AutoRecipe, recipe.is_approximate(settings, n_nodes)
        self.exact = recipe is PaperRecipe and not self.approximate
        self.cores, self.held = usable_cores(settings.n_jobs), _held_bytes(rows)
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
        n, points = self.n, self.n * self.point_bytes
        reading = workers * (min(self.rows.n_stored, VALUES_PER_READ) * 12 + 24 * self.rows.shape[1])
        axes = 4 * self.depth * self.rows.shape[1] * self.auto
        if self.exact:
            share = 2 * self.layout.panel / n  # a panel among hubs has twice its share of the links
            task = max(
                2 * self.layout.panel * (self.point_bytes + 48 * self.k) + 16 * TILE**2, 32 * links * min(share, 1)
            )
            linking = workers * task + (0 if spills else 12 * links + 8 * self.k * n * len(self.layout.spans))
            kept = 0 if spills else points
        else:
            sample = (
                4 * min(2 * MAX_DENSE_VALUES, 6 * self.rows.n_stored * min(1, MAX_ROWS / n)) + 200 * self.rows.shape[1]
            )
            linking = max(
                sample * self.auto + axes, points * 1.25 + workers * 100 * MB, 2 * self.list_bytes + 16 * links
            )
            kept = axes + (0 if spills else 2 * points + self.list_bytes)
        width = 4 * padded(self.dimensions)
        buffers = min(n, 22_000) * 2 * width * min(32, max(2, n // 4096)) + (2 * workers + 2) * 4 * MB
        graph = (16 if spills or n == len(self.rows) else 24) * links + min(n, 16_384) ** 2 / 8
        training = graph + n * (3 * width + 4 * workers + 64) + buffers
        finishing = (points + 2 * self.list_bytes) * self.auto + 3 * width * len(self.rows) + 8 * links * (not spills)
        peak = kept + 64 * len(self.rows) + max(reading + linking, training, finishing)
        if wants_cluster(self.settings):
            from featurenet_dist.engines.cluster import PROCESS_BYTES, SERVERS_BYTES

            peak = max(peak, kept + training + graph) + SERVERS_BYTES + workers * PROCESS_BYTES
        return int(INTERPRETER_BYTES + self.held + SLACK * peak)

    def disk(self, links: int) -> int:
        return int(20 * links + self.n * (self.point_bytes * (1 + self.auto) + 16 * self.dimensions) + self.list_bytes)

    def seconds(self, links: int) -> float:
        compared = self.n * (min(self.n, 20 * self.n**0.5) if self.approximate else self.n / (1 + self.exact))
        tokens = self.n * self.settings.n_walks * self.settings.walk_length
        return (
            2 * self.rows.n_stored / VALUES_PER_SECOND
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


def _sampled_correlations(rows: Rows, nodes: Nodes, metric: str) -> np.ndarray:
    """Between the rows of a sample, in ascending order."""
    wanted = sample_of(nodes.rows, min(SAMPLE_ROWS, max(16, len(nodes) // 8), max(16, rows_holding(rows, 2**22))))
    panel = make_panel(blocks_of(rows, wanted), len(wanted), metric, np.float32)
    found = [
        tile[np.triu_indices_from(tile, 1)] if row == column else tile.ravel().copy()
        for row, column, tile in tiles_of(panel, panel, rows.shape[1], TILE)
    ]
    return np.sort(np.concatenate(found))
