"""What a job will need, estimated from a sample before it starts, and how to run it within its memory."""

from dataclasses import dataclass

import numpy as np

from featurenet_dist.errors import BudgetError
from featurenet_dist.graph.blocks import blocks_of, rows_holding, sample_of
from featurenet_dist.graph.census import Nodes
from featurenet_dist.graph.correlate import tiles_of
from featurenet_dist.graph.layout import TILE
from featurenet_dist.graph.panels import make_panel
from featurenet_dist.pipeline.costs import MB, Costs
from featurenet_dist.resources import usable_memory
from featurenet_dist.rows import Rows
from featurenet_dist.settings import Settings, format_size, size_flag

SAMPLE_ROWS = 2048
#: A scaled copy of the data that is larger than this goes to disk, even where it would fit.
MAX_POINTS_IN_MEMORY = 500 * MB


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


def plan(
    rows: Rows, nodes: Nodes, settings: Settings, stored: bool, supervised: bool = False, always_sample: bool = False
) -> Plan:
    """The quickest way to run a job within its memory, or a `BudgetError` with settings that would fit."""
    costs = Costs(rows, len(nodes), settings, supervised)
    budget = settings.memory_bytes or usable_memory()
    k, tau = costs.k, costs.tau
    correlations = np.zeros(0)
    fits_if_complete = costs.memory(len(nodes) ** 2, False, costs.cores) <= budget / 4
    if costs.exact and (always_sample or not fits_if_complete):
        correlations = _sampled_correlations(rows, nodes, settings.metric)

    links = costs.links(k, tau, correlations)
    options = [(True, workers) for workers in range(costs.cores, 0, -1)]
    stored = stored or (costs.exact and len(nodes) * costs.point_bytes > MAX_POINTS_IN_MEMORY)
    for spills, workers in options if stored else [(False, costs.cores), *options]:
        memory = costs.memory(links, spills, workers)
        if memory <= budget:
            return Plan(links, memory, costs.disk(links) * spills, costs.seconds(links) / workers, spills, workers)

    remedies = [f"--memory {size_flag(memory + 20 * MB)}"]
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


def _sampled_correlations(rows: Rows, nodes: Nodes, metric: str) -> np.ndarray:
    """Between the rows of a sample, in ascending order."""
    wanted = sample_of(nodes.rows, min(SAMPLE_ROWS, max(16, len(nodes) // 8), max(16, rows_holding(rows, 2**22))))
    panel = make_panel(blocks_of(rows, wanted), len(wanted), metric, np.float32)
    found = [
        tile[np.triu_indices_from(tile, 1)] if row == column else tile.ravel().copy()
        for row, column, tile in tiles_of(panel, panel, rows.shape[1], TILE)
    ]
    return np.sort(np.concatenate(found))
