"""The IDX files in which MNIST and its kin are published: a type, a shape and big-endian values."""

import math
import re
from pathlib import Path

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io.limits import check_bytes
from featurenet_dist.io.source import Source

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_idx(path: Path) -> bool:
    return re.search(r"[-.]idx\d?(-\w+)?(\.gz)?$", path.name.lower()) is not None


def read_idx(source: Source) -> np.ndarray:
    with source.open() as file:
        zero, also_zero, kind, n_axes = file.read(4).ljust(4, b"?")
        if zero or also_zero or kind not in TYPES:
            raise InputError(f"{source.path} does not start as an IDX file does. Check that it is whole.")
        shape, dtype = np.frombuffer(file.read(4 * n_axes), ">u4").tolist(), np.dtype(TYPES[kind])
        check_bytes(n_bytes := math.prod(shape) * dtype.itemsize, source.path)
        if len(content := file.read(n_bytes + 1)) != n_bytes:
            raise InputError(f"{source.path} does not hold the {n_bytes} bytes that it declares. Fetch it again.")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="))
