"""The default recipe and the supervised model, beside PCA, UMAP and PLS-DA."""

import warnings
from functools import cache, partial

import numpy as np

from benchmarks.harness import (
    SCORE_C,
    SMALL_SUITE,
    Result,
    case,
    data_path,
    load,
    score,
    speedup,
    split_accuracy,
    timed,
)
from benchmarks.peers import umap_model
from featurenet_dist import FeatureNet, SupervisedFeatureNet
from featurenet_dist.evaluation import evaluate_refitting
from featurenet_dist.methods import make_method

SHUFFLES = 5
FOUR_SCORES = "{:.3f}; PCA {:.3f}, PCA of standardised columns {:.3f}, UMAP {:.3f}"
warnings.filterwarnings("ignore", message=".*(unlike any|constant or empty|n_jobs|Graph is not fully connected)")


@cache
def dense(name):
    X, y = load(name)
    return (X if isinstance(X, np.ndarray) else X.toarray()).astype(np.float32), y


def pca():
    from sklearn.decomposition import PCA

    return PCA(16, random_state=0)


def trails(name, ours, theirs):
    return theirs - ours > max(0.03, 3 / len(dense(name)[1]))


def means(scores, target):
    """The row for the whole suite, whose means `target` judges."""
    mean = {method: np.mean(list(by_set.values())) for method, by_set in scores.items()}
    yield Result("Mean of all twelve", ", ".join(f"{name} {value:.3f}" for name, value in mean.items()), *target(mean))


@cache
def transductive(name):
    X, y = dense(name)
    return score(FeatureNet().fit_transform(X), y, SHUFFLES)


def refitted(make, name, shuffles):
    X, y = dense(name)
    return np.mean([evaluate_refitting(make, X, y, C=SCORE_C, seed=seed).f1_micro for seed in range(shuffles)])


@case
def small_suite():
    for name in ("mnist1000", "spambase"):  # UMAP compiles one path below 4096 rows, and another above
        umap_model().fit(dense(name)[0])
    scores = {"FeatureNet": {}, "PCA": {}, "UMAP": {}}
    for name in SMALL_SUITE:
        X, y = dense(name)
        ours, _ = timed(partial(FeatureNet().fit_transform, X), repeats=3)
        peer, layout = timed(partial(umap_model().fit_transform, X), repeats=3 if len(X) < 500 else 1)
        found = transductive(name), score(pca().fit_transform(X), y, SHUFFLES), score(layout, y, SHUFFLES)
        for method, value in zip(scores, found, strict=True):
            scores[method][name] = value
        text = "{:.3f}; PCA {:.3f}, UMAP {:.3f}; ".format(*found) + speedup("", ours, "UMAP", peer).measured
        yield Result(name, text, "not trailing; 2x", not trails(name, found[0], max(found[1:])) and peer >= 2 * ours)
    yield from means(scores, lambda mean: ("PCA + 0.015", mean["FeatureNet"] >= mean["PCA"] + 0.015))


@case
def new_rows():
    scores = {
        "FeatureNet": {name: refitted(FeatureNet, name, SHUFFLES) for name in SMALL_SUITE},
        "with all rows in the graph": {name: transductive(name) for name in SMALL_SUITE},
        "PCA": {name: refitted(pca, name, SHUFFLES) for name in SMALL_SUITE},
        "UMAP (one shuffle)": {name: refitted(umap_model, name, 1) for name in SMALL_SUITE},
    }

    def target(mean):
        ours, in_graph, *peers = mean.values()
        return "within 0.01, and above both", ours >= in_graph - 0.01 and ours > max(peers)

    yield from means(scores, target)


@case
def supervised():
    scores = {"SupervisedFeatureNet": {}, "PLS-DA": {}}
    for name in SMALL_SUITE:
        ours, peer = (
            refitted(make, name, SHUFFLES) for make in (SupervisedFeatureNet, partial(make_method, "pls", 16))
        )
        scores["SupervisedFeatureNet"][name], scores["PLS-DA"][name] = ours, peer
        yield Result(name, f"{ours:.3f}; PLS-DA {peer:.3f}", "not trailing", not trails(name, ours, peer))
    yield from means(scores, lambda mean: ("PLS-DA's", mean["SupervisedFeatureNet"] >= mean["PLS-DA"]))


@case
def text():
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfTransformer

    X, y = load("reuters_train")
    found = np.mean([score(FeatureNet(random_state=seed).fit_transform(X), y, SHUFFLES) for seed in range(3)])
    yield Result("Reuters, mean of 3 seeds", f"{found:.3f}", "0.89", found >= 0.89)
    X, y = load("20newsgroups")
    weighted = TfidfTransformer().fit_transform(X).astype(np.float32)
    ours, features = timed(partial(FeatureNet().fit_transform, X))
    umap_model(metric="cosine").fit(weighted[:4200])
    peer, layout = timed(partial(umap_model(metric="cosine").fit_transform, weighted))
    found = [score(each, y, SHUFFLES) for each in (features, TruncatedSVD(16).fit_transform(weighted), layout)]
    measured = "{:.3f}; TF-IDF + SVD {:.3f}, TF-IDF + UMAP {:.3f}".format(*found)
    yield Result("20 Newsgroups", measured, "0.02 above both", found[0] >= max(found[1:]) + 0.02)
    yield speedup("20 Newsgroups", ours, "a warm UMAP", peer, 2)


@case
def mnist():
    X, y = dense("mnist")
    models = FeatureNet(), umap_model()
    for model in models:
        model.fit(X[:5000]).transform(X[-100:])
    (ours, features), (peer, layout) = (timed(partial(model.fit_transform, X)) for model in models)
    found = [split_accuracy(each, y, np.arange(len(y)) < 60_000) for each in (features, layout)]
    yield Result("MNIST 70000, accuracy", "{:.4f}; UMAP {:.4f}".format(*found), "UMAP's", found[0] >= found[1])
    yield speedup("MNIST 70000", ours, "a warm UMAP", peer, 2)
    new = np.roll(X[:10_000], 1, axis=1)
    for count, repeats in ((1, 30), (10_000, 1)):
        ours, peer = (timed(partial(model.transform, new[:count]), repeats)[0] for model in models)
        yield speedup(f"`transform` of {count} shifted rows by those models", ours, "a warm UMAP", peer, 5)


@case
def further_sets():
    """Whatever the data folder's `further` holds."""
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import scale

    small = []
    for path in sorted(data_path("further/any").parent.glob("*.npz")):
        X, y = dense(f"further/{path.stem}")
        linear = PCA(min(16, X.shape[1]), random_state=0).fit_transform
        all_features = FeatureNet().fit_transform(X), linear(X), linear(scale(X)), umap_model().fit_transform(X)
        found = [score(features, y, SHUFFLES if len(y) < 10_000 else 1) for features in all_features]
        small += [found] * (len(y) < 10_000)
        yield Result(f"{path.stem}, {X.shape[0]} × {X.shape[1]}", FOUR_SCORES.format(*found))
    if small:
        yield Result(f"Mean of the {len(small)} sets under 10,000 rows", FOUR_SCORES.format(*np.mean(small, axis=0)))
