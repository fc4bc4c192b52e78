"""What `tasks.Engine` promises, on threads and on a real local cluster, and how the cluster takes faults."""

import os
import signal
import socket
import ssl
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_info

from featurenet_dist import FeatureNet
from featurenet_dist.engines import local_cluster, open_engine
from featurenet_dist.engines.keys import dask_security, make_key
from featurenet_dist.errors import ClusterError, InputError
from featurenet_dist.settings import Settings


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(n_jobs=2), open_engine(Settings(engine="cluster")) as engine:
        yield engine


@pytest.fixture(params=["threads", pytest.param("cluster", marks=pytest.mark.cluster)])
def engine(request):
    if request.param == "cluster":
        yield request.getfixturevalue("cluster")
    else:
        with open_engine(Settings(engine="threads", n_jobs=2)) as threads:
            yield threads


def refuse_three(*arguments):
    if arguments[-1] == 3:
        raise InputError("Row 3 is no good.")


def die_once_at_three(folder, *arguments):
    item = arguments[-1]
    with (folder / str(item)).open("a") as calls:
        calls.write("x")
    if item == 3 and (folder / "3").read_text() == "x":
        os.kill(os.getpid(), signal.SIGKILL)
    return item * item


@pytest.mark.parametrize("count", [0, 1, 7, 1000])
def test_map_keeps_order_and_leaves_items_as_they_are(engine, count):
    items = [(index, [str(index)], {"a": len}) for index in range(count)]
    assert engine.map(lambda item: item, items, "echo") == items


def test_map_takes_a_large_task(engine):
    assert engine.map(partial(np.take, np.arange(50_000) * 2), [5, 49_999], "take") == [10, 99_998]


def test_map_holds_blas_to_one_thread(engine):
    def blas_threads(_):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    assert engine.map(blas_threads, range(3), "blas") == [{1}] * 3


def test_stream_keeps_order_when_tasks_finish_out_of_order(engine):
    def task(shared, item):
        time.sleep(0.05 * (item % 3 == 0))
        return shared["values"][item : item + 20_000].copy()

    values = np.random.default_rng(0).random(30_000)
    results = engine.host(lambda hosted: list(hosted.stream(task, lambda _: {"values": values}, range(12))), 0)
    np.testing.assert_array_equal(results, [values[item : item + 20_000] for item in range(12)])


def test_a_tasks_error_arrives_as_itself_and_the_engine_goes_on(engine):
    for call in (partial(engine.map, refuse_three, label="x"), partial(engine.stream, refuse_three, lambda _: {})):
        with pytest.raises(InputError) as caught:
            list(call(range(6)))
        assert (type(caught.value), str(caught.value)) == (InputError, "Row 3 is no good.")
        assert list(call(range(3))) == [None] * 3


def test_a_stalled_task_does_not_let_the_others_run_ahead(engine, tmp_path):
    def task(shared, item):
        (tmp_path / str(item)).touch()
        time.sleep(1.0 * (item == 0))
        return len(list(tmp_path.iterdir()))

    results = engine.stream(task, lambda _: {}, range(100))
    assert next(results) <= 2 * engine.workers + 1
    results.close()


