import json

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import balanced_accuracy_score, r2_score, roc_auc_score

from featurenet_dist import FeatureNet, embed_anndata
from featurenet_dist.cli.main import main
from featurenet_dist.evaluation import evaluate, evaluate_held_out

X, y = (values[:240] for values in load_digits(return_X_y=True))
TABLE = pd.DataFrame(X).add_prefix("pixel").assign(digit=y)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds digits.csv. Gives its JSON, or its message if it fails."""
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("digits.csv", index=False)

    def run(command):
        status = main([*command.split(), "--json"])
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


def test_a_file_is_scored_as_it_is_unless_asked_to_embed(run):
    assert run("evaluate digits.csv --labels digit --seed 2 --C 1")["f1_micro"] == evaluate(X, y, seed=2, C=1).f1_micro
    for flags, settings in (("--embed", {}), ("--k 3", {"k": 3})):
        result = run(f"evaluate digits.csv --labels digit {flags}")
        assert result.items() >= evaluate(FeatureNet(**settings).fit_transform(X), y).as_dict().items()
        assert result["test_rows_in_graph"] is True


def test_a_run_and_its_export_score_alike(run):
    run("embed digits.csv --labels digit --run run.zarr -o features.parquet")
    result = run("evaluate run.zarr --cluster dbscan")
    assert result["f1_micro"] == run("evaluate features.parquet")["f1_micro"] > 0.85
    assert result["cluster"]["ari"] > 0.2


@pytest.mark.parametrize("output", ["features.csv", "features.zarr", "features.parquet"])
def test_supervised_features_of_shuffled_labels_never_score_above_chance(run, output):
    rng = np.random.default_rng(0)
    np.savez("noise.npz", X=rng.normal(size=(120, 300)), y=rng.permutation(np.arange(120) % 2))
    run(f"embed noise.npz --supervised --run run.zarr -o {output}")
    for command in (f"evaluate {output}", f"evaluate {output} --embed", "evaluate run.zarr", f"tune {output} --run s"):
        assert "evaluate DATA --supervised" in run(command)
    result = run("evaluate noise.npz --supervised --folds 3")
    assert result["f1_micro"] < 0.65
    assert result["test_rows_in_graph"] is False


def test_supervised_refitting_finds_real_labels(run):
    assert run("evaluate digits.csv --labels digit --supervised --folds 3")["f1_micro"] > 0.85


def test_a_cohort_is_matched_by_column_name_and_kept_out_of_the_fit(run):
    TABLE[:160].to_csv("train.csv", index=False)
    TABLE.iloc[160:, ::-1].to_csv("test.csv", index=False)
    model = FeatureNet().fit(X[:160])
    expected = evaluate_held_out(model.embedding_, y[:160], model.transform(X[160:]), y[160:])
    result = run("evaluate train.csv --labels digit --test test.csv --embed")
    assert result == expected.as_dict() | {"held_out": True, "test_rows_in_graph": False}
    assert run("evaluate train.csv --labels digit --test test.csv --supervised")["f1_micro"] > 0.8


def test_the_training_rows_label_file_is_not_applied_to_the_cohort(run):
    for name, rows in (("train", slice(120)), ("test", slice(120, None))):
        np.save(f"{name}.npy", X[rows])
        np.savetxt(f"{name}.txt", y[rows], fmt="%d")
    command = "evaluate train.npy --labels train.txt --test test.npy"
    assert "--test-labels" in run(command)
    assert run(f"{command} --test-labels test.txt")["f1_micro"] > 0.8


def test_stored_groups_are_used_unless_ignored(run):
    groups = np.repeat(np.arange(40), 6)
    np.savez("copies.npz", X=np.random.default_rng(0).normal(size=(40, 60))[groups], y=groups % 2, groups=groups)
    assert run("evaluate copies.npz")["f1_micro"] < 0.7 < 0.95 < run("evaluate copies.npz --no-groups")["f1_micro"]


def visits():
    """Three rows a person, and labels by coin toss."""
    rng, person = np.random.default_rng(0), np.repeat(np.arange(60), 3)
    values = rng.normal(size=(60, 80))[person] + 0.2 * rng.normal(size=(180, 80))
    return (
        pd.DataFrame(values, index=pd.Index(person, name="id"))
        .add_prefix("g")
        .assign(label=rng.integers(2, size=60)[person])
    )


def test_rows_that_share_a_name_stay_in_one_fold_on_every_route(run):
    visits().to_csv("visits.csv")
    run("embed visits.csv --run run.zarr -o features.csv")
    assert run("evaluate visits.csv --no-groups")["f1_micro"] > 0.95
    scores = [run(f"evaluate {data}") for data in ("visits.csv --embed", "run.zarr", "features.csv")]
    scores += run("compare visits.csv --methods pca,pls").values()
    scores += run("report run.zarr -o report.html")["scores"].values()
    for score in scores:
        assert score["f1_micro"] < 0.7 and score["n_groups"] == 60 and 0.5 <= score["majority_rate"] < 0.65


def test_copies_stay_together_in_a_run(run):
    pd.concat([visits()[::3]] * 3).to_csv("copies.csv", index=False)
    for recipe in ("auto", "paper"):
        run(f"embed copies.csv --recipe {recipe} --run {recipe}.zarr")
        assert run(f"evaluate {recipe}.zarr")["n_groups"] == 60


def test_a_cohort_loses_the_people_of_the_training_file(run):
    visits()[:121].to_csv("train.csv")
    visits()[110:].to_csv("test.csv")
    for result in run("evaluate train.csv --test test.csv --embed"), run("compare train.csv --test test.csv")["pca"]:
        assert (result["n_scored"], result["n_related_to_training"]) == (57, 13)
    assert run("evaluate train.csv --test test.csv --embed --no-groups")["test_rows_in_graph"] is True


def test_a_label_never_remains_a_feature(run):
    noise = visits()[::3].rename(columns={"label": "diagnosis"})
    noise.to_csv("noise.csv")
    noise[["diagnosis"]].set_axis(["status"], axis=1).to_csv("sheet.csv")
    assert run("evaluate noise.csv --labels sheet.csv")["accuracy"] < 0.75
    np.savez("noise.npz", X=noise.to_numpy(), y=noise["diagnosis"].to_numpy())
    assert "of noise.npz repeats" in run("evaluate noise.npz")
    run("embed noise.csv --run run.zarr")
    noise[["diagnosis"]].to_csv("same.csv")
    for labels in ("noise.csv:diagnosis", "same.csv"):
        assert "as a feature" in run(f"evaluate run.zarr --labels {labels}")
    assert "as a feature" in run("report run.zarr --labels noise.csv:diagnosis -o report.html")
    for command in ("evaluate noise.csv --embed", "evaluate noise.csv"):
        assert run(f"{command} --labels noise.csv:diagnosis") == run(f"{command} --labels diagnosis")


def test_supervised_features_in_an_anndata_store_are_refused(run):
    cells = anndata.AnnData(X.astype(np.float32), obs=pd.DataFrame({"digit": y}, index=map(str, range(len(y)))))
    embed_anndata(cells, labels="digit")
    cells.write_zarr("cells.zarr")
    assert "supervised features" in run("evaluate cells.zarr --labels digit --matrix X_featurenet")


def test_the_predictions_file_gives_the_printed_figures(run):
    for _ in range(2):  # the second run replaces the first one's files
        result = run("evaluate digits.csv --labels digit --predictions p.csv --plot p.png --permutations 4")
    table = pd.read_csv("p.csv")
    assert table.label.tolist() == y.tolist() and set(table.fold) == set(range(1, 11))
    assert result["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(y, table.predicted))
    assert result["auc"] == pytest.approx(roc_auc_score(y, table.filter(like="probability"), multi_class="ovr"))
    assert result["p_value"] == 0.2
    assert "would change the input" in run("evaluate digits.csv --labels digit --predictions digits.csv --force")


def test_a_continuous_target(run):
    TABLE.drop(columns="digit").assign(ink=(X[:, 20:28].sum(axis=1) / 7).round(1)).to_csv("ink.csv", index=False)
    assert "--target" in run("evaluate ink.csv --labels ink")
    result = run("evaluate ink.csv --target ink --embed --predictions p.csv --plot p.svg")
    table = pd.read_csv("p.csv")
    assert result["r2"] == pytest.approx(r2_score(table.measured, table.predicted)) and result["r2"] > 0.5
    run("embed ink.csv --target ink --run ink.zarr -o ink.parquet")
    assert (
        run("evaluate ink.parquet")["r2"]
        == run("report ink.zarr -o r.html")["scores"]["FeatureNet"]["r2"]
        == result["r2"]
    )
    results = run("compare ink.csv --target ink --predictions p.csv --plot p.svg")
    assert set(pd.read_csv("p.csv").method) == set(results) > {"featurenet", "pca", "pls"}


def test_mistakes_name_their_remedy(run):
    assert "--labels" in run("evaluate digits.csv")
    assert "names the training file" in run("evaluate digits.csv --labels digit --test digits.csv")
    assert "Leave out one" in run("evaluate digits.csv --labels digit --supervised --cluster dbscan")
