import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from featurenet_dist import FeatureNet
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


def test_mistakes_name_their_remedy(run):
    assert "--labels" in run("evaluate digits.csv")
    assert "names the training file" in run("evaluate digits.csv --labels digit --test digits.csv")
    assert "Leave out one" in run("evaluate digits.csv --labels digit --supervised --cluster dbscan")
