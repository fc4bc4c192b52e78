"""Every command as a whole process, the first time on a machine and after that, beside a script or a floor."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

from benchmarks.bench_search import EMPTY_SEARCH
from benchmarks.generated import write_table
from benchmarks.harness import FEATURENET, Result, case, watched

READ = "import pandas; X = pandas.read_csv('rows.csv'); y = X.pop('label'); "
SCORE = (
    "from sklearn import linear_model, preprocessing; "
    "score = lambda F: linear_model.LogisticRegressionCV(Cs=7, cv=10).fit(preprocessing.scale(F), y); "
)
EMBED = "import pickle, umap; U = umap.UMAP(15, 16, 'correlation'); F = U.fit_transform(X); "
START = "import numba, scipy.sparse, zarr; numba.njit(lambda: 0)()"
#: What a command is set beside: a user's script for the same job, which we aim to beat twice over, or a floor.
SCRIPTS = {
    "a script with UMAP": f"{READ}{EMBED}pandas.DataFrame(F).assign(label=y).to_csv('u.csv'); "
    "pickle.dump(U, open('u.pickle', 'wb'))",
    "a script with a saved UMAP": f"{READ}import pickle; "
    "pandas.DataFrame(pickle.load(open('u.pickle', 'rb')).transform(X + 0.1)).to_csv('v.csv')",
    "a script that scores UMAP and PCA": f"{READ}{SCORE}{EMBED}from sklearn.decomposition import PCA; "
    "score(F), score(PCA(16).fit_transform(X))",
    "a script that scores and maps": f"import pandas, umap; F = pandas.read_csv('u.csv', index_col=0); {SCORE}"
    "y = F.pop('label'); score(F); "
    "pandas.DataFrame(umap.UMAP().fit_transform(F)).plot.scatter(0, 1).figure.savefig('u.png')",
}
FLOORS = {
    "starting numba and zarr": START,
    "starting numba and scikit-learn": "import numba, pandas, sklearn.model_selection; numba.njit(lambda: 0)()",
    "starting numba and matplotlib": "import numba, matplotlib.figure, sklearn.neighbors; numba.njit(lambda: 0)()",
    "reading the file with Arrow": "import numba, zarr, pyarrow.csv; pyarrow.csv.read_csv('rows.csv')",
    "starting Dask and Ray": "import featurenet_dist\nwith featurenet_dist.local_cluster(): pass",
    "an empty search on Ray Tune": EMPTY_SEARCH,
}
COMMANDS = {
    "embed rows.csv -o features.csv": "a script with UMAP",
    "embed rows.csv -o features.csv --engine cluster": "starting Dask and Ray",
    "graph rows.csv --run run.zarr": "reading the file with Arrow",
    "walk run.zarr": "starting numba and zarr",
    "train run.zarr": "starting numba and zarr",
    "transform run.zarr rows.csv -o placed.csv": "a script with a saved UMAP",
    "evaluate features.csv": "starting numba and scikit-learn",
    "compare rows.csv --methods featurenet,pca": "a script that scores UMAP and PCA",
    "tune rows.csv --run search --trials 2 --p 1 --q 1": "an empty search on Ray Tune",
    "report run.zarr -o report.html": "a script that scores and maps",
    "convert rows.csv -o rows.zarr": "reading the file with Arrow",
    "demo": "starting numba and matplotlib",
}
MADE = ("run.zarr", "rows.zarr", "search")


@case
def commands():
    for n in (1000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            write_table(Path(folder) / "rows.csv", n)
            lines = [line for line in COMMANDS if n == 1000 or line != "demo"]
            yield from _commands(Path(folder), lines, n)
            yield _on_a_node(Path(folder), n)


def _commands(folder, lines, n):
    run = partial(
        watched, cwd=folder, stderr=subprocess.DEVNULL, env=os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"}
    )

    def run_all():
        for name in MADE:  # or a command would only resume
            shutil.rmtree(folder / name, ignore_errors=True)
        return [run([*FEATURENET, *line.split()]) for line in lines]

    @cache
    def other(name):
        return min(run([sys.executable, "-c", (SCRIPTS | FLOORS)[name]]) for _ in range(1 + (name in FLOORS)))

    run([sys.executable, "-c", SCRIPTS["a script with UMAP"]])  # UMAP caches some of its kernels too
    for line, (first, _), (seconds, peak) in zip(lines, run_all(), run_all(), strict=True):
        name = COMMANDS[line]
        theirs, their_peak = other(name)
        text = (
            f"{theirs / seconds:.1f}x {name} ({seconds:.2g} s against {theirs:.2g} s); first time {first:.2g} s; "
            f"{peak / 1e6:.0f} MB against {their_peak / 1e6:.0f} MB"
        )
        verdict = ("2x", theirs >= 2 * seconds) if name in SCRIPTS else ("a floor",)
        yield Result(f"`{line}`" + f", {n:,} rows" * (line != "demo"), text, *verdict)


def _on_a_node(folder, n):
    """In a network namespace, since a node listens beyond loopback."""
    from tests.cluster.hosts import make_hosts, why_no_hosts

    what = f"`node -- featurenet embed rows.csv --run node.zarr`, {n:,} rows"
    if reason := why_no_hosts():
        return Result(what, f"not run: {reason}")
    with make_hosts(folder, ["head"]) as [host]:
        floor, (seconds, peak) = (
            watched(host.command(*FEATURENET, "node", "--", *job), env=host.environment, stderr=subprocess.DEVNULL)
            for job in (["true"], [*FEATURENET, "embed", "rows.csv", "--run", "node.zarr"])
        )
    text = f"{floor[0] / seconds:.1f}x an idle node ({seconds:.2g} s against {floor[0]:.2g} s); {peak / 1e6:.0f} MB"
    return Result(what, f"{text} against {floor[1] / 1e6:.0f} MB", "a floor")
