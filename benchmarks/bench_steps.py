"""Each step's estimate of its memory, against the peak that it really allocates."""

import tempfile
import tracemalloc
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import Result, case
from featurenet_dist import Settings
from featurenet_dist.data import check_data
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.job import Job
from featurenet_dist.pipeline.planning import DryJob
from featurenet_dist.recipes import recipe_for
from featurenet_dist.rows import as_rows
from featurenet_dist.steps.nodes import among_rows
from featurenet_dist.store.scratch import FolderWorkspace
from featurenet_dist.supervision import Target
from featurenet_dist.values import leaves

#: A step matters if it takes this much. Below the second size, Python's own objects are most of the peak.
MATTERS, NEGLIGIBLE = 50e6, 2e6


@dataclass
class MeasuringJob(Job):
    #: Each step's name, estimate and peak.
    measured: list = field(default_factory=list)

    def step(self, step, *arguments, **named):
        dry = DryJob(self.engine, counted={id(leaf): leaf for leaf in leaves(arguments)})
        dry.step(step, *arguments, **named)
        before = tracemalloc.get_traced_memory()[0]
        tracemalloc.reset_peak()
        value = super().step(step, *arguments, **named)
        estimate = dry.needs[0].memory(self.workspace is not None, self.engine.workers)
        self.measured.append((step.name, estimate, tracemalloc.get_traced_memory()[1] - before))
        return value


def measure_steps(X, classes=None, spills=False, **settings):
    settings = Settings(**{"n_walks": 1, "walk_length": 40} | settings)
    with tempfile.TemporaryDirectory() as folder:
        job = MeasuringJob(ThreadEngine(1), FolderWorkspace(folder) if spills else None)
        data = check_data(as_rows(X), None, job.engine)
        if classes is not None:
            data = replace(data, target=Target.of_labels(classes, None))
        tracemalloc.start()
        try:
            among_rows(job, recipe_for(settings)(job, data, settings, None).graph)
        finally:
            tracemalloc.stop()
    return job.measured


def clusters(n, width, dtype=np.float32):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, width), np.float32) + rng.standard_normal((30, width), np.float32)[np.arange(n) % 30]
    X[1] = X[0]
    return X.astype(dtype)


def words(n, width, per_row):
    rng = np.random.default_rng(0)
    columns = (width ** rng.random(n * per_row)).astype(np.int32) - 1
    return sp.csr_array((np.ones(n * per_row, np.float32), (np.repeat(np.arange(n), per_row), columns)), (n, width))


JOBS = {
    "tall": lambda: measure_steps(clusters(40_000, 60), smoothing=2),
    "tall, on disk, d = 128": lambda: measure_steps(clusters(30_000, 200), spills=True, n_components=128, smoothing=2),
    "cells": lambda: measure_steps(clusters(110_000, 30), neighbors="approximate", smoothing=0),
    "wide": lambda: measure_steps(clusters(300, 60_000)),
    "square": lambda: measure_steps(clusters(4000, 3000, np.float64)),
    "small": lambda: measure_steps(clusters(1500, 2000, np.float64)),
    "sparse": lambda: measure_steps(words(15_000, 50_000, 150)),
    "K = 300": lambda: measure_steps(clusters(10_000, 30), k=300),
    "K = 200, on disk": lambda: measure_steps(clusters(20_000, 30), spills=True, k=200, smoothing=1),
    "200 classes": lambda: measure_steps(clusters(2000, 300), np.arange(2000) % 200),
    "3 classes": lambda: measure_steps(clusters(6000, 200), np.arange(6000) % 3),
    "wide, 2 classes": lambda: measure_steps(clusters(200, 30_000), np.arange(200) % 2),
    "sparse, 5 classes": lambda: measure_steps(words(1500, 50_000, 150), np.arange(1500) % 5),
    "paper": lambda: measure_steps(clusters(15_000, 300), recipe="paper", tau=0.4),
    "paper, on disk, K = 200": lambda: measure_steps(clusters(12_000, 100), spills=True, recipe="paper", k=200),
    "paper, sparse": lambda: measure_steps(words(8000, 20_000, 200), recipe="paper", tau=0.8),
    "precomputed": lambda: measure_steps(words(30_000, 30_000, 80), metric="precomputed"),
}


@case
def step_memory():
    measure_steps(clusters(300, 40), np.arange(300) % 3, smoothing=1)  # compiling allocates too
    measure_steps(clusters(110_000, 8), smoothing=1)
    measure_steps(words(1500, 5000, 50))
    for X in (clusters(300, 40), words(1500, 5000, 50)):
        measure_steps(X, recipe="paper")
    found = [(name, estimate / peak, peak) for job in JOBS.values() for name, estimate, peak in job()]
    name, least, _ = min((each for each in found if each[2] > NEGLIGIBLE), key=lambda each: each[1])
    what = f"Each step's estimate over its peak, in {len(JOBS)} jobs"
    yield Result(f"{what}: the least", f"{least:.2f}x, for `{name}`", "1x", least >= 1)
    most = defaultdict(float)
    for name, ratio, peak in found:
        if peak > MATTERS:
            most[name] = max(most[name], ratio)
    largest = sorted(most, key=most.get, reverse=True)[:3]
    measured = ", ".join(f"{most[name]:.2f}x for `{name}`" for name in largest)
    yield Result("The same: the most, among steps over 50 MB", measured, "1.5x", most[largest[0]] <= 1.5)
