import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, add_dummy_feature

from featurenet_dist.cli.main import main
from featurenet_dist.errors import InputError
from featurenet_dist.evaluation import evaluate
from featurenet_dist.evaluation.compare import compare
from featurenet_dist.methods import make_method

X, y = (part[:200] for part in load_digits(return_X_y=True))


def classifier():
    regression = OneVsRestClassifier(LogisticRegression(fit_intercept=False))
    return make_pipeline(StandardScaler(), FunctionTransformer(add_dummy_feature), regression)


def write_table(path, rows):
    pd.DataFrame(X[rows]).add_prefix("pixel").assign(label=y[rows]).to_csv(path, index=False)
    return str(path)


def test_scores_are_scikit_learns_on_the_same_folds():
    results = compare(X, y, "pca,pls", C=1, n_folds=4, n_components=5, random_state=3)
    folds = StratifiedKFold(4, shuffle=True, random_state=3)
    scalings = (X, StandardScaler().fit_transform(X))
    pca = max(cross_val_score(classifier(), PCA(5).fit_transform(each), y, cv=folds).mean() for each in scalings)
    pls = cross_val_score(make_pipeline(make_method("pls", 5), classifier()), X, y, cv=folds).mean()
    assert [results[name]["f1_micro"] for name in ("pca", "pls")] == pytest.approx([pca, pls], abs=0.006)
    assert [result["fitted_on"] for result in results.values()] == ["all rows", "each fold"]
    assert all(result["seconds"] > 0 and result["dimensions"] == 5 for result in results.values())


@pytest.mark.parametrize("name", ["pls", "chi2", "mutual-info", "l1"])
def test_methods_that_use_labels_score_chance_on_noise(name):
    noise, labels = np.random.default_rng(0).poisson(0.3, size=(80, 3000)), np.arange(80) % 2
    leaked = evaluate(make_method(name).fit_transform(noise, labels), labels).f1_micro
    assert compare(noise, labels, [name], n_folds=5)[name]["f1_micro"] < 0.66 < 0.8 < leaked


def test_groups_keep_related_rows_in_one_fold():
    rng, groups = np.random.default_rng(0), np.arange(200) // 5
    related = rng.normal(size=(40, 60))[groups] + 0.01 * rng.normal(size=(200, 60))
    for name in ("raw", "pls"):
        apart, together = (compare(related, groups % 2, name, groups=g)[name]["f1_micro"] for g in (None, groups))
        assert together < 0.75 < 0.95 < apart


def test_a_held_out_cohort_is_placed_by_the_training_fit():
    frame = pd.DataFrame(X).add_prefix("pixel")
    test = frame.iloc[120:, ::-1], y[120:]
    results = compare(frame[:120], y[:120], "pca,tsne,chi2", test=test, C=1, n_components=6)
    expected = make_pipeline(PCA(6), classifier()).fit(X[:120], y[:120]).score(X[120:], y[120:])
    assert results["pca"]["f1_micro"] == pytest.approx(expected, abs=0.013)
    assert results["chi2"]["n_scored"] == 80
    assert results["chi2"]["columns"] == [f"pixel{i}" for i in make_method("chi2", 6).fit(X[:120], y[:120]).columns_]
    assert "cannot place new rows" in results["tsne"]["error"]


@pytest.mark.parametrize("as_stored", [np.array, sp.csr_array])
def test_pca_is_the_best_of_raw_standardised_and_logged(as_stored):
    wine, cultivars = load_wine(return_X_y=True)
    result = compare(as_stored(wine - wine.min(axis=0) - 1), cultivars, "pca", n_components=2)["pca"]
    assert result["scaling"] == "standardised" and result["f1_micro"] > 0.95

    rng, kinds = np.random.default_rng(0), np.arange(120) % 3
    rates = np.exp(0.5 * rng.normal(size=(3, 200))[kinds] + 2 * rng.normal(size=(120, 200)) + rng.normal(size=(120, 1)))
    counts = rng.poisson(5 * rates)
    logged = np.log1p(counts / counts.sum(axis=1, keepdims=True) * np.median(counts.sum(axis=1)))
    result = compare(as_stored(counts), kinds, "pca", n_components=2)["pca"]
    assert result["scaling"] == "logged"
    assert result["f1_micro"] == pytest.approx(evaluate(PCA(2).fit_transform(logged), kinds).f1_micro, abs=0.01)


