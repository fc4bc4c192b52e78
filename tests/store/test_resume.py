"""Whole jobs that fail part-way, in real processes, and the same command run again."""

import re
import shutil
import signal
import subprocess
import sys

import anndata
import numpy as np
import pytest
from sklearn.datasets import load_digits

from featurenet_dist.cli.main import main
from featurenet_dist.skipgram.native import SkipGram
from featurenet_dist.store.folders import Folder
from featurenet_dist.store.matrix import write_matrix
from featurenet_dist.store.run import read_run

N_ROWS, N_WALKS = 1100, 4  # three panels, so six pairs of them

# The real command line, with a checkpoint after every shard, and a fault just before the third write of a kind.
FAULTY_JOB = """
import itertools, os, resource, signal, sys
from featurenet_dist.steps import node2vec as training
from featurenet_dist.cli.main import main
from featurenet_dist.store.folders import Folder

fault, kind, *command = sys.argv[1:]
training.CHECKPOINT_SECONDS, training.CHECKPOINT_SHARE = 0, float("inf")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
write, writes = Folder.write, itertools.count(1)

def faulty_write(folder, key, *pieces):
    if kind in key and next(writes) == 3:
        if fault == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        else:
            os.kill(os.getpid(), signal.Signals[fault])
    write(folder, key, *pieces)

Folder.write = faulty_write
sys.exit(main(command))
"""
FAULTS = {
    "SIGKILL": (-signal.SIGKILL, ""),
    "SIGINT": (130, "same command resumes"),
    "SIGTERM": (143, "same command resumes"),
    "full disk": (1, "no space left"),
}
GRAPH_PARTS = {"paper": "/pairs/", "auto": "/lists/"}


def command(data, run, output, recipe, *more):
    words = ["embed", data, "--run", run, "-o", output, "--recipe", recipe, "--engine", "threads", "--workers", 1]
    return [str(word) for word in (*words, "--n-walks", N_WALKS, "--walk-length", 20, *more)]


def embed(data, run, output, recipe, *more):
    assert main(command(data, run, output, recipe, *more)) == 0
    return np.load(output).tobytes()


def fail(fault, kind, words):
    job = subprocess.run([sys.executable, "-c", FAULTY_JOB, fault, kind, *words], capture_output=True, text=True)
    status, message = FAULTS[fault]
    assert (job.returncode, message in job.stderr, "Traceback" in job.stderr) == (status, True, False), job.stderr


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "digits.npy"
    np.save(path, load_digits().data[:N_ROWS])
    return path


@pytest.fixture(scope="module")
def undisturbed(data):
    """Each recipe's features. Its finished run lies beside the data."""
    return {name: embed(data, data.parent / name, data.parent / f"{name}.npy", name) for name in GRAPH_PARTS}


@pytest.fixture
def effort(undisturbed, monkeypatch):
    """What jobs in this process write, and how many walks they train on."""

    class Effort:
        walks = 0

        def __init__(self):
            self.keys = []

        def wrote(self, pattern):
            return {key for key in self.keys if re.search(pattern, key)}

    effort, write, train = Effort(), Folder.write, SkipGram.train

    def noted_write(folder, key, *pieces):
        effort.keys.append(key)
        write(folder, key, *pieces)

    def noted_train(model, walks):
        effort.walks += len(walks)
        train(model, walks)

    monkeypatch.setattr(Folder, "write", noted_write)
    monkeypatch.setattr(SkipGram, "train", noted_train)
    return effort


def parts(run, kind):
    return {key for path in run.rglob("*.fnpart") if kind in (key := path.relative_to(run).as_posix())}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("fault", "recipe"), [("SIGKILL", "paper"), ("SIGINT", "auto"), ("SIGTERM", "paper"), ("full disk", "auto")]
)
def test_a_job_that_fails_in_the_graph_resumes(tmp_path, data, undisturbed, effort, fault, recipe):
    run, output, kind = tmp_path / "run", tmp_path / "features.npy", GRAPH_PARTS[recipe]
    fail(fault, kind, command(data, run, output, recipe))
    kept = parts(run, kind)
    assert (len(kept), output.exists(), anndata.read_zarr(run).n_obs) == (2, False, N_ROWS)

    assert embed(data, run, output, recipe, "--workers", 2) == undisturbed[recipe]
    assert effort.wrote(kind)
    assert not effort.wrote(kind) & kept
    assert not [*run.rglob("*.partial"), *run.glob(".featurenet-lease")]


