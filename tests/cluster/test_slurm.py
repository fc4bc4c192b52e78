"""cluster/slurm/featurenet.sbatch under a real SLURM: a controller and two compute nodes, each on its own host."""

import os
from pathlib import Path

import pytest

from tests.cluster.hosts import make_hosts, wait_until, why_no_hosts

reason = why_no_hosts("slurmctld", "slurmd", "sbatch", "munged")
pytestmark = [pytest.mark.system, pytest.mark.cluster, pytest.mark.skipif(bool(reason), reason=str(reason))]

SCRIPT = Path(__file__).parents[2] / "cluster/slurm/featurenet.sbatch"
CONFIG = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket=/run/munge.socket
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=node[1-2] CPUs=4 RealMemory=8000
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def slurm(tmp_path):
    (tmp_path / "slurm.conf").write_text(CONFIG.format(folder=tmp_path))
    (tmp_path / "munge.key").touch(mode=0o600)
    (tmp_path / "munge.key").write_bytes(os.urandom(128))
    with make_hosts(tmp_path, ["login", "node1", "node2"]) as hosts:
        for host in hosts:
            host.environment["SLURM_CONF"] = str(tmp_path / "slurm.conf")
            host.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
            own_names = tmp_path / f"hosts-{host.name}"  # as on Debian, a machine's own name maps to loopback
            names = [f"{'127.0.1.1' if other is host else other.ip} {other.name}\n" for other in hosts]
            own_names.write_text("".join(["127.0.0.1 localhost\n", *names]))
            host.run("mount", "--bind", own_names, "/etc/hosts")
            files = [f"--{name}-file=/run/munge.{name}" for name in ("pid", "seed", "log")]
            host.run("munged", "--force", f"--key-file={tmp_path}/munge.key", "--socket=/run/munge.socket", *files)
            host.start("slurmctld" if host.name == "login" else "slurmd", "-D")
        wait_until(lambda: hosts[0].run("sinfo", "-h", "-o", "%D %t", check=False).stdout.strip() == "2 idle", 60)
        yield hosts


def test_one_job_on_two_nodes(slurm, job, tmp_path):
    login, *nodes = slurm
    request = ["--nodes=2", "--cpus-per-task=1", "--mem-per-cpu=3000M", "--output=job.log"]
    login.run("sbatch", *request, SCRIPT, *job.into(tmp_path))
    wait_until(lambda: not login.run("squeue", "-h").stdout, 300)
    messages = (tmp_path / "job.log").read_text()
    assert "JobState=COMPLETED" in login.run("scontrol", "show", "job").stdout, messages
    job.check(tmp_path)
    assert all(f"The node {node.ip} is up. Cores: 1. Memory: 3.1 GB." in messages for node in nodes)
    assert "ssh -N -L" in messages
    wait_until(lambda: {process.name() for node in nodes for process in node.processes()} == {"munged", "slurmd"}, 30)
