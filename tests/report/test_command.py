import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from featurenet_dist.cli.main import main

QUICK = ["--n-walks", "2", "--walk-length", "20", "-d", "4", "--workers", "1", "--quiet"]


def embed(*flags):
    assert main(["embed", "data.csv", "--labels", "digit", "-o", "out.csv", "--run", "run.zarr", *QUICK, *flags]) == 0


@pytest.fixture
def table(tmp_path, monkeypatch, digits):
    monkeypatch.chdir(tmp_path)
    keep = digits.labels < 3
    table = pd.DataFrame(digits.X[keep]).add_prefix("pixel").assign(digit=digits.labels[keep])
    table["plate"] = np.random.default_rng(0).choice(["A", "B"], len(table))
    table.index = pd.Index([f"s{row}" for row in range(len(table))], name="sample")
    table.to_csv("data.csv")
    return table


@pytest.fixture
def command(capsys):
    """Run `featurenet report`. Return its JSON, or None if it fails, and its messages."""

    def command(*flags, output="report.html"):
        capsys.readouterr()
        status = main(["report", "run.zarr", "-o", output, "--json", *flags])
        out, err = capsys.readouterr()
        return (None if status else json.loads(out)), err

    return command


def test_a_run_is_scored_as_evaluate_scores_it(table, command, capsys):
    embed()
    Path("search").mkdir()
    Path("search/trials.csv").write_text("k,tau,f1_micro,error\n3,0.7,0.9,\n5,0.7,,failed\n5,0.8,0.8,\n")
    result, _ = command("--batch", "plate", "--search", "search")
    assert main(["evaluate", "run.zarr", "--json"]) == 0
    assert result["scores"]["FeatureNet"]["f1_micro"] == json.loads(capsys.readouterr().out)["f1_micro"]
    assert result["scores"]["PCA"]["f1_micro"] > 0.9 > result["batch_scores"]["FeatureNet"]["f1_micro"]
    html = Path("report.html").read_text(encoding="utf-8")
    assert 'id="search"' in html
    assert '"s17"' in html
    assert str(Path.cwd()) not in html


def test_the_data_is_found_from_another_folder(table, command, monkeypatch):
    embed()
    Path("elsewhere").mkdir()
    shutil.move("run.zarr", "elsewhere/run.zarr")
    monkeypatch.chdir("elsewhere")
    assert "PCA" in command()[0]["scores"]


def test_moved_data(table, command):
    embed()
    Path("data.csv").rename("moved.csv")
    result, messages = command()
    assert list(result["scores"]) == ["FeatureNet"]
    assert "data.csv" in messages
    assert "no score for PCA" in Path("report.html").read_text(encoding="utf-8")
    assert "PCA" in command("--data", "moved.csv")[0]["scores"]

    assert "give the run's data with --data" in command("--batch", "plate")[1]
    table["digit"].sample(frac=1, random_state=0).to_csv("batches.csv")
    assert command("--batch", "batches.csv")[0]["batch_scores"]["The labels alone"]["f1_micro"] == 1


def test_other_data_is_never_scored(table, command):
    embed()
    table.assign(pixel20=table["pixel21"]).to_csv("data.csv")
    assert "PCA" not in command()[0]["scores"]
    result, messages = command("--data", "data.csv")
    assert result is None
    assert "is not the data that" in messages


def test_other_labels(table, command):
    embed()
    assert command("--labels", "plate")[0]["scores"]["FeatureNet"]["f1_micro"] < 0.75
    assert "used the column 'pixel20' as a feature" in command("--labels", "pixel20")[1]


def test_a_supervised_run_of_shuffled_labels_scores_like_chance(table, command):
    table.assign(digit=np.random.default_rng(0).permutation(table["digit"])).to_csv("data.csv")
    embed("--supervised")
    assert command()[0]["scores"]["FeatureNet"]["f1_micro"] < 0.55
    assert 'id="flattered"' in Path("report.html").read_text(encoding="utf-8")
    Path("data.csv").unlink()
    assert command()[0]["scores"] == {}


def test_mistakes_get_one_message_and_lose_nothing(table, command):
    embed()
    before = {name: Path(name).read_bytes() for name in ("data.csv", "out.csv")}
    for output, message in [("data.csv", "the input"), ("new.csv", ".html"), ("no/report.html", "no folder")]:
        result, messages = command(output=output)
        assert result is None
        assert message in messages
    assert "featurenet tune" in command("--search", ".")[1]
    assert before == {name: Path(name).read_bytes() for name in before}
    assert not Path("report.html").exists()
