import uuid

import pytest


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
