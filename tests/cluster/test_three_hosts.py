"""Three nodes with addresses of their own, and a laptop that submits jobs to them."""

import json
import sys
from glob import glob
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from featurenet_dist.engines.keys import make_key, ray_token
from tests.cluster.hosts import (
    FEATURENET,
    kill_tree,
    make_hosts,
    start_cluster,
    wait_for_text,
    wait_until,
    why_no_hosts,
)

reason = why_no_hosts()
pytestmark = [pytest.mark.system, pytest.mark.cluster, pytest.mark.skipif(bool(reason), reason=str(reason))]

PROBES = Path(__file__).with_name("probes.py")
CORES = {"head": 1, "big": 2, "small": 1}
WAITS_ON_RAY = """
from featurenet_dist.engines.ray_cluster import ray_session
from featurenet_dist.settings import Settings
with ray_session(Settings(ray="head")):
    import ray, time
    print("connected", flush=True)
    while ray.nodes():
        time.sleep(0.2)
"""


class Site:
    def __init__(self, folder, hosts):
        self.folder, self.hosts, self.laptop = folder, {host.name: host for host in hosts}, hosts[-1]
        self.nodes = dict(zip(CORES, start_cluster(hosts[:-1], CORES.values()), strict=True))

    def lose(self, name):
        """Pull the cable first, so that the others hear nothing of the node's end."""
        self.hosts[name].set_cable(False)
        kill_tree(self.nodes[name].pid)
        self.nodes[name].wait()

    def mend(self):
        for name in [name for name, node in self.nodes.items() if node.poll() is not None]:
            self.hosts[name].set_cable(True)
            join = [] if name == "head" else ["--join", "head"]
            self.nodes[name] = self.hosts[name].start(*FEATURENET, "node", *join, "--workers", CORES[name])
            wait_for_text(self.nodes[name], "--dask tls://")


@pytest.fixture(scope="module")
def started_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with make_hosts(folder, [*CORES, "laptop"]) as hosts:
        yield Site(folder, hosts)


@pytest.fixture
def site(started_site):
    started_site.mend()
    return started_site


def test_work_lands_on_every_node_and_training_on_the_largest(site):
    seen = json.loads(site.laptop.run(sys.executable, PROBES, "spread").stdout)
    assert seen == {"workers": sorted(CORES), "actors": sorted(CORES), "trainer": "big", "own_arrays": True}


def test_embed_gives_the_features_of_threads(site, job, tmp_path):
    assert "Training on 10.77.0.2" in site.laptop.run(*FEATURENET, *job.into(tmp_path), "--dask", "head").stderr
    job.check(tmp_path)


def test_the_same_cluster_serves_tune(site, tmp_path):
    digits = load_digits()
    np.savez(tmp_path / "digits.npz", X=digits.data[:300], y=digits.target[:300])
    search = ["tune", tmp_path / "digits.npz", "--run", tmp_path / "search", "--trials", 3, "--folds", 3, "--json"]
    done = site.hosts["head"].run(*FEATURENET, *search, "--ray", "head")
    assert json.loads(done.stdout)["estimate_f1_micro"] > 0.8
    assert "Starting Ray" not in done.stderr


def test_secrets_stay_out_of_command_lines_and_logs(site):
    key = site.folder / "cluster.pem"
    commands = [" ".join(process.cmdline()) for host in site.hosts.values() for process in host.processes()]
    text = "\n".join(commands + [node.output() for node in site.nodes.values()])
    assert "raylet" in text
    assert ray_token(key) not in text
    assert key.read_text().splitlines()[1] not in text


@pytest.mark.parametrize(("host", "flag"), [("laptop", "--dask"), ("small", "--ray")])
def test_a_client_with_another_key_is_refused(site, job, tmp_path, host, flag):
    other = str(make_key(tmp_path / "other.pem"))
    done = site.hosts[host].run(*FEATURENET, *job.into(tmp_path), flag, "head", check=False, FEATURENET_KEY=other)
    assert done.returncode == 1
    assert "refused this machine" in done.stderr


def test_ray_explains_a_missing_key_and_a_machine_that_is_no_node(site, tmp_path):
    code = [sys.executable, "-c", WAITS_ON_RAY]
    without_key = site.hosts["small"].run(*code, check=False, FEATURENET_KEY=str(tmp_path / "none"), HOME=str(tmp_path))
    assert "There is no cluster key" in without_key.stderr
    assert "not a node of the Ray cluster" in site.laptop.run(*code, check=False).stderr


def test_a_run_that_workers_cannot_see_is_refused(site, job):
    done = site.laptop.run(*FEATURENET, *job.into(site.folder / "private"), "--dask", "head", check=False)
    assert done.returncode == 1
    assert f"cannot see {site.folder}/private/run.zarr" in done.stderr


def test_tasks_of_a_node_that_is_cut_off_move_to_the_others(site):
    probe = site.laptop.start(sys.executable, PROBES, "hang_on_small")
    wait_until(lambda: len(list(site.folder.glob("* hangs"))) == 2)
    site.lose("small")
    assert probe.wait(120) == 0, probe.output()
    assert json.loads(probe.output()) == [list(range(30))] * 2


def test_training_moves_on_when_its_node_is_cut_off(started_site, job, tmp_path):
    site, longer = started_site, ["--n-walks", "700"]
    embed = site.laptop.start(*FEATURENET, *job.into(tmp_path), *longer, "--dask", "head")
    wait_for_text(embed, "Training on 10.77.0.2")
    checkpoint = f"{tmp_path}/run.zarr/**/checkpoint/0.fnpart"
    wait_until(lambda: glob(checkpoint, recursive=True))  # noqa: PTH207  (pathlib's fails if a folder vanishes)
    site.lose("big")
    site.laptop.run(*FEATURENET, *job.words, *longer, "-o", tmp_path / "threads.npy")
    assert embed.wait(180) == 0, embed.output()
    assert "Lost the trainer on 10.77.0.2" in embed.output()
    assert "Resuming training" in embed.output()
    np.testing.assert_array_equal(np.load(tmp_path / "features.npy"), np.load(tmp_path / "threads.npy"))


def test_a_head_that_is_cut_off_is_an_error_within_a_minute(site, job, tmp_path):
    embed = site.laptop.start(*FEATURENET, *job.into(tmp_path), "--n-walks", "5000", "--dask", "head")
    on_ray = site.hosts["small"].start(sys.executable, "-c", WAITS_ON_RAY)
    wait_for_text(embed, "Training on")
    wait_for_text(on_ray, "connected")
    site.lose("head")
    assert embed.wait(60) == 1
    assert "featurenet: Lost the cluster's head" in embed.output()
    assert "Traceback" not in embed.output()
    assert on_ray.wait(60) == 1
    assert "Lost the cluster's head" in on_ray.output()
