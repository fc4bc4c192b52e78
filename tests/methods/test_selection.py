import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import chisquare
from sklearn.feature_selection import mutual_info_classif
from sklearn.metrics import mutual_info_score

from featurenet_dist.errors import InputError
from featurenet_dist.methods import make_method


@pytest.mark.parametrize("name", ["chi2", "mutual-info", "l1"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame])
def test_planted_columns_are_found_and_named(rng, name, form):
    y = np.arange(300) % 3
    X = rng.poisson(0.5, size=(300, 40))
    X[:, [7, 21, 33]] += 3 * np.eye(3, dtype=int)[y]
    X[:, 0] = 0
    selector = make_method(name, 3).fit(form(X), y)
    assert set(selector.get_feature_names_out([f"w{i}" for i in range(40)])) == {"w7", "w21", "w33"}
    np.testing.assert_array_equal(selector.transform(form(X)), X[:, selector.columns_])
    assert set(make_method(name, 3).fit(form(X), rng.permutation(y)).columns_) != {7, 21, 33}


def test_chi2_is_the_statistic_of_the_class_totals(rng):
    X, y = rng.poisson(2, size=(90, 6)), rng.integers(3, size=90)
    expected = chisquare(np.eye(3)[y].T @ X, np.outer(np.bincount(y) / 90, X.sum(axis=0))).statistic
    np.testing.assert_allclose(make_method("chi2").fit(X, y).scores_, expected)
    with pytest.raises(InputError, match="chi2 needs counts"):
        make_method("chi2").fit(-X, y)


@pytest.mark.parametrize("seed", range(5))
def test_mutual_information_of_counts_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.poisson(rng.uniform(0, 3, 25), size=(120, 25)), rng.integers(2 + seed, size=120)
    X[:, 0], X[:, 1], X[:, 2], X[:, -1] = 0, 4, X[:, 2] - 1, 0
    scores = make_method("mutual-info").fit(sp.csr_array(X), y).scores_
    np.testing.assert_allclose(scores, mutual_info_classif(sp.csr_matrix(X), y), atol=1e-12)


def test_measurements_are_cut_into_equal_bins(rng):
    X, y = rng.normal(size=(200, 6)), rng.integers(2, size=200)
    expected = [mutual_info_score(y, pd.qcut(column, 5, labels=False)) for column in X.T]
    np.testing.assert_allclose(make_method("mutual-info").fit(X, y).scores_, expected, atol=1e-12)


def test_stored_zeros_and_repeats_are_read_but_not_changed():
    X = sp.csr_array(([1.0, 1, 0, 2, 1], [0, 0, 0, 0, 0], [0, 2, 3, 4, 5, 5]), shape=(5, 1))
    y = [0, 1, 0, 1, 1]
    assert make_method("mutual-info").fit(X, y).scores_[0] == pytest.approx(mutual_info_score(y, [2, 0, 2, 1, 0]))
    assert X.nnz == 5


def test_l1_passes_over_a_redundant_column(rng):
    signal = rng.normal(size=(600, 2))
    X = np.column_stack([signal[:, 0], signal[:, 0] + 0.5 * rng.normal(size=600), 1000 * signal[:, 1]])
    y = signal @ [2, 1] > 0
    assert make_method("l1", 2).fit(X, y).columns_.tolist() == [0, 2]
    assert make_method("mutual-info", 2).fit(X, y).columns_.tolist() == [0, 1]
