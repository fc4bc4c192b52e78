"""Batches, communities, refits and the way back to the columns, beside Harmony, scanpy, k-means and PCA."""

import warnings
from collections import defaultdict
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from benchmarks.corpus import corpus, logged
from benchmarks.harness import Result, case, load, speedup, timed
from featurenet_dist import FeatureNet, FeatureNetCommunities
from featurenet_dist.errors import DataWarning


def components(X, count):
    return PCA(min(count, *X.shape), random_state=0).fit_transform(X)


def transfer(features, labels, batch):
    """The accuracy of labelling each batch from the others, over the classes that those have."""
    right = []
    for name in np.unique(batch):
        known = batch != name
        asked = ~known & np.isin(labels, labels[known])
        if asked.any():
            neighbours = KNeighborsClassifier(min(15, known.sum() // 6), weights="distance")
            right.extend(neighbours.fit(features[known], labels[known]).predict(features[asked]) == labels[asked])
    return np.mean(right)


def mixing(features, labels, batch):
    """The share of each row's 10 neighbours from other batches, over that share within its class."""
    nearest = NearestNeighbors(n_neighbors=10).fit(features).kneighbors(return_distance=False)
    expected = [np.mean(batch[labels == label] != own) for label, own in zip(labels, batch, strict=True)]
    return np.mean(batch[nearest] != batch[:, None]) / np.mean(expected)


def harmony(points, batch):
    import harmonypy
    import pandas as pd

    joined = harmonypy.run_harmony(points, pd.DataFrame({"batch": batch.astype(str)}), "batch", verbose=False).Z_corr
    return np.asarray(joined)


def scanpy_leiden(X):
    import scanpy

    data = scanpy.AnnData(X.astype(np.float32))
    scanpy.pp.pca(data, min(50, min(X.shape) - 1))
    # On many rows scanpy 1.11 calls this on pynndescent's sparse array, which lacks it.
    with patch.object(sp.csr_array, "getnnz", sp.csr_matrix.getnnz, create=True):
        scanpy.pp.neighbors(data, 15, use_rep="X_pca")
    scanpy.tl.leiden(data, flavor="igraph", n_iterations=2, directed=False)
    return data.obs["leiden"].to_numpy()


def means_beside(found):
    means = {name: np.mean(values) for name, values in found.items()}
    ours = means.pop("FeatureNet")
    return ours, f"{ours:.3f} ({', '.join(f'{name} {mean:.3f}' for name, mean in means.items())})"


@case
def batches():
    transfers, mixings, names = defaultdict(list), defaultdict(list), []
    for study in corpus("batches", 2500):
        plain = components(scale(study.dense) if study.field == "tabular" else logged(study.dense), 30)
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            ours = FeatureNet().fit_transform(study.X, batch=study.batch)
        names.append(study.name)
        for name, features in (("FeatureNet", ours), ("PCA", plain), ("Harmony", harmony(plain, study.batch))):
            transfers[name].append(transfer(features, study.y, study.batch))
            mixings[name].append(mixing(features, study.y, study.batch))
    for what, found, target in (("Transfer", transfers, 0.865), ("Mixing", mixings, 0.85)):
        ours, measured = means_beside(found)
        yield Result(f"{what}, mean of {len(names)} sets with batches", measured, f"{target}", ours >= target)
    leads = np.subtract(transfers["FeatureNet"], transfers["PCA"])
    worst = f"{leads.min():+.3f} ({names[leads.argmin()]})"
    yield Result("Transfer less PCA's, on the worst set", worst, "-0.03", leads.min() >= -0.03)


@case
def batches_speed(rows=100_000, columns=500, n_batches=10):
    random = np.random.default_rng(0)
    labels, batch = random.integers(20, size=rows), random.integers(n_batches, size=rows)
    X = random.standard_normal((rows, columns), np.float32)
    X += random.normal(0, 0.4, (20, columns)).astype(np.float32)[labels]
    X += random.normal(0, 0.4, (n_batches, columns)).astype(np.float32)[batch]
    FeatureNet(graph_weight=0.1).fit(X[:60_000, :50], batch=batch[:60_000])  # loads the kernels
    ours, features = timed(lambda: FeatureNet().fit_transform(X, batch=batch))
    peer, joined = timed(lambda: harmony(components(X, 30), batch))
    yield speedup(f"{rows:,} × {columns} in {n_batches} batches", ours, "PCA and harmonypy", peer, target=2)
    ours, peer = (mixing(each[:5000], labels[:5000], batch[:5000]) for each in (features, joined))
    yield Result("Their mixing", f"{ours:.2f} against {peer:.2f}")


@case
def communities():
    found = defaultdict(list)
    for study in corpus("classes", 2000):
        values = logged(study.dense)
        with warnings.catch_warnings(action="ignore"):
            labellings = {
                "FeatureNet": FeatureNetCommunities().fit_predict(study.X),
                "Leiden on PCA": scanpy_leiden(values),
                "k-means, told the count,": KMeans(len(set(study.y)), n_init=10, random_state=0).fit_predict(
                    components(values, 16)
                ),
            }
        for name, labels in labellings.items():
            found[name].append(adjusted_mutual_info_score(study.y, labels))
    ours, measured = means_beside(found)
    yield Result(
        f"Adjusted mutual information, mean of {len(found['FeatureNet'])} sets", measured, "0.47", ours >= 0.47
    )


@case
def communities_of_noise():
    shuffled = (np.random.default_rng(0).permuted(study.dense, axis=0) for study in corpus("classes", 2000))
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        single = [FeatureNetCommunities().fit(X).n_communities_ == 1 for X in shuffled]
    measured = f"One community in {sum(single)} of {len(single)}"
    yield Result("The same sets with each column shuffled", measured, "19 of 20", np.mean(single) >= 0.95)


@case
def communities_speed():
    X, labels = load("mnist")
    FeatureNetCommunities().fit(X[:60_000, 300:400])  # loads the kernels
    scanpy_leiden(X[:9000])  # enough rows that it compiles its search
    ours, our_labels = timed(lambda: FeatureNetCommunities().fit_predict(X))
    peer, peer_labels = timed(lambda: scanpy_leiden(X))
    yield speedup(f"MNIST's {len(X):,} rows, matrix to communities", ours, "scanpy", peer, target=2)
    ours, peer = (adjusted_mutual_info_score(labels, each) for each in (our_labels, peer_labels))
    yield Result("Their adjusted mutual information", f"{ours:.3f} against {peer:.3f}")


@case
def growing_study():
    """A third of the rows fit the first model, two thirds the second, and the rest test both."""
    losses, errors, of_columns = defaultdict(list), defaultdict(list), defaultdict(list)
    for study in corpus("classes", 1500):
        X, y = study.dense, study.y
        both, test = train_test_split(np.arange(len(y)), test_size=1 / 3, random_state=0)
        first = both[: len(both) // 2]
        with warnings.catch_warnings(action="ignore"):
            old = FeatureNet().fit(X[first])
            classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)).fit(old.embedding_, y[first])
            before, plain = classifier.score(old.transform(X[test]), y[test]), FeatureNet().fit(X[both])
            for name, model in (("FeatureNet", FeatureNet().fit(X[both], align_to=old)), ("not aligned", plain)):
                losses[name].append(before - classifier.score(model.transform(X[test]), y[test]))
            for name, model in (("FeatureNet", plain), ("PCA", PCA(16, random_state=0).fit(X[both]))):
                restored = model.inverse_transform(model.transform(X[test]))
                missed = ((X[test] - restored) ** 2).sum(axis=0)
                spread = ((X[test] - X[both].mean(axis=0)) ** 2).sum(axis=0)
                errors[name].append(missed.sum() / spread.sum())
                of_columns[name].append(np.median(missed[spread > 0] / spread[spread > 0]))
    loss, measured = means_beside(losses)
    yield Result("Accuracy that an old classifier loses after `align_to`", measured, "under 0.01", loss < 0.01)
    error, measured = means_beside(errors)
    what = "`inverse_transform` of unseen rows: squared error over their variance"
    yield Result(what, measured, "PCA's", error <= np.mean(errors["PCA"]))
    yield Result("The same for the median column", means_beside(of_columns)[1])
