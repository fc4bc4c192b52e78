"""What the cluster engine costs on one machine."""

from functools import partial

import numpy as np

from benchmarks.harness import Result, case, load, timed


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
