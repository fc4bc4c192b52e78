"""Whether `--memory` holds where it is tightest: each job runs under the least bound that the product accepts."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.generated import around_hubs, clustered, word_counts, write_table
from benchmarks.harness import FEATURENET, Result, case, watched
from featurenet_dist.settings import parse_size

EMBED = "embed -o features.npy --n-walks 1"
#: In this order, since some read what others wrote.
JOBS = (
    f"{EMBED} dense.npy --labels labels.txt --run auto.zarr",
    f"{EMBED} dense.npy --recipe paper --tau 0.9 --run paper.zarr",
    f"{EMBED} dense.csv",
    f"{EMBED} dense.npy --batch labels.txt --remove-batch",
    "fit classes.npz --run model.zarr --no-score",
    f"{EMBED} dense.npy --dimensions 128 --k 100",
    f"{EMBED} dense.npy --recipe paper --neighbors approximate",
    f"{EMBED} dense.npy --engine cluster",
    f"{EMBED} tall.npy",
    f"{EMBED} wide.npy --metric spearman --impute mean",
    f"{EMBED} sparse.npz",
    f"{EMBED} sparse.npz --recipe paper --tau 0.95",
    f"{EMBED} hubs.npy --recipe paper --tau 0.4",
    f"{EMBED} graph.npz --metric precomputed",
    "transform auto.zarr dense.csv -o placed.csv",
    "transform paper.zarr dense.npy -o placed.csv",
    "predict model.zarr dense.npy -o predicted.csv",
    "communities auto.zarr -o members.csv",
    "evaluate auto.zarr",
    "report auto.zarr -o report.html",
    "tune dense.npy --labels labels.txt --run search --trials 1 --p 1 --q 1 --n-walks 1 --no-dashboard",
)


def write_inputs(folder):
    X, y = clustered(40_000, 800)
    np.save(folder / "dense.npy", X)
    np.savetxt(folder / "labels.txt", y, "%d")
    np.savez(folder / "classes.npz", X=X[:6000], y=np.arange(6000) % 800)
    write_table(folder / "dense.csv", *X.shape)
    np.save(folder / "tall.npy", clustered(300_000, 30)[0])
    np.save(folder / "wide.npy", clustered(300, 100_000)[0])
    np.save(folder / "hubs.npy", around_hubs(15_000, 100))
    sp.save_npz(folder / "sparse.npz", word_counts(20_000, 50_000), compressed=False)
    sp.save_npz(folder / "graph.npz", sp.random_array((100_000,) * 2, density=3e-4, rng=0).tocsr(), compressed=False)


def under_least_bound(words, folder):
    """Start too low, and follow each refusal's advice. Return the bound that was accepted, and the peak under it."""
    bound = "200MB"
    while True:
        with tempfile.TemporaryFile("w+") as messages:
            try:
                return bound, watched([*FEATURENET, *words, "--memory", bound], cwd=folder, stderr=messages)[1]
            except subprocess.CalledProcessError as error:
                messages.seek(0)
                advice = re.findall(r"--memory (?:to )?([\d.]+[MG]B)", text := messages.read())
                if not advice or parse_size(advice[-1]) <= parse_size(bound):
                    raise RuntimeError(f"{words} under {bound}: {text}") from error
                bound = advice[-1]


@case
def tight_bounds():
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        shares = {}
        for job in JOBS:
            bound, peak = under_least_bound(job.split(), folder)
            shares[job.replace(EMBED, "embed").partition(" --trials")[0]] = peak / parse_size(bound)
            print(f"{job}: {peak / 1e6:.0f} MB of {bound}", file=sys.stderr)
    fullest = max(shares, key=shares.get)
    measured = f"{min(shares.values()):.0%} to {shares[fullest]:.0%} of the bound, the most for `{fullest}`"
    yield Result(
        f"{len(JOBS)} commands at the least `--memory` that each accepts", measured, "100%", shares[fullest] <= 1
    )