@pytest.mark.parametrize(
    ("fault", "recipe"), [("SIGKILL", "auto"), ("SIGINT", "paper"), ("SIGTERM", "auto"), ("full disk", "paper")]
)
def test_a_job_that_fails_in_training_resumes(tmp_path, data, undisturbed, effort, fault, recipe):
    run, output = tmp_path / "run", tmp_path / "features.npy"
    fail(fault, "/checkpoint/", command(data, run, output, recipe))
    (checkpoint,) = parts(run, "/checkpoint/")
    done = int(read_run(run).work.get(checkpoint.removeprefix("work/").removesuffix(".fnpart"))["walks_done"])
    assert 0 < done < N_ROWS * N_WALKS
    assert not output.exists()

    assert embed(data, run, output, recipe, "--workers", 2) == undisturbed[recipe]
    assert effort.walks == N_ROWS * N_WALKS - done
    assert not effort.wrote(f"^obsp/|{GRAPH_PARTS[recipe]}")


@pytest.mark.parametrize("recipe", GRAPH_PARTS)
@pytest.mark.parametrize("where", ["obsp/**/c.0", "obsm/**/c.*", "obs/**/c.0", "model/**/c.*", "work/**/*.fnpart"])
def test_damage_is_repaired_by_the_same_command(tmp_path, data, undisturbed, recipe, where):
    run = shutil.copytree(data.parent / recipe, tmp_path / "run")
    before = {path: path.read_bytes() for path in sorted(run.glob(where))}
    assert before
    for number, (path, content) in enumerate(before.items()):
        path.unlink()
        if number % 2 == 0:
            path.write_bytes(bytes(len(content)))
    assert embed(data, run, tmp_path / "features.npy", recipe) == undisturbed[recipe]
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("recipe", GRAPH_PARTS)
def test_a_damaged_model_places_no_rows(tmp_path, data, undisturbed, capsys, recipe):
    run, output = shutil.copytree(data.parent / recipe, tmp_path / "run"), tmp_path / "new.npy"
    next(run.glob("model/model-*/*.vectors/c.*")).unlink()
    assert main(["transform", str(run), str(data), "-o", str(output)]) == 1
    assert "is damaged" in capsys.readouterr().err
    assert not output.exists()


def test_other_data_is_refused_and_the_run_is_kept(tmp_path, data, undisturbed, capsys):
    run, X = shutil.copytree(data.parent / "paper", tmp_path / "run"), np.load(data)
    X[700, 30] += 1
    np.save(tmp_path / data.name, X)
    assert main(command(tmp_path / data.name, run, tmp_path / "features.npy", "paper")) == 1
    assert "other data" in capsys.readouterr().err
    assert read_run(run).read_features().tobytes() == undisturbed["paper"]


@pytest.mark.parametrize("recipe", GRAPH_PARTS)
@pytest.mark.parametrize(
    ("change", "new_graph"),
    [(("--q", 2), False), (("--seed", 1), False), (("--window", 3), False), (("--k", 30), True)],
)
def test_changed_settings_redo_only_what_they_affect(tmp_path, data, undisturbed, effort, recipe, change, new_graph):
    run = shutil.copytree(data.parent / recipe, tmp_path / "run")
    features = embed(data, run, tmp_path / "features.npy", recipe, *change)
    assert (bool(effort.wrote("^obsp/")), effort.walks) == (new_graph, N_ROWS * N_WALKS)
    assert features != undisturbed[recipe]
    assert features == embed(data, tmp_path / "fresh", tmp_path / "fresh.npy", recipe, *change)


@pytest.mark.parametrize("recipe", GRAPH_PARTS)
def test_a_finished_job_is_not_done_again(tmp_path, data, undisturbed, effort, recipe):
    run = shutil.copytree(data.parent / recipe, tmp_path / "run")
    assert embed(data, run, tmp_path / "features.npy", recipe) == undisturbed[recipe]
    assert (effort.walks, effort.wrote(f"^obsp/|{GRAPH_PARTS[recipe]}")) == (0, set())


def test_a_job_from_s3_to_s3_is_killed_resumed_and_used(tmp_path, data, undisturbed, effort, s3_location):
    matrix, output = s3_location.replace("run.zarr", "data.zarr"), tmp_path / "features.npy"
    write_matrix(matrix, [np.load(data)])
    fail("SIGKILL", "/checkpoint/", command(matrix, s3_location, output, "paper"))
    assert embed(matrix, s3_location, output, "paper") == undisturbed["paper"]
    assert 0 < effort.walks < N_ROWS * N_WALKS

    for name, run in {"s3": s3_location, "local": data.parent / "paper"}.items():
        assert main(["transform", str(run), str(data), "-o", str(tmp_path / f"{name}.npy")]) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "s3.npy"), np.load(tmp_path / "local.npy"))
