"""Data on which the default recipe must not fail, and the kernels of its two views against SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import gmean, rankdata
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

from benchmarks import awkward
from featurenet_dist import FeatureNet
from featurenet_dist.errors import DataWarning
from featurenet_dist.evaluation import evaluate
from featurenet_dist.graph.blocks import canonical, sample_of
from featurenet_dist.rows import as_rows
from featurenet_dist.steps.depth import usual_values
from featurenet_dist.steps.ranks_and_logs import LEAST_LENGTH, fit_ranks_and_logs

both_forms = pytest.mark.parametrize("form", [np.asarray, sp.csr_array])


def embed(X, **options):
    return FeatureNet(n_walks=3, **options).fit_transform(X)


def accuracy(features, y):
    return evaluate(features, y, C=1).f1_micro


def scaling_of(X):
    return fit_ranks_and_logs(as_rows(X), np.arange(X.shape[0]))


@pytest.mark.parametrize("spoil", [lambda X: awkward.with_cells(X, 999_999, 20), awkward.with_loud_column])
def test_wild_cells_and_a_loud_column_cost_nothing(spoil):
    X, y = awkward.clear_classes(300, 400)
    assert accuracy(embed(spoil(X)), y) > 0.99


@both_forms
@pytest.mark.parametrize("value", [0.5, -0.001, np.nan])
def test_an_odd_cell_among_counts_changes_little(form, value):
    X, y, depth = awkward.counts_of_varied_depth(300, 400)
    features = embed(form(awkward.with_cells(X, value)), impute="mean")
    assert adjusted_rand_score(y, KMeans(4, n_init=5, random_state=0).fit_predict(features)) > 0.95
    assert abs(np.corrcoef(PCA(1).fit_transform(features)[:, 0], np.log(depth))[0, 1]) < 0.4


def test_only_a_factor_that_all_columns_share_is_divided_out():
    assert scaling_of(awkward.counts_of_varied_depth(300, 400)[0]).depth.power > 0.8
    X, y = awkward.clinical_table(600)
    assert scaling_of(X).depth.power == 0
    assert accuracy(embed(X), y) > accuracy(X, y) - 0.02


def test_classes_that_differ_only_in_strength_stay_apart():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(10, 1, (200, 100)) * (1 + 2 * y[:, None])
    assert scaling_of(X).depth.power > 0.8
    assert accuracy(embed(X), y) > 0.99


def test_mixed_units_do_as_well_as_standardised_ones():
    X, y = awkward.mixed_units(5000)
    assert accuracy(embed(X), y) > accuracy(PCA(16).fit_transform(scale(X)), y) - 0.015
    assert accuracy(embed(X, scaling="linear"), y) < 0.85


def test_a_rare_group_of_adjacent_rows_is_kept(monkeypatch):
    monkeypatch.setattr("featurenet_dist.steps.scaling.MAX_ROWS", 2000)
    X, is_rare = awkward.rare_group(6000, size=24)
    features = embed(X)
    nearest = NearestNeighbors(n_neighbors=10).fit(features).kneighbors(features[is_rare], return_distance=False)
    assert is_rare[nearest].all()


@both_forms
def test_a_huge_value_is_unfamiliar_even_in_a_column_that_never_varied(form):
    X, _ = awkward.rare_group(400, size=0)
    model, new = FeatureNet(n_walks=1).fit(form(X)), X[:5].copy()
    new[:3, -1] = 1e6
    with pytest.warns(DataWarning, match="3 of 5 rows are unlike"):
        model.transform(form(new))


def test_spectra_keep_their_faint_components(monkeypatch):
    X, amount = awkward.faint_spectra(200)

    def explained(features):
        return cross_val_score(LinearRegression(), features.astype(np.float64), amount).mean()

    assert explained(embed(X)) > explained(PCA(16).fit_transform(X)) - 0.01 > 0.85
    monkeypatch.setattr("featurenet_dist.steps.ranks_and_logs._exactness", lambda _: 0.0)
    assert explained(embed(X)) < 0.5


def test_a_classifier_survives_a_refit_though_the_classes_are_equally_strong(monkeypatch):
    X, y = awkward.clear_classes(400, 100)
    assert awkward.change_on_refit(FeatureNet, X, y) > -0.01
    monkeypatch.setattr("featurenet_dist.steps.blend.reference_features", lambda *_: None)
    assert awkward.change_on_refit(FeatureNet, X, y) < -0.1


@given(st.integers(1, 5000), st.integers(1, 5000))
def test_a_sample_leaves_no_long_gap(n, count):
    sample = sample_of(np.arange(n), count)
    gaps = np.diff([-1, *sample, n])
    assert len(sample) == min(n, count)
    assert gaps.min() >= 1 and gaps.max() <= 2 * -(-n // count)


@both_forms
@settings(max_examples=40)
@given(arrays(np.float64, (16, 3), elements=st.sampled_from([-1e4, -2, -0.5, 0, 0, 0, 1e-3, 1, 1, 3, 1e7])))
def test_the_views_are_ranks_and_inverse_sines(form, X):
    """Sixteen rows are all among the knots, and all within the fences."""
    X[:2] = [[1], [2]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("featurenet_dist.steps.depth.MOST_POWER", 0)
        patch.setattr("featurenet_dist.steps.ranks_and_logs.SMALL_VALUES", 0)
        scaling = scaling_of(form(X))
    views = sp.csr_array(scaling.apply(canonical(form(X)))).toarray()
    np.testing.assert_allclose(views[:, 1::2], np.arcsinh(X / scaling.units), atol=1e-10)

    ranks = (rankdata(X, axis=0) - 0.5 - (X < 0).sum(axis=0) - (X == 0).sum(axis=0) / 2) / 16
    deviations = ranks.std(axis=0)
    ranks /= deviations + gmean(deviations, weights=deviations**2)
    lengths = np.sqrt(np.sum(ranks**2, axis=1, keepdims=True) + LEAST_LENGTH**2)
    np.testing.assert_allclose(views[:, ::2], ranks / lengths, atol=1e-6)


@both_forms
def test_usual_values_are_geometric_means(form):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 30, (5000, 3)) * rng.choice([-1, 0, 1], (5000, 3))
    by_column, overall = usual_values(canonical(form(X)))
    np.testing.assert_allclose(by_column, [gmean(np.abs(column[column != 0])) for column in X.T])
    assert overall == pytest.approx(gmean(np.abs(X[X != 0])))


@both_forms
def test_fences_ignore_two_wild_cells_and_keep_three(form, monkeypatch):
    monkeypatch.setattr("featurenet_dist.steps.ranks_and_logs.SMALL_VALUES", 0)
    X = np.zeros((100, 3))
    X[:, 0], X[:2, 1], X[:3, 2] = np.r_[-1e9, -1e9, 1:99], 7, 8
    np.testing.assert_allclose(scaling_of(form(X)).fences, [[1 - 47.5, 96 + 47.5], [0, 0], [-4, 12]])


def test_large_sparse_data_is_never_made_dense(monkeypatch):
    X, y, _ = awkward.counts_of_varied_depth(1200, 2000, usual_count=0.05)
    X, toarray = sp.csr_array(X), sp.csr_array.toarray

    def only_if_narrow(matrix, *arguments, **named):
        assert matrix.shape[1] < 2000
        return toarray(matrix, *arguments, **named)

    monkeypatch.setattr(sp.csr_array, "toarray", only_if_narrow)
    model = FeatureNet(n_walks=2).fit(X)
    assert accuracy(model.embedding_, y) > 0.9
    assert np.array_equal(model.transform(X[5:9]), model.embedding_[5:9])
