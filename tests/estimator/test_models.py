"""New rows, saved models, and life inside scikit-learn."""

import pickle
import warnings
from dataclasses import asdict

import anndata
import dask.array
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from featurenet_dist import FeatureNet, Settings, SupervisedFeatureNet, embed_anndata, load
from featurenet_dist.errors import InputError, StoreError
from featurenet_dist.evaluation import evaluate
from featurenet_dist.search.sweep import Sweep

pytestmark = pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")

MODELS = {
    "auto": FeatureNet,
    "paper": lambda **options: FeatureNet(recipe="paper", tau=0.95, **options),
    "supervised": SupervisedFeatureNet,
}


@pytest.fixture(
    scope="module", params=[(name, form) for name in MODELS for form in (np.asarray, sp.csr_array)], ids=str
)
def fitted(request, some_digits):
    (name, form), (X, y) = request.param, some_digits
    order = np.random.default_rng(0).permutation(600)
    X, y = form(X[order]), y[order]
    return MODELS[name]().fit(X[:450], y[:450]), X[:450], y[:450], X[450:], y[450:]


@parametrize_with_checks(
    [FeatureNet(n_walks=2), SupervisedFeatureNet(n_walks=2), FeatureNet(n_walks=2, recipe="paper")]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_parameters_are_the_settings():
    assert FeatureNet().get_params() == asdict(Settings())


def test_training_rows_come_back_and_noise_barely_moves_them(fitted):
    model, X, *_ = fitted
    np.testing.assert_allclose(
        model.transform(X), model.embedding_, atol=1e-5 if model.recipe == "paper" else 0, rtol=0
    )
    dense = X.toarray() if sp.issparse(X) else X
    noisy = dense + 1e-3 * dense.std() * np.random.default_rng(0).normal(size=X.shape)
    assert np.abs(model.transform(noisy) - model.embedding_).max() < 0.05 * model.embedding_.std()


def test_a_classifier_of_training_rows_works_on_new_ones(fitted):
    model, _, y, X_new, y_new = fitted
    classifier = make_pipeline(StandardScaler(), LogisticRegression()).fit(model.embedding_, y)
    assert classifier.score(model.transform(X_new), y_new) > 0.94


def test_a_row_gets_the_same_features_in_any_batch(fitted):
    model, X, _, X_new, _ = fitted
    before, together = model.embedding_.copy(), model.transform(X_new)
    order = np.random.default_rng(0).permutation(150)[:37]
    assert np.array_equal(model.transform(X_new[order]), together[order])
    assert np.array_equal(model.transform(X_new[[5]]), together[[5]])
    model.transform(X[::-1])
    assert np.array_equal(model.embedding_, before)
    assert np.array_equal(model.transform(X_new), together)


def test_unfamiliar_rows_are_reported(fitted):
    model, _, _, X_new, _ = fitted
    noise = np.random.default_rng(0).uniform(0, 16, (20, 64))
    assert model.unfamiliar(noise).mean() > 0.8
    assert model.unfamiliar(X_new).mean() < 0.05
    with pytest.warns(UserWarning, match="of 20 rows are unlike any training row"):
        model.transform(noise)


def test_saved_and_pickled_models_place_rows_alike(fitted, tmp_path):
    model, _, _, X_new, _ = fitted
    model.save(tmp_path / "model.zarr")
    for copy in (load(tmp_path / "model.zarr"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model)
        assert copy.get_params() == model.get_params()
        assert np.array_equal(copy.transform(X_new), model.transform(X_new))
        assert np.array_equal(copy.embedding_, model.embedding_)
        assert (copy.graph_ != model.graph_).nnz == 0


def test_saving_replaces_a_model_whole_or_not_at_all(some_digits, tmp_path, monkeypatch):
    X, path = some_digits[0], tmp_path / "model.zarr"
    first, second = FeatureNet().fit(X[:100]), FeatureNet(recipe="paper").fit(X[:150])
    first.save(path)
    (path / "notes.txt").write_text("mine")
    with monkeypatch.context() as full_disk:
        full_disk.setattr("featurenet_dist.store.run.Run._write_features", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            second.save(path)
    assert np.array_equal(load(path).embedding_, first.embedding_)
    second.save(path)
    assert np.array_equal(load(path).embedding_, second.embedding_)
    assert (path / "notes.txt").read_text() == "mine"
    with pytest.raises(StoreError):
        second.save(tmp_path)


@pytest.mark.parametrize("name", MODELS)
def test_one_seed_gives_one_result_and_another_does_not(some_digits, name):
    one, five, other = (
        MODELS[name](**o).fit_transform(*some_digits) for o in ({"n_jobs": 1}, {"n_jobs": 5}, {"random_state": 1})
    )
    assert np.array_equal(one, five)
    assert not np.allclose(one, other)


def test_frames_keep_their_names_and_shuffled_columns_are_refused(some_digits, tmp_path):
    frame = pd.DataFrame(some_digits[0][:100], index=range(500, 600)).add_prefix("pixel")
    model = FeatureNet(3).set_output(transform="pandas")
    features = model.fit_transform(frame)
    assert list(features.columns) == ["featurenet0", "featurenet1", "featurenet2"]
    assert features.index.equals(frame.index)
    model.save(tmp_path / "model.zarr")
    with pytest.raises(ValueError, match="same order"):
        load(tmp_path / "model.zarr").transform(frame.iloc[:, ::-1])


@pytest.mark.parametrize("name", MODELS)
def test_dask_and_zarr_arrays(some_digits, name):
    X, y = some_digits[0][:200], some_digits[1][:200]
    model = MODELS[name]().fit(X, y)
    for lazy in (dask.array.from_array(X, chunks=(70, 30)), zarr.array(X, chunks=(70, 30))):
        assert np.array_equal(MODELS[name]().fit_transform(lazy, y), model.embedding_)
        assert np.array_equal(np.asarray(model.transform(lazy)), model.transform(X))


def test_grid_search_prefers_enough_dimensions(some_digits):
    steps = make_pipeline(SupervisedFeatureNet(), StandardScaler(), LogisticRegression())
    search = GridSearchCV(steps, {"supervisedfeaturenet__n_components": [1, 16]}, cv=2).fit(*some_digits)
    assert search.best_params_ == {"supervisedfeaturenet__n_components": 16}


def test_the_default_beats_pca_and_its_own_linear_part(some_digits):
    X, y = some_digits
    ours = evaluate(FeatureNet(6).fit_transform(X), y).f1_micro
    assert ours > evaluate(PCA(6).fit_transform(X), y).f1_micro + 0.03
    assert ours > evaluate(FeatureNet(6, graph_weight=0).fit_transform(X), y).f1_micro


@pytest.mark.parametrize("metric", ["spearman", "cosine"])
def test_other_metrics_under_the_default_recipe(some_digits, metric):
    X, y = some_digits
    features = FeatureNet(metric=metric).fit_transform(X)
    assert evaluate(features, y).f1_micro > 0.95
    assert not np.allclose(features, FeatureNet().fit_transform(X))
    if metric == "spearman":
        assert np.array_equal(features, FeatureNet(metric=metric).fit_transform(X**3))


@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_a_precomputed_graph(some_digits, recipe):
    X, y = some_digits
    graph = kneighbors_graph(X, 6)
    model = FeatureNet(metric="precomputed", recipe=recipe).fit(graph)
    assert (model.graph_ != sp.csr_array(graph.maximum(graph.T))).nnz == 0
    assert min(evaluate(model.embedding_, y).f1_micro, evaluate(model.transform(graph), y).f1_micro) > 0.95
    for wrong, message in ((graph[:50], "must be square"), (-graph, "Negative values")):
        with pytest.raises(InputError, match=message):
            model.fit(wrong)


def test_labels_reveal_a_signal_that_variance_hides():
    rng = np.random.default_rng(0)
    y = np.where(np.arange(400) % 2, 1, -1)
    X = 3 * rng.normal(size=(400, 30)) @ rng.normal(size=(30, 200)) + rng.normal(size=(400, 200))
    X[:, :20] += 0.5 * y[:, None]
    partly = [*y[:250], *[None] * 75, *[np.nan] * 75]

    def accuracy(features):
        return LogisticRegression().fit(features[:250], y[:250]).score(features[250:], y[250:])

    assert accuracy(SupervisedFeatureNet(4).fit_transform(X, partly)) > 0.85
    assert accuracy(FeatureNet(4).fit_transform(X, partly)) < 0.7
    with pytest.raises(InputError, match="1 class"):
        SupervisedFeatureNet().fit(X, [1] * 200 + [None] * 200)


@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_a_sweep_gives_each_fit_exactly(some_digits, recipe):
    X = np.vstack([some_digits[0], some_digits[0][:5], -some_digits[0][:2]])
    sweep = pickle.loads(pickle.dumps(Sweep(X, Settings(recipe=recipe), max_k=9, min_tau=0.6)))
    for k, tau in ((9, 0.6), (3, 0.9), (1, 1.0)):
        assert np.array_equal(
            sweep.embed(k=k, tau=tau, p=2, q=0.5), FeatureNet(recipe=recipe, k=k, tau=tau, p=2, q=0.5).fit_transform(X)
        )
    assert sweep.graph_key(3, 0.9999) == sweep.graph_key(3, 1.0) != sweep.graph_key(4, 1.0)


def test_recorded_choices_reproduce_the_fit(some_digits):
    model = FeatureNet().fit(some_digits[0])
    assert None not in [value for name, value in model.settings_.algorithm().items() if name != "impute"]
    assert np.array_equal(FeatureNet(**model.settings_.algorithm()).fit_transform(some_digits[0]), model.embedding_)


def test_one_call_on_anndata(some_digits, tmp_path):
    X, y = some_digits
    data = anndata.AnnData(sp.csr_matrix(X), obs={"digit": pd.Categorical(y)})
    embed_anndata(data, n_components=4)
    assert np.array_equal(data.obsm["X_featurenet"], FeatureNet(4).fit_transform(X))
    assert data.obsp["featurenet_connectivities"].shape == (600, 600)
    assert not data.uns["featurenet"]["supervised"]
    embed_anndata(data, labels="digit")
    with warnings.catch_warnings(action="ignore"):
        data.write_h5ad(tmp_path / "data.h5ad")
    assert anndata.read_h5ad(tmp_path / "data.h5ad").uns["featurenet"]["supervised"]
