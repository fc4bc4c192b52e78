import json
import os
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

from featurenet_dist.cli.main import main
from featurenet_dist.engines.ray_cluster import ray_session
from featurenet_dist.search import tune
from featurenet_dist.settings import Settings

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
    assert max(logged) == pytest.approx(result.selection_f1_micro)


def test_the_command_survives_a_killed_worker_and_resumes_after_being_killed_itself(digits, tmp_path, capsys):
    data, folder, space = tmp_path / "digits.npz", tmp_path / "search", tmp_path / "space.toml"
    np.savez(data, X=digits[0], y=digits[1])
    space.write_text('recipe = "paper"\nk = [2, 3, 4, 6]\ntau = 0.9\nC = [1, 10]\nnum_walks = 30')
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
