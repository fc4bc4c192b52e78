"""The classifier and the regressor, beside the usual tools, on the corpus, planted columns and MNIST."""

import json
import subprocess
import tempfile
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, StratifiedGroupKFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.corpus import corpus, logged
from benchmarks.harness import FEATURENET, Result, case, load, speedup, split_accuracy, timed
from featurenet_dist import FeatureNet, FeatureNetClassifier, FeatureNetRegressor, SupervisedFeatureNet
from featurenet_dist.steps.prediction import views

MOST_ROWS, N_FOLDS = 500, 5
LOGISTIC = "logistic regression"


def tuned(model, **grid):
    """With the scaling and the grid chosen by three inner folds."""
    steps = Pipeline([("scale", StandardScaler()), ("model", model)])
    choices = {f"model__{name}": values for name, values in grid.items()}
    return GridSearchCV(steps, choices | {"scale__with_std": [True, False]}, cv=3)


def peers():
    from lightgbm import LGBMClassifier

    return {
        LOGISTIC: tuned(LogisticRegression(max_iter=200), C=[0.01, 1, 100]),
        "LightGBM": LGBMClassifier(
            n_estimators=100, num_leaves=8, min_child_samples=5, colsample_bytree=0.3, max_bin=31, n_jobs=1, verbose=-1
        ),
        "random forest": RandomForestClassifier(200, random_state=0),
        "RBF SVM": tuned(SVC(), C=[1, 10, 100]),
    }


def folds_of(y, groups=None):
    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    return list(splitter(N_FOLDS, shuffle=True, random_state=0).split(y, y, groups))


def quiet(function):
    """On one thread, and without the peers' warnings about small classes and convergence."""

    def wrapped(*arguments):
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            return function(*arguments)

    return wrapped


@quiet
def class_figures(model, X, y, groups):
    """Accuracy, mean confidence and log loss of the pooled predictions."""
    y = np.unique(y, return_inverse=True)[1]
    probabilities = np.zeros((len(y), y.max() + 1))
    for train, test in folds_of(y, groups):
        extra = {"groups": groups[train]} if groups is not None and isinstance(model, FeatureNetClassifier) else {}
        model.fit(X[train], y[train], **extra)
        if hasattr(model, "predict_proba"):
            probabilities[np.ix_(test, model.classes_)] = model.predict_proba(X[test])
        else:
            probabilities[test, model.predict(X[test])] = 1
    loss = -np.log(np.maximum(probabilities[np.arange(len(y)), y], 1e-6)).mean()
    return np.mean(probabilities.argmax(axis=1) == y), probabilities.max(axis=1).mean(), loss


@cache
def our_figures():
    found = {}
    for each in corpus("classes", MOST_ROWS):
        found[each.name] = each.field, class_figures(FeatureNetClassifier(n_jobs=1), each.X, each.y, each.groups)
    return np.array([field for field, _ in found.values()]), np.array([figures for _, figures in found.values()])


@case
def prediction_classes():
    fields, ours = our_figures()
    accuracy, confidence, _ = ours.T
    yield Result(f"Accuracy on {len(fields)} sets", f"{accuracy.mean():.3f}", "0.892", accuracy.mean() >= 0.892)
    yield Result("By field", ", ".join(f"{name} {accuracy[fields == name].mean():.3f}" for name in np.unique(fields)))
    gap = np.abs(accuracy - confidence).mean()
    yield Result("Mean gap between a set's accuracy and its confidence", f"{gap:.3f}", "under 0.04", gap < 0.04)


@case
def prediction_peers():
    (fields, ours), found = our_figures(), defaultdict(list)
    for each in corpus("classes", MOST_ROWS):
        for name, model in peers().items():
            found[name].append(class_figures(model, logged(each.dense), each.y, each.groups))
    accuracies = {name: np.array(figures)[:, 0] for name, figures in found.items()}
    yield Result("Accuracy", ", ".join(f"{name} {each.mean():.3f}" for name, each in accuracies.items()))
    yield Result(
        "The best of them for each set, in hindsight", f"{np.max(list(accuracies.values()), axis=0).mean():.3f}"
    )
    leads = {
        field: ours[fields == field, 0].mean() - max(each[fields == field].mean() for each in accuracies.values())
        for field in np.unique(fields)
    }
    least = min(leads, key=leads.get)
    yield Result(
        "Our least lead over a field's best peer", f"{leads[least]:+.3f}, {least}", "-0.01", leads[least] >= -0.01
    )
    loss, theirs = ours[:, 2].mean(), np.array(found[LOGISTIC])[:, 2].mean()
    yield Result("Log loss", f"{loss:.3f}; {LOGISTIC} {theirs:.3f}", "lower", loss < theirs)


