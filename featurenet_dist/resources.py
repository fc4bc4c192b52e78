"""The cores and memory that this process may use: its allocation, not the whole machine."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores(n_jobs: int = -1) -> int:
    """`n_jobs` as scikit-learn reads it: -1 is every core allowed to this process, -2 all but one."""
    if n_jobs > 0:
        return n_jobs
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    limits += _slurm("SLURM_CPUS_PER_TASK") or _slurm("SLURM_CPUS_ON_NODE")
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        limits += [math.ceil(quota / period) for quota, period in _cgroup_limits("cpu", files)]
    return max(1, min(limits) + 1 + n_jobs)


def usable_memory() -> int:
    """Bytes that a job may plan for when it is given no bound."""
    limits = [int(psutil.virtual_memory().total)]
    per_core = [size * cores for size in _slurm("SLURM_MEM_PER_CPU") for cores in _slurm("SLURM_CPUS_ON_NODE")]
    limits += [size * 2**20 for size in _slurm("SLURM_MEM_PER_NODE") or per_core]
    for file in ("memory.max", "memory.limit_in_bytes"):
        limits += [size for (size,) in _cgroup_limits("memory", [file])]
    return min(limits)


def _slurm(variable: str) -> list[int]:
    """The limit in a SLURM variable, if it holds one. Zero stands for the whole node."""
    value = os.environ.get(variable, "")
    return [int(value)] if value.isdigit() and int(value) else []


def _cgroup_limits(controller: str, files: list[str]) -> Iterator[list[int]]:
    """The numbers in `files` for this process's control group and each one above it, in cgroup v1 or v2."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            try:
                words = " ".join((CGROUPS / controllers / folder / file).read_text() for file in files).split()
            except OSError:
                continue
            if all(word.isdigit() for word in words):  # "max" and -1 mean no limit
                yield [int(word) for word in words]
