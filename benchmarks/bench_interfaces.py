"""Every command and public function, on generated inputs that nothing was tuned to."""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.bench_kernels import graph_of, graph_to_features
from benchmarks.harness import FEATURENET, Result, case, speedup, timed, watched
from benchmarks.peers import node2vec_seconds, umap_model
from featurenet_dist import FeatureNet

UMAP_SCRIPT = """
import pandas, umap
table = pandas.read_csv("rows.csv")
features = umap.UMAP(n_components=16, metric="correlation").fit_transform(table.drop(columns="label"))
pandas.DataFrame(features).assign(label=table["label"]).to_csv("umap.csv")
"""
#: Each call, and what it is set beside. They run in this order, in a fresh process.
CALLS = {
    "model = FeatureNet().fit(X)": "umap.UMAP(n_components=16).fit(X)",
    "model.transform(X + 0.1)": "PCA(16).fit(X).transform(X + 0.1)",
    "model.unfamiliar(X + 0.1)": "PCA(16).fit(X).transform(X + 0.1)",
    "SupervisedFeatureNet().fit(X, y)": "umap.UMAP(n_components=16).fit(X, y)",
    "embed_anndata(AnnData(X))": "umap.UMAP(n_components=16).fit(X)",
    "model.save('model.zarr')": "AnnData(obsm={'f': model.embedding_}, obsp={'g': model.graph_}).write_zarr('a.zarr')",
    "load('model.zarr')": "read_zarr('a.zarr')",
    "evaluate(model.embedding_, y)": "LogisticRegressionCV(Cs=7, cv=10).fit(model.embedding_, y)",
    "io.write_features('f.csv', model.embedding_, io.Dataset(X))": "pandas.DataFrame(model.embedding_).to_csv('p.csv')",
    "io.read('rows.csv', io.ReadOptions(labels='label'))": "pandas.read_csv('rows.csv')",
}
CALLS_SCRIPT = """
import json, sys, time, pandas, umap
from anndata import AnnData, read_zarr
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegressionCV
from featurenet_dist import FeatureNet, SupervisedFeatureNet, embed_anndata, io, load
from featurenet_dist.evaluation import evaluate
table = pandas.read_csv("rows.csv")
X, y = table.drop(columns="label").to_numpy(), table["label"].to_numpy()
def seconds(call):
    start = time.perf_counter()
    exec(call, globals())
    return time.perf_counter() - start
print(json.dumps([[seconds(call) for _ in range(3)] for call in sys.argv[1:]]))
"""
AVX2_SCRIPT = """
from benchmarks.bench_interfaces import *
print(json.dumps([fit_seconds(clustered(10_000, 300)[0], recipe=recipe) for recipe in ("auto", "paper")]))
"""


def clustered(n, width, dtype=np.float32):
    rng = np.random.default_rng(0)
    y = rng.integers(20, size=n)
    hidden = rng.normal(size=(20, 15))[y] + 0.7 * rng.normal(size=(n, 15))
    return (hidden @ rng.normal(size=(15, width)) + 2 * rng.normal(size=(n, width))).astype(dtype), y


def shapes_of_data():
    rng = np.random.default_rng(0)
    yield "small, 100 × 500", clustered(100, 500)[0]
    yield "tall, 40,000 × 30", clustered(40_000, 30)[0]
    yield "wide, 500 × 50,000", clustered(500, 50_000)[0]
    yield "float64, 10,000 × 300", clustered(10_000, 300, np.float64)[0]
    words = (
        rng.zipf(1.3, (8000, 80)) * (1 + rng.integers(20, size=(8000, 1)) * (rng.random((8000, 80)) < 0.5))
    ) % 50_000
    counts = sp.csr_array((np.ones(words.size, np.float32), (np.repeat(np.arange(8000), 80), words.ravel())))
    yield "sparse, 8000 × 50,000", counts
    yield "duplicates, 2000 rows five times each", np.tile(clustered(2000, 300)[0], (5, 1))
    hubs = rng.normal(size=(10, 300))
    yield (
        "hubs, 10,000 rows around 10",
        np.vstack([hubs, hubs[np.arange(9990) % 10] + 0.9 * rng.normal(size=(9990, 300))]),
    )


def fit_seconds(X, **settings):
    return timed(partial(FeatureNet(**settings).fit, X), repeats=2)[0]


def write_table(folder):
    X, y = clustered(1000, 784)
    header = ",".join([*(f"x{column}" for column in range(784)), "label"])
    np.savetxt(Path(folder) / "rows.csv", np.column_stack([X, y]), "%.5g", ",", header=header, comments="")


