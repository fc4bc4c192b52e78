"""A caller's own Dask. Plain Dask listens beyond loopback, so the cases run where there is no other network."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.loopback import ONLY_LOOPBACK, can_isolate


@pytest.mark.cluster
@pytest.mark.skipif(not can_isolate(), reason="needs a network namespace")
def test_on_the_callers_cluster():
    cases = Path(__file__).with_name("own_dask_cases.py")
    run = subprocess.run([*ONLY_LOOPBACK, sys.executable, "-m", "pytest", "-q", cases], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
