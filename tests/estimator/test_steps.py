"""What follows from a fit being a list of steps: keys, reuse, saving, planning, and models that stand alone."""

import pickle
import shutil
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist, squareform

from featurenet_dist import FeatureNet, Settings, SupervisedFeatureNet, load, pipeline
from featurenet_dist.cli.main import main
from featurenet_dist.errors import BudgetError, DataWarning, InputError, StoreError
from featurenet_dist.job import Estimate, step
from featurenet_dist.model import Adjustment
from featurenet_dist.recipes import fit_default
from featurenet_dist.search.sweep import Sweep
from featurenet_dist.steps import node2vec, rules
from featurenet_dist.store.folders import Folder
from featurenet_dist.store.run import read_run
from featurenet_dist.store.scratch import FolderWorkspace
from featurenet_dist.values import Value, fingerprint, load_value, save_value, sketch

QUICK = {"n_walks": 2, "walk_length": 20}
pytestmark = pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")


# A toy step: the file that it would be, and its line in a recipe.
@dataclass(frozen=True)
class UnitRange(Adjustment):
    low: np.ndarray
    high: np.ndarray

    def transform(self, features):
        return (features - self.low) / (self.high - self.low)


calls = []


@step(version=1)
def fit_unit_range(work, features):
    calls.append(features.key)
    gathered = features.gather()
    return UnitRange(gathered.min(axis=0), gathered.max(axis=0))


@fit_unit_range.estimated_by
def _(features):
    d = features.shape[1]
    return Estimate(UnitRange(sketch(d), sketch(d)), memory=10**9)


def toy_recipe(job, data, settings, widest=None):
    fit = fit_default(job, data, settings, widest)
    return fit.adjusted(job, job.step(fit_unit_range, fit.features))


@pytest.fixture
def X(some_digits):
    return some_digits[0][:300]


@pytest.fixture
def digits_file(some_digits, tmp_path):
    table = pd.DataFrame(some_digits[0][:200]).add_prefix("pixel").assign(digit=some_digits[1][:200] % 3)
    table.to_csv(tmp_path / "digits.csv", index=False)
    return tmp_path / "digits.csv"


def featurenet(*words):
    return main([*map(str, words), "--n-walks", "2", "--quiet"])


def test_a_toy_step_is_saved_loaded_cached_planned_and_searched(X, tmp_path, monkeypatch):
    settings, run = Settings(**QUICK), tmp_path / "run.zarr"
    calls.clear()
    fitted = pipeline.fit(X, settings, run, recipe=toy_recipe)
    assert (fitted.features.min(axis=0) == 0).all()
    assert (fitted.features.max(axis=0) == 1).all()
    assert np.array_equal(load(run).transform(X), fitted.features)

    pipeline.fit(X, settings, run, recipe=toy_recipe)
    assert len(calls) == 1
    other = pipeline.fit(X, settings.replace(q=2), run, recipe=toy_recipe)
    assert len(calls) == 2
    monkeypatch.setattr(fit_unit_range, "version", 2)
    pipeline.fit(X, settings.replace(q=2), run, recipe=toy_recipe)
    assert len(calls) == 3

    pipeline.fit(X, settings.replace(memory="1GB"))
    with pytest.raises(BudgetError, match=r"--memory 1\.\dGB"):
        pipeline.fit(X, settings.replace(memory="1GB"), recipe=toy_recipe)

    monkeypatch.setattr("featurenet_dist.search.sweep.recipe_for", lambda settings: toy_recipe)
    assert np.array_equal(Sweep(X, settings, 30, 1.0).embed(k=other.model.settings.k, q=2), other.features)


def test_work_made_under_other_defaults_is_not_reused(X, tmp_path, monkeypatch):
    before = FeatureNet(**QUICK).fit_transform(X, run=tmp_path / "run")
    monkeypatch.setattr(rules, "MIN_LINEAR", 30)
    after = FeatureNet(**QUICK).fit_transform(X, run=tmp_path / "run")
    assert not np.allclose(before, after)
    assert np.array_equal(after, FeatureNet(**QUICK).fit_transform(X))


@dataclass(frozen=True)
class Assorted(Value):
    items: tuple


def test_values_come_back_as_they_were_saved(tmp_path):
    items = (
        None,
        0.1,
        "text",
        np.arange(6).reshape(2, 3),
        np.array(["a", None], object),
        sp.eye_array(3, format="csr"),
    )
    value = Assorted((*items, {"inner": Assorted((1, (2,)))}, Settings(k=3)))
    save_value(FolderWorkspace(tmp_path), "value", value)
    assert fingerprint(load_value(FolderWorkspace(tmp_path), "value")) == fingerprint(value)
    assert len({fingerprint(Assorted((item,))) for item in (*items, np.arange(6), 0.2)}) == len(items) + 2
    with pytest.raises(TypeError, match="cannot take a function"):
        fingerprint(lambda: 0)


@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_an_estimator_outlives_its_run(X, tmp_path, recipe):
    run = tmp_path / "run"
    model = FeatureNet(recipe=recipe, **QUICK).fit(X, run=run)
    expected = FeatureNet(recipe=recipe, **QUICK).fit(X)
    FeatureNet(recipe=recipe, k=2, tau=1, metric="cosine", **QUICK).fit(X, run=run)
    shutil.rmtree(run)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert (each.graph_ != expected.graph_).nnz == 0
        assert np.array_equal(each.transform(X + 1), expected.transform(X + 1))


