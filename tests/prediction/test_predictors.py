"""The classifier and the regressor, as their users meet them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from featurenet_dist import FeatureNetClassifier, FeatureNetRegressor, SupervisedFeatureNet, load
from featurenet_dist.errors import DataWarning, InputError
from featurenet_dist.steps.prediction import cells, selection
from featurenet_dist.steps.prediction.ensemble import Candidate
from featurenet_dist.steps.prediction.points import ColumnSplit
from featurenet_dist.steps.prediction.student import fit_student

pytestmark = pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def two_classes(rng, n, share=0.5, gap=2.0):
    y = (rng.random(n) < share).astype(int)
    return rng.normal(size=(n, 12)) + np.outer(y, np.arange(12) < 4) * gap / 2, y


@parametrize_with_checks([FeatureNetClassifier(), FeatureNetRegressor()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_digits_beat_a_logistic_regression_and_so_do_the_supervised_features(some_digits):
    X, y = some_digits
    model = FeatureNetClassifier().fit(X[:200], y[:200])
    linear = LogisticRegression(max_iter=2000).fit(X[:200], y[:200]).score(X[200:], y[200:])
    assert model.score(X[200:], y[200:]) > linear + 0.02
    assert np.array_equal(model.embedding_, SupervisedFeatureNet().fit_transform(X[:200], y[:200]))
    assert LogisticRegression().fit(model.embedding_, y[:200]).score(model.transform(X[200:]), y[200:]) > linear + 0.02


def test_probabilities_follow_the_true_ones(rng):
    (X, y), (X_new, _) = two_classes(rng, 400, share=0.3), two_classes(rng, 2000, share=0.3)
    true = 1 / (1 + np.exp(2 - X_new[:, :4].sum(axis=1) - np.log(0.3 / 0.7)))
    assert np.abs(FeatureNetClassifier().fit(X, y).predict_proba(X_new)[:, 1] - true).mean() < 0.07


def test_shuffled_labels_give_no_confidence(rng):
    model = FeatureNetClassifier().fit(rng.normal(size=(120, 1000)), np.arange(120) % 2)
    assert model.predict_proba(rng.normal(size=(300, 1000))).max(axis=1).mean() < 0.6


def test_groups_and_copies_keep_confidence_and_intervals_honest(rng):
    people, new_people = rng.normal(size=(50, 30)), rng.normal(size=(500, 30))
    groups, coin, value = np.repeat(np.arange(50), 4), np.arange(50) % 2, rng.normal(size=50)
    X = people[groups] + 0.1 * rng.normal(size=(200, 30))

    def confidence(X, groups):
        return FeatureNetClassifier().fit(X, np.repeat(coin, 4), groups).predict_proba(new_people).max(axis=1).mean()

    def coverage(groups):
        low, high = FeatureNetRegressor().fit(X, np.repeat(value, 4), groups).predict_interval(new_people).T
        truth = rng.normal(size=500)
        return np.mean((low <= truth) & (truth <= high))

    assert max(confidence(X, groups), confidence(people[groups], None)) < 0.68 < confidence(X, None)
    assert coverage(None) < 0.5 and coverage(groups) > 0.8


def test_a_class_within_one_group_is_reported(rng):
    X, y = two_classes(rng, 60, gap=8)
    with pytest.warns(DataWarning, match="None could be held out"):
        assert FeatureNetClassifier().fit(X, y, groups=y).score(X, y) > 0.95


def test_class_weights_find_the_rare_class(rng):
    (X, y), (X_new, y_new) = two_classes(rng, 400, share=0.06), two_classes(rng, 3000, share=0.06)
    plain, balanced, by_hand = (
        FeatureNetClassifier(class_weight=weights).fit(X, y).predict(X_new)
        for weights in (None, "balanced", {1: np.sum(y == 0) / np.sum(y == 1)})
    )
    assert balanced_accuracy_score(y_new, balanced) > balanced_accuracy_score(y_new, plain) + 0.08
    assert np.array_equal(balanced, by_hand)
    with pytest.raises(InputError, match="not among the classes"):
        FeatureNetClassifier(class_weight={"1": 5}).fit(X, y)


def test_a_curved_target_beats_ridge_and_its_intervals_cover():
    X, y = make_friedman1(2300, 20, noise=1, random_state=0)
    y = 1000 + 50 * y
    model = FeatureNetRegressor().fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > RidgeCV().fit(X[:300], y[:300]).score(X[300:], y[300:]) + 0.1
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(X[300:], coverage).T
        assert abs(np.mean((low <= y[300:]) & (y[300:] <= high)) - coverage) < 0.08
    with pytest.raises(InputError, match="between 0 and 1"):
        model.predict_interval(X, 90)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_importances_are_in_the_columns_order(rng, form):
    X, y = rng.poisson(np.where(np.arange(400) % 2, 0.02, 3), (200, 400)).astype(float), np.arange(200) % 2
    X[:, 5] = 0
    X[:, [20, 300]] += rng.poisson(4, (200, 2)) * y[:, None]
    importances = FeatureNetClassifier().fit(form(X), y).feature_importances_
    assert set(np.argsort(-importances)[:2]) == {20, 300}
    assert (importances.min(), importances[5], importances.sum()) == (0, 0, pytest.approx(1))


def test_sparse_rows_stay_sparse(rng):
    y = np.arange(150) % 3
    columns = np.where(rng.random((150, 30)) < 0.3, 20 * y[:, None] + rng.integers(20, size=(150, 30)), 0)
    columns += (columns == 0) * rng.integers(10**5, size=(150, 30))
    X = sp.csr_array((np.ones(4500), (np.repeat(np.arange(150), 30), columns.ravel())), (150, 10**5))
    model = FeatureNetClassifier().fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > 0.95
    assert max(points.dense.size for points in model.model_.placer.head.training.values()) < 5 * X.nnz


def test_unlabelled_rows_help(rng):
    y = np.arange(900) % 3
    X = rng.normal(size=(900, 300)) + 0.3 * rng.normal(size=(3, 300))[y]
    partly = np.where(np.arange(600) < 9, y[:600], np.nan)
    alone = FeatureNetClassifier().fit(X[:9], y[:9]).score(X[600:], y[600:])
    assert FeatureNetClassifier().fit(X[:600], partly).score(X[600:], y[600:]) > max(alone + 0.05, 0.95)


def test_a_student_corrects_rows_that_its_teacher_gets_wrong(rng):
    X, y = two_classes(rng, 800, gap=5)
    points = ColumnSplit.of(X, np.ones(12)).points(X)
    taught = np.eye(2)[np.where(rng.random(800) < 0.1, 1 - y, y)]
    choice = selection.Choice([Candidate("graph", "even", "laplace", 0.01)], [], np.ones(1), y, y, {"logs": 1}, {})
    student = fit_student(choice, lambda names: {"logs": points.take(slice(600))}, lambda views: taught[:600])
    blended = student.blend(np.full((200, 2), 0.5), {"logs": points.take(slice(600, None))})
    assert np.mean(blended.argmax(axis=1) == y[600:]) > 0.96 > np.mean(taught.argmax(axis=1) == y)
    assert fit_student(choice._replace(weights=np.zeros(1)), None, None) is None


def test_one_label_for_each_class_is_enough(rng):
    X, y = two_classes(rng, 200, gap=10)
    partly = [None] * 200
    for label in (0, 1):
        partly[np.argmax(y == label)] = label
    model = FeatureNetClassifier().fit(X, partly)
    assert model.classes_.dtype.kind == "i" and model.score(X, y) > 0.9


@pytest.mark.parametrize("make", [FeatureNetClassifier, FeatureNetRegressor])
def test_cells_do_as_well_as_one_kernel_on_any_number_of_cores(rng, monkeypatch, make):
    X = rng.normal(size=(1500, 6))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    y = y > 0 if make is FeatureNetClassifier else y
    monkeypatch.setattr(selection, "SCREENED_ROWS", 200)
    whole = make().fit(X[:900], y[:900]).score(X[900:], y[900:])
    for module in (cells, selection):
        monkeypatch.setattr(module, "MAX_CELL_ROWS", 600)
    monkeypatch.setattr(cells, "MEAN_CELL_ROWS", 400)
    one, two = (make(n_jobs=cores).fit(X[:900], y[:900]) for cores in (1, 2))
    assert len(one.model_.placer.head.ensemble.experts) > 5
    assert one.score(X[900:], y[900:]) > whole - 0.04 > 0.7
    assert np.array_equal(one.predict(X), two.predict(X))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (FeatureNetClassifier(class_weight={"b": 3.0}), np.array(["c", "a", "b", None])[np.arange(80) % 4]),
        (FeatureNetRegressor(4, impute="mean"), np.linspace(0, 1, 80)),
    ],
)
def test_saved_and_pickled_models_predict_alike(some_digits, tmp_path, model, y):
    X = pd.DataFrame(some_digits[0][:80]).add_prefix("pixel")
    model.fit(X, y).save(tmp_path / "model.zarr")
    for copy in (load(tmp_path / "model.zarr"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model)
        spread = "predict_proba" if hasattr(model, "classes_") else "predict_interval"
        for method in ("predict", spread, "transform"):
            assert np.array_equal(getattr(copy, method)(X), getattr(model, method)(X))
        assert np.array_equal(copy.feature_importances_, model.feature_importances_)


def test_a_strange_row_is_reported(rng):
    X, y = two_classes(rng, 100)
    with pytest.warns(DataWarning, match="1 of 2 rows .* predictions are a guess"):
        FeatureNetClassifier().fit(X, y).predict([X[0], X[1] + 500])


def test_odd_targets_and_wild_cells(rng):
    X, y = two_classes(rng, 200, gap=5)
    assert FeatureNetRegressor().fit(X[:30], np.full(30, 7.0)).predict(X[30:33]) == pytest.approx(7)
    X[3, 0], X[150, 5] = 1e12, -1e12
    assert FeatureNetClassifier().fit(X[:100] * 1e30, y[:100] > 0).score(X[100:] * 1e30, y[100:] > 0) > 0.95
    assert FeatureNetRegressor().fit(X[:100], X[:100, 1]).score(X[100:], X[100:, 1]) > 0.95
    with pytest.raises(InputError, match="groups"):
        FeatureNetClassifier().fit(X, y, groups=[1, 2])


@pytest.mark.cluster
def test_a_cluster_gives_the_same_model(rng):
    X, y = two_classes(rng, 100)
    here, there = (FeatureNetClassifier(engine=engine).fit(X, y) for engine in ("threads", "cluster"))
    assert np.array_equal(here.predict_proba(X), there.predict_proba(X))
    assert np.array_equal(here.feature_importances_, there.feature_importances_)
