import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from featurenet_dist.errors import StoreError
from featurenet_dist.store import lease
from featurenet_dist.store.folders import Folder
from featurenet_dist.store.run import open_run

HOLD = """
import sys, time
from featurenet_dist.store.run import open_run
with open_run(sys.argv[1]):
    print("held", flush=True)
    time.sleep(600)
"""


@pytest.fixture
def on_another_host(monkeypatch):
    """Opens a run as a job elsewhere would. Unless `renewing`, that job is then cut off and its lease runs out."""

    def opening(location, renewing, seconds=0.5, clock_ahead=0.0):
        here = lease.Holder.this_process()
        there = replace(here, host="node17", seconds=seconds, acquired=here.acquired + clock_ahead)
        with monkeypatch.context() as patch:
            patch.setattr(lease.Holder, "this_process", lambda: there)
            if not renewing:
                patch.setattr(lease, "_renew", lambda *args: None)
            return stack.enter_context(open_run(location))

    with ExitStack() as stack:
        yield opening


def test_a_second_job_is_refused_until_the_first_ends(location):
    with open_run(location) as first:
        with pytest.raises(StoreError, match=f"in use by process {os.getpid()}"), open_run(location):
            pass
        first.update({"data": {"by": "first"}})
    with open_run(location) as second:
        assert second.record("data") == {"by": "first"}
        with pytest.raises(StoreError, match="no longer holds the lease"):
            first.work.put("a/0", {})


def test_a_killed_job_on_this_host_is_replaced_at_once(tmp_path, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
            with pytest.raises(StoreError, match=f"in use by process {holder.pid}"), open_run(tmp_path):
                pass
        finally:
            holder.send_signal(signal.SIGKILL)
        os.waitid(os.P_PID, holder.pid, os.WEXITED | os.WNOWAIT)  # dead, though its parent has not collected it
        monkeypatch.setattr(lease.time, "sleep", lambda seconds: pytest.fail("It waited."))
        with open_run(tmp_path) as run:
            run.update({"data": {"by": "a job"}})
    assert not (tmp_path / lease.LEASES).exists()


def test_a_reused_process_id_is_not_the_holder():
    here = lease.Holder.this_process()
    assert here.is_running()
    assert not replace(here, process_started=here.process_started - 100).is_running()


def test_a_job_on_another_host_keeps_its_lease_by_renewing_it(location, on_another_host, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.5)
    holder = on_another_host(location, renewing=True, seconds=30, clock_ahead=-3600)  # only a renewal can save it
    while holder._folder.read(f"{holder._folder.lease}/{lease.RENEWED}") is None:
        time.sleep(0.02)
    with pytest.raises(StoreError, match=r"in use by process \d+ on node17"), open_run(location):
        pass
    holder.update({"data": {"by": "a job"}})


@pytest.mark.parametrize("clock_ahead", [0, 3600])
def test_a_requeued_job_takes_over_and_the_old_one_cannot_write(location, on_another_host, clock_ahead):
    old = on_another_host(location, renewing=False, clock_ahead=clock_ahead)
    old.work.put("a/0", {"x": np.array(1)})
    old_worker = pickle.loads(pickle.dumps(old))
    with open_run(location) as new:
        assert new.work.get("a/0")["x"] == 1
        new.work.put("a/0", {"x": np.array(2)})
        new.update({}, features=np.ones((2, 2)))
        for late in (
            lambda: old_worker.work.put("a/0", {"x": np.array(3)}),
            lambda: old_worker.model.put("a/0", {"x": np.array(3)}),
            lambda: old.update({}, features=np.zeros((2, 2))),
            lambda: old.update({"train": {"by": "a job"}}),
            old.work.clear,
        ):
            with pytest.raises(StoreError, match="no longer holds the lease"):
                late()
        assert (new.work.get("a/0")["x"], new.record("train"), new.model.has("a/0")) == (2, None, False)
        assert new.read_features().all()


def test_a_writer_that_stalls_after_checking_its_lease_is_still_fenced(location, on_another_host, monkeypatch):
    old = on_another_host(location, renewing=False, seconds=0)
    check_lease = Folder.check_lease

    def check_then_stall(folder):
        check_lease(folder)
        monkeypatch.setattr(Folder, "check_lease", check_lease)
        with open_run(location) as new:
            new.work.put("a/0", {"x": np.array(2)})

    monkeypatch.setattr(Folder, "check_lease", check_then_stall)
    with pytest.raises(StoreError, match="no longer holds the lease"):
        old.work.put("a/0", {"x": np.array(1)})
    assert old.work.get("a/0")["x"] == 2


@pytest.mark.parametrize("attempt", range(4))
def test_of_jobs_that_start_together_one_writes(tmp_path, attempt):
    start, end = threading.Barrier(5), threading.Barrier(5)

    def job(number):
        start.wait()
        with ExitStack() as stack:
            try:
                run = stack.enter_context(open_run(tmp_path / "run"))
            except StoreError as error:
                return str(error)
            finally:
                end.wait()
            run.update({"data": {"by": number}})
            return "wrote"

    with ThreadPoolExecutor(5) as pool:
        outcomes = list(pool.map(job, range(5)))
    assert (outcomes.count("wrote"), sum("is in use" in outcome for outcome in outcomes)) == (1, 4)


def test_what_a_power_cut_left_of_a_lease_is_cleared(tmp_path):
    stale = tmp_path / lease.LEASES / ("0" * 32)
    stale.mkdir(parents=True)
    (stale / "holder.json").touch()
    (stale / "half.partial").write_bytes(b"half")
    with open_run(tmp_path):
        assert not stale.exists()
    assert json.loads((tmp_path / "zarr.json").read_text())["node_type"] == "group"


def test_a_worker_that_cannot_see_the_run_says_so(tmp_path):
    with open_run(tmp_path / "run") as run:
        (tmp_path / "run").rename(tmp_path / "elsewhere")
        for access in (lambda: run.work.put("a/0", {}), lambda: run.work.get("a/0"), run.read_graph):
            with pytest.raises(StoreError, match="this machine cannot see it"):
                access()
        assert not (tmp_path / "run").exists()
