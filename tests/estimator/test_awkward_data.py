"""Data that breaks other libraries, with both recipes, dense and sparse."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.metrics import pairwise_distances_argmin

from featurenet_dist import FeatureNet, local_cluster
from featurenet_dist.errors import BudgetError, InputError
from featurenet_dist.evaluation import evaluate

both_recipes = pytest.mark.parametrize("recipe", ["auto", "paper"])
both_forms = pytest.mark.parametrize("form", [np.asarray, sp.csr_array])


@both_recipes
@both_forms
def test_constant_rows_are_reported_and_attract_nobody(some_digits, recipe, form):
    X = some_digits[0].copy()
    X[[0, 299]], X[300] = 0, 5
    with pytest.warns(UserWarning, match="3 rows are constant.*0, 299, 300"):
        model = FeatureNet(recipe=recipe).fit(form(X))
    assert np.isfinite(model.embedding_).all()
    assert model.graph_[[0, 299, 300]].nnz == 0
    if recipe == "paper":
        np.testing.assert_allclose(
            model.embedding_[300], np.delete(model.embedding_, [0, 299, 300], 0).mean(0), atol=1e-5
        )


@both_recipes
@both_forms
def test_fifty_thousand_copies_are_one_node(some_digits, recipe, form):
    X = some_digits[0][:100]
    alone = FeatureNet(recipe=recipe).fit(form(X))
    model = FeatureNet(recipe=recipe).fit(form(np.vstack([X, np.repeat(X[[7]], 50_000, axis=0)])))
    assert np.array_equal(model.embedding_[:100], alone.embedding_)
    assert (model.embedding_[100:] == model.embedding_[7]).all()
    assert model.graph_.nnz == alone.graph_.nnz + 100_000


@both_recipes
def test_tiny_components_keep_the_input_order(recipe):
    rng = np.random.default_rng(0)
    pair = rng.permutation(np.repeat(np.arange(12), 2))
    X = rng.normal(size=(12, 200))[pair] + 0.1 * rng.normal(size=(24, 200))
    features = FeatureNet(recipe=recipe, k=1).fit_transform(X)
    distances = np.linalg.norm(features[:, None] - features, axis=2) + 1e9 * np.eye(24)
    assert np.array_equal(pair[distances.argmin(axis=1)], pair)


def test_a_row_that_opposes_all_others_gets_light_links():
    X = np.arange(30) + np.random.default_rng(0).normal(size=(20, 30))
    X[5] *= -1
    weights = FeatureNet(recipe="paper", k=3).fit(X).graph_[[5]].data
    assert len(weights) == 3
    assert ((weights > 0) & (weights < 1e-3)).all()


def test_a_nearly_complete_graph_is_refused_with_a_tau_that_fits():
    X = np.random.default_rng(0).normal(size=(12_000, 20))
    with pytest.raises(BudgetError) as refusal:
        FeatureNet(recipe="paper", tau=-0.5, memory="600MB").fit(X)
    links, tau = re.search(r"about ([\d,]+) stored links.*--tau ([\d.]+)", str(refusal.value)).groups()
    assert int(links.replace(",", "")) == pytest.approx(0.987 * 12_000**2, rel=0.02)
    assert FeatureNet(recipe="paper", tau=float(tau), memory="600MB", n_walks=1).fit(X).graph_.nnz > 10**6


@both_forms
@pytest.mark.parametrize("change", [lambda X: X * 1e-30, lambda X: X * 1e30, lambda X: X.astype(np.uint8)])
def test_the_default_recipe_does_not_mind_units(some_digits, form, change):
    X = some_digits[0]
    plain, changed = (FeatureNet(n_walks=1).fit(data).graph_ for data in (X, form(change(X))))
    assert plain.multiply(changed).nnz > 0.999 * plain.nnz


@both_forms
def test_the_default_recipe_loses_nothing_to_a_large_offset(some_digits, form):
    near, far = (FeatureNet(n_walks=1).fit(form(some_digits[0] + offset)).graph_ for offset in (1e5, 1e9))
    assert near.multiply(far).nnz > 0.99 * near.nnz


@both_recipes
@both_forms
@pytest.mark.parametrize(("n", "width"), [(2, 5), (3, 3), (5, 40), (40, 2)])
def test_fewer_rows_than_k_or_d(recipe, form, n, width):
    X = form(np.random.default_rng(0).normal(size=(n, width)))
    model = FeatureNet(recipe=recipe).fit(X)
    assert model.embedding_.shape == (n, 16)
    assert np.isfinite(model.transform(X)).all()


@both_recipes
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones((1, 9)), "1 sample"),
        (np.arange(9)[:, None], "1 feature"),
        (np.tile([1, 2, 3], (9, 1)), "9 samples, 1 can"),
    ],
)
def test_shapes_with_no_meaning_are_refused_with_their_numbers(recipe, X, message):
    with pytest.raises(InputError, match=message):
        FeatureNet(recipe=recipe).fit(X)


@both_recipes
@both_forms
def test_missing_values_are_named_or_imputed(some_digits, recipe, form):
    X = some_digits[0][:200].copy()
    X[[17, 150], [30, 3]] = np.nan, np.inf
    with pytest.raises(InputError, match=r"2 missing values.*row 17.*column 30.*--impute mean"):
        FeatureNet(recipe=recipe).fit(form(X))
    filled = np.where(np.isfinite(X), X, np.ma.masked_invalid(X).mean(axis=0).data)
    model = FeatureNet(recipe=recipe, impute="mean").fit(form(X))
    assert np.array_equal(model.embedding_, FeatureNet(recipe=recipe).fit_transform(form(filled)))
    assert np.array_equal(model.transform(form(X[[17]])), model.transform(form(filled[[17]])))


def test_a_missing_value_in_a_frame_is_named_by_its_labels():
    frame = pd.DataFrame([[1, 2, 3], [2, None, 1]], index=["ann", "bob"], columns=["x", "y", "z"])
    with pytest.raises(InputError, match="row 'bob', column 'y'"):
        FeatureNet().fit(frame)


@both_recipes
def test_layouts_give_one_result_and_are_never_changed(some_digits, recipe, tmp_path):
    X = some_digits[0][:150]
    expected = FeatureNet(recipe=recipe).fit_transform(X)
    # Each row backwards, each value as two halves, the zeros stored, and 64-bit indices.
    columns = np.tile(np.arange(63, -1, -1), 300).astype(np.int64)
    messy = sp.csr_array(
        (np.tile(X[:, ::-1] / 2, 2).ravel(), columns, np.arange(151, dtype=np.int64) * 128), shape=X.shape
    )
    np.save(tmp_path / "x.npy", X)
    fortran = np.asfortranarray(X)
    for array in (fortran, messy.data, messy.indices, messy.indptr):
        array.flags.writeable = False
    for data in (messy, fortran, np.load(tmp_path / "x.npy", mmap_mode="r"), sp.coo_matrix(X), X.astype(np.float32)):
        assert np.array_equal(FeatureNet(recipe=recipe).fit_transform(data), expected)


def test_counts_survive_a_tenfold_spread_of_depth():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 4
    rates = rng.lognormal(0, 1.2, 500) * np.exp(0.1 * rng.normal(size=(4, 500)))
    X = rng.poisson(rates[y] * 10 ** rng.uniform(-0.3, 0.7, (400, 1)))
    model = FeatureNet().fit(X)
    usual = PCA(16).fit_transform(np.log1p(X / X.sum(axis=1, keepdims=True) * np.median(X.sum(axis=1))))
    assert evaluate(model.embedding_, y).f1_micro >= evaluate(usual, y).f1_micro > 0.8
    # A trace of the depth is kept on purpose, so a deeper copy need not be nearest to its very own row.
    nearest = pairwise_distances_argmin(model.transform(X * 10), model.embedding_)
    assert np.mean(y[nearest] == y) > 0.95
    assert np.mean(nearest == np.arange(400)) > 0.5
    shares = FeatureNet(scaling="counts").fit(X)
    np.testing.assert_allclose(shares.transform(X[:20] * 10), shares.embedding_[:20], atol=1e-4)
    unscaled = FeatureNet(scaling="linear").fit(X)
    assert np.abs(unscaled.transform(X[:20] * 10) - unscaled.embedding_[:20]).max() > 1


@pytest.mark.cluster
def test_threads_and_the_cluster_agree_to_the_bit_on_awkward_rows():
    rng = np.random.default_rng(0)
    X = rng.poisson(rng.gamma(0.3, 2, (5, 90))[np.arange(1300) % 5]).astype(float)
    X[[0, 433, 434]], X[[432, 866, 1299]], X[700, 3] = 0, X[1], np.nan
    with local_cluster(n_jobs=2), pytest.warns(UserWarning, match="constant"):
        for recipe in ("auto", "paper"):
            for data in (X, sp.csr_array(X)):
                options = {"recipe": recipe, "p": 0.5, "q": 2, "impute": "mean", "n_walks": 3}
                engines = [{"n_jobs": 1}, {"n_jobs": 2}, {"n_jobs": 5}, {"engine": "cluster"}]
                first, *others = (FeatureNet(**options, **engine).fit(data) for engine in engines)
                assert all(np.array_equal(first.embedding_, other.embedding_) for other in others)
                assert (first.graph_ != others[-1].graph_).nnz == 0
