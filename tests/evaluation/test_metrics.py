import numpy as np
import pytest
from sklearn import metrics as oracle

from featurenet_dist.evaluation.metrics import class_metrics, target_metrics
from featurenet_dist.evaluation.permutation import permutation_p_value, shuffled_rows
from featurenet_dist.evaluation.predictions import Predictions


def classified(rng, n_groups, shares=(0.6, 0.3, 0.1), repeats=1, grouped=True):
    """Predictions of a fixed classifier, where a group's rows are all but the same."""
    groups = np.repeat(np.arange(n_groups), repeats)
    truth = rng.choice(len(shares), n_groups, p=shares)[groups]
    margins = 1.5 * np.eye(len(shares))[truth] + rng.normal(size=(n_groups, len(shares)))[groups]
    margins = (margins + 0.2 * rng.normal(size=margins.shape)).round(1)
    probabilities = np.exp(margins) / np.exp(margins).sum(axis=1, keepdims=True)
    classes = np.array(list("abc"[: len(shares)]))
    return Predictions(truth, margins.argmax(axis=1), groups % 5, groups if grouped else None, classes, probabilities)


def measured(rng, n):
    truth = rng.normal(size=n)
    return Predictions(truth, 0.8 * truth + 0.5 * rng.normal(size=n), np.arange(n) % 5)


def test_class_metrics_are_scikit_learns():
    made = classified(np.random.default_rng(0), 300)
    made.folds[:40] = -1
    truth, predicted, probabilities = made.truth[40:], made.predicted[40:], made.probabilities[40:]
    found = class_metrics(made)
    assert found.accuracy == pytest.approx(oracle.accuracy_score(truth, predicted))
    assert found.balanced_accuracy == pytest.approx(oracle.balanced_accuracy_score(truth, predicted))
    assert found.f1_macro == pytest.approx(oracle.f1_score(truth, predicted, average="macro"))
    assert found.auc == pytest.approx(oracle.roc_auc_score(truth, probabilities, multi_class="ovr"))
    assert found.confusion == oracle.confusion_matrix(truth, predicted).tolist()
    theirs = oracle.precision_recall_fscore_support(truth, predicted)
    for name, values in zip(("precision", "recall", "f1", "n"), theirs, strict=True):
        assert [result[name] for result in found.per_class.values()] == pytest.approx(values)
    assert found.per_class["b"]["specificity"] == pytest.approx(oracle.recall_score(truth != 1, predicted != 1))
    assert made.columns()["label"][39:41] == [None, "abc"[truth[0]]]


def test_target_metrics_are_scikit_learns():
    made = measured(np.random.default_rng(0), 100)
    found = target_metrics(made)
    assert found.r2 == pytest.approx(oracle.r2_score(made.truth, made.predicted))
    assert found.rmse == pytest.approx(oracle.root_mean_squared_error(made.truth, made.predicted))
    assert found.mae == pytest.approx(oracle.mean_absolute_error(made.truth, made.predicted))


def coverage(draw, measure):
    rng = np.random.default_rng(0)
    true = measure(draw(rng, 100_000))
    found = [measure(draw(rng, 100)).intervals for _ in range(300)]
    return [np.mean([each[name][0] <= getattr(true, name) <= each[name][1] for each in found]) for name in found[0]]


@pytest.mark.parametrize("repeats", [1, 5])
def test_class_intervals_cover_what_they_claim(repeats):
    covered = coverage(lambda rng, n: classified(rng, n, repeats=repeats), class_metrics)
    assert all(0.91 <= share <= 0.995 for share in covered), covered


def test_related_rows_taken_as_independent_would_not_be_covered():
    assert max(coverage(lambda rng, n: classified(rng, n, repeats=5, grouped=False), class_metrics)) < 0.85


def test_target_intervals_cover_what_they_claim():
    assert all(0.91 <= share <= 0.99 for share in coverage(measured, target_metrics))


def test_a_perfect_score_on_few_rows_is_still_uncertain():
    truth = np.arange(20) % 2
    found = class_metrics(Predictions(truth, truth, truth, classes=np.array([0, 1]), probabilities=np.eye(2)[truth]))
    assert all(0.78 < low < 0.86 and high == 1 for low, high in found.intervals.values())


def test_a_shuffle_keeps_groups_whole_and_pairs_paired():
    codes, groups = np.array([0, 0, 1, 1, 0, 0, 0, 1, -1]), np.array([0, 0, 1, 1, 2, 2, 3, 3, 4])
    seen = {tuple(codes[shuffled_rows(codes, groups, np.random.default_rng(seed))]) for seed in range(100)}
    patients = [(1, 1, 0, 0, 0, 0), (0, 0, 1, 1, 0, 0), (0, 0, 0, 0, 1, 1)]
    assert seen == {(*whole, *pair, -1) for whole in patients for pair in ((0, 1), (1, 0))}


def test_p_values_are_small_for_a_signal_alone():
    labels = np.arange(60) % 2
    assert permutation_p_value(lambda y: np.mean(y == labels), labels, 1.0, 99) == 0.01
    assert permutation_p_value(lambda y: np.mean(y == labels), labels, 0.5, 99) > 0.4
