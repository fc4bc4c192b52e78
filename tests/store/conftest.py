import logging
import os
import uuid

import pytest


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
def s3_location(s3):
    return f"s3://runs/{uuid.uuid4().hex}/run.zarr"


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    return request.getfixturevalue("s3_location") if request.param == "s3" else str(tmp_path / "run.zarr")


@pytest.fixture
def files(request, location):
    """Access to `location` that goes around the product."""
    import fsspec

    return request.getfixturevalue("s3") if location.startswith("s3://") else fsspec.filesystem("file", auto_mkdir=True)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("featurenet_dist.store.arrays.CHUNK_BYTES", 256)
    monkeypatch.setattr("featurenet_dist.store.arrays.APPENDED_CHUNK_BYTES", 256)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


HARMS = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-5]),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "one bit": flip_a_bit,
}


@pytest.fixture(params=HARMS)
def harm(request):
    return HARMS[request.param]
