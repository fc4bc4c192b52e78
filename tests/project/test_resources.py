import os

import psutil
import pytest

from featurenet_dist import resources
from featurenet_dist.resources import usable_cores, usable_memory


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with 16 allowed cores. Call it with the process's cgroups and their files."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "MEMBERSHIP", tmp_path / "membership")
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def describe(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return describe


def test_without_limits(machine):
    assert [usable_cores(n_jobs) for n_jobs in (-1, -2, -99, 3, 40)] == [16, 15, 1, 3, 40]
    assert usable_memory() == psutil.virtual_memory().total


def test_cgroup_v2_limits_are_inherited(machine):
    files = {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}
    machine("0::/job/step", files | {"job/memory.max": 5_000_000, "job/step/memory.max": "max"})
    assert (usable_cores(), usable_memory()) == (3, 5_000_000)


def test_cgroup_v1_in_a_container_that_sees_only_its_own_group(machine):
    files = {"cpu,cpuacct/cpu.cfs_quota_us": 400000, "cpu,cpuacct/cpu.cfs_period_us": 100000}
    machine("4:memory:/docker/1f\n2:cpu,cpuacct:/docker/1f", files | {"memory/memory.limit_in_bytes": 7_000_000})
    assert (usable_cores(), usable_memory()) == (4, 7_000_000)


@pytest.mark.parametrize(
    ("variables", "cores", "mebibytes"),
    [
        ({"CPUS_PER_TASK": 2, "CPUS_ON_NODE": 8, "MEM_PER_NODE": 300}, 2, 300),
        ({"CPUS_ON_NODE": 8, "MEM_PER_CPU": 50}, 8, 400),
        ({"MEM_PER_NODE": 0}, 16, None),
    ],
)
def test_slurm_allocation(machine, monkeypatch, variables, cores, mebibytes):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert usable_cores() == cores
    assert usable_memory() == (mebibytes * 2**20 if mebibytes else psutil.virtual_memory().total)
