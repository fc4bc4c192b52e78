"""The head's parts, each against a plain way of computing the same thing."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter
from scipy.signal import savgol_filter
from scipy.spatial.distance import cdist
from sklearn.feature_selection import f_classif
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from featurenet_dist.steps.prediction import cells, ridge, weighting
from featurenet_dist.steps.prediction.calibration import IntervalCalibration
from featurenet_dist.steps.prediction.ordered import Edges, Shapes, Slopes, column_order
from featurenet_dist.steps.prediction.points import ColumnSplit
from featurenet_dist.steps.prediction.stacking import stack


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[np.asarray, sp.csr_array])
def points(request, rng):
    """Some columns are full and the others nearly empty, so both halves of the points are used."""
    X = rng.normal(size=(120, 60)) * (rng.random((120, 60)) < np.where(np.arange(60) < 10, 1, 0.03))
    found = ColumnSplit.of(request.param(X), np.ones(60)).points(request.param(X))
    assert found.dense.shape[1] >= 10 and found.sparse.nnz > 50
    return found


def as_array(points):
    return np.hstack([points.dense, points.sparse.toarray()]).astype(np.float64)


@pytest.mark.parametrize("name", ["linear", "laplace", "gaussian", "cosine"])
def test_kernel_ridge_agrees_with_scikit_learn(points, rng, name):
    weights, y = rng.random(points.width).astype(np.float32), rng.normal(size=(100, 1)) + 5
    weights[::7] = 0
    X = as_array(points) * weights
    variance = X[:100].var(axis=0).sum()
    squares = cdist(X, X[:100], "sqeuclidean") / (2 * variance)
    kernel = {
        "linear": X @ X[:100].T / variance,
        "laplace": np.exp(-ridge.LAPLACE_RATE * np.sqrt(squares)),
        "gaussian": np.exp(-ridge.GAUSSIAN_RATE * squares),
        "cosine": np.exp(-ridge.COSINE_RATE * cdist(X, X[:100], "cosine")),
    }[name]
    size = kernel[:100].diagonal().mean() - kernel[:100].mean()
    oracle = KernelRidge(alpha=0.2 * size, kernel="precomputed").fit(kernel[:100] + size, y - y.mean())

    training, queries = points.take(slice(100)), points.take(slice(100, None))
    found = ridge.KernelRidges.fit(training, weights, y, [(name, 0.2)]).predict(training, queries, np.float64)[0]
    tolerance = 0.02 if name == "cosine" else 1e-6  # its lengths have a floor
    np.testing.assert_allclose(found, oracle.predict(kernel[100:] + size) + y.mean(), atol=tolerance)


def test_conjugate_gradients_agree_with_scikit_learn(points, rng):
    weights, y = rng.uniform(0.5, 1, points.width).astype(np.float32), rng.normal(size=(120, 3))
    X = as_array(points) * weights
    expected = Ridge(alpha=0.5 * X.var(axis=0).sum()).fit(X, y).predict(X)
    np.testing.assert_allclose(ridge.LinearRidge.fit(points, weights, y, 0.5).predict(points), expected, atol=1e-3)


def test_f_statistics_agree_with_scikit_learn(points, rng, monkeypatch):
    monkeypatch.setattr(weighting, "LEAST_UNEXPLAINED", 0)
    classes = rng.integers(3, size=120)
    found = weighting.f_statistics(points, np.eye(3)[classes], points.column_squares())
    np.testing.assert_allclose(found * 117 / 2, f_classif(as_array(points), classes)[0], rtol=0.02, atol=1e-4)


def test_gradients_find_columns_that_matter_only_together(rng):
    X = rng.normal(size=(400, 15))
    points, targets = ColumnSplit.of(X, np.ones(15)).points(X), np.eye(2)[(X[:, 3] * X[:, 8] > 0).astype(int)]
    assert set(np.argsort(-weighting.column_weights(points, targets, "gradient"))[:2]) == {3, 8}
    assert set(np.argsort(-weighting.column_weights(points, targets, "sharp"))[:2]) != {3, 8}


def test_the_stack_adds_up_parts_of_a_signal_and_ignores_noise(rng):
    parts = rng.normal(size=(3, 500, 1))
    weights, _ = stack(parts * [[[0.5]], [[1]], [[1]]], parts[0] + parts[1], np.arange(500) % 5)
    np.testing.assert_allclose(weights, [2, 1, 0], atol=0.15)


def test_stacked_scores_are_not_flattered_by_many_candidates(rng):
    noise, target = rng.normal(size=(300, 100, 1)), rng.normal(size=(100, 1))
    weights, scores = stack(noise, target, np.arange(100) % 5)
    assert np.corrcoef(np.tensordot(weights, noise, 1)[:, 0], target[:, 0])[0, 1] > 0.6
    assert abs(np.corrcoef(scores[:, 0], target[:, 0])[0, 1]) < 0.25


def test_an_interval_takes_the_conformal_rank_and_is_endless_without_enough_rows():
    calibration = IntervalCalibration.fit(np.zeros(19), -np.arange(1.0, 20))
    assert [calibration.half_width(share) for share in (0.5, 0.9, 0.95, 0.96)] == [10, 18, 19, np.inf]


def test_cells_are_bounded_and_hold_the_rows_that_ask_them(rng):
    positions = rng.normal(size=(20_000, 4))
    landmarks, members = cells.find_cells(positions)
    assert max(map(len, members)) <= cells.MAX_CELL_ROWS
    assert sum(map(len, members)) == cells.CELLS_JOINED * len(positions)
    asked, shares = cells.cells_to_ask(positions[:200], landmarks)
    assert np.array_equal(asked, cdist(positions[:200], landmarks).argsort(axis=1)[:, : cells.CELLS_ASKED])
    assert all(row in members[cell] for row, own in enumerate(asked) for cell in own)
    np.testing.assert_allclose(shares.sum(axis=1), 1)


def test_the_order_of_columns_is_recognised(rng):
    pictures = gaussian_filter(rng.normal(size=(60, 15, 24)), (0, 1.5, 1.5)).reshape(60, -1)
    curves = gaussian_filter(rng.normal(size=(60, 360)), (0, 3))
    assert (column_order(pictures), column_order(curves)) == (24, 360)
    assert column_order(pictures[:, rng.permutation(360)]) == 0


def test_slopes_are_savitzky_and_golays(rng):
    curves = rng.normal(size=(3, 40))
    np.testing.assert_allclose(Slopes().apply(curves), savgol_filter(curves, 7, 2, deriv=1, mode="nearest"), atol=1e-12)


def test_shapes_agree_with_plain_correlation(rng):
    curves = rng.normal(size=(5, 50))
    shapes = Shapes.fit(curves)
    found = shapes.apply(curves).reshape(5, len(shapes.taps), -1)
    for number in (0, 7, 50):
        places = np.clip(np.arange(50)[:, None] + np.arange(-4, 5) * shapes.dilations[number], 0, 49)
        responses = curves[:, places] @ shapes.taps[number]
        np.testing.assert_allclose(found[:, number, -1], responses.max(axis=1), atol=1e-4)
        np.testing.assert_allclose(found[:, number, 0], (responses > shapes.levels[number, 0]).sum(axis=1), atol=1)


def test_edges_follow_direction_and_not_brightness():
    ramp = np.tile(np.arange(12.0), (10, 1))
    across, brighter, back = Edges(12).apply(np.array([ramp, 3 * ramp + 7, -ramp]).reshape(3, -1)).reshape(3, -1, 8)
    np.testing.assert_allclose(across, brighter)
    assert (np.flatnonzero(across.any(axis=0)).tolist(), np.flatnonzero(back.any(axis=0)).tolist()) == ([0], [4])
