"""A local cluster keeps to loopback, and leaves the process and the machine as it found them."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.cluster.hosts import LOOPBACK, TRACE, make_hosts, traced_addresses, wait_until, why_no_hosts

pytestmark = pytest.mark.cluster

cannot_trace = why_no_hosts("strace")


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture(scope="module")
def life(tmp_path_factory):
    """One run of whole_life.py. With root it is traced, on a host that has a network card but no way out."""
    folder = tmp_path_factory.mktemp("life")
    (folder / "home").mkdir()
    command = [sys.executable, Path(__file__).with_name("whole_life.py")]
    with ExitStack() as stack:
        temporary = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        if not cannot_trace:
            [host] = stack.enter_context(make_hosts(folder, ["alone"]))
            command = host.command(*TRACE, "-o", folder / "trace", *command)
        variables = {"HOME": str(folder / "home"), "TMPDIR": str(temporary)}
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        left = [path.name for path in temporary.iterdir()]
    return json.loads(done.stdout) | {"folder": folder, "stderr": done.stderr, "temporary files": left}


def test_starts_twice_from_a_script_without_a_guard_and_inside_an_event_loop(life):
    assert life["results"] == [[[0, 1, 4, 9], [8, 2]]] * 2
    assert life["stderr"] == ""


def test_listens_on_loopback_only(life):
    assert life["listening"]
    assert set(life["listening"]) <= LOOPBACK
    assert life["pages"]["ray"].startswith("http://127.0.0.1:")


def test_leaves_nothing_behind(life):
    assert life["state kept"] == [True] * 3
    assert life["temporary files"] == []
    assert not (life["folder"] / "home/.ray").exists()
    wait_until(lambda: not any(map(alive, life["pids"])), 30)


@pytest.mark.system
@pytest.mark.skipif(bool(cannot_trace), reason=str(cannot_trace))
def test_no_system_call_names_another_machine(life):
    addresses = traced_addresses(life["folder"] / "trace")
    assert len(addresses) > 10
    assert {address for address, _ in addresses} <= LOOPBACK
    assert 53 not in {port for _, port in addresses}  # nor a name server on loopback


@pytest.mark.system
@pytest.mark.skipif(bool(cannot_trace), reason=str(cannot_trace))
def test_the_trace_would_show_a_grandchild_that_left_loopback(tmp_path):
    with make_hosts(tmp_path, ["alone"]) as [host]:
        code = f"import socket; s = socket.create_server(('', 4000)); socket.create_connection(('{host.ip}', 4000))"
        host.run(*TRACE, "-o", "trace", "sh", "-c", '"$@"; true', "sh", sys.executable, "-c", code)
    assert {("0.0.0.0", 4000), (host.ip, 4000)} <= traced_addresses(tmp_path / "trace")


def test_a_killed_driver_takes_its_cluster_with_it():
    code = (
        "from featurenet_dist.engines import local_cluster\n"
        "with local_cluster(n_jobs=1):\n    print(flush=True)\n    input()"
    )
    with tempfile.TemporaryDirectory(dir="/tmp") as temporary:
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"TMPDIR": temporary}}
        with subprocess.Popen([sys.executable, "-c", code], **options) as driver:
            assert driver.stdout.readline()
            family = [process.pid for process in psutil.Process(driver.pid).children(recursive=True)]
            driver.kill()
        assert len(family) >= 5
        wait_until(lambda: not any(map(alive, family)), 30)
        assert not list(Path(temporary).glob("fn-*"))
