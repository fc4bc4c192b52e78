"""What a fit will need, found by running its recipe on its steps' estimates, and how to run it within its memory."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from featurenet_dist.budget import spent_memory
from featurenet_dist.data import Data
from featurenet_dist.engines import wants_cluster
from featurenet_dist.engines.threads import ThreadEngine, serial_blas
from featurenet_dist.errors import BudgetError
from featurenet_dist.graph.links import LinkRule
from featurenet_dist.job import Estimate, Job, Step
from featurenet_dist.recipes import Recipe
from featurenet_dist.resources import usable_cores, usable_memory
from featurenet_dist.rows import ArrayRows, Rows
from featurenet_dist.settings import Settings, format_size, size_flag
from featurenet_dist.steps.nodes import among_rows
from featurenet_dist.steps.rules import link_rule
from featurenet_dist.values import Parts, leaves

MB = 10**6
#: Python with its libraries and kernels loaded, and the part of that which comes only after planning.
INTERPRETER_BYTES, UNLOADED_BYTES = 220 * MB, 80 * MB
#: What the allocator holds beyond what is in use.
SLACK = 1.12
#: Larger parts go to disk even where they would fit.
MAX_PARTS_IN_MEMORY = 1000 * MB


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
        time = f"{self.seconds:.2g} s" if self.seconds < 99 else f"{self.seconds / 60:,.0f} minutes"
        return (
            f"About {self.links:,} stored links, {format_size(self.memory)} of memory, {format_size(self.disk)} of "
            f"disk and {time} on {self.workers} worker{'s' if self.workers > 1 else ''}."
        )


@dataclass(frozen=True)
class Need:
    """A step's estimate, with the bytes that its result adds as arrays and as parts."""

    estimate: Estimate
    arrays: float
    parts: float

    def memory(self, spills: bool, workers: int) -> float:
        """At its peak, without what earlier steps have left."""
        estimate, tasks = self.estimate, min(workers, self.estimate.tasks)
        running = self.arrays + estimate.memory + tasks * estimate.memory_per_task
        return running + (tasks * estimate.read_per_task if spills else self.parts + estimate.scratch)


@dataclass
class DryJob(Job):
    """Runs each step's estimate in place of the step."""

    needs: list[Need] = field(default_factory=list)
    counted: dict[int, Any] = field(default_factory=dict)

    def step(self, step: Step, *arguments: Any, **named: Any) -> Any:
        estimate = step.estimate(*arguments, **named)
        new = [leaf for leaf in leaves(estimate.result) if id(leaf) not in self.counted]
        self.counted |= {id(leaf): leaf for leaf in new}
        arrays = sum(leaf.nbytes for leaf in new if isinstance(leaf, np.ndarray))
        self.needs.append(Need(estimate, arrays, sum(leaf.nbytes for leaf in new if isinstance(leaf, Parts))))
        return estimate.result

    def peak(self, spills: bool, workers: int) -> float:
        peak = held = 0.0
        for need in self.needs:
            peak = max(peak, held + need.memory(spills, workers))
            held += need.arrays if spills else need.arrays + need.parts
        return peak


def plan(recipe: Recipe, data: Data, settings: Settings, stored: bool, widest: LinkRule | None = None) -> Plan:
    """The quickest way to run a fit within its memory, or a `BudgetError` with settings that would fit."""
    budget = settings.memory_bytes or usable_memory()
    options = _options(recipe, data, settings, widest, stored)
    for option in options:
        if option.memory <= budget:
            return option

    if settings.metric == "precomputed":
        raise BudgetError(
            f"A graph of {len(data.rows):,} nodes and {options[-1].links:,} stored links would need "
            f"{format_size(options[-1].memory)} of memory, but may use {format_size(budget)}. "
            f"It would fit with --memory {size_flag(options[-1].memory + 20 * MB)}. Fewer --dimensions need less."
        )

    def fits(rule: LinkRule) -> bool:
        changed = settings.replace(k=rule.k, tau=rule.tau)
        return 1.05 * _options(recipe, data, changed, widest and rule, True)[-1].memory <= budget

    rule, least = widest or link_rule(settings), options[-1]
    narrower = [LinkRule(rule.k, higher / 100) for higher in range(int(rule.tau * 100) + 1, 101)]
    narrower += [LinkRule(rule.k >> shift, 1.0) for shift in range(1, rule.k.bit_length())]
    remedies = [f"--memory {size_flag(least.memory + 20 * MB)}"]
    for fitting in narrower[bisect_left(narrower, True, key=fits) :][:1]:
        remedies.insert(0, f"--tau {fitting.tau:g}" + ("" if fitting.k == rule.k else f" --k {fitting.k}"))
    if _input_bytes(data.rows) > budget / 4:
        remedies.append("`featurenet convert`, so that the data stays on disk")
    raise BudgetError(
        f"K = {rule.k} and τ = {rule.tau:g} give about {least.links:,} stored links, and the job would need "
        f"{format_size(least.memory)} of memory, but may use {format_size(budget)}. "
        f"It would fit with {' or '.join(remedies)}."
    )


def _options(recipe: Recipe, data: Data, settings: Settings, widest: LinkRule | None, stored: bool) -> list[Plan]:
    """The ways to run a fit, from the quickest to the one that takes the least memory."""
    job = DryJob(ThreadEngine(1))
    with serial_blas():  # or its idle threads would spin on the cores while the fit begins
        fit = recipe(job, data, settings, widest)
    links = among_rows(job, fit.graph).nnz
    # Under a command's bound, names, labels and whatever a parser left behind count too.
    base = max(INTERPRETER_BYTES + _input_bytes(data.rows), spent_memory() + UNLOADED_BYTES)
    parts = sum(need.parts for need in job.needs)
    disk = parts + max(need.estimate.scratch for need in job.needs) + 8 * links
    seconds = sum(need.estimate.seconds for need in job.needs)

    def option(spills: bool, workers: int) -> Plan:
        peak = job.peak(spills, workers)
        if wants_cluster(settings):
            from featurenet_dist.engines.cluster import PROCESS_BYTES, SERVERS_BYTES

            peak += 16 * fit.graph.nnz + SERVERS_BYTES + workers * PROCESS_BYTES  # Ray's store has the walk tables too
        return Plan(links, int(base + SLACK * peak), int(disk) if spills else 0, seconds / workers, spills, workers)

    cores = usable_cores(settings.n_jobs)
    on_disk = [option(True, workers) for workers in range(cores, 0, -1)]
    if stored or max(need.parts for need in job.needs) > MAX_PARTS_IN_MEMORY:
        return on_disk
    return [option(False, cores), *on_disk]


def _input_bytes(rows: Rows) -> int:
    """The memory that the input itself takes."""
    while hasattr(rows, "rows"):
        rows = rows.rows
    if not isinstance(rows, ArrayRows) or hasattr(rows.array, "chunks"):
        return 0
    if rows.sparse:
        return rows.array.data.nbytes + rows.array.indices.nbytes
    return 0 if isinstance(rows.array.base, np.memmap) else rows.array.nbytes
