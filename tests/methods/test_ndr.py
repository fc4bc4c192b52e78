import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.manifold import trustworthiness

from benchmarks.bench_methods import broken_swiss_roll, distance_correlation
from featurenet_dist.methods.ndr import NDRMapping
from featurenet_dist.methods.ndr.layout import place_among, place_together
from featurenet_dist.methods.ndr.supports import anneal_centres


@pytest.fixture(scope="module")
def unrolled():
    return NDRMapping().fit(broken_swiss_roll(3000, seed=0)[0])


def test_new_points_of_the_broken_roll_are_unrolled(unrolled):
    X, truth, piece, _ = broken_swiss_roll(600, seed=1)
    features = unrolled.transform(X)
    assert distance_correlation(features, truth, piece) > 0.99 > 0.97 > distance_correlation(X, truth, piece)
    assert unrolled.pieces_.max() == 1 and unrolled.covers(X).mean() > 0.99
    assert pdist(features[piece == 0]).mean() == pytest.approx(pdist(truth[piece == 0]).mean(), rel=0.1)
    first, second = sorted((features[piece == p, 0] for p in (0, 1)), key=np.mean)
    assert first.max() < second.min()


def test_points_off_the_roll_are_flagged(unrolled, caplog):
    X = np.array([[0.0, 15, 0], [90, 90, 90]])
    assert not unrolled.covers(X).any()
    assert np.isfinite(unrolled.transform(X)).all()
    assert "2 of 2 rows lie in no support" in caplog.text


def test_many_dimensions_stay_in_one_piece(rng):
    X = rng.normal(size=(200, 40)) * 0.9 ** np.arange(40)
    model = NDRMapping(8, n_supports=20)
    assert trustworthiness(X, model.fit_transform(X)) > 0.9
    assert not model.pieces_.any()


def test_too_few_anchors_fall_back_on_local_coordinates(rng):
    flat = rng.normal(size=(80, 2))
    features = NDRMapping(n_supports=1).fit_transform(flat @ np.linalg.qr(rng.normal(size=(5, 2)))[0].T)
    np.testing.assert_allclose(pdist(features), pdist(flat), atol=1e-9)


def test_annealing_finds_the_means_of_separate_blobs(rng):
    blobs = np.array([[-1, -0.7], [-1, 0.7], [1, -0.7], [1, 0.7]])[:, None] + 0.05 * rng.normal(size=(4, 50, 2))
    centres = anneal_centres(blobs.reshape(-1, 2), 4, rng)
    assert cdist(blobs.mean(axis=1), centres).min(axis=1).max() < 0.02


def test_centres_reach_the_stress_that_minpack_does(rng):
    points = rng.normal(size=(12, 3)) * [3, 2, 0.7]
    wanted = pdist(points)
    peer = least_squares(lambda flat: pdist(flat.reshape(-1, 2)) - wanted, points[:, :2].ravel(), method="lm")
    assert ((pdist(place_together(squareform(wanted), 2)) - wanted) ** 2).sum() <= 2 * peer.cost * 1.001


def test_exact_distances_from_anchors_give_the_point_back(rng):
    points, anchors = rng.normal(size=(30, 3)), 3 * rng.normal(size=(8, 3))
    np.testing.assert_allclose(place_among(points + 0.3, anchors, cdist(points, anchors)), points, atol=1e-6)
