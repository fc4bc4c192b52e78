import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_digits, make_classification
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, r2_score
from sklearn.model_selection import KFold, PredefinedSplit, StratifiedKFold, cross_val_predict, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, add_dummy_feature

from featurenet_dist.errors import InputError
from featurenet_dist.evaluation import PAPER_C, evaluate, evaluate_held_out, evaluate_refitting
from featurenet_dist.evaluation.design import Design, as_samples
from featurenet_dist.evaluation.validation import out_of_fold
from featurenet_dist.folds import make_folds


def reference(C, centre=True):
    """The intercept is the weight of a column of ones, so that it is penalised."""
    solver = LogisticRegression(C=C, solver="newton-cholesky", fit_intercept=False, tol=1e-9, max_iter=1000)
    ones = FunctionTransformer(add_dummy_feature)
    return make_pipeline(StandardScaler(with_mean=centre), ones, OneVsRestClassifier(solver))


def digits():
    X, y = load_digits(return_X_y=True)
    return PCA(16, random_state=0).fit_transform(X[:600]), y[:600]


def signed_binary():
    X, y = make_classification(300, 16, flip_y=0.1, random_state=0)
    return X, 2 * y - 1


def rare_classes():
    X, y = digits()
    y[:6] = [10, 11, 12, 12, 13, 13]
    return X, y


def collinear():
    X, y = digits()
    rng = np.random.default_rng(0)
    return np.c_[X[:, :3] @ rng.normal(size=(3, 12)) + 0.02 * X[:, 3:15], X[:, 0], X[:, 0], np.ones(600)] + 1e6, y


def heavy_tailed():
    X, y = digits()
    return X * np.random.default_rng(0).lognormal(0, 2, (600, 1)), y


def wide():
    return make_classification(90, 400, n_informative=10, n_classes=3, class_sep=2, random_state=0)


def wide_and_long():
    return make_classification(450, 140, n_informative=20, n_classes=3, flip_y=0.2, random_state=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("data", [digits, signed_binary, rare_classes, collinear, heavy_tailed, wide, wide_and_long])
def test_predictions_match_scikit_learn_at_every_C(data):
    X, y = data()
    classes, folds = np.unique(y, return_inverse=True)[1], make_folds(y, n_folds=3)
    design = Design.of(as_samples(X, y), n_folds=3)
    for c, ours in zip(PAPER_C, out_of_fold(X, design).argmax(axis=2), strict=True):
        theirs = cross_val_predict(reference(c), X, classes, cv=PredefinedSplit(folds))
        assert np.count_nonzero(ours != theirs) <= 1, c


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("data", [signed_binary, rare_classes])
def test_scores_and_spreads_match_scikit_learn(data):
    X, y = data()
    score = evaluate(X, y, seed=3)
    folds = StratifiedKFold(10, shuffle=True, random_state=3)
    theirs = cross_validate(reference(score.C), X, y, cv=folds, scoring=["f1_micro", "f1_macro"])
    pooled = cross_val_predict(reference(score.C), X, y, cv=folds)
    for name in ("f1_micro", "f1_macro"):
        assert getattr(score, name) == pytest.approx(f1_score(y, pooled, average=name[3:]), abs=0.002)
        assert getattr(score, f"{name}_std") == pytest.approx(theirs[f"test_{name}"].std(), abs=0.002)
    assert score.f1_micro == pytest.approx(max(evaluate(X, y, seed=3, C=c).f1_micro for c in PAPER_C), abs=0.002)


def test_wide_sparse_input_matches_scikit_learn():
    X, y = wide()
    X = sp.csr_array(np.where(np.abs(X) > 1, X, 0))
    theirs = cross_validate(reference(1, centre=False), X, y, cv=PredefinedSplit(make_folds(y, n_folds=3)))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert evaluate(X, y, C=1, n_folds=3).f1_micro == pytest.approx(theirs["test_score"].mean())


def test_threads_and_the_spelling_of_labels_change_nothing():
    X, y = digits()
    assert evaluate(X, y, threads=1) == evaluate(X, [f"digit {label}" for label in y], threads=3)


def test_unlabelled_rows_are_left_out():
    X, y = digits()
    partial = np.where(np.arange(600) < 400, y, None)
    assert evaluate(X, partial) == evaluate(X[:400], y[:400]) == evaluate(X, partial.astype(float))


def test_groups_stop_copies_from_leaking():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 6)
    X, y = rng.normal(size=(40, 60))[groups], (np.arange(40) % 2)[groups]
    assert evaluate(X, y, groups=False).f1_micro > 0.95
    assert evaluate(X, y).f1_micro < 0.7
    X += 0.1 * rng.normal(size=X.shape)
    assert evaluate(X, y).f1_micro > 0.95
    assert evaluate(X, y, groups=groups).f1_micro < 0.7
    assert evaluate(pd.DataFrame(X, index=groups), y).f1_micro < 0.7
    assert np.ptp(make_folds(y, groups).reshape(40, 6), axis=1).max() == 0


def test_refitting_stops_labels_from_leaking():
    X, y = np.random.default_rng(0).normal(size=(120, 2000)), np.arange(120) % 2
    assert evaluate(SelectKBest(k=30).fit_transform(X, y), y).f1_micro > 0.8
    assert evaluate_refitting(lambda: SelectKBest(k=30), X, y).f1_micro < 0.65
    assert evaluate_refitting(lambda: PLSRegression(2), *signed_binary()).f1_micro > 0.8


