"""Memory bounds, and a million rows. The large sets are derived from MNIST and 20 Newsgroups, and are not real data."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.bench_kernels import graph_of
from benchmarks.generated import word_counts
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
from benchmarks.peers import first_release
from featurenet_dist import Settings
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.steps.node2vec import Training
from featurenet_dist.steps.rules import STARTING_DIMENSIONS
from featurenet_dist.store.matrix import write_matrix
from featurenet_dist.walks import walk_tables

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
        _, result = bounded_million("1,000,000 shifted images", blocks, folder)
        features = np.load(Path(folder) / "features.npy")
    yield result
    labels, every_fifth = load("mnist")[1][image], np.arange(MILLION) % 70_001 % 5 == 0

    def accuracy(found):
        return split_accuracy(found[every_fifth], labels[every_fifth], image[every_fifth] < 60_000)

    found = accuracy(features)
    yield Result("The same: accuracy", f"{found:.4f}", "within 0.003 of 0.1.0's 0.9859", found >= 0.9829)


@case
def million_documents():
    labels, found = load("20newsgroups")[1], []
    document = np.arange(MILLION) % len(labels)
    scored = np.arange(MILLION) % 18_847 % 10 == 0
    with tempfile.TemporaryDirectory() as folder:
        write_matrix(rows := Path(folder) / "rows.zarr", resampled_documents(MILLION))
        sp.save_npz(warm := Path(folder) / "warm.npz", word_counts(3000, 5000))
        for options in ({}, first_release(folder)):
            watched(embed(warm, folder, "--neighbors", "approximate"), **options)
            Path(folder, "features.npy").unlink()
            seconds, peak = watched(embed(rows, folder, "--memory", "4GB"), **options)
            features = np.load(Path(folder, "features.npy"))[scored]
            found.append((seconds, peak, split_accuracy(features, labels[document[scored]], document[scored] % 5 > 0)))
    (ours, peak, accuracy), (theirs, _, released) = found
    yield speedup("1,000,000 resampled documents, `--memory 4GB`", ours, "version 0.1.0", theirs, 2)
    measured = f"{accuracy:.4f} against {released:.4f}, in {peak / 1e6:.0f} MB"
    yield Result("The same: accuracy", measured, "within 0.003", accuracy >= released - 0.003)


def walks_and_training(n):
    """Seconds for the walks alone, and for walks and training together, as the default recipe runs them."""
    tables = partial(walk_tables, graph_of(np.concatenate(list(shifted_images(n)[0]))))
    training, engine = Training.of(Settings(), n, STARTING_DIMENSIONS), ThreadEngine(2)

    def walk():
        for _ in engine.stream(
            training.walks.walker,
            lambda threads: training.walks.walker.with_starts(tables(threads)),
            training.walks.shards,
        ):
            pass

    return timed(walk, repeats=2)[0], timed(partial(training.vectors, tables, engine), repeats=2)[0]


@case
def tenfold():
    found = zip(walks_and_training(70_000), walks_and_training(700_000), strict=True)
    for stage, most, (small, large) in zip(("Walks alone", "Walks and training"), (None, 13), found, strict=True):
        measured = f"{large / small:.1f}x the time ({large:.3g} s against {small:.3g} s)"
        verdict = (f"at most {most}x", large <= most * small) if most else ()
        yield Result(f"{stage}, 700,000 shifted images against 70,000", measured, *verdict)