@quiet
def choose_among_peers(X, y, groups):
    X, folds = logged(X), folds_of(y, groups)
    max(peers().values(), key=lambda model: cross_val_score(model, X, y, cv=folds).mean()).fit(X, y)


@case
def prediction_speed():
    """On one core, and on every fifth set: choosing among the peers takes long."""
    ours = theirs = 0
    for each in list(corpus("classes", MOST_ROWS))[2::5]:
        fit = quiet(FeatureNetClassifier(n_jobs=1).fit)
        ours += timed(lambda: fit(each.X, each.y, each.groups), 2)[0]  # noqa: B023
        theirs += timed(lambda: choose_among_peers(each.dense, each.y, each.groups))[0]  # noqa: B023
    yield speedup("Fitting every fifth set", ours, "choosing among the four peers by five folds", theirs, 4)


@quiet
def target_figures(X, y):
    ours, pls, covered = np.empty((3, len(y)))
    for train, test in KFold(N_FOLDS, shuffle=True, random_state=0).split(y):
        model = FeatureNetRegressor(n_jobs=1).fit(X[train], y[train])
        low, high = model.predict_interval(X[test]).T
        ours[test], covered[test] = model.predict(X[test]), (low <= y[test]) & (y[test] <= high)
        grid = {"n_components": [1, 2, 3, 5, 8, 12, 20], "scale": [True, False]}
        search = GridSearchCV(PLSRegression(), grid, cv=KFold(5, shuffle=True, random_state=0))
        pls[test] = search.fit(X[train], y[train]).predict(X[test])
    return r2_score(y, ours), r2_score(y, pls), covered.mean()


@case
def prediction_targets():
    found = {each.name: target_figures(each.dense, each.y) for each in corpus("targets", MOST_ROWS)}
    ours, pls, covered = np.array(list(found.values())).T
    yield Result(
        f"R² on {len(found)} sets", f"{ours.mean():.3f}; tuned PLS {pls.mean():.3f}", "0.76", ours.mean() >= 0.76
    )
    least, name = (ours - pls).min(), list(found)[np.argmin(ours - pls)]
    yield Result("Our least lead over PLS", f"{least:+.3f}, {name}", "-0.05", least >= -0.05)
    yield Result("Rows within 90% intervals", f"{covered.mean():.1%}", "87% to 94%", 0.87 <= covered.mean() <= 0.94)


@case
def prediction_planted():
    found = defaultdict(list)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, planted, classes = rng.normal(size=(300, 3000)), rng.permutation(3000)[:10], np.arange(300) % 2
        total, shifted = X[:, planted].sum(axis=1) + rng.normal(size=300), X.copy()
        shifted[:, planted] += 0.7 * classes[:, None]
        for name, model in {
            "a noisy sum": FeatureNetRegressor().fit(X, total),
            "the sign of that sum": FeatureNetClassifier().fit(X, total > 0),
            "class differences of 0.7": FeatureNetClassifier().fit(shifted, classes),
        }.items():
            found[name].append(np.isin(np.argsort(-model.feature_importances_)[:20], planted).sum())
    for name, counts in found.items():
        yield Result(f"Planted columns in the top 20, as {name}", f"{np.mean(counts):.1f}", "9", np.mean(counts) >= 9)


@case
def prediction_shuffled():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("train", "test"):
            np.savez(Path(folder, name), X=rng.normal(size=(200, 1000)), y=rng.permutation(200) % 2)
        np.savetxt(Path(folder, "target.txt"), rng.normal(size=200))
        for route in (
            "fit train.npz --folds 5",
            "fit train.npz --test test.npz",
            "evaluate train.npz --supervised --folds 5",
            "fit train.npz --target target.txt --folds 5",
        ):
            command = [*FEATURENET, *route.split(), "--json", "--quiet"]
            result = json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
            figure, chance, error = ("r2", 0, 0.05) if "r2" in result else ("accuracy", 0.5, 0.07)
            yield Result(f"`{route}`", f"{figure} {result[figure]:.3f}", "chance", result[figure] < chance + error)


