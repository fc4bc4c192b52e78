"""Joining batches: their effects go, and real differences stay."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats.contingency import association as cramers_v
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from featurenet_dist import FeatureNet, FeatureNetClassifier, load
from featurenet_dist.batches.confounding import association
from featurenet_dist.batches.matching import _solve, match_batches
from featurenet_dist.cli.main import main
from featurenet_dist.errors import DataWarning, InputError
from featurenet_dist.steps import joining

pytestmark = pytest.mark.filterwarnings("ignore:.*unlike any training row")


def study(design, rows=120, columns=80, effect=1.5):
    """`design` lists the classes that each batch deals its rows from."""
    random = np.random.default_rng(0)
    classes = np.concatenate([np.resize(own, rows) for own in design])
    batch = np.repeat(np.arange(len(design)), rows)
    X = random.normal(size=(len(batch), columns)) + 0.8 * random.normal(size=(40, columns))[classes]
    return X + effect * random.normal(size=(len(design), columns))[batch], classes, batch


def share_alike(features, values):
    """For each row, the share of its 10 neighbours that have its value."""
    nearest = NearestNeighbors(n_neighbors=10).fit(features).kneighbors(return_distance=False)
    return (values[nearest] == values[:, None]).mean(axis=1)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_batches_mix_and_classes_do_not(form):
    X, classes, batch = study([[0, 1, 2, 3]] * 3)
    assert share_alike(FeatureNet().fit_transform(form(X)), batch).mean() > 0.95
    features = FeatureNet().fit_transform(form(X), batch=batch)
    assert share_alike(features, batch).mean() < 0.45
    assert share_alike(features, classes).mean() > 0.98


def test_batches_of_very_many_classes_are_joined():
    X, classes, batch = study([np.arange(40)] * 2, rows=400)
    features = FeatureNet().fit_transform(X, batch=batch)
    assert KNeighborsClassifier().fit(features[:400], classes[:400]).score(features[400:], classes[400:]) > 0.95
    assert share_alike(features, batch).mean() < 0.6


def test_a_shift_along_the_classes_own_directions_goes_if_the_batches_hold_them_alike():
    random, classes, batch = np.random.default_rng(0), np.arange(400) % 4, np.arange(400) // 200
    points = random.normal(size=(400, 20))
    points[:, :2] += np.array([[0, 0], [12, 0], [0, 12], [24, 0]])[classes] + np.outer(batch, [12, 4])
    shifts = match_batches(points, batch, np.zeros(2, int)).shifts
    np.testing.assert_allclose(shifts[0, :2] - shifts[1, :2], [12, 4], atol=0.5)


def test_a_class_that_only_one_batch_has_survives():
    X, classes, batch = study([[0, 1, 2, 3], [0, 1, 2, 4]])
    features = FeatureNet().fit_transform(X, batch=batch)
    assert share_alike(features, classes)[classes >= 3].mean() > 0.9
    assert share_alike(features, batch)[classes < 3].mean() < 0.65


@pytest.mark.parametrize("effect", [0.1, 1])
@pytest.mark.parametrize(
    "design", [[[0], [1]], [[0], [0], [1], [1]], [[0] * 9 + [1], [1] * 9 + [0]], [[0, 1], [2, 3]], [[0], [0, 1], [1]]]
)
def test_confounded_classes_survive_and_are_reported(design, effect):
    X, classes, batch = study(design, effect=effect)
    with pytest.warns(DataWarning) as caught:
        features = FeatureNet().fit_transform(X, classes, batch=batch)
    assert any("confounded" in str(warning.message) for warning in caught)
    assert share_alike(features, classes).mean() > 0.95


def test_batches_with_nothing_in_common_are_named():
    X, _, batch = study([[0, 1, 2], [0, 1, 2], [3]])
    with pytest.warns(DataWarning, match="batch '2' have too little in common"):
        FeatureNet().fit(X, batch=batch)


def test_labels_change_nothing_and_a_balanced_study_draws_no_warning():
    X, classes, batch = study([[0, 1, 2]] * 2, rows=60)
    with warnings.catch_warnings(action="error"):
        with_labels = FeatureNet().fit_transform(X, classes, batch=batch)
    np.testing.assert_array_equal(with_labels, FeatureNet(n_jobs=1).fit_transform(X, batch=batch))


def test_rows_of_a_known_batch_and_a_whole_new_one_are_placed(tmp_path):
    X, classes, batch = study([[0, 1, 2, 3], [0, 1, 2, 3], [0, 0, 0, 1, 2, 5]], rows=160)
    fitted = (batch < 2) & (np.arange(len(X)) % 160 < 120)
    FeatureNet().fit(X[fitted], batch=batch[fitted]).save(tmp_path / "model.zarr")
    model = load(tmp_path / "model.zarr")
    np.testing.assert_array_equal(model.transform(X[fitted], batch=batch[fitted].astype(float)), model.embedding_)
    np.testing.assert_array_equal(model.transform(X[:1], batch="0"), model.embedding_[:1])

    placed = np.empty((len(X), 16))
    placed[fitted], placed[~fitted] = model.embedding_, model.transform(X[~fitted], batch=batch[~fitted])
    shared = ~fitted & (classes != 5)
    assert KNeighborsClassifier().fit(model.embedding_, classes[fitted]).score(placed[shared], classes[shared]) > 0.98
    new = shared & (batch == 2)
    assert share_alike(placed, batch)[new].mean() < 0.7
    assert model.unfamiliar(X[batch == 2], batch="new")[classes[batch == 2] != 5].mean() < 0.15
    with pytest.warns(DataWarning, match="'other' have too little in common"):
        model.transform(np.random.default_rng(1).normal(3, 1, (50, 80)), batch="other")


@pytest.mark.parametrize("landmarks", [False, True])
def test_rows_beyond_the_anchors_follow_them(monkeypatch, landmarks):
    if landmarks:
        for module in ("recipes", "data"):
            monkeypatch.setattr(f"featurenet_dist.{module}.ALL_ROWS", 200)
    monkeypatch.setattr(joining, "MAX_ANCHORS", 240)
    X, classes, batch = study([[0, 1, 2]] * 3, rows=400)
    features = FeatureNet().fit_transform(X, batch=batch)
    assert share_alike(features, batch).mean() < 0.55
    assert share_alike(features, classes).mean() > 0.98


@pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("sizes", [[40], [39, 1], [2, 2], [1, 1, 30], [3] * 20])
def test_awkward_batches_give_finite_features(sizes):
    X, _, _ = study([[0, 1]], rows=sum(sizes))
    X[-1], X[0, 0] = X[-2], np.nan
    model = FeatureNet(impute="mean").fit(X, batch=np.repeat(np.arange(len(sizes)), sizes))
    assert np.isfinite(model.embedding_).all()
    assert np.isfinite(model.transform(X[:3], batch=["new", "new", "alone"])).all()


def test_mistakes_are_named():
    X, _, batch = study([[0, 1]] * 2, rows=30)
    for settings, given, message in [
        ({}, batch[1:], "each of the 60 rows"),
        ({}, [None, *batch[1:]], "1 rows have no batch"),
        ({}, np.arange(60), "a batch of its own"),
        ({"recipe": "paper"}, batch, "Only the default recipe"),
    ]:
        with pytest.raises(InputError, match=message):
            FeatureNet(**settings).fit(X, batch=given)
    with pytest.raises(InputError, match="needs each row's batch"):
        FeatureNet().fit(X, batch=batch).transform(X)
    with pytest.raises(InputError, match="without joining batches"):
        FeatureNet().fit(X).transform(X, batch=batch)


def test_the_commands_join_only_when_asked(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, _, batch = study([[0, 1, 2]] * 2, rows=60)
    pd.DataFrame(X).add_prefix("gene").assign(plate=np.array(["p", "q"])[batch]).to_csv("data.csv", index=False)

    def features(*words):
        assert main([*words, "data.csv", "--batch", "plate", "-o", "out.npy"]) == 0
        return np.load("out.npy")

    assert share_alike(features("embed"), batch).mean() > 0.95
    joined = features("embed", "--remove-batch", "--run", "run.zarr")
    assert share_alike(joined, batch).mean() < 0.65
    np.testing.assert_array_equal(features("transform", "run.zarr"), joined)
    assert main(["report", "run.zarr", "-o", "report.html"]) == 0
    assert "Batch does not drive the map; there are 3 communities" in capsys.readouterr().out
    assert main(["embed", "data.csv", "--ignore", "plate", "--remove-batch", "-o", "out.npy"]) == 1
    assert main(["train", "run.zarr", "--q", "2"]) == 1
    assert load("run.zarr").model_.placer.joins_batches


def test_the_classifier_carries_over_to_a_new_batch(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, classes, batch = study([[0, 1, 2, 3]] * 3, rows=48, columns=40, effect=1.5)
    old, new = batch < 2, batch == 2
    model = FeatureNetClassifier().fit(X[old], classes[old], batch=batch[old])
    assert np.mean(model.predict(X[new], batch="new") == classes[new]) > 0.9
    assert share_alike(model.embedding_, batch[old]).mean() < 0.7

    table = pd.DataFrame(X).add_prefix("gene").assign(kind=np.array(list("abcd"))[classes], plate=batch)
    table.to_csv("data.csv", index=False)
    flags = ["--labels", "kind", "--batch", "plate"]
    assert main(["fit", "data.csv", *flags, "--remove-batch", "--folds", "3", "--run", "model.zarr", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["unseen_batches"]["accuracy"] > 0.9
    assert main(["predict", "model.zarr", "data.csv", *flags, "-o", "predicted.csv"]) == 0
    assert (pd.read_csv("predicted.csv")["predicted"] == table["kind"]).mean() > 0.95


def test_association_is_cramers_v_without_its_bias():
    random = np.random.default_rng(0)
    classes = random.integers(3, size=3000)
    batch = np.where(random.random(3000) < 0.5, classes, random.integers(4, size=3000))
    assert association(classes, batch) == pytest.approx(cramers_v(pd.crosstab(classes, batch).to_numpy()), abs=0.005)
    assert association(classes, classes) == pytest.approx(1)
    assert association(classes[:30], np.arange(30) // 2) < 0.45


def test_the_solver_agrees_with_a_direct_one():
    random = np.random.default_rng(0)
    root, targets, penalties = random.normal(size=(12, 12)), random.normal(size=(12, 3)), np.array([0.1, 1, 10])
    found = _solve(sp.csr_array(root @ root.T), penalties, targets)
    for column, penalty in enumerate(penalties):
        expected = np.linalg.solve(root @ root.T + penalty * np.eye(12), targets[:, column])
        np.testing.assert_allclose(found[:, column], expected, atol=1e-6)
