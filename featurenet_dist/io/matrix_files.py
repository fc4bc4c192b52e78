"""svmlight, MATLAB and IDX files."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError, import_extra
from featurenet_dist.io.cells import as_values
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.idx import read_idx
from featurenet_dist.io.limits import check_bytes, check_shape
from featurenet_dist.io.numpy_files import USUAL_FIELDS, USUAL_MATRICES, checked_csr, is_vector
from featurenet_dist.io.request import Request
from featurenet_dist.io.source import Source
from featurenet_dist.io.stream import PENDING, Stream, as_block
from featurenet_dist.rows import Block

SVMLIGHT = (".svm", ".svmlight", ".libsvm")
_NUMERIC_CLASSES = re.compile(r"double|single|logical|sparse|u?int\d+")


def read_images(request: Request) -> Dataset:
    images = read_idx(request.source())
    dataset = Dataset(images.reshape(len(images), -1) if images.ndim > 1 else images)
    check_shape(dataset.X.shape, request.path)
    twin = request.path.with_name(re.sub(r"images([-.]idx)\d", r"labels\g<1>1", request.path.name))
    if request.options.labels is None and twin != request.path and twin.is_file():
        dataset.labels = read_idx(Source(twin))
        dataset.notes.append(f"labels from {twin}")
        dataset.companions.append(str(twin))
    request.take_fields(dataset, (), str, {})
    return dataset


def is_svmlight(source: Source) -> bool:
    """These files are often called .txt, .dat or nothing at all."""
    lines = [line for line in next(source.chunks(2**12), "").split("\n") if line.strip() and line[0] != "#"]
    line_form = re.compile(r"[-+.\de]+\s+(qid:\d+\s+)?\d+:[-+.\de]+(\s+\d+:|\s*$|\s*#)")
    return 2 * sum(bool(line_form.match(line)) for line in lines) > len(lines)


def svmlight_columns(sources: Iterable[Source]) -> list[str]:
    """The indices of some svmlight files, as names. They start from 0 only if one of the files uses it."""
    first, last = 1, 0
    for source in sources:
        for chunk in source.chunks(2**22):
            for line in chunk.split("\n"):
                entries = re.sub(r"qid:\S+", "", line.partition("#")[0]) if "#" in line or "q" in line else line
                if ":" in entries:  # indices rise along a line
                    first = min(first, int(entries.partition(":")[0].split()[-1]))
                    last = max(last, int(entries.rpartition(":")[0].rsplit(None, 1)[-1]))
        check_shape((1, last + 1), source.path)
    return list(map(str, range(first, last + 1)))


def read_svmlight(request: Request) -> Dataset:
    from sklearn.datasets import load_svmlight_file

    source = request.source()
    names = list(request.columns or svmlight_columns([source]))
    if not all(map(str.isdecimal, names)):
        raise InputError(f"{request.path} numbers its columns, but the model has names such as {names[0]!r}.")
    columns = np.array(names, dtype=np.int64)

    # The first field is the label, unless `--target label` says that it is continuous.
    role = "labels" if request.options.labels is None else None
    if request.options.target in ("label", "first"):
        role, request = "target", request.with_options(target=None)

    def blocks() -> Iterator[Block]:
        labels, n_unknown = [], 0
        for chunk in source.chunks(2**24):
            X, y = load_svmlight_file(io.BytesIO(chunk.encode()), zero_based=True)
            X.resize(len(y), max(X.shape[1], columns.max(initial=0) + 1))
            labels.append(y)
            yield (block := as_block(X[:, columns]))
            n_unknown += X.nnz - block.nnz
        if role:
            setattr(dataset, role, as_values(role, np.concatenate(labels)))
        dataset.notes += [f"left out {n_unknown} values in columns that the model lacks"] * bool(n_unknown)

    dataset = Dataset(Stream(blocks(), len(names)), column_names=names, notes=["svmlight"])
    if role:
        setattr(dataset, role, PENDING)
    request.take_fields(dataset, (), str, {})
    return dataset


def read_matlab(request: Request) -> Dataset:
    from scipy.io.matlab import matfile_version

    with request.path.open("rb") as file:
        is_hdf5 = matfile_version(file)[0] == 2
    variables = _Hdf5Variables(request.path) if is_hdf5 else _Variables(request.path)
    numeric = [name for name, (_, kind) in variables.found.items() if _NUMERIC_CLASSES.fullmatch(kind)]
    fields = [name for name, (shape, kind) in variables.found.items() if is_vector(shape) or kind == "char"]
    chosen = request.choose_matrix([name for name in numeric if name not in fields] or numeric, USUAL_MATRICES)
    check_shape(variables.found[chosen][0], request.path)
    dataset = Dataset(as_block(variables.load(chosen)), notes=[f"variable {chosen!r}"])
    request.take_fields(dataset, [name for name in fields if name != chosen], variables.vector, USUAL_FIELDS)
    return dataset


class _Variables:
    """MATLAB's formats before version 7.3."""

    def __init__(self, path: Path) -> None:
        from scipy.io.matlab import varmats_from_mat, whosmat

        self.path = path
        try:
            listing = whosmat(str(path), appendmat=False)
        except TypeError:  # a string, table or other object has no shape, so list the variables one by one
            check_bytes(path.stat().st_size, path)
            with path.open("rb") as file:
                listing = [entry for name, part in varmats_from_mat(file) if name != "None" for entry in whosmat(part)]
        #: Each variable's shape and MATLAB class.
        self.found = {name: (shape, kind) for name, shape, kind in listing if name != "__function_workspace__"}

    def load(self, name: str) -> Any:
        from scipy.io import loadmat

        shape, kind = self.found[name]
        # A sparse variable does not declare its entries, but deflate shrinks nothing more than 1032 times.
        most = 1032 * self.path.stat().st_size
        check_bytes(8 * shape[0] if kind == "sparse" else min(most, 8 * np.prod(shape, dtype=float)), self.path)
        with warnings.catch_warnings(action="ignore"):  # about variables that we skip
            value = loadmat(str(self.path), appendmat=False, variable_names=[name], spmatrix=False)[name]
        if hasattr(value, "check_format"):
            value.check_format()
        return value

    def vector(self, name: str) -> Any:
        value = self.load(name)
        values = (value.toarray() if hasattr(value, "toarray") else value).ravel()
        return [cell.item() if cell.size else None for cell in values] if values.dtype == object else values


