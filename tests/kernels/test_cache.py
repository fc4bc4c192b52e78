"""The cache of compiled kernels, in a copy of the package that the tests can upgrade."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import featurenet_dist

CALLER = """
from featurenet_dist.kernels import callee
from featurenet_dist.kernels.jit import kernel

@kernel
def call(number):
    return callee.scale(number)
"""
CALLEE = """
from featurenet_dist.factor import FACTOR
from featurenet_dist.kernels.jit import kernel

@kernel(forceinline=True)
def scale(number):
    return FACTOR * number
"""


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "featurenet_dist"
    shutil.copytree(Path(featurenet_dist.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in {"caller": CALLER, "kernels/callee": CALLEE, "factor": "FACTOR = 2"}.items():
        (copy / f"{name}.py").write_text(text)
    return copy


def start(package, arguments, prelude=""):
    script = f"""{prelude}
from featurenet_dist.caller import call
print(*[call(number) for number in {arguments}], "cached", sum(call.stats.cache_hits.values()))"""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", script]
    return subprocess.Popen(command, cwd=package.parent, env=environment, stdout=subprocess.PIPE, text=True)


def printed(process):
    return process.communicate()[0].strip()


def test_a_caller_follows_an_upgrade_of_another_file(package):
    assert printed(start(package, [3])) == "6 cached 0"
    (package / "factor.py").write_text("FACTOR = 5")
    assert printed(start(package, [3])) == "15 cached 0"
    assert len(list(package.rglob("caller.*.kernel"))) == 1


def test_first_compiles_at_once_keep_both_entries_and_a_damaged_one_is_replaced(package):
    assert [*map(printed, [start(package, [3]), start(package, [0.25])])] == ["6 cached 0", "0.5 cached 0"]
    assert printed(start(package, [3, 0.25])) == "6 0.5 cached 2"
    entry = next(package.rglob("caller.*.kernel"))
    entry.write_bytes(entry.read_bytes()[:100])
    assert printed(start(package, [3, 0.25])) == "6 0.5 cached 1"


def test_a_full_disk_only_costs_the_cache(package):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert printed(start(package, [3], no_room)) == "6 cached 0"
    assert not [*package.rglob("*.kernel"), *package.rglob("*.partial")]
