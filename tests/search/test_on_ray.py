import json
import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from featurenet_dist import FeatureNet
from featurenet_dist.cli.main import main
from featurenet_dist.engines.ray_cluster import SAFEGUARDS, ray_session
from featurenet_dist.evaluation import evaluate
from featurenet_dist.search import tune
from featurenet_dist.settings import Settings
from tests.loopback import ONLY_LOOPBACK

pytestmark = pytest.mark.cluster


def wait_for(condition, process=None, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None
        time.sleep(0.02)
    return value


def journal(folder):
    path, entries = folder / "outcomes.jsonl", []
    for line in path.read_text().splitlines() if path.exists() else []:
        with suppress(ValueError):
            entries.append(json.loads(line))
    return entries


def alive(processes):
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            running += [process] * (process.status() != psutil.STATUS_ZOMBIE)
    return running


@contextmanager
def started(command):
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.communicate()


def test_a_search_on_ray_logs_its_trials_and_keeps_to_its_time(digits, tmp_path, capfd):
    environment, handler = dict(os.environ), signal.getsignal(signal.SIGUSR1)
    space = {"k": [2, 4, 6], "tau": [0.8, 0.9], "p": [0.5, 1, 2], "q": 1, "n_walks": 3, "dashboard": False}
    with ray_session(Settings(n_jobs=2)):
        result = tune(*digits, tmp_path / "search", trials=4, **space)
        cut = tune(*digits, tmp_path / "cut", grid=True, time=1, dashboard=False, k=list(range(1, 100)))
    assert result.complete
    assert result.estimate_f1_micro > 0.8
    assert not cut.complete
    assert len(journal(tmp_path / "search")) == result.n_embeddings
    assert [name for name, _ in os.environ.items() ^ environment.items() if name.startswith(("RAY", "TUNE"))] == []
    assert signal.getsignal(signal.SIGUSR1) == handler
    assert capfd.readouterr().out == ""

    logged = []
    for folder in (tmp_path / "search" / "tensorboard").iterdir():
        events = EventAccumulator(str(folder)).Reload()
        start = parse_session_start_info_plugin_data(
            events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
        )
        params = {name: value.number_value for name, value in start.hparams.items()}
        row = result.trials.merge(pd.DataFrame([params])).iloc[0]
        assert params.keys() == {"k", "tau", "p", "q", "C"}
        logged.append(events.Scalars("f1_micro")[0].value)
        assert logged[-1] == pytest.approx(row.f1_micro)
    assert max(logged) == pytest.approx(result.trials.f1_micro.max())


@pytest.fixture(scope="class")
def session():
    with ray_session(Settings(n_jobs=2)):
        yield


@pytest.mark.usefixtures("session")
class TestTheExperiment:
    SPACE = {"k": [2, 4, 6], "tau": 0.9, "p": [0.5, 1, 2], "q": 1, "C": [1, 10], "n_walks": 3, "recipe": "paper"}  # noqa: RUF012

    def test_tunes_readers_and_mlflow_have_every_result(self, digits, tmp_path, monkeypatch):
        monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
        from mlflow import MlflowClient
        from ray.air.integrations.mlflow import MLflowLoggerCallback
        from ray.tune import ExperimentAnalysis, Tuner

        from featurenet_dist.search.trial import FeatureNetTrial

        store, folder = (tmp_path / "mlruns").as_uri(), tmp_path / "search"
        logger = MLflowLoggerCallback(tracking_uri=store, experiment_name="digits")
        tune(*digits, folder, trials=1, callbacks=[logger], **self.SPACE)
        result = tune(*digits, folder, trials=3, callbacks=[logger], **self.SPACE)  # resumes
        assert result.n_resumed and result.estimate > 0.7

        analysis, columns = ExperimentAnalysis(str(folder)), ["k", "tau", "p", "q", "C", "f1_micro"]
        reported = pd.concat(analysis.trial_dataframes.values())[columns].round(9).drop_duplicates()
        assert set(map(tuple, reported.to_numpy())) >= set(map(tuple, result.trials[columns].round(9).to_numpy()))
        assert len(reported) == 2 * len(journal(folder))  # each embedding of both attempts, at each C
        best = Tuner.restore(str(folder), FeatureNetTrial).get_results().get_best_result("f1_micro", "max")
        assert best.metrics["f1_micro"] == result.selection
        assert best.config.keys() == {"k", "tau", "p", "q", "C"}
        assert all(str(trial).startswith(f"k={trial.config['k']} tau=0.9 ") for trial in analysis.trials)

        client = MlflowClient(store)
        runs = client.search_runs([client.get_experiment_by_name("digits").experiment_id])
        assert len(runs) == len(analysis.trials)
        assert max(run.data.metrics["f1_micro"] for run in runs) == result.selection

    def test_a_scheduler_stops_trials_and_spoils_the_estimate(self, digits, tmp_path):
        from ray.tune.schedulers import ASHAScheduler

        space = self.SPACE | {"k": [1, 2, 3, 4, 6, 8], "q": [0.5, 1]}
        result = tune(*digits, tmp_path, scheduler=ASHAScheduler(max_t=4, reduction_factor=2), **space)
        assert 6 < result.n_embeddings < 6 * 4 and (result.n_failed, result.complete) == (0, True)
        assert result.estimate is result.estimate_f1_micro is result.nested_f1_micro is None
        assert "no nested estimate" in result.notes[0] and "repeatable" in result.notes[1]
        assert "estimate_f1_micro = none" in (tmp_path / "best.toml").read_text()

    def test_a_scheduler_may_pause_trials(self, digits, tmp_path):
        from ray.tune.schedulers import HyperBandScheduler

        scheduler = HyperBandScheduler(metric="f1_macro", mode="max", max_t=3)
        result = tune(*digits, tmp_path, scheduler=scheduler, **self.SPACE)
        assert result.n_embeddings > 3 and (result.n_failed, result.complete) == (0, True)

    def test_a_search_algorithm_draws_from_sample_spaces(self, digits, tmp_path):
        from ray.tune import randint, uniform
        from ray.tune.search.optuna import OptunaSearch

        X, y = digits
        space = self.SPACE | {"k": randint(2, 9), "tau": uniform(0.8, 0.95)}
        result = tune(
            X[:150], y[:150], tmp_path, search_alg=OptunaSearch(seed=0), trials=5, test=(X[150:], y[150:]), **space
        )
        assert result.trials.tau.nunique() == 5 and result.trials.tau.between(0.8, 0.95).all()
        assert result.nested is None and result.estimate_method == "held-out test rows" and result.estimate > 0.6
        winner = FeatureNet(**result.best_settings.algorithm()).fit_transform(X[:150])
        assert evaluate(winner, y[:150], C=[1, 10]).f1_micro == result.selection


CALLERS_RAY = """
import sys, time
import numpy as np, ray
from sklearn.datasets import load_digits
from featurenet_dist.engines.ray_cluster import ray_session
from featurenet_dist.search import tune
from featurenet_dist.settings import Settings

def free_cores(wanted):
    deadline = time.monotonic() + 60
    while ray.available_resources().get("CPU", 0) != wanted:
        assert time.monotonic() < deadline, ray.available_resources()
        time.sleep(0.05)

@ray.remote(num_cpus=1)
class Neighbour:
    def answer(self):
        return 42

ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=200 * 10**6)
neighbour = Neighbour.remote()
ray.get(neighbour.answer.remote())
with ray_session(Settings()) as session:
    for index, item in enumerate(session.stream(lambda shared, item: item, lambda threads: {}, range(9), False)):
        assert index == item
        free_cores(0)
free_cores(1)
X, y = load_digits(return_X_y=True)
assert tune(X[:200], y[:200], sys.argv[1], grid=True, recipe="paper", k=[3, 5], tau=0.9, p=1, q=1).estimate > 0.7
free_cores(1)
assert ray.get(neighbour.answer.remote()) == 42
ray.shutdown()
"""


@pytest.mark.system
def test_the_callers_ray_is_shared_and_left_running(tmp_path):
    """A plain Ray probes for cloud metadata and listens widely, so it gets a network with nothing but loopback."""
    environment = os.environ | SAFEGUARDS | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    subprocess.run([*ONLY_LOOPBACK, sys.executable, "-c", CALLERS_RAY, tmp_path], env=environment, check=True)


def test_the_command_survives_a_killed_worker_and_resumes_after_being_killed_itself(digits, tmp_path, capsys):
    data, folder, space = tmp_path / "digits.npz", tmp_path / "search", tmp_path / "space.toml"
    np.savez(data, X=digits[0], y=digits[1])
    space.write_text('recipe = "paper"\nk = [2, 3, 4, 6]\ntau = 0.9\nC = [1, 10]\nnum_walks = 20')
    words = [
        "tune",
        str(data),
        "--grid",
        str(space),
        "--run",
        str(folder),
        "--workers",
        "1",
        "--no-dashboard",
        "--json",
    ]
    command = [sys.executable, "-m", "featurenet_dist", *words]

    def errors():
        return [outcome["error"] for _, outcome in journal(folder)]

    def kill_a_busy_worker():
        for child in process.children(recursive=True):
            with suppress(psutil.Error):
                if "FeatureNetTrial.train" in " ".join(child.cmdline()):
                    child.kill()
                    time.sleep(0.5)
        return any(errors())

    with started(command) as process:
        wait_for(errors, process)
        wait_for(kill_a_busy_worker, process)
        wait_for(lambda: errors()[-1] is None, process)  # it went on
        children = process.children(recursive=True)
    wait_for(lambda: not alive(children))
    n_done = errors().count(None)
    assert 0 < n_done < 4 * 36
    assert any("process died" in (error or "") for error in errors())

    result = json.loads(subprocess.check_output(command))
    assert (result["n_resumed"], result["n_embeddings"], result["n_failed"]) == (n_done, 4 * 36, 0)
    assert errors().count(None) == 4 * 36
    assert len(pd.read_csv(folder / "trials.csv")) == 4 * 36 * 2
    assert (folder / "heat_map.png").read_bytes().startswith(b"\x89PNG")

    assert main(["embed", str(data), "--config", str(folder / "best.toml"), "-o", str(tmp_path / "best.parquet")]) == 0
    capsys.readouterr()
    assert main(["evaluate", str(tmp_path / "best.parquet"), "--C", "1", "10", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["f1_micro"] == result["selection_f1_micro"]