class _Hdf5Variables(_Variables):
    """Version 7.3 is HDF5, with every array transposed and text as UTF-16 codes."""

    def __init__(self, path: Path) -> None:
        self.path, self.file = path, import_extra("h5py", "hdf5", "A MATLAB 7.3 file").File(path)
        self.found = {}
        for name, item in self.file.items():
            kind = bytes(item.attrs.get("MATLAB_class", b"")).decode()
            if "MATLAB_sparse" in item.attrs:
                self.found[name] = ((int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1), "sparse")
            elif hasattr(item, "shape") and (kind in ("cell", "char") or _NUMERIC_CLASSES.fullmatch(kind)):
                self.found[name] = (item.shape[::-1], kind)

    def load(self, name: str) -> Any:
        item, (shape, kind) = self.file[name], self.found[name]
        check_bytes(
            8 * shape[0] + sum(part.nbytes for part in (item.values() if kind == "sparse" else [item])), self.path
        )
        if kind == "sparse":
            indices, indptr = (item[part][()].astype(np.int64) for part in ("ir", "jc"))
            return checked_csr(item["data"][()], indices, indptr, shape[::-1]).T
        if kind == "char":
            return np.array(["".join(map(chr, row)) for row in item[()].T])
        if kind == "cell":
            return np.array([self._cell(self.file[reference]) for reference in item[()].ravel()])
        return item[()].T

    def _cell(self, item: Any) -> str:
        if item.attrs.get("MATLAB_empty"):
            return ""
        is_text = item.attrs.get("MATLAB_class") == b"char"
        return "".join(map(chr, item[()].ravel())) if is_text else str(item[()].item())
