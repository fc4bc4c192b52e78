import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors

from featurenet_dist.errors import InputError
from featurenet_dist.report import map_rows
from featurenet_dist.report.kernels import attract, repel


def neighbour_agreement(positions, labels):
    nearest = NearestNeighbors(n_neighbors=3).fit(positions).kneighbors(return_distance=False)
    return (labels[nearest] == labels[:, None]).mean(axis=1)


def test_forces_descend_the_divergence_of_tsne():
    random, n = np.random.default_rng(0), 12
    points = random.normal(size=(2, n)).astype(np.float32)
    neighbours, weights = (np.arange(n)[:, None] + [1, 5]) % n, np.array([0.7, 0.3]) / (2 * n)
    p = np.zeros((n, n))
    p[np.arange(n)[:, None], neighbours] = weights
    p += p.T

    def divergence(points):
        q = 1 / (1 + cdist(points.T, points.T, "sqeuclidean")) - np.eye(n)
        return -(p[p > 0] * np.log(q[p > 0] / q.sum())).sum()

    forces = np.zeros((2, n))
    forces /= repel(*points, 0, 5, forces) + repel(*points, 5, n, forces)
    attract(*points, neighbours, weights, forces)
    steps = 1e-5 * np.eye(2 * n).reshape(-1, 2, n)
    gradient = [(divergence(points + step) - divergence(points - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(-4 * forces.ravel(), gradient, atol=1e-5)


def test_map_keeps_neighbours_that_a_projection_loses(digits):
    assert trustworthiness(digits.features, map_rows(digits.features)) > 0.98
    assert trustworthiness(digits.features, PCA(2).fit_transform(digits.features)) < 0.92


def test_map_invents_no_classes_from_the_order_of_rows():
    noise = np.random.default_rng(0).normal(size=(600, 8))
    assert abs(silhouette_score(map_rows(noise, max_landmarks=200), np.arange(600) // 200)) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_placed_rows_join_their_cluster_even_a_rare_one(seed):
    features, labels = make_blobs([400] * 10 + [8], n_features=16, random_state=seed)
    agreement = neighbour_agreement(map_rows(features, seed, max_landmarks=300), labels)
    assert agreement.mean() > 0.99
    assert agreement[labels == 10].mean() > 0.9


def test_one_seed_gives_one_map_on_any_threads(digits, monkeypatch):
    monkeypatch.setattr("featurenet_dist.report.layout.POINTS_PER_TASK", 64)
    one, two, other = (map_rows(digits.features, *how, max_landmarks=200) for how in [(0, 1), (0, 2), (1, 1)])
    np.testing.assert_array_equal(one, two)
    assert not np.allclose(one, other)


@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_units_do_not_matter(digits, scale, shift):
    features = digits.features * scale + shift
    before = features.copy()
    assert trustworthiness(digits.features, map_rows(features)) > 0.98
    np.testing.assert_array_equal(features, before)


def test_copies_share_a_position(digits):
    positions = map_rows(np.vstack([digits.features, np.tile(digits.features[7], (20_000, 1))]))
    assert (positions[300:] == positions[7]).all()
    assert trustworthiness(digits.features, positions[:300]) > 0.98


@pytest.mark.parametrize("n", [1, 2, 3, 6, 7, 10])
def test_few_rows_stay_apart(n):
    positions = map_rows(np.random.default_rng(n).normal(size=(n, 16)))
    assert np.isfinite(positions).all()
    assert len(np.unique(positions, axis=0)) == n


def test_one_or_two_features_are_drawn_as_they_are(digits):
    np.testing.assert_array_equal(map_rows(digits.features[:, :2]), digits.features[:, :2])
    np.testing.assert_array_equal(map_rows(digits.features[:, :1])[:, 0], digits.features[:, 0])


def test_missing_values_are_refused():
    with pytest.raises(InputError, match="1 rows of features hold NaN"):
        map_rows([[0, 1, 2], [0, np.nan, 2]])


@pytest.mark.parametrize("n", [15, 40, 200])
def test_rows_with_no_clusters_fill_a_plane(n):
    noise = np.random.default_rng(n).normal(size=(n, 16))
    positions = map_rows(noise)
    assert positions.std(axis=0).min() > 0.3 * positions.std(axis=0).max() > 0
    assert trustworthiness(noise, positions, n_neighbors=3) > 0.8
