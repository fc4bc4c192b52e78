"""The default recipe beside PCA and UMAP, on the sets that version 0.1.0 was measured on."""

import warnings
from functools import partial

import numpy as np

from benchmarks.harness import SMALL_SUITE, Result, case, load, score, speedup, split_accuracy, timed
from benchmarks.peers import umap_model
from featurenet_dist import FeatureNet

SHUFFLES = 5
warnings.filterwarnings("ignore", message=".*(unlike any|constant or empty|n_jobs|Graph is not fully connected)")


def dense(name):
    X, y = load(name)
    return (X if isinstance(X, np.ndarray) else X.toarray()).astype(np.float32), y


def no_lower(what, found, first_release, peers=""):
    """A score beside the one that the manual of version 0.1.0 gives."""
    return Result(what, f"{found:.3f}{peers}", f"within 0.003 of {first_release}", found >= first_release - 0.003)


@case
def small_suite():
    from sklearn.decomposition import PCA

    scores = []
    for X, y in map(dense, SMALL_SUITE):
        scores.append([score(model.fit_transform(X), y, SHUFFLES) for model in (FeatureNet(), PCA(16, random_state=0))])
    ours, peer = np.mean(scores, axis=0)
    yield no_lower("Mean of twelve small sets", ours, 0.897, f"; PCA {peer:.3f}")


@case
def text():
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfTransformer

    X, y = load("reuters_train")
    found = np.mean([score(FeatureNet(random_state=seed).fit_transform(X), y, SHUFFLES) for seed in range(3)])
    yield no_lower("Reuters, mean of 3 seeds", found, 0.898)
    X, y = load("20newsgroups")
    weighted = TfidfTransformer().fit_transform(X).astype(np.float32)
    ours, features = timed(partial(FeatureNet().fit_transform, X))
    umap_model(metric="cosine").fit(weighted[:4200])
    peer, layout = timed(partial(umap_model(metric="cosine").fit_transform, weighted))
    found, *peers = (score(each, y) for each in (features, TruncatedSVD(16).fit_transform(weighted), layout))
    yield no_lower("20 Newsgroups", found, 0.775, "; TF-IDF with SVD {:.3f}, with UMAP {:.3f}".format(*peers))
    yield speedup("The same", ours, "a warm UMAP", peer, 2)


@case
def mnist():
    X, y = dense("mnist")
    models = FeatureNet(), umap_model()
    models[0].fit(X[:60_000, 300:400])  # the kernels of a large fit
    for model in models:
        model.fit(X[:5000]).transform(X[-100:])
    (ours, features), (peer, layout) = (timed(partial(model.fit_transform, X)) for model in models)
    found, theirs = (split_accuracy(each, y, np.arange(len(y)) < 60_000) for each in (features, layout))
    yield no_lower("MNIST, 70,000 images", found, 0.978, f"; UMAP {theirs:.3f}")
    yield speedup("The same", ours, "a warm UMAP", peer, 4)
    new = np.roll(X[:10_000], 1, axis=1)
    for count, repeats in ((1, 30), (10_000, 1)):
        ours, peer = (timed(partial(model.transform, new[:count]), repeats)[0] for model in models)
        yield speedup(f"`transform` of {count:,} of them, shifted", ours, "a warm UMAP", peer, 5)
