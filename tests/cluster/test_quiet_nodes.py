"""Nodes talk to each other and to nothing else. tests/engines/test_local_cluster.py has the trace's control."""

import sys

import pytest

from tests.cluster.hosts import FEATURENET, LOOPBACK, TRACE, make_hosts, traced_addresses, why_no_hosts

reason = why_no_hosts("strace")
pytestmark = [pytest.mark.system, pytest.mark.cluster, pytest.mark.skipif(bool(reason), reason=str(reason))]

JOB = """
from featurenet_dist.engines import open_engine
from featurenet_dist.settings import Settings
with open_engine(Settings()) as engine:
    raise SystemExit(engine.host(lambda hosted: sum(hosted.stream(lambda _, item: item, lambda _: {}, range(10))), 0))
"""


def test_nodes_name_only_each_other_and_end_with_the_job(tmp_path):
    with make_hosts(tmp_path, ["head", "other"]) as (head, other):
        head.run(*FEATURENET, "node", "--make-key")
        node = [*FEATURENET, "node", "--workers", 1, "--wait", 120]
        joined = other.start(*TRACE, "-o", "other.trace", *node, "--join", "head")
        job = ["--dashboard", "--nodes", 2, "--", sys.executable, "-c", JOB]
        done = head.run(*TRACE, "-o", "head.trace", *node, *job, check=False)
        assert done.returncode == 45, done.stderr
        assert joined.wait(60) == 0
    addresses = traced_addresses(tmp_path / "head.trace") | traced_addresses(tmp_path / "other.trace")
    named = {address.removeprefix("::ffff:") for address, _ in addresses} - LOOPBACK - {"0.0.0.0", "::"}
    assert named == {head.ip, other.ip}
    assert 53 not in {port for _, port in addresses}
