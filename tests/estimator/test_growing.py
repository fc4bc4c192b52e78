"""A study that grows: refits that keep their features' meaning, and the way back from features to columns."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featurenet_dist import FeatureNet, SupervisedFeatureNet, load
from featurenet_dist.cli.main import main
from featurenet_dist.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")
X, y = load_digits(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(y))
X, y = X[ORDER], y[ORDER]


def classifier_on(features, labels):
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)).fit(features, labels)


@pytest.mark.parametrize("settings", [{}, {"n_components": 3}, {"recipe": "paper", "tau": 0.95}])
def test_an_old_classifier_works_on_an_aligned_refit(settings):
    old = FeatureNet(**settings).fit(X[:400])
    classifier = classifier_on(old.embedding_, y[:400])
    refit = FeatureNet(**settings, random_state=1)
    unaligned = np.abs(refit.fit(X[:800]).embedding_[:400] - old.embedding_).mean()
    refit.fit(X[:800], align_to=old)
    assert 0 < np.abs(refit.embedding_[:400] - old.embedding_).mean() < 0.9 * unaligned
    before, after = (classifier.score(model.transform(X[800:]), y[800:]) for model in (old, refit))
    assert after > before - 0.01
    assert refit.settings_.n_components == old.settings_.n_components


def test_a_class_that_is_new_to_the_study_gets_its_own_place():
    old = FeatureNet().fit(X[:500][y[:500] != 4])
    refit = FeatureNet().fit(X[:1000], align_to=old)
    neighbours = KNeighborsClassifier().fit(refit.embedding_, y[:1000])
    assert np.mean(neighbours.predict(refit.transform(X[1000:][y[1000:] == 4])) == 4) > 0.88


def test_what_cannot_be_aligned_is_refused():
    old = FeatureNet(8).fit(X[:150])
    for model, data, earlier, message in [
        (FeatureNet(), X[:200], old, "Ask for 8"),
        (FeatureNet(8), X[:200, :50], old, "64 columns"),
        (FeatureNet(8), -1000 * X[:200], old, "too few to align"),
        (FeatureNet(8), X[:200], FeatureNet(), "must be a fitted"),
        (FeatureNet(8), X[:200], SupervisedFeatureNet(8).fit(X[:150], y[:150]), "supervised"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(data, align_to=earlier)


def test_the_command_aligns_by_column_name_and_keeps_the_earlier_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X[:300]).add_prefix("pixel")
    table[:150].to_csv("old.csv", index=False)
    table[table.columns[::-1]].to_csv("more.csv", index=False)
    assert main(["embed", "old.csv", "-d", "6", "--run", "old.zarr"]) == 0
    assert main(["embed", "more.csv", "--align-to", "old.zarr", "--run", "new.zarr"]) == 0
    expected = FeatureNet(6).fit(table, align_to="old.zarr")
    np.testing.assert_array_equal(load("new.zarr").transform(table), expected.embedding_)
    assert main(["embed", "more.csv", "--align-to", "old.zarr", "-o", "old.csv", "--force"]) == 1
    assert main(["train", "new.zarr", "--q", "2"]) == 1
    assert "aligned to another model" in capsys.readouterr().err


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_unseen_rows_come_back_in_their_units(form, tmp_path):
    data = X * np.geomspace(1, 3, 64) + 100 * (form is np.asarray)
    model, pca = FeatureNet(8).fit(form(data[:1000])), PCA(8).fit(data[:1000])
    features = model.transform(form(data[1000:]))
    restored = model.inverse_transform(features)
    by_pca = pca.inverse_transform(pca.transform(data[1000:]))
    assert np.mean((restored - data[1000:]) ** 2) < 1.1 * np.mean((by_pca - data[1000:]) ** 2)
    assert np.mean((restored[::-1] - data[1000:]) ** 2) > data.var(axis=0).mean()
    np.testing.assert_allclose(restored[:, 0], data[0, 0])  # a constant column
    model.save(tmp_path / "model.zarr")
    np.testing.assert_array_equal(load(tmp_path / "model.zarr").inverse_transform(features), restored)
    with pytest.raises(InputError, match="8 features"):
        model.inverse_transform(features[:, :3])


def test_the_decoders_slopes_are_those_of_least_squares():
    model = FeatureNet(6).fit(X[:600, 1:30])
    standard = StandardScaler().fit_transform(X[:600, 1:30])
    expected = np.linalg.lstsq(model.embedding_ - model.embedding_.mean(axis=0), standard)[0]
    np.testing.assert_allclose(model.model_.decoder.slopes, expected, atol=0.03 * np.abs(expected).max())
