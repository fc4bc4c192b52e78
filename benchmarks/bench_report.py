"""The time and size of a report, and its map and communities beside their peers."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import Result, case, load, speedup, timed


@case
def report_size(name="mnist"):
    from featurenet_dist.pipeline import fit
    from featurenet_dist.report import map_rows, write_report
    from featurenet_dist.settings import Settings

    X, labels = load(name)
    fitted = fit(X, Settings())
    names = [f"image-{row}" for row in range(len(labels))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"

        def write(rows):
            parts = {"features": fitted.features[rows], "graph": fitted.graph[rows, rows], "names": names[rows]}
            return write_report(path, **parts, settings=fitted.model.settings, labels=labels[rows], X=X[rows])

        write(slice(300))  # compiles the kernels
        seconds, _ = timed(partial(write, slice(None)))
        yield Result(f"Report of {len(labels)} rows, with both scores", f"{seconds:.1f} s")
        yield Result("Its size, with row names", f"{path.stat().st_size / 1e6:.1f} MB")
    seconds, _ = timed(partial(map_rows, fitted.features))
    yield Result("Its map alone", f"{seconds:.1f} s", "under 30 s", seconds < 30)


@case
def report_map(rows=2000):
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE, trustworthiness

    from featurenet_dist.report import map_rows

    features = PCA(16, random_state=0).fit_transform(load("mnist")[0][:rows].astype(np.float32))
    map_rows(features[:50])
    ours, our_map = timed(partial(map_rows, features), repeats=3)
    peer, peer_map = timed(partial(TSNE(random_state=0, n_jobs=-1).fit_transform, features))
    yield speedup(f"Map of {rows} rows", ours, "scikit-learn's t-SNE", peer, target=2)
    ours, peer = (trustworthiness(features, positions) for positions in (our_map, peer_map))
    yield Result("Its trustworthiness", f"{ours:.3f} against {peer:.3f}", "within 0.01", ours > peer - 0.01)


@case
def report_communities(rows=70_000, links=50_000_000, blocks=20):
    from sklearn.metrics import adjusted_rand_score

    from featurenet_dist.report import find_communities

    random, drawn = np.random.default_rng(0), int(0.52 * links) // rows  # a few draws repeat a link
    planted = np.arange(rows, dtype=np.int32) % blocks
    ends = random.integers(rows, size=(rows, drawn), dtype=np.int32)
    inside = ends[:, : int(0.7 * drawn)]
    inside += planted[:, None] - inside % blocks
    indptr = np.arange(rows + 1, dtype=np.int32) * drawn
    graph = sp.csr_array((np.ones(ends.size, np.float32), ends.ravel(), indptr), shape=(rows, rows))
    graph = graph + graph.T
    find_communities(graph[:500, :500])
    seconds, found = timed(partial(find_communities, graph))
    measured = f"{seconds:.1f} s, adjusted Rand index {adjusted_rand_score(planted, found):.3f}"
    yield Result(f"Planted communities among {graph.nnz / 1e6:.0f} million stored links", measured)
