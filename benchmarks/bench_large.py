"""Millions of rows: beside the first release, on several hosts, and on a caller's own Dask."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.curved import curved_clusters, neighbour_scores
from benchmarks.harness import FEATURENET, Result, case, speedup, timed, watched
from benchmarks.peers import first_release
from featurenet_dist.store.matrix import ZarrRows, write_matrix

MILLION = 1_000_000

#: Runs where only loopback is up. Each worker is pinned to a core of its own.
ON_PLAIN_DASK = """
import json, os, sys, threading, time
import dask.array as da, dask.dataframe as dd, numpy as np, psutil
from distributed import Client, LocalCluster
from featurenet_dist import FeatureNet
from featurenet_dist.cli.main import main

def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start

def growth(job):
    process, sizes, done = psutil.Process(), [], threading.Event()
    def watch():
        while not done.wait(0.2):
            sizes.append(process.memory_info().rss)
    threading.Thread(target=watch, daemon=True).start()
    before, taken = process.memory_info().rss, seconds(job)
    done.set()
    return {"seconds": taken, "growth": max(sizes) - before}

if __name__ == "__main__":
    job, n_workers, data, output = sys.argv[1], int(sys.argv[2]), *sys.argv[3:]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0, "silence_logs": 40}
    with LocalCluster(n_workers=n_workers, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        for worker, core in zip(client.nthreads(), sorted(os.sched_getaffinity(0))):
            client.run(os.sched_setaffinity, 0, {core}, workers=[worker])
        X = da.from_zarr(data, "X").rechunk({0: 100_000})
        FeatureNet(dask=client, n_walks=1).fit(X[:5000])
        if job == "command":
            words = ["embed", data, "--dask", cluster.scheduler_address, "--run", output + ".run", "-o", output]
            result = seconds(lambda: main([*words, "--quiet"]))
        elif job == "fit":
            result = seconds(lambda: FeatureNet(dask=client).fit(X))
        else:
            model = FeatureNet().fit(X[:2000].compute())
            result = growth(lambda: dd.from_dask_array(model.transform(X)).rename(columns=str).to_parquet(output))
    print(json.dumps(result))
"""


def generated(folder, n, sort=False):
    blocks, y = curved_clusters(n, sort)
    path = Path(folder) / f"rows-{n}-{sort}.zarr"
    write_matrix(path, blocks)
    return path, y


def embedding(data, output, *flags):
    return [*FEATURENET, "embed", data, "--quiet", "-o", output, *flags]


def warm_up(folder, **options):
    """Compile the kernels of a large fit, in either version."""
    data = Path(folder) / "warm.npy"
    np.save(data, np.concatenate(list(curved_clusters(102_000)[0]))[:, :8])
    watched(embedding(data, Path(folder) / "warm-features.npy", "--n-walks", "1", "--smoothing", "1"), **options)


def warm_first_release(folder):
    """Options with which `watched` runs the first release, its kernels compiled."""
    options = first_release(folder)
    warm_up(folder, **options)
    return options


def scored(what, features, y, to_match=None):
    found = neighbour_scores(features, y, 100)
    measured = "Accuracy {:.4f}, balanced {:.4f}".format(*found)
    if to_match is None:
        return Result(what, measured), found
    return Result(what, measured, "within 0.003 of 0.1.0", min(np.subtract(found, to_match)) >= -0.003), found


@case
def million_rows():
    with tempfile.TemporaryDirectory() as folder:
        (data, y), output = generated(folder, MILLION), Path(folder) / "features.npy"
        before, _ = watched(embedding(data, output), **warm_first_release(folder))
        result, released = scored("1,000,000 × 64, version 0.1.0", np.load(output), y)
        yield result
        warm_up(folder)
        ours, _ = watched(embedding(data, output))
        yield scored("1,000,000 × 64", np.load(output), y, released)[0]
        yield speedup("The same, whole command", ours, "version 0.1.0", before)
        data, y = generated(folder, MILLION, sort=True)
        watched(embedding(data, output))
        yield scored("The same clusters, in a sorted file", np.load(output), y, released)[0]


@case
def ten_million_rows():
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "features.zarr"
        warm_up(folder)
        tenth, _ = watched(embedding(generated(folder, MILLION)[0], output, "--memory", "4GB"))
        data, y = generated(folder, 10 * MILLION)
        seconds, peak = watched(embedding(data, output, "--memory", "4GB"))
        what = "10,000,000 × 64, whole command, `--memory 4GB`"
        yield Result(what, f"{seconds:.3g} s, {peak / 1e6:.0f} MB", "4 GB", peak <= 4e9)
        ratio = seconds / tenth
        yield Result("Ten times the rows", f"{ratio:.1f}x the time of {tenth:.3g} s", "at most 11x", ratio <= 11)
        yield scored("The same", ZarrRows(output).read(0, len(y)), y)[0]


@case
def four_hosts():
    from tests.cluster.hosts import why_no_hosts

    if reason := why_no_hosts():
        yield Result("Four hosts", f"not run: {reason}")
        return
    with tempfile.TemporaryDirectory() as folder:
        (data, y), output = generated(folder, 10 * MILLION), Path(folder) / "features.zarr"
        watched(embedding(data, output))
        yield from _on_four_hosts(Path(folder) / "hosts", data, ZarrRows(output).read(0, len(y)))


def _on_four_hosts(folder, data, expected):
    from tests.cluster.hosts import kill_tree, make_hosts, wait_for_text, wait_until

    folder.mkdir()
    with make_hosts(folder, ["head", "second", "third", "fourth"]) as hosts, ThreadPoolExecutor(1) as watcher:
        head, nodes = hosts[0], []
        for host in hosts:
            join = [] if host is head else ["--join", "head"]
            nodes.append(host.start(*FEATURENET, "node", "--workers", 1, "--memory", "1.5GB", *join))
            wait_for_text(nodes[-1], "--dask tls://")
        words = embedding(data, folder / "features.zarr", "--dask", "head", "--run", folder / "run.zarr")
        job = watcher.submit(watched, head.command(*words), env=head.environment)
        wait_until(lambda: job.done() or len(list(folder.glob("run.zarr/work/place_all_rows-*/placed/*"))) > 20, 900)
        held = max(map(_held_on, hosts[1:]))
        kill_tree(nodes[-1].pid)
        seconds, peak = job.result()
    same = np.array_equal(ZarrRows(folder / "features.zarr").read(0, len(expected)), expected)
    measured = f"{'The same' if same else 'Other'} bits, in {seconds:.3g} s; a host held {held / 1e6:.0f} MB midway"
    yield Result(
        "10,000,000 × 64 (2.6 GB) on four hosts that offer 1.5 GB, one killed", measured, "the same bits", same
    )
    yield Result("The same: the submitter's memory", f"{peak / 1e6:.0f} MB", "under 600 MB", peak < 600e6)


def _held_on(host):
    return sum(process.memory_full_info().pss for process in host.processes())


@case
def shared_work():
    """Each kind of task on one worker. The projection in docs/benchmarks.md is worked out from these."""
    from featurenet_dist.cli.main import main
    from featurenet_dist.engines.threads import ThreadEngine

    in_tasks, inner = {}, ThreadEngine.map

    class CountingEngine(ThreadEngine):
        def map(self, task, items, label):
            seconds, results = timed(lambda: inner(self, task, items, label))
            in_tasks[label] = in_tasks.get(label, 0) + seconds
            return results

    with tempfile.TemporaryDirectory() as folder:
        data, _ = generated(folder, 2 * MILLION)
        warm_up(folder)
        words = [str(word) for word in embedding(data, f"{folder}/features.zarr", "--run", f"{folder}/run.zarr")]
        # Only the job's own engine is counted. Threads that a step starts beside its arrays are not.
        with (
            patch("featurenet_dist.engines.threads.ThreadEngine", CountingEngine),
            patch("featurenet_dist.pipeline.jobs.ThreadEngine", CountingEngine),
            redirect_stdout(sys.stderr),
        ):
            seconds, _ = timed(lambda: main([*words[len(FEATURENET) :], "--workers", "1"]))
    share = sum(in_tasks.values()) / seconds
    what = "2,000,000 × 64 on one worker: the time in tasks that any node can take"
    yield Result(what, f"{share:.1%} of {seconds:.3g} s", "95%", share >= 0.95)
    largest = sorted(in_tasks.items(), key=lambda item: -item[1])[:6]
    yield Result("The same: the longest stages", "; ".join(f"{label} {taken:.2g} s" for label, taken in largest))


@case
def second_host():
    from tests.cluster.hosts import make_hosts, wait_for_text, why_no_hosts

    cores = sorted(os.sched_getaffinity(0))[:2]
    if reason := why_no_hosts("taskset") or (len(cores) < 2 and "there is only one core"):
        yield Result("2 single-core hosts against 1", f"not run: {reason}")
        return

    def on_nodes(folder, count):
        folder.mkdir()
        with make_hosts(folder, ["head", "other"][:count]) as hosts:
            for host, core in zip(hosts, cores, strict=False):
                join = [] if host is hosts[0] else ["--join", "head"]
                wait_for_text(host.start("taskset", "-c", core, *FEATURENET, "node", *join), "--dask tls://")
            for rows, name in ((folder.parent / "warm.npy", "warm"), (data, "rows")):
                flags = ["--dask", "head", "--run", folder / f"{name}.run", *(["--n-walks", 1] * (name == "warm"))]
                words = ["taskset", "-c", cores[0], *embedding(rows, folder / f"{name}.zarr", *flags)]
                found = watched(hosts[0].command(*words), env=hosts[0].environment)
        return found

    with tempfile.TemporaryDirectory() as folder:
        data, what = generated(folder, 2 * MILLION)[0], "2,000,000 × 64 on 2 single-core hosts"
        warm_up(folder)
        (one, _), (two, peak) = (on_nodes(Path(folder) / f"nodes-{count}", count) for count in (1, 2))
        yield speedup(f"{what}, by `featurenet node`", two, "one host", one, 1.7)
        yield Result("The same: the submitter's memory", f"{peak / 1e6:.0f} MB", "under 600 MB", peak < 600e6)
        one, two = (on_plain_dask("command", count, data, f"{folder}/plain-{count}.zarr") for count in (1, 2))
        yield speedup("The same on 2 single-core workers of a plain Dask", two, "one worker", one, 1.7)


def on_plain_dask(job, n_workers, data, output):
    from tests.loopback import ONLY_LOOPBACK

    script = Path(data).with_name("on_plain_dask.py")
    script.write_text(ON_PLAIN_DASK)
    words = [*ONLY_LOOPBACK, sys.executable, script, job, str(n_workers), data, output]
    return json.loads(subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()[-1])


@case
def own_dask():
    from featurenet_dist import FeatureNet

    with tempfile.TemporaryDirectory() as folder:
        data, _ = generated(folder, MILLION)
        warm_up(folder)
        X, start = ZarrRows(data).read(0, MILLION), time.perf_counter()
        FeatureNet().fit(X)
        threads, ours = time.perf_counter() - start, on_plain_dask("fit", 2, data, "")
        measured = f"{ours / threads:.2f}x the time on threads ({ours:.3g} s against {threads:.3g} s)"
        what = "A Dask array of 1,000,000 × 64, on the caller's two workers"
        yield Result(what, measured, "at most 1.3x", ours <= 1.3 * threads)
        found = on_plain_dask("transform", 2, generated(folder, 10 * MILLION)[0], f"{folder}/placed")
        measured = f"The caller grows by {found['growth'] / 1e6:.0f} MB, in {found['seconds']:.3g} s"
        yield Result("Lazy `transform` of 10,000,000 rows into Parquet", measured, "flat", found["growth"] < 100e6)