def few_labels(y, per_class, seed):
    rng, partly = np.random.default_rng(seed), np.full(len(y), np.nan)
    for label in np.unique(y):
        partly[rng.choice(np.flatnonzero(y == label), per_class, replace=False)] = label
    return partly


@quiet
def mnist_accuracy(labels, run=None):
    X, y = load("mnist")
    return FeatureNetClassifier().fit(X[:60_000], labels, run=run).score(X[60_000:], y[60_000:])


@case
def prediction_mnist():
    accuracy = mnist_accuracy(load("mnist")[1][:60_000])
    yield Result("MNIST, 60,000 labels", f"{accuracy:.4f}", "0.985", accuracy >= 0.985)


@case
def prediction_few_labels():
    X, y = load("mnist")
    draws = [few_labels(y[:60_000], 10, seed) for seed in range(5)]
    with tempfile.TemporaryDirectory() as folder:  # the draws share the graph through a run
        ours = np.mean([mnist_accuracy(labels, f"{folder}/run.zarr") for labels in draws])
        model = FeatureNet().fit(X[:60_000], run=f"{folder}/run.zarr")
    features, plain, alone = np.vstack([model.embedding_, quiet(model.transform)(X[60_000:])]), [], []
    for labels in draws:
        known = np.flatnonzero(~np.isnan(labels))
        rows = np.concatenate([known, np.arange(60_000, len(y))])
        plain.append(split_accuracy(features[rows], y[rows], rows < 60_000))
        alone.append(quiet(FeatureNetClassifier().fit(X[known], y[known]).score)(X[60_000:], y[60_000:]))
    measured = f"{ours:.4f}; default features and a {LOGISTIC} {np.mean(plain):.4f}"
    yield Result("MNIST, ten labels a class, mean of five draws", measured, "0.97", ours >= 0.97)
    yield Result("The same without the unlabelled rows, and so without their graph", f"{np.mean(alone):.4f}")


@quiet
def partly_labelled_accuracy(each):
    """With five labels for each class, on the other rows."""
    y = np.unique(each.y, return_inverse=True)[1]
    order = np.random.default_rng(0).permutation(len(y))
    known = np.concatenate([order[y[order] == label][:5] for label in range(y.max() + 1)])
    partly = np.where(np.isin(np.arange(len(y)), known), y, np.nan)
    return np.mean((FeatureNetClassifier(n_jobs=1).fit(each.X, partly).predict(each.X) == y)[np.isnan(partly)])


@case
def prediction_ablation():
    sets = list(corpus("classes", MOST_ROWS))
    whole, few = our_figures()[1][:, 0].mean(), np.mean([partly_labelled_accuracy(each) for each in sets])
    with mock.patch.dict(views.WEIGHTINGS, graph=()):
        without = np.mean([class_figures(FeatureNetClassifier(n_jobs=1), s.X, s.y, s.groups)[0] for s in sets])
        few_without = np.mean([partly_labelled_accuracy(each) for each in sets])
    yield Result("Every row labelled", f"{whole:.3f} with the graph's features, {without:.3f} without")
    yield Result("Five labels a class", f"{few:.3f} with the graph's features, {few_without:.3f} without")


@case
def prediction_features():
    steps = make_pipeline(SupervisedFeatureNet(n_jobs=1), StandardScaler(), LogisticRegression(max_iter=300))
    accuracy = np.mean([class_figures(steps, each.X, each.y, each.groups)[0] for each in corpus("classes", MOST_ROWS)])
    yield Result(f"`SupervisedFeatureNet` and a {LOGISTIC}", f"{accuracy:.3f}")


@case
def prediction_growth():
    X, y = np.random.default_rng(0).normal(size=(40_000, 40)), np.arange(40_000) % 4
    X[:, :4] += np.eye(4)[y]
    fewer, more = (timed(lambda: FeatureNetClassifier().fit(X[:n], y[:n]))[0] for n in (10_000, 40_000))  # noqa: B023
    measured = f"{more / fewer:.1f}x ({fewer:.0f} s, then {more:.0f} s)"
    yield Result("Time for 40,000 rows over that for 10,000", measured, "under 5x", more < 5 * fewer)