@pytest.mark.cluster
class TestCluster:
    def test_a_kept_cluster_serves_the_next_job_with_the_same_processes(self, cluster):
        def pids():
            with open_engine(Settings(engine="cluster")) as engine:
                workers = engine.map(lambda _: time.sleep(0.05) or os.getpid(), range(12), "pids")
                return set(workers), set(
                    engine.stream(lambda *_: time.sleep(0.05) or os.getpid(), lambda _: {}, range(12))
                )

        workers, actors = pids()
        assert len({os.getpid()} | workers | actors) == 5
        assert pids() == (workers, actors)

    @pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads Linux's memory maps")
    def test_niced_actors_map_one_copy_of_the_shared_arrays(self, cluster):
        def place(shared, _):
            address = shared["values"].ctypes.data
            for line in Path("/proc/self/maps").read_text().splitlines():
                span, mode, offset, _, inode = line.split()[:5]
                start, stop = (int(bound, 16) for bound in span.split("-"))
                if start <= address < stop:
                    return os.getpid(), os.nice(0), (mode[-1], inode, int(offset, 16) + address - start)
            return None

        pids, niceness, places = zip(
            *cluster.stream(place, lambda _: {"values": np.ones(10**6)}, range(20)), strict=True
        )
        assert len(set(pids)) == 2
        assert min(niceness) >= min(19, os.nice(0) + 10)
        [(sharing, _, _)] = set(places)
        assert sharing == "s"

    @pytest.mark.parametrize(("recipe", "matrix"), [("paper", np.asarray), ("auto", csr_array)])
    def test_features_are_bit_identical_to_those_of_threads(self, cluster, recipe, matrix):
        X = matrix(load_digits().data[:400])
        on_threads = FeatureNet(recipe=recipe, engine="threads").fit_transform(X)
        np.testing.assert_array_equal(FeatureNet(recipe=recipe, engine="cluster").fit_transform(X), on_threads)

    def test_a_frozen_actor_is_worked_around(self, cluster):
        frozen = psutil.Process(next(cluster.stream(lambda *_: os.getpid(), lambda _: {}, [0])))
        frozen.suspend()
        try:
            assert list(cluster.stream(lambda _, item: item, lambda _: {}, range(30))) == list(range(30))
        finally:
            frozen.resume()

    def test_a_killed_actor_costs_only_its_unfinished_tasks(self, cluster, tmp_path):
        assert list(cluster.stream(partial(die_once_at_three, tmp_path), lambda _: {}, range(20))) == [
            i * i for i in range(20)
        ]
        assert (tmp_path / "3").read_text() == "xx"
        assert sum(len(calls.read_text()) for calls in tmp_path.iterdir()) <= 23

    def test_a_killed_worker_costs_only_its_unfinished_tasks(self, cluster, tmp_path):
        assert cluster.map(partial(die_once_at_three, tmp_path), range(20), "squares") == [i * i for i in range(20)]
        assert (tmp_path / "3").read_text() == "xx"
        assert sum(len(calls.read_text()) for calls in tmp_path.iterdir()) <= 24

    def test_a_task_that_always_kills_is_given_up(self, cluster):
        with pytest.raises(ClusterError, match="several Ray actors"):
            list(cluster.stream(lambda *_: os._exit(1), lambda _: {}, [0]))
        with pytest.raises(ClusterError, match="several Dask workers"):
            cluster.map(lambda _: os._exit(1), [0], "fatal")

    def test_dask_refuses_another_key(self, cluster, tmp_path):
        host, port = cluster.dask().address.removeprefix("tls://").split(":")

        def greeted(context):
            with suppress(OSError), context.wrap_socket(socket.create_connection((host, int(port)), 30)) as connection:
                return connection.recv(1)

        context = dask_security(make_key(tmp_path / "other.pem")).get_connection_args("client")["ssl_context"]
        context.verify_mode = ssl.CERT_NONE  # so that it is the scheduler that refuses, not we
        assert not greeted(context)
        assert greeted(cluster.dask().client.security.get_connection_args("client")["ssl_context"])

    def test_ray_refuses_a_caller_without_the_token(self, cluster):
        import grpc

        with grpc.insecure_channel(cluster.ray().address) as channel, pytest.raises(grpc.RpcError) as caught:
            channel.unary_unary("/ray.rpc.NodeInfoGcsService/GetAllNodeInfo")(b"", timeout=30)
        assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_large_arrays_reach_the_tasks_whole_and_aligned(engine):
    odd, wide = np.arange(1_100_003, dtype=np.uint8), np.asfortranarray(np.arange(1.2e6).reshape(-1, 3))

    def describe(row):
        return odd[-1 - row], wide[row].tolist(), wide.sum(), wide.flags.aligned

    assert engine.map(describe, range(5), "Testing") == [describe(row) for row in range(5)]
