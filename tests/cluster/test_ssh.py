"""cluster/ssh/launch.py against real SSH servers, one on each of two hosts."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.cluster.hosts import make_hosts, wait_for_text, wait_until, why_no_hosts

reason = why_no_hosts("ssh", "sshd", "ssh-keygen")
pytestmark = [pytest.mark.system, pytest.mark.cluster, pytest.mark.skipif(bool(reason), reason=str(reason))]

LAUNCHER = Path(__file__).parents[2] / "cluster/ssh/launch.py"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ssh")
    with make_hosts(folder, ["one", "two", "laptop"]) as (*servers, laptop):
        for key in ("host_key", "user_key"):
            laptop.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        (folder / "known_hosts").write_text(f"one,two {(folder / 'host_key.pub').read_text()}")
        (folder / "ssh_config").write_text(f"IdentityFile {folder}/user_key\nUserKnownHostsFile {folder}/known_hosts\n")
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/host_key\nAuthorizedKeysFile {folder}/user_key.pub\nStrictModes no\nPidFile none\n"
            f"PasswordAuthentication no\nSetEnv HOME={folder}/private\n"
        )
        for server in servers:
            server.run("sh", "-ec", "mount -t tmpfs -o mode=755 tmpfs /run; mkdir /run/sshd")
            wait_for_text(server.start(shutil.which("sshd"), "-D", "-e", "-f", folder / "sshd_config"), "listening")
        program = Path(sys.executable).with_name("featurenet")
        options = ["--program", program, "--ssh", f"ssh -F {folder}/ssh_config", "--node-options=--workers 1"]
        yield laptop, servers, [sys.executable, os.fspath(LAUNCHER), *options, "one,two"]


def only_sshd_is_left(servers):
    return all(len(server.processes()) == 1 for server in servers)


def test_one_job_from_start_to_end(site, job, tmp_path):
    laptop, servers, launch = site
    messages = laptop.run(*launch, "--", *job.into(tmp_path)).stderr
    job.check(tmp_path)
    assert all(f"The node {server.ip} is up" in messages for server in servers)
    assert "ssh -N -L" in messages
    wait_until(lambda: only_sshd_is_left(servers), 30)


def test_a_killed_launcher_takes_the_cluster_with_it(site):
    laptop, servers, launch = site
    launcher = laptop.start(*launch)
    wait_for_text(launcher, "The node 10.77.0.2 is up")
    assert "--dask tls://10.77.0.1:8786" in launcher.output()
    launcher.kill()
    wait_until(lambda: only_sshd_is_left(servers), 30)