def test_held_out_rows_have_no_say_in_C():
    X, y = digits()
    score = evaluate_held_out(X[:400], y[:400], X[400:], y[400:])
    assert score.C == evaluate(X[:400], y[:400]).C == evaluate_held_out(X[:400], y[:400], X[400:], y[:399:-1]).C
    assert score.f1_micro == pytest.approx(reference(score.C).fit(X[:400], y[:400]).score(X[400:], y[400:]))
    assert (score.n_folds, score.n_scored) == (1, 200)
    with pytest.raises(InputError, match="Spell the classes alike"):
        evaluate_held_out(X[:400], y[:400], X[400:], y[400:].astype(str))


@pytest.mark.parametrize(("shape", "as_stored"), [((80, 6), np.array), ((40, 90), np.array), ((60, 140), sp.csr_array)])
def test_a_target_is_scored_as_by_scikit_learns_ridge(shape, as_stored):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1])) + rng.normal(size=shape) + 3
    y = 100 + X[:, :20].sum(axis=1) + rng.normal(size=len(X))
    score, folds = evaluate(as_stored(X), target=y), KFold(10, shuffle=True, random_state=0)
    theirs = {c: cross_val_predict(make_pipeline(StandardScaler(), Ridge(1 / c)), X, y, cv=folds) for c in PAPER_C}
    assert score.predictions.predicted == pytest.approx(theirs[score.C], rel=1e-3)
    assert score.r2 == pytest.approx(max(r2_score(y, predicted) for predicted in theirs.values()), abs=1e-3)
    assert evaluate(X, target=rng.permutation(y)).r2 < 0.1 < 0.4 < score.r2


def test_classes_of_one_row_hold_f1_macro_down():
    y = np.array([0, 1, 2, 3] * 25 + [4, 5])
    score = evaluate(np.eye(6)[y] + 0.01 * np.random.default_rng(0).normal(size=(102, 6)), y)
    assert score.f1_micro > 0.97 and score.f1_macro < 4 / 6


def test_a_rare_class_shows_in_the_baseline():
    score = evaluate(np.random.default_rng(0).normal(size=(500, 16)), np.arange(500) < 10)
    assert score.f1_micro == score.majority_rate == 0.98
    assert score.balanced_accuracy == 0.5


def test_unseen_batches_are_scored_too():
    rng, batch = np.random.default_rng(0), np.repeat(np.arange(4), 60)
    y = rng.integers(2, size=240)
    X = 6 * np.eye(8)[2 * batch + y] + rng.normal(size=(240, 8))  # each batch shows the classes in its own way
    score = evaluate(X, y, batch=batch)
    theirs = cross_val_predict(reference(score.unseen_batches.C), X, y, cv=PredefinedSplit(batch))
    assert score.unseen_batches.f1_micro == pytest.approx(np.mean(theirs == y))
    assert score.unseen_batches.f1_micro < 0.7 < 0.95 < score.f1_micro


def test_a_patient_in_two_batches_is_not_trained_on():
    rng, patients = np.random.default_rng(0), np.r_[0:60, 30:90, 60:120]
    X, batch = rng.normal(size=(120, 120))[patients] + 0.01 * rng.normal(size=(180, 120)), np.arange(180) // 60
    assert evaluate(X, patients % 2, batch=batch).unseen_batches.f1_micro > 0.75
    assert evaluate(X, patients % 2, batch=batch, groups=patients).unseen_batches.f1_micro < 0.65


def test_the_permutation_test_is_not_fooled_by_related_rows():
    assert evaluate(*signed_binary(), n_permutations=19).p_value == 0.05
    p_values = []
    for seed in range(12):
        rng, groups = np.random.default_rng(seed), np.arange(120) // 6
        X = rng.normal(size=(20, 3))[groups] + 0.1 * rng.normal(size=(120, 3))
        p_values.append(evaluate(X, groups % 2, groups=groups, n_folds=4, n_permutations=19, threads=1).p_value)
    assert 0.3 < np.mean(p_values) < 0.7


def test_a_cohort_loses_its_training_rows_and_reports_new_classes(caplog):
    X, y = digits()
    honest = evaluate_held_out(X[:400], y[:400], X[400:], y[400:])
    score = evaluate_held_out(X[:400], y[:400], X[300:], y[300:])
    assert (score.f1_micro, score.n_scored, score.n_related_to_training) == (honest.f1_micro, 200, 100)
    with pytest.raises(InputError, match="All 100 test rows are copies"):
        evaluate_held_out(X[:400], y[:400], X[:100], y[:100])
    new = evaluate_held_out(X[:400], y[:400], X[400:], np.r_[[77] * 5, y[405:]])
    assert new.unknown_classes == {"77": 5}
    assert "no training row has their class: '77'" in caplog.text
    assert evaluate_held_out(pd.DataFrame(X[:400]), y[:400], pd.DataFrame(X[400:]), y[400:]) == honest


def test_few_rows_or_groups_mean_fewer_folds(caplog):
    assert make_folds([0, 1, 2] * 4).max() == 3
    assert make_folds([0, 1] * 30, groups=np.arange(60) // 20).max() == 2
    assert "only 3 groups" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": np.zeros(40)}, "at least 2 classes"),
        ({"labels": np.linspace(0, 1, 40)}, "look like measurements"),
        ({"labels": [0, 1] * 10}, "20 labels for 40 rows"),
        ({"features": np.full((40, 2), np.nan)}, "80 missing or infinite"),
        ({"groups": np.zeros(40)}, "one group"),
        ({"groups": [None, 1, 2, 3] * 10}, "10 labelled rows have no group"),
        ({"C": [1, 0]}, "C must be"),
        ({"n_folds": 1}, "at least 2 folds"),
    ],
)
def test_bad_input_is_explained(change, message):
    with pytest.raises(InputError, match=message):
        evaluate(**{"features": np.eye(40), "labels": [0, 1] * 20} | change)