def test_train_on_a_saved_model_gives_its_features_or_says_what_it_lacks(X, tmp_path, capsys):
    model = FeatureNet(n_walks=2).fit(X)
    model.save(tmp_path / "model.zarr")
    assert featurenet("train", tmp_path / "model.zarr", "-o", tmp_path / "features.npy") == 0
    assert np.array_equal(np.load(tmp_path / "features.npy"), model.embedding_)
    assert featurenet("train", tmp_path / "model.zarr", "--q", 2) == 1
    assert "is a saved model" in capsys.readouterr().err


def test_train_leaves_a_supervised_model_supervised(digits_file, tmp_path, capsys):
    run = tmp_path / "run.zarr"
    assert featurenet("embed", digits_file, "--labels", "digit", "--supervised", "--run", run) == 0
    before = load(run).embedding_
    assert (featurenet("train", run), featurenet("train", run, "--q", 2)) == (0, 1)
    assert "--supervised" in capsys.readouterr().err
    assert type(load(run)) is SupervisedFeatureNet
    assert np.array_equal(load(run).embedding_, before)


def test_embedding_again_without_labels_keeps_them(digits_file, tmp_path):
    run = tmp_path / "run.zarr"
    assert featurenet("embed", digits_file, "--labels", "digit", "--run", run) == 0
    assert featurenet("embed", digits_file, "--ignore", "digit", "--run", run, "--k", 5) == 0
    assert read_run(run).read_rows()["labels"].tolist() == pd.read_csv(digits_file).digit.tolist()


def test_the_old_model_stays_whole_wherever_a_refit_fails(X, tmp_path, monkeypatch):
    run, X, write = tmp_path / "run", X[:40], Folder.write
    models = [FeatureNet(k=3, **QUICK).fit(X, run=run), FeatureNet(4, k=9, **QUICK).fit(X)]
    seen = []

    def write_and_look(folder, key, *pieces):
        write(folder, key, *pieces)
        if key.endswith(("/c/0", "/c/0/0")) or key == "zarr.json" or key.startswith("work/link"):
            found = load(run)
            seen.append(found.k)
            [expected] = [model for model in models if model.k == found.k]
            assert np.array_equal(found.transform(X), expected.embedding_)
            assert np.array_equal(found.embedding_, expected.embedding_)
            assert (found.graph_ != expected.graph_).nnz == 0

    monkeypatch.setattr(Folder, "write", write_and_look)
    FeatureNet(4, k=9, **QUICK).fit(X, run=run)
    assert (seen[0], seen[-1], len(seen) > 5) == (3, 9, True)


def test_saving_leaves_a_run_of_other_data_alone(X, tmp_path):
    first = FeatureNet(**QUICK).fit(X[:100], run=tmp_path / "run")
    second = FeatureNet(**QUICK).fit(X[100:])
    with pytest.raises(StoreError, match="run of other data"):
        second.save(tmp_path / "run")
    assert np.array_equal(load(tmp_path / "run").embedding_, first.embedding_)
    second.save(tmp_path / "run", force=True)
    assert np.array_equal(load(tmp_path / "run").embedding_, second.embedding_)


def test_many_classes_or_neighbours_are_refused_before_any_work(monkeypatch):
    X = np.random.default_rng(0).normal(size=(12_000, 20))
    monkeypatch.setattr(node2vec.train_vectors, "function", None)
    with pytest.raises(BudgetError, match="would fit with --memory"):
        SupervisedFeatureNet(memory="600MB").fit(X, np.arange(12_000) % 800)
    with pytest.raises(BudgetError, match=r"would fit with --tau 1 --k \d+ or --memory"):
        FeatureNet(k=900, memory="600MB").fit(X)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_mostly_imputed_rows_are_reported(X, form):
    rows = X[:3].copy()
    rows[0, :], rows[1, :40], rows[2, 20] = np.nan, np.nan, np.nan
    assert FeatureNet(impute="mean", **QUICK).fit(form(X)).unfamiliar(form(rows)).tolist() == [True, True, False]
    with pytest.warns(DataWarning, match="2 rows are mostly imputed"):
        FeatureNet(impute="mean", **QUICK).fit(form(np.vstack([X, rows])))


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "correlation", "braycurtis", "cityblock"])
@pytest.mark.parametrize("noise", [False, True])
def test_distances_are_refused_as_weights_and_similarities_are_not(X, metric, noise):
    rows = np.random.default_rng(0).random((12, 40)) if noise else X
    distances, model = squareform(pdist(rows, metric)), FeatureNet(metric="precomputed", **QUICK)
    for given in (distances, np.triu(distances)):
        with pytest.raises(InputError, match="holds distances"):
            model.fit(given)
    similarities = np.exp(-distances / np.median(distances))
    # Without its diagonal, a matrix that has no structure could be either.
    for given in [similarities] if noise else [similarities, similarities - np.eye(len(rows))]:
        assert len(model.fit_transform(given)) == len(rows)