@case
def shapes():
    warnings.filterwarnings("ignore", module="umap|pynndescent|sklearn")
    for X in (clustered(100, 20)[0], clustered(4200, 20)[0], sp.random_array((4200, 200), density=0.1).tocsr()):
        umap_model(metric="cosine").fit(X)  # each of these compiles another path
    for what, X in shapes_of_data():
        peer, _ = timed(partial(umap_model(metric="cosine").fit, X))
        auto, paper = (fit_seconds(X, recipe=recipe) for recipe in ("auto", "paper"))
        measured = f"default {peer / auto:.1f}x, paper {peer / paper:.1f}x a warm UMAP ({peer:.3g} s)"
        yield Result(what, measured, "2x", peer >= 2 * max(auto, paper))


@case
def biases():
    graph = graph_of(clustered(1000, 300)[0], recipe="paper")
    for p, q in ((0.25, 4), (4, 0.25), (0.25, 0.25), (4, 4)):
        ours, _ = timed(partial(graph_to_features, graph, p=p, q=q), repeats=3)
        peer, _ = node2vec_seconds("fastnode2vec", graph, p, q)
        yield speedup(f"1000 rows, graph to features, p = {p}, q = {q}", ours, "fastnode2vec", peer, 2)


@case
def avx2():
    X = clustered(10_000, 300)[0]
    peer, _ = timed(lambda: umap_model().fit(X), repeats=2)
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "", "OPENBLAS_CORETYPE": "Haswell"}
    done = subprocess.run([sys.executable, "-c", AVX2_SCRIPT], env=os.environ | older, capture_output=True, check=True)
    for recipe, ours in zip(("auto", "paper"), json.loads(done.stdout), strict=True):
        what = f"10,000 × 300, recipe {recipe}, held to AVX2 ({ours / fit_seconds(X, recipe=recipe):.1f}x its own time)"
        yield speedup(what, ours, "a warm UMAP with AVX-512", peer, 2)


@case
def functions():
    with tempfile.TemporaryDirectory() as folder:
        write_table(folder)
        calls = [*CALLS, *dict.fromkeys(CALLS.values())]
        done = subprocess.run([sys.executable, "-c", CALLS_SCRIPT, *calls], cwd=folder, capture_output=True, check=True)
    seconds = dict(zip(calls, json.loads(done.stdout), strict=True))
    for call, other in CALLS.items():
        (first, *warm), (_, *others) = seconds[call], seconds[other]
        yield Result(f"`{call}`", f"first {first:.2g} s, warm {min(warm):.2g} s; `{other}` {min(others):.2g} s")


@case
def commands():
    data = "rows.csv --labels label"
    lines = [
        f"embed {data} -o features.csv",
        f"embed {data} -o features.csv --engine cluster",
        f"graph {data} --run run.zarr",
        "walk run.zarr",
        "train run.zarr",
        f"transform run.zarr {data} -o placed.csv",
        "evaluate features.csv",
        f"compare {data} --methods featurenet,pca",
        f"tune {data} --run search",
        "report run.zarr -o report.html",
        f"convert {data} -o rows.zarr",
        "demo",
        "--help",
    ]
    with tempfile.TemporaryDirectory() as folder:
        write_table(folder)
        run = partial(watched, cwd=folder, stderr=subprocess.DEVNULL)
        floor, _ = timed(partial(run, [sys.executable, "-c", "import numba, scipy.sparse; numba.njit(lambda: 0)()"]), 2)
        yield Result("The floor: starting Python, SciPy and numba", f"{floor:.2g} s")
        cold = run([*FEATURENET, *lines[0].split()], env=os.environ | {"NUMBA_CACHE_DIR": f"{folder}/empty"})
        yield Result("`embed` of a 1000 × 784 CSV, compiling its kernels", f"{cold[0]:.2g} s, {cold[1] / 1e6:.0f} MB")
        found = {line: run([*FEATURENET, *line.split()]) for line in lines}
        for line, (seconds, peak) in found.items():
            yield Result(f"`{line.replace(data, 'DATA')}`", f"{seconds:.2g} s, {peak / 1e6:.0f} MB")
        peer = min(run([sys.executable, "-c", UMAP_SCRIPT])[0] for _ in range(2))
        yield speedup("`embed` as a whole process", found[lines[0]][0], "a script with UMAP", peer, 5)
