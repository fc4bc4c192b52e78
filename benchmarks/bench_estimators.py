"""The classifier, the regressor, communities and batches on generated data, at a usual size and ten times that."""

import warnings
from functools import partial

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV

from benchmarks.bench_studies import components, harmony, scanpy_leiden
from benchmarks.generated import clustered, word_counts
from benchmarks.harness import Result, case, measured, timed
from featurenet_dist import FeatureNet, FeatureNetClassifier, FeatureNetCommunities, FeatureNetRegressor


def classifying(X, y):
    return partial(FeatureNetClassifier().fit, X, y), partial(RandomForestClassifier(200, n_jobs=-1).fit, X, y)


def many_classes(n):
    X, y = clustered(n, 100)
    return classifying(X, 5 * y + np.digitize(X[:, 0], np.quantile(X[:, 0], [0.2, 0.4, 0.6, 0.8])))


def documents(n):
    X = word_counts(n, 50_000)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)  # as the forest needs them
    return classifying(X, X[:, 2:22].argmax(axis=1))


def regressing(n):
    X = clustered(n, 500)[0]
    y = np.tanh(X[:, :10] / 5).sum(axis=1)
    pls = GridSearchCV(PLSRegression(), {"n_components": [1, 2, 3, 5, 8, 12, 20], "scale": [True, False]})
    return partial(FeatureNetRegressor().fit, X, y), partial(pls.fit, X, y)


def communities(n):
    X = clustered(n, 300)[0]
    return partial(FeatureNetCommunities().fit, X), partial(scanpy_leiden, X)


def many_batches(n):
    X, batch = clustered(n, 300)[0], np.arange(n) % 100
    X += np.random.default_rng(1).normal(size=(100, 300))[batch]
    return partial(FeatureNet().fit, X, batch=batch), lambda: harmony(components(X, 30), batch)


def aligning(n):
    X = clustered(n, 300)[0]
    return partial(FeatureNet().fit, X, align_to=FeatureNet().fit(X[::2])), partial(FeatureNet().fit, X)


#: The usual rows, a function of the rows that gives our call and the other's, and the other's name.
JOBS = {
    "The classifier, 5000 columns": (200, lambda n: classifying(*clustered(n, 5000)), "a random forest"),
    "The classifier, 100 classes": (1000, many_classes, "a random forest"),
    "The classifier, 50,000 sparse columns": (1000, documents, "a random forest"),
    "The regressor, 500 columns": (500, regressing, "tuned PLS"),
    "Communities, 300 columns": (3000, communities, "scanpy"),
    "100 batches, 300 columns": (5000, many_batches, "PCA and harmonypy"),
    "`align_to`, 300 columns": (3000, aligning, "a plain fit"),
}


@case
def estimators():
    warnings.simplefilter("ignore")
    scanpy_leiden(clustered(9000, 20)[0])  # enough rows that it compiles its search
    for what, (n, calls_for, name) in JOBS.items():
        ours, other = calls_for(n)
        small, peer_small = timed(ours, repeats=2)[0], timed(other, repeats=2)[0]
        ours, other = calls_for(10 * n)
        (large, peak), peer_large = measured(ours), timed(other)[0]
        ratios = peer_small / small, peer_large / large
        text = f"{small:.2g} s and {large:.2g} s, in {peak / 1e6:.0f} MB; {ratios[0]:.2g}x and {ratios[1]:.2g}x {name}"
        verdict = ("a floor",) if name == "a plain fit" else ("2x", min(ratios) >= 2)
        yield Result(f"{what}, {n:,} and {10 * n:,} rows", text, *verdict)
