"""Fitting, on shapes of data and on settings that nothing was tuned to."""

import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp

from benchmarks.bench_kernels import graph_of, graph_to_features
from benchmarks.generated import around_hubs, clustered, word_counts
from benchmarks.harness import Result, case, measured, speedup, timed
from benchmarks.peers import node2vec_seconds, umap_model
from featurenet_dist import FeatureNet, local_cluster


def shapes_of_data():
    """Each case's name, rows and dimensions."""
    yield "small, 100 × 500", clustered(100, 500)[0], 16
    yield "tall, 40,000 × 30", clustered(40_000, 30)[0], 16
    yield "wide, 500 × 50,000", clustered(500, 50_000)[0], 16
    yield "float64, 10,000 × 300", clustered(10_000, 300, np.float64)[0], 16
    yield "sparse, 8000 × 50,000", word_counts(8000, 50_000), 16
    yield "duplicates, 2000 rows five times each", np.tile(clustered(2000, 300)[0], (5, 1)), 16
    yield "hubs, 10,000 rows around 10", around_hubs(10_000, 300), 16
    for d in (2, 128):
        yield f"d = {d}, 10,000 × 300", clustered(10_000, 300)[0], d


def fit_seconds(X, **settings):
    return timed(partial(FeatureNet(**settings).fit, X), repeats=2)[0]


@case
def shapes():
    warnings.filterwarnings("ignore", module="umap|pynndescent|sklearn")
    for X in (clustered(100, 20)[0], clustered(4200, 20)[0], sp.random_array((4200, 200), density=0.1).tocsr()):
        umap_model(metric="cosine").fit(X)  # each of these compiles another path
    with local_cluster():
        on_cluster = [fit_seconds(X, n_components=d, engine="cluster") for _, X, d in shapes_of_data()]
    for (what, X, d), cluster in zip(shapes_of_data(), on_cluster, strict=True):
        peer, peers_bytes = measured(partial(umap_model(metric="cosine", n_components=d).fit, X))
        _, our_bytes = measured(partial(FeatureNet(d).fit, X))
        auto, paper = (fit_seconds(X, n_components=d, recipe=recipe) for recipe in ("auto", "paper"))
        text = (
            f"default {peer / auto:.1f}x, paper {peer / paper:.1f}x, on a running cluster {peer / cluster:.1f}x a warm "
            f"UMAP ({peer:.3g} s); {our_bytes / 1e6:.0f} MB against {peers_bytes / 1e6:.0f} MB"
        )
        yield Result(what, text, "2x on threads", peer >= 2 * max(auto, paper))


@case
def biases():
    graph = graph_of(clustered(1000, 300)[0], recipe="paper")
    for p, q in ((0.25, 4), (4, 0.25), (0.25, 0.25), (4, 4)):
        ours, _ = timed(partial(graph_to_features, graph, p=p, q=q), repeats=3)
        peer, _ = node2vec_seconds("fastnode2vec", graph, p, q)
        yield speedup(f"1000 rows, graph to features, p = {p}, q = {q}", ours, "fastnode2vec", peer, 2)
