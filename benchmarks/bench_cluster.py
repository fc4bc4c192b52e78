"""What the cluster engine costs on one machine, and what a second host gains."""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Result, case, load, speedup, timed

#: Runs on the head. A small job goes first, so that every worker and actor has loaded its kernels.
GRAPH_AND_WALKS = """
import json, time
from featurenet_dist import pipeline
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.rows import NpyRows
from featurenet_dist.settings import Settings

settings = Settings(recipe="paper", k=7, tau=0.7, p=0.75, q=1.5, dask="head")
for name in ("warm", "rows"):
    start = time.perf_counter()
    pipeline.build_graph(Dataset(NpyRows(f"{name}.npy")), settings, f"{name}.zarr")
    linked = time.perf_counter()
    pipeline.walk(f"{name}.zarr", {"dask": "head"})
print(json.dumps({"graph": linked - start, "walks": time.perf_counter() - linked}))
"""


@case
def cluster_overhead(name="reuters_train"):
    from featurenet_dist import FeatureNet
    from featurenet_dist.engines import local_cluster

    X, _ = load(name)

    def fit(engine):
        return FeatureNet(recipe="paper", tau=0.5, k=50, p=0.75, q=1.5, engine=engine).fit_transform(X)

    on_threads, expected = timed(partial(fit, "threads"), repeats=8)
    with local_cluster():
        on_cluster, features = timed(partial(fit, "cluster"), repeats=8)
    assert np.array_equal(features, expected)
    ratio = on_cluster / on_threads
    measured = f"{ratio:.1f}x the time on threads ({on_cluster:.3g} s against {on_threads:.3g} s)"
    yield Result("Reuters on the cluster engine, cluster already up", measured, "at most 2x", ratio <= 2)
    cold, _ = timed(partial(fit, "cluster"))
    yield Result("The same, starting and stopping Dask and Ray", f"{cold:.3g} s")


@case
def two_hosts():
    from tests.cluster.hosts import why_no_hosts

    cores = sorted(os.sched_getaffinity(0))
    if reason := why_no_hosts("taskset") or (len(cores) < 2 and "there is only one core"):
        yield Result("2 single-core hosts against 1", f"not run: {reason}")
        return
    for n_rows in (70_000, 40_000):
        X = load("mnist")[0][:n_rows]
        one, two = (_graph_and_walks(X, cores[:count]) for count in (1, 2))
        what = f"2 single-core hosts against 1, {len(X):,} MNIST rows"
        yield speedup(f"{what}, graph and walks", sum(two.values()), "one host", sum(one.values()), 1.7)
        for stage in one:
            yield speedup(f"{what}, {stage} alone", two[stage], "one host", one[stage])


def _graph_and_walks(X, cores):
    """Seconds for each stage. A host's processes are all pinned to its core, and the job's to the head's."""
    from tests.cluster.hosts import FEATURENET, make_hosts, wait_for_text

    with tempfile.TemporaryDirectory() as folder, make_hosts(Path(folder), ["head", "other"][: len(cores)]) as hosts:
        np.save(Path(folder, "rows.npy"), X)
        np.save(Path(folder, "warm.npy"), X[: len(X) // 4])
        for host, core in zip(hosts, cores, strict=True):
            join = [] if host is hosts[0] else ["--join", "head"]
            wait_for_text(host.start("taskset", "-c", core, *FEATURENET, "node", *join), "--dask tls://")
        return json.loads(hosts[0].run("taskset", "-c", cores[0], sys.executable, "-c", GRAPH_AND_WALKS).stdout)
