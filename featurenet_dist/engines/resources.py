"""The cores and memory that this process may use."""

import os

import psutil


def usable_cores(n_jobs: int = -1) -> int:
    """`n_jobs` as scikit-learn reads it: -1 is every core allowed to this process, -2 all but one."""
    if n_jobs > 0:
        return n_jobs
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, allowed + 1 + n_jobs)


def usable_memory() -> int:
    """Bytes that a job may plan for when it is given no bound."""
    return int(psutil.virtual_memory().total)
