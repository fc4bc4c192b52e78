"""Every public function, as a first call and warm, beside a peer, the library that it wraps, or a floor."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.generated import write_table
from benchmarks.harness import Result, case, measured, timed

#: The least ratio of the other's time to ours that we aim for. A floor has none.
TARGETS = {"peer": 2, "wraps": 0.9, "floor": None}
SETUP = """
import networkx, numpy, pandas, pyarrow.csv, umap, zarr
from anndata import AnnData
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import NearestNeighbors
from featurenet_dist import FeatureNet, SupervisedFeatureNet, embed_anndata, io, load
from featurenet_dist.evaluation import evaluate, evaluate_held_out, evaluate_refitting
from featurenet_dist.evaluation.compare import compare
from featurenet_dist.report import find_communities, map_rows, plots, write_report
from itertools import count
from pathlib import Path

table = pandas.read_csv("rows.csv")
X, y, fresh = table.drop(columns="label").to_numpy("f4").copy(), table["label"].to_numpy(), count()
new = X[:1000] + 0.1
def classifier(): return LogisticRegressionCV(Cs=7, cv=10)
def read_csv(): return pyarrow.csv.read_csv("rows.csv", pyarrow.csv.ReadOptions(block_size=2**22))
def matrix(): return numpy.vstack([b.drop_columns("label").to_tensor().to_numpy() for b in read_csv().to_batches()])
def write_csv(columns): pyarrow.csv.write_csv(pyarrow.table({str(i): c for i, c in enumerate(columns)}), "a.csv")
def read_arrays(): return {path: zarr.open_array(path)[...] for path in {c.parent for c in Path("m.zarr").rglob("c.*")}}
def edges(links): write_csv([end[links.row <= links.col] for end in (links.row, links.col, links.data)])
def draw(plot, *args, **options):
    plot(*args, ax=(figure := Figure()).subplots(), **options)
    figure.savefig("a.png")
"""
#: Our call; what the other is to it; the other's name and call. Later ones use what earlier ones made.
CALLS = (
    (
        "model = FeatureNet().fit(X); F, G = model.embedding_, model.graph_",
        "peer",
        "UMAP",
        "U = umap.UMAP(15, 16).fit(X)",
    ),
    ("FeatureNet(recipe='paper').fit(X)", "peer", "UMAP", "U = umap.UMAP(15, 16).fit(X)"),
    ("SupervisedFeatureNet().fit(X, y)", "peer", "supervised UMAP", "umap.UMAP(15, 16).fit(X, y)"),
    ("embed_anndata(AnnData(X))", "peer", "UMAP", "U = umap.UMAP(15, 16).fit(X)"),
    ("model.transform(new)", "peer", "UMAP", "U.transform(new)"),
    ("model.unfamiliar(new)", "floor", "`transform`", "model.transform(new)"),
    ("model.save('m.zarr')", "wraps", "zarr", "zarr.save_group(f'{next(fresh)}.zarr', *arrays.values())"),
    ("load('m.zarr')", "wraps", "zarr", "read_arrays()"),
    ("evaluate(F, y)", "peer", "scikit-learn", "classifier().fit(F, y)"),
    (
        "evaluate_held_out(F, y, F[:500], y[:500])",
        "peer",
        "scikit-learn",
        "classifier().fit(F, y).score(F[:500], y[:500])",
    ),
    (
        "evaluate_refitting(lambda: PCA(16), X, y)",
        "floor",
        "its ten PCA fits",
        "[PCA(16).fit_transform(X[rows]) for rows, _ in StratifiedKFold(10).split(X, y)]",
    ),
    ("compare(X, y, 'featurenet,pca')", "floor", "its two fits", "FeatureNet().fit(X), PCA(16).fit_transform(X)"),
    ("map_rows(F)", "peer", "UMAP in 2-D", "umap.UMAP().fit(F)"),
    ("C = find_communities(G)", "peer", "NetworkX", "networkx.community.louvain_communities(networkx.Graph(G))"),
    ("draw(plots.plot_adjacency, G, y, communities=C)", "floor", "an empty figure", "draw(lambda ax: ax)"),
    ("draw(plots.plot_communities, G, y, communities=C)", "floor", "an empty figure", "draw(lambda ax: ax)"),
    ("draw(plots.plot_class_links, G, y)", "floor", "an empty figure", "draw(lambda ax: ax)"),
    ("draw(plots.plot_degrees, G)", "floor", "an empty figure", "draw(lambda ax: ax)"),
    (
        "write_report('r.html', features=F, graph=G, settings={}, labels=y, X=X)",
        "floor",
        "its map and five empty figures",
        "map_rows(F), [draw(lambda ax: ax) for _ in range(5)]",
    ),
    ("io.read('rows.csv')", "wraps", "Arrow", "matrix()"),
    (
        "io.convert(['rows.csv'], f'{next(fresh)}.zarr')",
        "wraps",
        "Arrow and zarr",
        "zarr.save(f'{next(fresh)}.zarr', matrix())",
    ),
    ("io.write_features('f.csv', F, io.Dataset(X))", "wraps", "Arrow", "write_csv(F.T)"),
    ("io.write_edges('g.edg', G)", "wraps", "Arrow", "edges(G.tocoo())"),
)


def measure_calls():
    """In a fresh process, so that a first call loads its kernels. Ours all come before any other."""
    exec(SETUP, names := {})

    def measure(code):
        first, peak = measured(lambda: exec(code, names))
        return first, timed(lambda: exec(code, names), 5 if first < 1 else 1)[0], peak

    ours = [measure(call[0]) for call in CALLS]
    names["arrays"] = {path: array for path, array in names["read_arrays"]().items() if array.dtype.kind in "fiu"}
    others = {code: measure(code) for code in dict.fromkeys(call[-1] for call in CALLS)}
    print(json.dumps([(own, others[call[-1]]) for own, call in zip(ours, CALLS, strict=True)]))


@case
def functions():
    for n in (1000, 20_000):
        with tempfile.TemporaryDirectory() as folder:
            write_table(Path(folder) / "rows.csv", n)
            start = f"import os, {__name__} as bench; os.chdir({folder!r}); bench.measure_calls()"
            printed = subprocess.check_output([sys.executable, "-W", "ignore", "-c", start])
        for (code, kind, name, _), ((first, warm, peak), (_, other, others_peak)) in zip(
            CALLS, json.loads(printed), strict=True
        ):
            target, call = (
                TARGETS[kind],
                code.partition(";")[0].split(" = ")[-1].replace("f'{next(fresh)}.zarr'", "OUT"),
            )
            text = (
                f"{other / warm:.1f}x {name} ({warm:.2g} s against {other:.2g} s); first call {first:.2g} s; "
                f"{peak / 1e6:.0f} MB against {others_peak / 1e6:.0f} MB"
            )
            yield Result(
                f"`{call}`, {n:,} rows", text, f"{target}x" if target else "a floor", target and other / warm >= target
            )
