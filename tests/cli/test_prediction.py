"""`fit`, `predict` and `explain`."""

import json

import numpy as np
import pandas as pd
import pytest

from featurenet_dist import FeatureNetClassifier, load


def write_study(path, n=60, seed=0):
    """`g3` rises with the disease and `g7` falls. The dose follows `g1`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 30)), [f"p{seed}x{row}" for row in range(n)]).add_prefix("g")
    ill = np.arange(n) % 2
    table["g3"] += 3 * ill
    table["g7"] -= 3 * ill
    table["dose"] = 10 + 2 * table.g1 + 0.2 * rng.normal(size=n)
    table["state"] = np.where(ill, "ill", "healthy")
    table.to_csv(path, index_label="sample")
    return table


def test_classes_from_fit_to_explanation(featurenet):
    write_study("train.csv")
    result = json.loads(featurenet("fit train.csv --labels state --ignore dose --run m.zarr --folds 3 --json").out)
    assert result["accuracy"] > 0.9 and 0.7 < result["baseline"]["accuracy"] <= 1

    new = write_study("new.csv", 40, seed=1)
    new.iloc[0, :30] += 100
    new.iloc[:, ::-1].to_csv("new.csv", index_label="sample")
    for _ in range(2):  # our own output may be replaced
        assert "unlike any training row" in featurenet("predict m.zarr new.csv -o p.csv").err
    found, model = pd.read_csv("p.csv", index_col="sample"), load("m.zarr")
    assert list(found) == ["predicted", "confidence", "probability_healthy", "probability_ill", "unfamiliar"]
    assert (found.predicted == new.state).mean() > 0.9
    assert found.unfamiliar.iloc[0] and found.unfamiliar.mean() < 0.3
    assert type(model) is FeatureNetClassifier
    with pytest.warns(UserWarning, match="unlike"):
        np.testing.assert_allclose(found.probability_ill, model.predict_proba(new.iloc[:, :30])[:, 1], atol=1e-8)

    featurenet("explain m.zarr -o columns.csv")
    columns = pd.read_csv("columns.csv", index_col="column")
    assert set(columns.index[:2]) == {"g3", "g7"} and len(columns) == 30
    assert (
        columns.direction_ill["g3"] > 0.7 and columns.direction_ill["g7"] < -0.7 < 0 < columns.direction_healthy["g7"]
    )
    assert columns.stability[:2].min() == 1 and columns.stability[2:].mean() < 0.3


def test_a_target_scored_on_a_cohort(featurenet):
    write_study("train.csv")
    new = write_study("new.csv", 100, seed=1)
    said = featurenet("fit train.csv --target dose --ignore state --run m.zarr --test new.csv --predictions t.csv").out
    assert "100 held-out rows" in said and "ridge regression" in said
    featurenet("predict m.zarr new.csv --coverage 0.8 -o p.csv")
    found = pd.read_csv("p.csv", index_col="sample")
    np.testing.assert_allclose(found.predicted, pd.read_csv("t.csv").predicted)
    assert np.corrcoef(found.predicted, new.dose)[0, 1] > 0.97
    assert 0.6 < new.dose.between(found.lower, found.upper).mean() < 0.97
    assert json.loads(featurenet("explain m.zarr --json").out)["leading"][0]["column"] == "g1"


def test_labels_that_say_nothing_score_chance_even_with_repeated_people(featurenet):
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(40), 3)
    table = pd.DataFrame(rng.normal(size=(40, 200))[person] + 0.1 * rng.normal(size=(120, 200))).add_prefix("g")
    table.assign(who=[f"p{number}" for number in person], state=np.array(["a", "b"])[person % 2]).to_csv("noise.csv")
    line = "fit noise.csv --labels state --groups who --folds 3 --json"
    assert json.loads(featurenet(line).out)["accuracy"] < 0.7
    assert json.loads(featurenet(f"{line} --no-groups").out)["accuracy"] > 0.85


def test_loadings_are_the_columns_correlations_with_the_features(featurenet):
    table = write_study("train.csv", 200)
    featurenet("embed train.csv --labels state --ignore dose -d 3 --run m.zarr")
    featurenet("explain m.zarr -o columns.csv")
    columns = pd.read_csv("columns.csv", index_col="column").loc[table.columns[:30]]
    expected = np.corrcoef(table.iloc[:, :30].T, load("m.zarr").embedding_.T)[:30, 30:]
    np.testing.assert_allclose(columns.filter(like="loading_"), expected, atol=0.3)
    assert np.corrcoef(columns.filter(like="loading_").values.ravel(), expected.ravel())[0, 1] > 0.95
    assert np.corrcoef(columns.importance, np.sum(expected**2, axis=1))[0, 1] > 0.9
    assert "only makes features" in featurenet("predict m.zarr train.csv -o p.csv", 1).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit train.csv --labels dose --ignore state", "--target"),
        ("fit train.csv --target dose --class-weight balanced", "is for classes"),
        ("fit train.csv --labels state --no-score", "Give --run"),
        ("predict m.zarr train.csv -o p.csv --coverage 90", "between 0 and 1"),
    ],
)
def test_slips_are_named(featurenet, line, message):
    write_study("train.csv")
    assert message in featurenet(line, 1).err
