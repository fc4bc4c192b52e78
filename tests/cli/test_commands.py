import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from featurenet_dist import FeatureNet, load
from featurenet_dist.cli.main import COMMANDS


def features_in(path):
    return pd.read_csv(path).filter(like="feature_").to_numpy(np.float32)


@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_embed_equals_the_estimator_and_the_three_stages(featurenet, some_digits, recipe):
    printed = featurenet(f"embed digits.csv --labels label --recipe {recipe} --k 5 --p 2 --seed 3 -o whole.csv --json")
    assert "300 samples × 64 features" in printed.err
    assert json.loads(printed.out)["settings"]["k"] == 5
    expected = FeatureNet(recipe=recipe, k=5, p=2, random_state=3).fit_transform(some_digits[0][:300])
    assert np.array_equal(features_in("whole.csv"), expected)

    featurenet(f"graph digits.csv --labels label --recipe {recipe} --k 5 --run run.zarr")
    featurenet("walk run.zarr --p 2 --seed 3")
    featurenet("train --run run.zarr -o staged.csv")
    assert pd.read_csv("staged.csv").equals(pd.read_csv("whole.csv"))
    featurenet("train run.zarr --dimensions 3 --q 2 -o other.csv")
    assert features_in("other.csv").shape == (300, 3)
    assert "need another graph" in featurenet("train run.zarr --k 9", status=1).err


def test_transform_matches_columns_by_name(featurenet, write_digits, tmp_path):
    featurenet("embed digits.csv --labels label --run run.zarr")
    new = pd.read_csv(write_digits(tmp_path / "new.csv", slice(300, 340)))
    new[["sample", *new.columns[:0:-1]]].to_csv("reversed.csv", index=False)
    featurenet("transform run.zarr reversed.csv --labels label -o placed.csv")
    assert np.array_equal(features_in("placed.csv"), load("run.zarr").transform(new.filter(like="pixel")))
    new.drop(columns="pixel9").to_csv("short.csv", index=False)
    assert "pixel9" in featurenet("transform run.zarr short.csv --labels label -o placed.csv", status=1).err