@pytest.mark.parametrize("name", ["pls", "featurenet-supervised"])
def test_noise_with_each_row_twice_scores_chance(name):
    noise, labels = np.tile(np.random.default_rng(0).normal(size=(100, 300)), (2, 1)), np.arange(200) % 2
    assert compare(noise, labels, name, n_folds=4)[name]["f1_micro"] < 0.62


def test_a_continuous_target():
    results = compare(X, methods="pca,pls,lda", target=X[:, 20:28].sum(axis=1), n_folds=3)
    assert 0.7 < results["pca"]["r2"] < results["pls"]["r2"]
    assert "continuous target" in results["lda"]["error"]
    shuffled = np.random.default_rng(0).permutation(X[:, 20])
    assert compare(X, methods="pls", target=shuffled, n_folds=3)["pls"]["r2"] < 0.05


def test_a_failure_is_reported_and_the_rest_go_on():
    results = compare(X - 1, y, "chi2,isomap,spectral,pca", memory="1MB", options={"spectral.n_neighbors": 999})
    assert "needs counts" in results["chi2"]["error"]
    assert "1 MB may be used" in results["isomap"]["error"]
    assert "999" in results["spectral"]["error"] and results["spectral"]["f1_micro"] is None
    assert results["pca"]["f1_micro"] > 0.9


def test_an_option_for_one_method_wins_over_one_for_all():
    results = compare(X, y, "pca,ppca,raw", options={"pca.n_components": 3, "n_components": 5}, C=1, n_folds=2)
    assert [result["dimensions"] for result in results.values()] == [3, 5, 64]
    with pytest.raises(InputError, match="No chosen method has the option 'perplexity'"):
        compare(X, y, "pca", options={"perplexity": 5})


def test_a_rare_class_is_mentioned_once(caplog):
    compare(X, [10, *y[1:]], "pca,ppca", C=1)
    assert caplog.text.count("fewer rows than") == 1


def test_missing_values_and_labels():
    holed, labels = X.copy(), [None] * 20 + list(y[20:])
    holed[3, 5] = np.nan
    with pytest.raises(InputError, match=r"row 3 .* column 5 "):
        compare(holed, labels, "pca")
    for result in compare(holed, labels, "pca,pls", impute="mean", n_folds=3).values():
        assert result["n_scored"] == 180 and result["f1_micro"] > 0.85


def test_featurenet_entries_take_the_settings():
    from featurenet_dist import FeatureNet

    settings = {"n_components": 8, "k": 4, "n_walks": 3, "walk_length": 20}
    results = compare(X, y, "featurenet,featurenet-paper", n_folds=3, **settings)
    for name, recipe in (("featurenet", "auto"), ("featurenet-paper", "paper")):
        features = FeatureNet(recipe=recipe, **settings).fit_transform(X)
        assert results[name]["f1_micro"] == evaluate(features, y, n_folds=3).f1_micro


def test_supervised_featurenet_is_fitted_in_each_fold():
    name, shuffled = "featurenet-supervised", np.random.default_rng(0).permutation(y)
    true, chance = (compare(X, labels, name, n_folds=3, n_walks=3)[name] for labels in (y, shuffled))
    assert true.get("fitted_on") == "each fold", true
    assert chance["f1_micro"] < 0.2 < 0.9 < true["f1_micro"]


def test_the_command_scores_every_default_method(tmp_path, capsys):
    assert main(["compare", write_table(tmp_path / "a.csv", slice(200)), "--labels", "label", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert {"featurenet", "pca", "pls"} < set(results)
    for name, result in results.items():
        assert min(result["f1_micro"], result["f1_macro"]) > 0.7 and result["seconds"] >= 0, name


def test_the_command_prints_a_table_for_a_cohort(tmp_path, capsys):
    train, test = write_table(tmp_path / "a.csv", slice(120)), write_table(tmp_path / "b.csv", slice(120, 200))
    words = ["compare", train, "--labels", "label", "--test", test, "--methods"]
    assert main([*words, "l1,sne,haar", "--option", "n_rectangles=7"]) == 0
    lines = {line.split()[0]: line for line in reversed(capsys.readouterr().out.splitlines()) if line}
    assert lines["haar"].split()[6] == "14" and "not scored: sne cannot place new rows" in lines["sne"]
    assert main([*words, "sne"]) == 1


def test_the_command_needs_labels(tmp_path, capsys):
    np.save(tmp_path / "a.npy", X)
    assert main(["compare", str(tmp_path / "a.npy")]) == 1
    assert "--labels" in capsys.readouterr().err
