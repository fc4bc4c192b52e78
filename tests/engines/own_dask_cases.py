"""Run by test_own_dask.py, on a plain Dask cluster with its own TLS."""

import pickle
import socket
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster, get_task_stream
from sklearn.base import clone

from featurenet_dist import FeatureNet, SupervisedFeatureNet, data, recipes
from featurenet_dist.errors import ClusterError
from featurenet_dist.steps import multilevel

QUICK = {"n_walks": 2, "walk_length": 20}
pytestmark = pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")


@pytest.fixture(scope="module")
def cluster():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "run under unshare -n"
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "security": True, "protocol": "tls"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def X(some_digits):
    return some_digits[0][:400]


@pytest.fixture(scope="module")
def expected(X):
    return FeatureNet(**QUICK).fit(X)


def left_on(dask_worker):
    files = [path.name for path in Path(dask_worker.local_directory).glob("featurenet*")]
    return files + [name for name in dask_worker.handlers if "featurenet" in name]


def only_on_workers(block):
    from distributed import get_worker

    get_worker()
    return block


def test_a_client_or_a_cluster_gives_the_bits_of_threads_and_is_left_clean(cluster, client, X, expected):
    with get_task_stream(client) as stream:
        model = FeatureNet(dask=client, **QUICK).fit(X)
    assert {"Finding_neighbours", "Walking_and_training"} <= {
        str(task["key"]).strip("('").split("-")[0] for task in stream.data
    }
    for fitted in (model, clone(model).fit(X), FeatureNet(dask=cluster, **QUICK).fit(X)):
        assert np.array_equal(fitted.embedding_, expected.embedding_)
        assert (fitted.graph_ != expected.graph_).nnz == 0
    assert clone(model).dask is client
    assert np.array_equal(pickle.loads(pickle.dumps(model)).transform(X + 1), expected.transform(X + 1))
    assert client.submit(abs, -1).result() == 1
    assert list(client.run(left_on).values()) == [[], []]


def test_collections_are_fitted_where_they_lie(client, X, some_digits, expected):
    array = da.from_array(X, chunks=(90, 40)).map_blocks(only_on_workers, meta=X[:0])
    unknown = da.concatenate([array, array * 0])[da.arange(800, chunks=90) < 400]
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("pixel"), npartitions=3)
    assert np.isnan(unknown.shape[0])
    for collection in (array, unknown, frame):
        assert np.array_equal(FeatureNet(dask=client, **QUICK).fit(collection).embedding_, expected.embedding_)
    sparse, y = da.from_array(X, chunks=(90, -1)).map_blocks(sp.csr_matrix), some_digits[1][:400]
    fitted = SupervisedFeatureNet(dask=client, **QUICK).fit(sparse, da.from_array(y))
    assert np.array_equal(fitted.embedding_, SupervisedFeatureNet(**QUICK).fit_transform(sp.csr_array(X), y))


def test_a_large_model_is_sent_ahead(client, X, expected, monkeypatch):
    monkeypatch.setattr("featurenet_dist.dask_collections.LARGEST_INLINE_MODEL", 0)
    assert np.array_equal(expected.transform(da.from_array(X, chunks=150)).compute(), expected.embedding_)
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=2)
    assert np.array_equal(expected.transform(frame).compute(), expected.embedding_)


def test_landmarks_and_regions(client, X, monkeypatch):
    for module in (data, recipes):
        monkeypatch.setattr(module, "ALL_ROWS", 200)
    for name, value in {"MAX_WHOLE": 100, "MAX_SUPERNODES": 100, "REGION_NODES": 100}.items():
        monkeypatch.setattr(multilevel, name, value)
    monkeypatch.setattr("featurenet_dist.engines.cluster._streamed", None)  # there is no Ray to stream from
    on_threads = FeatureNet(smoothing=4, **QUICK).fit(X)
    with get_task_stream(client) as stream:
        on_dask = FeatureNet(smoothing=4, dask=client, **QUICK).fit(X)
    assert any("Cutting_the_graph" in str(task["key"]) for task in stream.data)
    assert np.array_equal(on_dask.embedding_, on_threads.embedding_)
    assert (on_dask.graph_ != on_threads.graph_).nnz == 0


def test_a_closed_client_is_refused(cluster, X):
    with Client(cluster) as client:
        pass
    with pytest.raises(ClusterError, match="closed"):
        FeatureNet(dask=client).fit(X)