def test_new_documents_get_the_models_vocabulary(featurenet, tmp_path):
    rng = np.random.default_rng(0)
    topics = {"sea": ["wave", "boat", "fish", "salt", "tide"], "sky": ["cloud", "bird", "wind", "star", "moon"]}
    for folder, count, extra in (("old", 20, "the"), ("new", 3, "unheard")):
        for topic, words in topics.items():
            (tmp_path / folder / topic).mkdir(parents=True)
            for i in range(count):
                (tmp_path / folder / topic / f"{i}.txt").write_text(" ".join([*rng.choice(words, 12), extra]))
    featurenet("embed old --run run.zarr -d 2 -o old.csv")
    featurenet("transform run.zarr new -o new.csv")
    nearest = np.linalg.norm(features_in("new.csv")[:, None] - features_in("old.csv"), axis=2).argmin(axis=1)
    assert (nearest // 20).tolist() == [0, 0, 0, 1, 1, 1]


def test_flags_win_over_a_config(featurenet, tmp_path):
    (tmp_path / "c.toml").write_text("k = 4\ndimensions = 5\nnum-walks = 2\n")
    settings = json.loads(featurenet("embed digits.csv --labels label --config c.toml --k 6 -o f.npy --json").out)[
        "settings"
    ]
    assert (settings["k"], settings["n_components"], settings["n_walks"]) == (6, 5, 2)
    (tmp_path / "c.toml").write_text("walk_lenght = 4\n")
    assert "Did you mean 'walk_length'" in featurenet("embed digits.csv --config c.toml -o f.npy", status=1).err


def test_a_warning_is_given_once_and_an_unused_setting_gets_one(featurenet, write_digits, tmp_path):
    write_digits(tmp_path / "few.csv", slice(85))
    printed = featurenet("embed few.csv --recipe paper --whiten 0.2 --report r.html").err
    assert printed.count("fewer rows than the") == printed.count("does not use whiten") == 1
    assert "does not use" not in featurenet("embed few.csv --whiten 0.2 -o f.csv").err


def test_dry_run_makes_nothing_and_quiet_says_nothing(featurenet, tmp_path):
    printed = featurenet("embed digits.csv --labels label --dry-run --run run.zarr -o f.csv --json --quiet")
    assert json.loads(printed.out).keys() >= {"links", "memory", "disk", "seconds"}
    assert printed.err == ""
    assert [path.name for path in tmp_path.iterdir()] == ["digits.csv"]


def test_features_of_supervised_features_stay_marked(featurenet):
    featurenet("embed digits.csv --labels label --supervised -o seen.csv")
    featurenet("embed seen.csv -o again.csv")
    assert "supervised" in featurenet("evaluate again.csv", status=1).err
    assert "supervised" in featurenet("embed seen.csv --run run.zarr", status=1).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("embed nothing.csv -o f.csv", "nothing.csv"),
        ("embed digits.csv --labels label", "-o features.csv"),
        ("embed digits.csv --labels label -o digits.csv", "digits.csv"),
        ("embed digits.csv --labels label -o f.csv --tau 2", "between -1 and 1"),
        ("embed digits.csv --labels label -o f.csv --recipe papr", "Did you mean 'paper'"),
        ("embed digits.csv --labels label -o f.csv --memory lots", "like 2GB"),
        ("embed digits.csv --labels label -o f.csv --memory 50MB", "would fit with --memory"),
        ("embed digits.csv --ignore label --supervised -o f.csv", "--labels"),
        ("train nothing.zarr", "nothing.zarr"),
        ("transform digits.csv digits.csv -o f.csv", "digits.csv"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(featurenet, tmp_path, line, message):
    before = (tmp_path / "digits.csv").read_bytes()
    printed = featurenet(f"{line} --quiet", status=1)
    assert message in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_demo_ends_in_a_score_and_a_picture(featurenet, tmp_path):
    result = json.loads(featurenet("demo --json").out)
    assert result["f1_micro"] > max(0.96, result["pca_f1_micro"])
    assert (tmp_path / result["picture"]).read_bytes().startswith(b"\x89PNG")


def test_demo_writes_the_manuals_table_but_not_over_a_changed_one(featurenet, tmp_path, write_digits):
    table = tmp_path / "example.csv"
    for _ in range(2):
        featurenet("demo --table example.csv")
    assert table.read_text() == write_digits(tmp_path / "expected.csv").read_text()

    changed = write_digits(table, rows=slice(20)).read_text()
    featurenet("demo --table example.csv", status=1)
    assert table.read_text() == changed


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True, check=True
    )


def test_help_has_examples_and_imports_no_heavy_library():
    code = f"""
import contextlib, sys
from featurenet_dist.cli.main import main
for words in [[], *([name] for name in {list(COMMANDS)})]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
print(sorted({{"numpy", "numba", "scipy", "sklearn", "pandas", "dask", "ray", "zarr"}} & set(sys.modules)))
"""
    printed = python(code).stdout
    assert printed.count("examples:") == len(COMMANDS) + 1
    assert printed.endswith("[]\n")


def test_another_process_gives_the_same_features_without_compiling(featurenet, tmp_path):
    featurenet("embed digits.csv --labels label -o here.csv")
    done = python(
        "from featurenet_dist.cli.main import main; main('embed digits.csv --labels label -o there.csv'.split())",
        OPENBLAS_NUM_THREADS="3",
    )
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()
    assert "Compiling" not in done.stderr


def test_kernels_run_where_nothing_can_be_cached():
    code = "import featurenet_dist.pipeline, featurenet_dist.kernels.random as r; print(r.below(2**63, 10))"
    done = python(code, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator", NUMBA_CACHE_DIR="")
    assert done.stdout == "5\n"
    assert "Compiling kernels" in done.stderr


def test_other_programs_can_still_compile_generated_functions():
    assert (
        python("""
import numba, featurenet_dist.pipeline
exec("def one(): return 1", scope := {})
print(numba.njit(scope["one"])())
""").stdout
        == "1\n"
    )
