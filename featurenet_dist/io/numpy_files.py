""".npy and .npz files. Neither is ever unpickled."""

import json
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import as_labels, as_text
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.limits import check_archive, check_bytes, check_shape
from featurenet_dist.io.marks import restore
from featurenet_dist.io.request import Request
from featurenet_dist.io.stream import Stream, as_block, row_ranges
from featurenet_dist.rows import Block, NpyRows

USUAL_MATRICES = ("X", "x", "fea", "data", "features")
USUAL_FIELDS = {
    "row_names": ["row_names"],
    "labels": ["y", "Y", "gnd", "labels", "label", "target"],
    "groups": ["groups"],
    "batch": ["batch"],
}
SPARSE_PARTS = {"data", "indices", "indptr", "shape", "format", "row", "col", "coords", "_is_array"}


class Header(NamedTuple):
    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype

    @property
    def n_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def read_npy(request: Request) -> Dataset:
    with request.path.open("rb") as file:
        header = _read_header(file, request.path)
        check_shape(header.shape, request.path)
        dataset = Dataset(NpyRows(request.path))
        # An export's names, labels and mark follow the matrix as a second array, which np.load does not reach.
        file.seek(header.n_bytes, 1)
        if file.peek(1) and (trailer := _read_header(file, request.path)).dtype.kind == "S" and not trailer.shape:
            restore(dataset, json.loads(file.read()), request.options)
    request.take_fields(dataset, (), str, {})
    return dataset


def read_npz(request: Request) -> Dataset:
    path = request.path
    if not request.streamed:
        check_archive(path)
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        headers = {name.removesuffix(".npy"): _read_header(archive.open(name), path) for name in members}

    def load(name: str) -> np.ndarray:
        check_bytes(headers[name].n_bytes, path)
        with np.load(path) as arrays:
            return arrays[name]

    if request.options.matrix is None and "X" not in headers and {"data", "shape"} <= set(headers):
        dataset = Dataset(_sparse(request, headers, load))
    else:
        matrices = [name for name, header in headers.items() if len(header.shape) == 2]
        chosen = request.choose_matrix(
            [name for name in matrices if 1 not in headers[name].shape] or matrices, USUAL_MATRICES
        )
        header = headers[chosen]
        check_shape(header.shape, path)
        if request.streamed and not header.by_column:
            dataset = Dataset(Stream(_dense_blocks(path, chosen), header.shape[1], header.n_bytes))
        else:
            dataset = Dataset(load(chosen))
        dataset.notes += [f"array {chosen!r}"] * (len(matrices) > 1)
    if "column_names" in headers:
        dataset.column_names = [as_text(name) for name in load("column_names").tolist()]
    fields = [name for name, header in headers.items() if is_vector(header.shape) and name not in SPARSE_PARTS]
    request.take_fields(dataset, fields, lambda name: load(name).ravel(), USUAL_FIELDS)
    if "class_names" in headers and request.options.labels in (None, "y") and dataset.labels is not None:
        names, codes = as_labels(load("class_names")), dataset.labels
        if codes.dtype.kind in "iu" and codes.min() >= 0 and codes.max() < len(names):
            dataset.labels = names[codes]
    return dataset


def is_vector(shape: tuple[int, ...]) -> bool:
    return bool(shape) and math.prod(shape) == max(shape)


def _sparse(request: Request, headers: dict[str, Header], load: Any) -> Any:
    shape = tuple(load("shape").tolist())
    check_shape(shape, request.path)
    if "format" in headers and as_text(load("format").item()) != "csr":
        check_archive(request.path)
        check_bytes(8 * shape[0], request.path)
        matrix = sp.load_npz(request.path)
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        return as_block(matrix)
    indptr = load("indptr").astype(np.int64)
    if len(indptr) != shape[0] + 1 or (indptr[-1],) != headers["data"].shape:
        raise InputError(f"{request.path}: indptr does not fit data and the shape {shape}. Save the matrix as CSR.")
    if request.streamed:
        return Stream(_sparse_blocks(request.path, indptr, shape[1]), shape[1])
    return checked_csr(load("data"), load("indices"), indptr, shape)


def checked_csr(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, ...]) -> Block:
    """SciPy trusts the indices unless it is asked not to, and a wrong one would be read out of bounds."""
    narrow = indices.dtype == np.int32 and len(data) < 2**31
    matrix = sp.csr_array((data, indices, indptr.astype(np.int32) if narrow else indptr), shape=shape)
    matrix.check_format()
    return matrix


def _dense_blocks(path: Path, name: str) -> Iterator[Block]:
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        (n_rows, n_columns), _, dtype = _read_header(file, path)
        for start, stop in row_ranges(n_rows, n_rows * n_columns):
            yield _take(file, dtype, (stop - start) * n_columns).reshape(-1, n_columns)


def _sparse_blocks(path: Path, indptr: np.ndarray, n_columns: int) -> Iterator[Block]:
    with zipfile.ZipFile(path) as archive, archive.open("data.npy") as data, archive.open("indices.npy") as indices:
        files = [(file, _read_header(file, path).dtype) for file in (data, indices)]
        for start, stop in row_ranges(len(indptr) - 1, int(indptr[-1])):
            offsets = indptr[start : stop + 1] - indptr[start]
            values, columns = (_take(file, dtype, int(offsets[-1])) for file, dtype in files)
            yield checked_csr(values, columns, offsets, (stop - start, n_columns))


def _take(file: IO[bytes], dtype: np.dtype, count: int) -> np.ndarray:
    return np.frombuffer(file.read(count * dtype.itemsize), dtype, count)


def _read_header(file: IO[bytes], path: Path) -> Header:
    is_first_version = npy.read_magic(file) == (1, 0)
    header = Header(*(npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file))
    if header.dtype.hasobject:
        raise InputError(
            f"{path} holds Python objects, and loading their pickle could run any code. "
            "Save it again with plain arrays: X.astype(float), and y.astype(str) for text."
        )
    return header
