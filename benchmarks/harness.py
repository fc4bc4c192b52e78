"""What every benchmark shares: data sets, timing, peak memory and the table of results.

A benchmark is a function marked with `@case` that yields `Result`s. `python -m benchmarks NAME…` runs them.
"""

import ctypes
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import scipy.sparse as sp

SMALL_SUITE = (
    *("mnist1000", "arcene", "musk1", "cnae9", "spambase", "pbmc68k_reduced"),
    *("allaml", "tox_171", "colon", "orl", "warpar10p", "coil20"),
)
SCORE_C = (0.1, 1, 10, 100)
FEATURENET = (sys.executable, "-m", "featurenet_dist")


@dataclass
class Result:
    """One measured figure beside its target. `met` is None for a figure that is only reported."""

    what: str
    measured: str
    target: str = ""
    met: bool | None = None


CASES: dict[str, Callable[[], Iterator[Result]]] = {}


def case(function):
    CASES[function.__name__.replace("_", "-")] = function
    return function


def speedup(what, ours, peer_name, peer, target=None):
    """Our seconds against a peer's, with the least ratio that we aim for."""
    measured = f"{peer / ours:.{1 + (peer < 3 * ours)}f}x {peer_name} ({ours:.3g} s against {float(f'{peer:.3g}'):g} s)"
    return Result(what, measured, f"{target:g}x" if target else "", peer / ours >= target if target else None)


def data_path(name):
    """docs/benchmarks.md says what the folder named by FEATURENET_DATA holds."""
    return Path(os.environ["FEATURENET_DATA"]) / f"{name}.npz"


def load(name):
    """A data set's matrix and labels."""
    with np.load(data_path(name)) as file:
        if "X" in file:
            return file["X"], file["y"]
        return sp.csr_array((file["data"], file["indices"], file["indptr"]), shape=tuple(file["shape"])), file["y"]


def timed(function, repeats=1):
    """The least seconds of `repeats` calls, and the last result."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        best = min(best, time.perf_counter() - start)
    return best, result


def measured(function):
    """The seconds of one call, and the most bytes that it added to this process."""

    def kilobytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)  # or memory that earlier calls freed would hide this one's
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = kilobytes("VmRSS")
    return timed(function)[0], 1024 * max(0, kilobytes("VmHWM") - before)


def watched(command, stdout=subprocess.DEVNULL, **options):
    """Run a command. Return its seconds and the peak summed PSS of its processes, without clean file pages."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([str(word) for word in command], stdout=stdout, **options)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(map(_held_bytes, [process, *process.children(recursive=True)])))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.03)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak


def _held_bytes(process):
    try:
        lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
    except OSError:
        return 0
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith(("Pss_Anon:", "Pss_Shmem:")))


def peak_memory(what, command, most):
    """Run a command, and compare its peak with `most` bytes."""
    seconds, peak = watched(command)
    return Result(what, f"{peak / 1e6:.0f} MB, in {seconds:.3g} s", f"under {most / 1e6:.0f} MB", peak <= most)


def score(features, labels, shuffles=1, seed=0):
    """F1-micro over 10 folds at the best C of four, averaged over shuffles of the folds."""
    from featurenet_dist.evaluation import evaluate

    return np.mean([evaluate(features, labels, C=SCORE_C, seed=seed + i).f1_micro for i in range(shuffles)])


def split_accuracy(features, labels, is_training):
    """Of a multinomial logistic regression, on the rows that it was not trained on."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    features = scale(features.astype(np.float64))
    model = LogisticRegression(max_iter=300).fit(features[is_training], labels[is_training])
    return model.score(features[~is_training], labels[~is_training])
