"""Memory bounds, and a million rows. The large sets are derived from MNIST and 20 Newsgroups, and are not real data."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.bench_kernels import graph_of, train_on, walks_of
from benchmarks.harness import (
    FEATURENET,
    Result,
    case,
    data_path,
    load,
    peak_memory,
    speedup,
    split_accuracy,
    timed,
    watched,
)
from benchmarks.peers import umap_model
from featurenet_dist.store.matrix import write_matrix

MILLION = 1_000_000
SHIFTS = sorted(((down, right) for down in range(-2, 3) for right in range(-2, 3)), key=np.linalg.norm)


def shifted_images(n):
    """Blocks of MNIST, each shifted another way, and the image that each row came from."""
    images = load("mnist")[0].reshape(-1, 28, 28)
    starts = range(0, n, len(images))
    blocks = (
        np.roll(images[: n - start], shift, (1, 2)).reshape(-1, 784)
        for start, shift in zip(starts, SHIFTS, strict=False)
    )
    return blocks, np.arange(n) % len(images)


def resampled_documents(n):
    """Blocks of 20 Newsgroups, in which each word of a document is kept with a chance of a half."""
    X, rng = load("20newsgroups")[0], np.random.default_rng(0)
    for start in range(0, n, X.shape[0]):
        block = sp.csr_array(X[: n - start], copy=True)
        block.data = rng.binomial(block.data.astype(np.int64), 0.5).astype(np.int16)
        block.eliminate_zeros()
        yield block


def embed(data, folder, *flags):
    return [*FEATURENET, "embed", data, "--quiet", "-o", Path(folder) / "features.npy", *flags]


@case
def memory_bound():
    paper = ("--recipe", "paper", "--tau", "0.7", "--k", "7")
    with tempfile.TemporaryDirectory() as folder:
        for engine, size in (("threads", 2), ("cluster", 4)):
            command = embed(data_path("mnist"), folder, *paper, "--engine", engine, "--memory", f"{size}GB")
            yield peak_memory(
                f"MNIST 70000, 49 million stored links, `--engine {engine} --memory {size}GB`", command, size * 1e9
            )


@case
def wide():
    with tempfile.TemporaryDirectory() as folder:
        path, rng = Path(folder) / "wide.npz", np.random.default_rng(0)
        X = rng.standard_normal((200, MILLION), np.float32)
        X[::2, :50_000] += 0.3
        np.savez(path, X=X)  # a .npz is loaded whole, so the input counts
        del X
        for recipe in ("auto", "paper"):
            command = embed(data_path("20newsgroups"), folder, "--recipe", recipe)
            yield peak_memory(f"20 Newsgroups, recipe {recipe}", command, 1e9)
            yield peak_memory(
                f"200 × 1,000,000 float32, recipe {recipe}", embed(path, folder, "--recipe", recipe), 1.6e9
            )


def bounded_million(what, blocks, folder):
    write_matrix(Path(folder) / "rows.zarr", blocks)
    with (Path(folder) / "result.json").open("w+") as printed:
        seconds, peak = watched(embed(Path(folder) / "rows.zarr", folder, "--memory", "4GB", "--json"), stdout=printed)
        printed.seek(0)
        recall = json.load(printed)["recall"]
    measured = f"{peak / 1e6:.0f} MB, recall {recall:.3f}, in {seconds:.3g} s"
    return seconds, Result(
        f"{what}, from zarr, `--memory 4GB`", measured, "4 GB; recall 0.9", peak <= 4e9 and recall >= 0.9
    )


@case
def million_images():
    blocks, image = shifted_images(MILLION)
    with tempfile.TemporaryDirectory() as folder:
        ours, result = bounded_million("1,000,000 shifted images", blocks, folder)
        features = np.load(Path(folder) / "features.npy")
    yield result
    labels, every_fifth = load("mnist")[1][image], np.arange(MILLION) % 70_001 % 5 == 0

    def accuracy(found):
        return split_accuracy(found[every_fifth], labels[every_fifth], image[every_fifth] < 60_000)

    found = accuracy(features)
    yield Result("The same: accuracy", f"{found:.4f}")
    X = np.concatenate(list(shifted_images(MILLION)[0]), dtype=np.float32)
    umap_model().fit(X[:5000])
    peer, layout = timed(partial(umap_model().fit_transform, X))
    yield speedup("The same, as a whole process", ours, "a warm UMAP", peer, 2)
    yield Result(
        "The same: UMAP's accuracy", f"{accuracy(layout):.4f}", "no higher than ours", found >= accuracy(layout)
    )


@case
def million_documents():
    with tempfile.TemporaryDirectory() as folder:
        yield bounded_million("1,000,000 resampled documents", resampled_documents(MILLION), folder)[1]


@case
def tenfold():
    seconds = {}
    for n in (70_000, 700_000):
        X = np.concatenate(list(shifted_images(n)[0]))
        graph = graph_of(X)
        walking, shards = timed(partial(walks_of, graph), repeats=2)
        seconds[n] = np.array([walking, timed(partial(train_on, shards, graph.shape[0], 32))[0]])
    for stage, small, large in zip(("Walks", "Training"), *seconds.values(), strict=True):
        measured = f"{large / small:.1f}x the time ({large:.3g} s against {small:.3g} s)"
        yield Result(f"{stage} of 700,000 shifted images against 70,000", measured)
    ratio = seconds[700_000].sum() / seconds[70_000].sum()
    yield Result("Both together", f"{ratio:.1f}x the time", "at most 13x", ratio <= 13)
