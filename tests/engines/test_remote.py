"""A cluster that the job did not start, here a node on loopback, and the ways that using one goes wrong."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from featurenet_dist.cli.main import main
from featurenet_dist.engines import dask_cluster, open_engine, versions, wants_cluster
from featurenet_dist.engines.dask_cluster import Node
from featurenet_dist.engines.keys import checked_key, make_key
from featurenet_dist.engines.trainer import choose_worker
from featurenet_dist.errors import BudgetError, ClusterError, InputError
from featurenet_dist.progress import log
from featurenet_dist.settings import Settings
from tests.cluster.hosts import FEATURENET, wait_until


@pytest.fixture(scope="module")
def key(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        path = make_key(tmp_path_factory.mktemp("key") / "cluster.pem")
        patch.setenv("FEATURENET_KEY", str(path))
        yield path


@pytest.fixture(scope="module")
def head(key):
    options = ["--host", "127.0.0.1", "--dask-port", "0", "--ray-port", "0", "--workers", "1", "--memory", "2GB"]
    with subprocess.Popen([*FEATURENET, "node", *options], stdout=subprocess.PIPE, text=True) as node:
        _, node.dask, _, node.ray = node.stdout.readline().split()
        yield node
        node.terminate()


def enter(**settings):
    with open_engine(Settings(**settings)):
        pass


@pytest.mark.parametrize("library", ["dask", "ray"])
def test_an_address_where_nothing_listens(library):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match=f"Cannot reach {library.title()} at 127.0.0.1"):
            enter(**{library: f"127.0.0.1:{ours.getsockname()[1]}"})


def test_an_address_that_is_none():
    with pytest.raises(InputError, match="Write it like head-node:8786"):
        enter(dask="127.0.0.1:port")


def test_a_key_is_private_and_never_replaced(tmp_path):
    key = make_key(tmp_path / "new/cluster.pem")
    first = key.read_bytes()
    assert key.stat().st_mode & 0o777 == 0o600
    assert make_key(key).read_bytes() == first != make_key(tmp_path / "other.pem").read_bytes()
    key.chmod(0o644)
    with pytest.raises(ClusterError, match="chmod 600"):
        checked_key(key)


def test_node_refuses_a_port_in_use(key, capsys):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        assert main(["node", "--host", "127.0.0.1", "--dask-port", str(ours.getsockname()[1])]) == 1
    assert "Choose another --dask-port" in capsys.readouterr().err


def test_a_job_under_featurenet_node_uses_its_cluster_unless_told_otherwise(monkeypatch):
    assert not wants_cluster(Settings())
    monkeypatch.setenv("FEATURENET_DASK", "127.0.0.1:8786")
    assert wants_cluster(Settings())
    assert not wants_cluster(Settings(engine="threads"))


def test_the_trainer_gets_the_most_cores_that_have_the_memory():
    nodes = {"a": Node("a", 64, 10**9, None), "b": Node("b", 8, 9 * 10**9, None), "c": Node("c", 4, 10**10, None)}
    assert [choose_worker(nodes, size)[0] for size in (10**8, 2 * 10**9, 10**10)] == ["a", "b", "c"]
    with pytest.raises(BudgetError, match=r"needs 11\.0 GB on one node, and the largest has 10\.0 GB"):
        choose_worker(nodes, 11 * 10**9)


@pytest.mark.cluster
class TestRunningHead:
    def test_a_stage_runs_on_the_node_and_its_messages_and_errors_come_back(self, head, caplog):
        def stage(engine):
            log.warning("From the trainer.")
            return os.getpid(), engine.threads, set(engine.stream(lambda *_: os.getpid(), lambda _: {}, range(3)))

        def failing(engine):
            raise InputError("No good.")

        with open_engine(Settings(dask=head.dask, n_jobs=7)) as engine:
            trainer, threads, actors = engine.host(stage, 10**9)
            assert len({os.getpid(), trainer, *actors}) == 3
            assert threads == 1
            wait_until(lambda: "From the trainer." in caplog.text, 10)
            with pytest.raises(InputError, match="No good"):
                engine.host(failing, 0)
            with pytest.raises(BudgetError):
                engine.host(stage, 3 * 10**9)

    def test_the_trainer_of_a_killed_job_stops(self, head, tmp_path):
        code = f"""
import pathlib, time
from featurenet_dist.engines import open_engine
from featurenet_dist.settings import Settings
def endless(engine):
    for _ in engine.stream(lambda *_: time.sleep(0.05), lambda _: {{}}, range(10**9)):
        pathlib.Path({json.dumps(str(tmp_path / "training"))}).touch()
with open_engine(Settings(dask="{head.dask}")) as engine:
    engine.host(endless, 0)
"""
        with subprocess.Popen([sys.executable, "-c", code]) as job:
            wait_until((tmp_path / "training").exists)
            job.kill()
        with open_engine(Settings(dask=head.dask)) as engine:
            assert engine.map(abs, [-1], "after") == [1]  # on the node's only thread

    def test_other_versions_are_refused(self, head, monkeypatch):
        ours = versions.installed_versions() | {"numba": "0.1"}
        monkeypatch.setattr(versions, "installed_versions", lambda: ours)
        with pytest.raises(ClusterError, match=r"Versions differ on the node 127\.0\.0\.1: numba \S+ there and 0\.1"):
            enter(dask=head.dask)

    def test_a_lost_head_is_an_error_not_a_hang(self, head, tmp_path, monkeypatch):
        monkeypatch.setattr(dask_cluster, "SECONDS_OF_PATIENCE", 10)
        with open_engine(Settings(dask=head.dask)) as engine, ThreadPoolExecutor() as pool:
            job = pool.submit(engine.map, lambda path: path.touch() or time.sleep(600), [tmp_path / "busy"], "long")
            wait_until((tmp_path / "busy").exists)
            head.terminate()
            with pytest.raises(ClusterError, match="Lost the cluster's head"):
                job.result(60)
