"""The commands as whole processes, the first time on a machine and after that, beside a script or a floor."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.bench_search import EMPTY_SEARCH
from benchmarks.generated import write_table
from benchmarks.harness import FEATURENET, Result, case, watched

SIZES = (100, 10_000)
READ = "import pandas, pickle; X = pandas.read_csv('rows.csv'); y = X.pop('label'); "
#: What a command is set beside: a user's script for the same job, which we aim to beat twice over, or a floor.
SCRIPTS = {
    "a script with UMAP": f"{READ}import umap; U = umap.UMAP(15, 16, 'correlation'); "
    "pandas.DataFrame(U.fit_transform(X)).to_csv('u.csv'); pickle.dump(U, open('u.pickle', 'wb'))",
    "a script with a saved UMAP": f"{READ}"
    "pandas.DataFrame(pickle.load(open('u.pickle', 'rb')).transform(X + 0.1)).to_csv('v.csv')",
    "a script with scanpy": f"{READ}from benchmarks.bench_studies import scanpy_leiden; "
    "pandas.Series(scanpy_leiden(X.to_numpy())).to_csv('c.csv')",
    "a script with a random forest": f"{READ}from sklearn.ensemble import RandomForestClassifier as Forest; "
    "pickle.dump(Forest(200, n_jobs=-1).fit(X, y), open('f.pickle', 'wb'))",
    "a script with a saved forest": f"{READ}"
    "pandas.DataFrame(pickle.load(open('f.pickle', 'rb')).predict_proba(X)).to_csv('p.csv')",
}
FLOORS = {
    "starting Python": "",
    "starting numba and zarr": "import numba, scipy.sparse, zarr; numba.njit(lambda: 0)()",
    "starting numba and scikit-learn": "import numba, pandas, sklearn.model_selection; numba.njit(lambda: 0)()",
    "starting numba and matplotlib": "import numba, matplotlib.figure, sklearn.neighbors; numba.njit(lambda: 0)()",
    "starting Dask and Ray": "import featurenet_dist\nwith featurenet_dist.local_cluster(): pass",
    "an empty search on Ray Tune": EMPTY_SEARCH,
}
#: In this order, since some read what others wrote.
COMMANDS = {
    "--help": "starting Python",
    "embed rows.csv -o features.csv --run run.zarr": "a script with UMAP",
    "embed rows.csv -o features.csv --engine cluster": "starting Dask and Ray",
    "transform run.zarr rows.csv -o placed.csv": "a script with a saved UMAP",
    "fit rows.csv --run model.zarr --no-score": "a script with a random forest",
    "predict model.zarr rows.csv -o predicted.csv": "a script with a saved forest",
    "explain model.zarr -o columns.csv": "starting numba and zarr",
    "communities rows.csv -o members.csv": "a script with scanpy",
    "evaluate features.csv": "starting numba and scikit-learn",
    "report run.zarr -o report.html": "starting numba and matplotlib",
    "tune rows.csv --run search --trials 2 --p 1 --q 1": "an empty search on Ray Tune",
}
MADE = ("run.zarr", "model.zarr", "search")


@case
def commands():
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache", "PYTHONPATH": str(Path(__file__).parents[1])}
        run = partial(watched, cwd=folder, stderr=subprocess.DEVNULL, env=environment)

        def ours():
            for name in MADE:  # or a command would only resume
                shutil.rmtree(Path(folder, name), ignore_errors=True)
            return {line: run([*FEATURENET, *line.split()])[0] for line in COMMANDS}

        def others(scripts):
            return {name: run([sys.executable, "-c", script])[0] for name, script in scripts.items()}

        write_table(Path(folder, "rows.csv"), SIZES[0])
        first, floors, by_size = ours(), others(FLOORS), []
        others({"its own cached kernels": SCRIPTS["a script with UMAP"]})
        for n in SIZES:
            write_table(Path(folder, "rows.csv"), n)
            by_size.append((ours(), others(SCRIPTS) | floors))
    for line, name in COMMANDS.items():
        ratios = [theirs[name] / own[line] for own, theirs in by_size]
        times = " and ".join(f"{own[line]:.2g} s" for own, _ in by_size)
        text = f"{times}; {ratios[0]:.1f}x and {ratios[1]:.1f}x {name}; first time {first[line]:.2g} s"
        what = " ".join(word for word in line.split() if "." not in word and word not in ("-o", "--run", "search"))
        yield Result(f"`{what}`", text, *(("2x", min(ratios) >= 2) if name in SCRIPTS else ("a floor",)))
