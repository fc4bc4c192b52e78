import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from featurenet_dist import FeatureNet, FeatureNetCommunities
from featurenet_dist.cli.main import main
from featurenet_dist.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")


@parametrize_with_checks([FeatureNetCommunities(features=FeatureNet(n_walks=2))])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_digits_have_communities_and_shuffled_digits_have_none():
    X, y = load_digits(return_X_y=True)
    model = FeatureNetCommunities().fit(X[:1000])
    assert adjusted_mutual_info_score(y[:1000], model.labels_) > 0.8
    assert adjusted_mutual_info_score(y[1000:], model.predict(X[1000:])) > 0.7
    np.testing.assert_array_equal(model.predict(X[:1000]), model.labels_)
    assert FeatureNetCommunities(5).fit(X[:1000]).n_communities_ > model.n_communities_ == len(model.stability_)
    noise = FeatureNetCommunities().fit(np.random.default_rng(0).permuted(X[:1000], axis=0))
    assert (noise.n_communities_, noise.labels_.any(), noise.predict(X[:50]).any()) == (1, False, False)


@pytest.mark.parametrize(("rows", "columns", "centres"), [(24, 500, 2), (60, 500, 6), (300, 50, 4), (3000, 20, 3)])
def test_clear_groups_are_counted(rows, columns, centres):
    X, y = make_blobs(rows, columns, centers=centres, random_state=0)
    assert adjusted_rand_score(y, FeatureNetCommunities().fit_predict(X)) == 1


@pytest.mark.parametrize("resolution", [0, -1, np.nan, "high"])
def test_a_bad_resolution_is_refused(resolution):
    with pytest.raises(InputError, match="above 0"):
        FeatureNetCommunities(resolution).fit(np.eye(9))


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Three tissues of falling size, each high in its own five genes, on two plates that differ in 20 others."""
    monkeypatch.chdir(tmp_path)
    tissue, plate = np.repeat([0, 1, 2], [60, 50, 40]), np.arange(150) % 2
    X = np.random.default_rng(0).normal(size=(150, 40)) + 6 * (np.arange(40) // 5 == tissue[:, None])
    table = pd.DataFrame(X, pd.Index([f"s{row}" for row in range(150)], name="sample")).add_prefix("gene")
    table.assign(tissue=np.array(list("abc"))[tissue]).to_csv("clean.csv")
    (table + 5 * np.outer(plate, np.arange(40) >= 20)).assign(plate=np.array(["p", "q"])[plate]).to_csv("plates.csv")
    return table, tissue


def test_the_command_writes_members_and_markers_from_data_or_a_run(study, capsys):
    table, tissue = study
    assert main(["communities", "clean.csv", "--labels", "tissue", "-o", "members.csv", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["sizes"] == [60, 50, 40]
    members, markers = pd.read_csv("members.csv"), pd.read_csv("members-markers.csv")
    assert list(members) == ["name", "community", "stability", "label"]
    assert (members["name"].tolist(), members["community"].tolist()) == (list(table.index), list(tissue + 1))
    assert set(markers.query("community == 2")["column"][:5]) == {f"gene{number}" for number in range(5, 10)}
    in_python = FeatureNetCommunities().fit(table).marking_columns(table)
    assert in_python["column"].tolist() == markers["column"].tolist()

    before = Path("members.csv").read_text()
    assert main(["embed", "clean.csv", "--labels", "tissue", "--run", "run.zarr"]) == 0
    assert main(["communities", "run.zarr", "-o", "members.csv"]) == 0
    assert Path("members.csv").read_text() == before
    assert main(["communities", "run.zarr", "-o", "clean.csv", "--force"]) == 1
    assert main(["communities", "run.zarr", "-o", "members.csv", "--k", "3"]) == 1
    Path("clean.csv").unlink()
    assert main(["communities", "run.zarr", "-o", "members.csv"]) == 1
    assert "Give it with --data" in capsys.readouterr().err
    assert main(["communities", "run.zarr", "-o", "members.csv", "--resolution", "0.3"]) == 0


def test_communities_that_are_batches_are_reported_and_can_be_joined(study, capsys):
    words = ["communities", "plates.csv", "--batch", "plate", "-o", "members.csv"]
    assert main(words) == 0
    assert "--remove-batch" in capsys.readouterr().err
    assert main([*words, "--remove-batch"]) == 0
    assert pd.read_csv("members.csv")["community"].tolist() == list(study[1] + 1)
