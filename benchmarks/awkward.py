"""Generated data on which a recipe of thresholds fails, and ways to spoil real data. Each is seeded."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def clear_classes(n, width, n_classes=10):
    rng = np.random.default_rng(0)
    y = np.arange(n) % n_classes
    return 0.5 * rng.normal(size=(n_classes, width))[y] + rng.normal(size=(n, width)), y


def counts_of_varied_depth(n, width, usual_count=2):
    """Four kinds of cell that differ in a tenth of their genes, sequenced to depths that vary tenfold."""
    rng = np.random.default_rng(0)
    y, depth = np.arange(n) % 4, rng.lognormal(0, 0.7, n)
    rates = rng.lognormal(size=width) * np.exp(rng.normal(size=(4, width)) * (rng.random((4, width)) < 0.1))
    return rng.poisson(usual_count * depth[:, None] * rates[y]).astype(np.float64), y, depth


def mixed_units(n):
    """Six overlapping Gaussian classes in 30 columns, whose units span six orders of magnitude."""
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=n)
    X = 0.6 * rng.normal(size=(6, 30))[y] + rng.normal(size=(n, 30))
    return (X + rng.uniform(0, 10, 30)) * 10 ** rng.uniform(-3, 3, 30), y


def clinical_table(n):
    """Whole numbers in mixed units. The class shows in the small ones, and the largest is noise."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n)
    platelets, age = rng.lognormal(5.5, 0.6, n), rng.normal(50 + 12 * y, 10)
    scores = rng.poisson(2 + y[:, None], (n, 6))
    return np.column_stack([platelets, age, scores, rng.normal(70, 10, (n, 4))]).round(), y


def rare_group(n, size=40):
    """Five classes, and adjacent rows that alone express the last ten columns."""
    rng = np.random.default_rng(0)
    X = np.hstack([clear_classes(n, 40, 5)[0], np.zeros((n, 10))])
    is_rare = (np.arange(n) - n // 3 >= 0) & (np.arange(n) - n // 3 < size)
    X[is_rare, -10:] = rng.normal(5, 1, (size, 10))
    return X, is_rare


def faint_spectra(n, width=120):
    """Twelve broad bands, each half as strong as the last, and the amount of the tenth."""
    rng = np.random.default_rng(0)
    bands = np.exp(-0.5 * ((np.linspace(0, 1, width) - rng.permutation(12)[:, None] / 11) / 0.08) ** 2)
    amounts = rng.normal(size=(n, 12))
    return 3 + 0.3 * amounts * 0.5 ** np.arange(12) @ bands + 1e-4 * rng.normal(size=(n, width)), amounts[:, 9]


def with_cells(X, value, count=3):
    rng, spoiled = np.random.default_rng(1), X.copy()
    spoiled[rng.integers(X.shape[0], size=count), rng.integers(X.shape[1], size=count)] = value
    return spoiled


def with_loud_column(X):
    noise = np.random.default_rng(1).normal(size=len(X))
    return np.column_stack([X, 1e4 * X.std(axis=0).max() * noise])


def change_on_refit(make_model, X, y):
    """What a classifier of one fit's features gains, on rows that it has not seen, from a refit without the first."""
    first, second = make_model().fit_transform(X)[1:], make_model().fit_transform(X[1:])
    y, changes = y[1:], []
    for train, test in KFold(5, shuffle=True, random_state=0).split(first):
        classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(first[train], y[train])
        changes.append(classifier.score(second[test], y[test]) - classifier.score(first[test], y[test]))
    return np.mean(changes)
