import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import mannwhitneyu
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

from featurenet_dist.communities import partition as partition_module
from featurenet_dist.communities.columns import marking_columns
from featurenet_dist.communities.partition import partition
from featurenet_dist.communities.structure import has_structure
from featurenet_dist.rows import as_rows


def blobs(sizes, columns=10, seed=0):
    X, y = make_blobs(sizes, columns, random_state=seed)
    return X - X.mean(axis=0), y


@pytest.mark.parametrize("sizes", [[40, 20], [300, 100, 50, 20], [20] * 30])
def test_the_number_of_communities_is_found(sizes):
    features, truth = blobs(sizes)
    found = partition(features)
    assert adjusted_rand_score(truth, found.labels) == 1
    assert np.bincount(found.labels).tolist() == sizes
    assert found.stability.min() > 0.8
    np.testing.assert_array_equal(partition(features, threads=2).stability, found.stability)


def test_a_group_at_the_centre_is_found():
    features, truth = make_blobs(240, centers=[[-12, 0], [0, 0], [12, 0]], random_state=0)
    assert adjusted_rand_score(truth, partition(features).labels) > 0.95


def test_a_higher_resolution_cuts_finer_and_less_stably():
    features, _ = blobs([200, 200])
    coarse, fine = (partition(features, resolution) for resolution in (0.1, 3))
    assert len(coarse.stability) == 2 < len(fine.stability)
    assert fine.stability.mean() < 0.8 < coarse.stability.min()


def test_rows_beyond_the_landmarks_are_assigned_and_a_rare_group_survives(monkeypatch):
    monkeypatch.setattr(partition_module, "MAX_LANDMARKS", 400)
    features, truth = blobs([3000, 2000, 20])
    found = partition(features)
    assert len(found.landmarks) == 400
    np.testing.assert_array_equal(found.labels, truth)
    np.testing.assert_array_equal(found.assign(features), truth)


def test_copies_of_a_row_are_no_community():
    features, truth = blobs([60, 40])
    np.testing.assert_array_equal(partition(np.repeat(features, 20, axis=0)).labels, np.repeat(truth, 20))


STRUCTURELESS = {
    "gaussian": lambda random: random.normal(size=(200, 100)),
    "uniform square": lambda random: random.random((400, 2)),
    "skewed": lambda random: random.lognormal(size=(200, 5)),
    "one tilted cloud": lambda random: random.normal(size=(200, 20)) @ random.normal(size=(20, 20)),
    "counts of varying depth": lambda random: random.poisson(random.lognormal(0, 0.6, (200, 1)) * random.random(300)),
    "shuffled digits": lambda random: random.permuted(load_digits().data[:300], axis=0),
    "noise in triplicate": lambda random: np.repeat(random.normal(size=(60, 100)), 3, axis=0),
    "constant": lambda random: np.ones((30, 4)),
}


@pytest.mark.parametrize("kind", STRUCTURELESS)
def test_noise_has_no_structure(kind):
    assert not any(has_structure(as_rows(STRUCTURELESS[kind](np.random.default_rng(seed)))) for seed in range(3))


def test_groups_are_structure_in_any_form():
    digits = load_digits().data[:300]
    holed = np.where(np.random.default_rng(0).random(digits.shape) < 0.05, np.nan, digits)
    side_by_side = make_blobs(100, centers=[[0, 0], [10, 0]], random_state=0)[0]
    few_wide_rows = blobs([6, 6], 3000)[0]
    for X in (digits, sp.csr_array(holed), holed, make_moons(200, random_state=0)[0], side_by_side, few_wide_rows):
        assert has_structure(as_rows(X))


def test_batches_alone_are_no_structure_once_they_are_named():
    X, batches = blobs([100, 100], 30)
    assert has_structure(as_rows(X))
    assert not has_structure(as_rows(X), batches)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_marking_columns_agree_with_scipy(form):
    X, labels = (part[:400] for part in load_digits(return_X_y=True))
    X = X - 3 * (X > 12) * X  # negative values on the other side of the zeros
    markers = marking_columns(as_rows(form(X)), labels, most=5)
    for digit in range(10):
        inside, outside, own = X[labels == digit], X[labels != digit], markers.community == digit
        auc = mannwhitneyu(inside, outside).statistic / len(inside) / len(outside)
        np.testing.assert_allclose(markers.auc[own], auc[markers.column[own]])
        np.testing.assert_allclose(np.abs(markers.auc[own] - 0.5), np.sort(np.abs(auc - 0.5))[::-1][: own.sum()])
        np.testing.assert_allclose(markers.mean_outside[own], outside.mean(axis=0)[markers.column[own]])
    assert len(markers.column) >= 45
    assert len(marking_columns(as_rows(form(X)), np.random.default_rng(0).permutation(labels)).column) <= 3
