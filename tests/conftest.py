import logging
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from sklearn.datasets import load_digits

# Seeded, and with no deadline, since the first example may compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def some_digits():
    X, y = load_digits(return_X_y=True)
    return X[:600], y[:600]


@pytest.fixture(scope="session")
def write_digits(some_digits):
    def write(path, rows=slice(300), labels=None):
        X, y = some_digits
        table = np.column_stack([np.arange(len(y)), X, y if labels is None else labels]).astype(int)[rows]
        header = ",".join(["sample", *(f"pixel{i}" for i in range(64)), "label"])
        np.savetxt(path, table, fmt="s%d" + ",%d" * 65, header=header, comments="")
        return path

    return write


@pytest.fixture(scope="session")
def s3_server():
    """The environment that leads to a bucket on a local S3 server, and to nothing else."""
    import s3fs
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    s3fs.S3FileSystem.clear_instance_cache()  # a client keeps the endpoint that it was made with
    yield {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    server.stop()
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A file system on the local server, whose bucket is `runs`."""
    import s3fs

    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        monkeypatch.delenv(name)
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    files = s3fs.S3FileSystem(use_listings_cache=False)
    files.makedirs("runs", exist_ok=True)
    return files


@pytest.fixture
def long_at_100(monkeypatch):
    """A hundred rows count as very many, and go in small blocks."""
    monkeypatch.setattr("featurenet_dist.long_columns.MANY_ROWS", 100)
    monkeypatch.setattr("featurenet_dist.long_columns.ROWS_PER_READ", 70)
    monkeypatch.setattr("featurenet_dist.io.marks.ROWS_PER_READ", 70)
    monkeypatch.setattr("featurenet_dist.io.lazy_tables.ROWS_PER_READ", 70)
    monkeypatch.setattr("featurenet_dist.io.parquet_files.MOST_ROWS_PER_BATCH", 16)
    monkeypatch.setattr("featurenet_dist.io.writing.FEW_ROWS", 100)
    monkeypatch.setattr("featurenet_dist.row_stream.BLOCK_BYTES", 1024)
