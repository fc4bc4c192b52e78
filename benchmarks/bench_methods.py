"""The methods that we implement ourselves, beside the libraries nearest to them."""

import sys

import numpy as np

from benchmarks.harness import Result, case, load, speedup, timed, watched
from featurenet_dist.methods import make_method


def mnist_rows(n):
    X, _ = load("mnist")
    return X[np.random.default_rng(0).permutation(len(X))[:n]]


def broken_swiss_roll(n, seed):
    """Points, their true unrolled coordinates, their piece and their label, by the formula of drtoolbox."""
    rng = np.random.default_rng(seed)
    piece = (np.arange(n) >= (n + 1) // 2).astype(int)
    t = 1.5 * np.pi * (1 + 2 * (0.4 * rng.random(n) + 0.6 * piece))
    height = 30 * rng.random(n)
    points = np.column_stack([t * np.cos(t), height, t * np.sin(t)]) + 0.05 * rng.normal(size=(n, 3))
    arc_length = (t * np.hypot(1, t) + np.arcsinh(t)) / 2
    return points, np.column_stack([arc_length, height]), piece, np.rint(t)


def distance_correlation(features, truth, piece):
    """The worse of the pieces' correlations between mapped and true distances."""
    from scipy.spatial.distance import pdist

    return min(np.corrcoef(pdist(features[piece == p]), pdist(truth[piece == p]))[0, 1] for p in np.unique(piece))


@case
def tsne(n=2000):
    """Both may take 1000 steps, on the same 50 components. scikit-learn's share takes about two minutes."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE, _t_sne
    from sklearn.metrics import euclidean_distances

    X = PCA(50, random_state=0).fit_transform(mnist_rows(n) / 255)
    P = _t_sne._joint_probabilities(euclidean_distances(X, squared=True), 30, 0)
    make_method("tsne", 2, max_iter=4).fit(X[:100])
    for d in (2, 16):
        ours, model = timed(lambda d=d: make_method("tsne", d, max_iter=1000).fit(X))
        peer, theirs = timed(lambda d=d: TSNE(d, method="exact", max_iter=1000, random_state=0).fit(X))
        what = f"Exact t-SNE, {n} MNIST rows, d = {d}"
        yield speedup(what, ours, "scikit-learn", peer, 10)
        # One judge for both maps: scikit-learn's own affinities and cost.
        own_kl, peer_kl = (_t_sne._kl_divergence(m.embedding_, P, max(d - 1, 1), n, d)[0] for m in (model, theirs))
        measured = f"KL {own_kl:.4f} against {peer_kl:.4f} after its {theirs.n_iter_ + 1} steps"
        yield Result(what, measured, "at most 3% higher", own_kl <= 1.03 * peer_kl)


@case
def tsne_memory(n=10_000):
    script = f"from benchmarks.bench_methods import *; make_method('tsne', 2, exact=True).fit(mnist_rows({n}))"
    seconds, peak = watched([sys.executable, "-c", script])
    yield Result(f"Exact t-SNE, {n} MNIST rows", f"{peak / 1e9:.2f} GB, {seconds:.0f} s", "under 2 GB", peak < 2e9)


@case
def ndr(n=5000):
    from sklearn.manifold import Isomap
    from sklearn.neighbors import KNeighborsClassifier

    X, _, _, labels = broken_swiss_roll(n, seed=0)
    new, truth, piece, new_labels = broken_swiss_roll(n // 5, seed=1)
    fit, model = timed(lambda: make_method("ndr", 2).fit(X))
    peer_fit, isomap = timed(lambda: Isomap(n_neighbors=12).fit(X))
    transform, features = timed(lambda: model.transform(new), repeats=3)
    peer_transform, _ = timed(lambda: isomap.transform(new), repeats=3)
    correlation, covered = distance_correlation(features, truth, piece), model.covers(new)
    nearest = KNeighborsClassifier(1).fit(model.transform(X), labels)
    label_error = 1 - nearest.score(features[covered], new_labels[covered])
    what = f"NDR, broken Swiss roll of {n} points"
    yield Result(f"{what}: new points' distances", f"correlation {correlation:.4f}", "0.99", correlation >= 0.99)
    yield Result(f"{what}: new points", f"coverage {covered.mean():.3f}, label_error {label_error:.3f}")
    yield speedup(f"{what}: fit", fit, "Isomap", peer_fit, 1)
    yield speedup(f"{what}: transform of {len(new)}", transform, "Isomap", peer_transform, 1)


@case
def haar(n=70_000):
    X = load("mnist")[0][:n]
    ours, _ = timed(lambda: make_method("haar").fit_transform(X), repeats=3)
    peer, _ = timed(lambda: np.cumsum(X), repeats=3)
    measured = f"{ours / peer:.2f}x the time of `np.cumsum` ({ours:.3g} s against {peer:.3g} s)"
    yield Result(f"Haar features, {len(X)} images", measured, "at most 3x", ours <= 3 * peer)


@case
def mutual_info(n_sampled=5000):
    """scikit-learn scores one column at a time, so it is timed on a sample of them."""
    from sklearn.feature_selection import mutual_info_classif

    X, y = load("20newsgroups")
    sample = np.random.default_rng(0).permutation(X.shape[1])[:n_sampled]
    columns = X[:, sample].tocsc()
    ours, model = timed(lambda: make_method("mutual-info", 200).fit(X, y), repeats=2)
    peer, scores = timed(lambda: mutual_info_classif(columns, y))
    what = "Mutual information, 20 Newsgroups"
    yield speedup(what, ours, f"scikit-learn, scaled from {n_sampled} columns", peer * X.shape[1] / n_sampled, 10)
    gap = np.abs(model.scores_[sample] - scores).max()
    yield Result(f"{what}: those columns' scores", f"differ by at most {gap:.1g}", "the same", gap < 1e-9)
