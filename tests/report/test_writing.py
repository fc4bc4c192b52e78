import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.decomposition import PCA

from featurenet_dist.errors import InputError
from featurenet_dist.evaluation import evaluate
from featurenet_dist.report import write_report
from featurenet_dist.report.classes import Classes
from featurenet_dist.report.scores import score_batch, score_labels
from featurenet_dist.settings import Settings

SETTINGS = Settings(n_jobs=1)


def accuracies(scores):
    return {method: score.f1_micro for method, score in scores.by_method.items()}


def test_report_has_every_section_and_the_same_bytes_each_time(report, digits):
    trials = pd.DataFrame({"k": [3, 3, 7, 7], "tau": [0.7, 0.9] * 2, "f1_micro": [0.8, 0.7, 0.9, 0.85]})
    trials = trials.assign(p=1.0, q=1.0, C=1.0, f1_macro=0.5)
    arguments = {"labels": digits.labels, "batch": np.arange(300) // 100, "X": digits.X, "trials": trials}
    written = report(**arguments)
    sections = {"map", "scores", "batch", "by_class", "by_community", "communities", "class_links", "degrees", "search"}
    assert sections <= set(re.findall(r'id="(\w+)"', written.html))
    assert "flattered" not in written.html
    assert written.summary["links"] == sp.triu(digits.graph).nnz
    assert f"{evaluate(digits.features, digits.labels).f1_micro:.3f}" in written.html
    assert report(**arguments).html == written.html


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_pca_is_scored_on_the_data(digits, form):
    noise = np.random.default_rng(0).normal(size=(300, 4))
    X = digits.X.copy()
    X[5, 0] = np.nan  # a column of zeros, so that its mean restores the cell
    scores = accuracies(score_labels(noise, digits.labels, None, form(X), SETTINGS, False))
    assert scores["PCA"] == pytest.approx(evaluate(PCA(4).fit_transform(digits.X), digits.labels).f1_micro, abs=0.01)
    assert scores["FeatureNet"] < 0.2


@pytest.mark.parametrize(
    ("with_data", "settings", "reason"),
    [(False, {}, "--data FILE"), (True, {"memory": "1KB"}, "in memory"), (True, {"metric": "precomputed"}, "a graph")],
)
def test_a_missing_pca_score_is_explained(digits, with_data, settings, reason):
    X = digits.X if with_data else None
    scores = score_labels(digits.features, digits.labels, None, X, Settings(**settings), False)
    assert list(scores.by_method) == ["FeatureNet"]
    assert reason in scores.notes[0]


def test_a_target_gets_r2_and_a_plot(report, digits):
    written = report(labels=None, target=digits.X[:, 20:28].sum(axis=1), X=digits.X)
    assert written.summary["scores"]["FeatureNet"]["r2"] > 0.5
    assert "Predicted against measured" in written.html and "(R² 0." in written.summary["conclusion"]


def test_groups_stay_in_one_fold():
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(40), 5)
    features, labels = random.normal(size=(40, 40))[patients] + 0.01 * random.normal(size=(200, 40)), patients % 2
    assert accuracies(score_labels(features, labels, None, None, SETTINGS, False))["FeatureNet"] > 0.95
    assert accuracies(score_labels(features, labels, patients, None, SETTINGS, False))["FeatureNet"] < 0.75


def test_a_batch_effect_shows_and_its_absence_too(digits):
    batch, labels = np.random.default_rng(0).integers(2, size=300), Classes.of(digits.labels, 300)
    shifted = digits.features + 100 * batch[:, None]
    assert accuracies(score_batch(digits.features, batch, labels, None, SETTINGS))["FeatureNet"] < 0.62
    for groups in (None, batch):
        scores = accuracies(score_batch(shifted, batch, labels, groups, SETTINGS))
        assert scores["FeatureNet"] > 0.95 > 0.62 > scores["The labels alone"]
    assert accuracies(score_batch(shifted, digits.labels < 5, labels, None, SETTINGS))["The labels alone"] == 1


def test_supervised_features_are_never_scored_as_they_are(report, digits):
    shuffled = np.random.default_rng(0).permutation(digits.labels)
    written = report(features=np.eye(10)[shuffled], labels=shuffled, supervised=True)
    assert written.summary["scores"] == {}
    assert "No score can be given" in written.html
    assert 'id="flattered"' in written.html


def test_a_supervised_model_is_refitted_in_each_fold(digits):
    X, labels = digits.X[digits.labels < 3], digits.labels[digits.labels < 3]
    settings = SETTINGS.replace(n_walks=2, walk_length=20, n_components=4)
    for given, low, high in [(labels, 0.9, 1), (np.random.default_rng(0).permutation(labels), 0, 0.55)]:
        scores = score_labels(np.eye(4)[given], given, None, X, settings, True)
        assert low <= accuracies(scores)["FeatureNet"] <= high


@pytest.mark.parametrize("labels", [np.zeros(300), np.arange(300) / 7])
def test_labels_that_cannot_be_scored_are_explained(digits, labels):
    scores = score_labels(digits.features, labels, None, digits.X, SETTINGS, False)
    assert not scores.by_method
    assert "No score can be given" in scores.notes[0]


@pytest.mark.filterwarnings("error")
def test_pictures_are_valid_whatever_the_labels(report, digits):
    labels = np.array(["nul\0", "two\nlines", "細胞", "long " * 100, "&<"], dtype=object)[digits.labels % 5]
    pictures = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', report(labels=labels).html)
    texts = ["".join(ElementTree.fromstring(base64.b64decode(picture)).itertext()) for picture in pictures]
    assert sum("細胞" in text for text in texts) == 4


@pytest.mark.parametrize(
    "wrong", [{"labels": [1, 2]}, {"names": ["a"]}, {"batch": [1]}, {"X": np.ones((5, 3))}, {"graph": np.eye(3)}]
)
def test_arguments_of_other_rows_are_refused(report, tmp_path, wrong):
    with pytest.raises(InputError, match="300"):
        report(**wrong)
    assert not list(tmp_path.iterdir())


def test_a_failure_keeps_the_previous_report(tmp_path, ring, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text("before")
    monkeypatch.setattr("featurenet_dist.report.writing.render", lambda **findings: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_report(path, features=np.eye(3), graph=ring(3), settings={}, force=True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("report.html", "before")]
