"""R's .rds and .rda files: data frames, matrices, and the lists and Bioconductor objects that hold them."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from featurenet_dist.errors import import_extra
from featurenet_dist.io.arrow_grids import ArrowGrid
from featurenet_dist.io.cells import as_values
from featurenet_dist.io.columns import Columns
from featurenet_dist.io.dataset import FLAGS, Dataset, ReadOptions
from featurenet_dist.io.limits import check_bytes, check_shape
from featurenet_dist.io.numpy_files import USUAL_FIELDS, checked_csr
from featurenet_dist.io.request import Request
from featurenet_dist.io.roles.orientation import matrix_has_samples_in_columns
from featurenet_dist.io.table_formats import read_arrow

R_FILES = (".rds", ".rda", ".rdata")
USUAL_MATRICES = ("counts", "exprs", "X", "x", "data")
#: Bioconductor and Seurat keep features × samples under these names.
ASSAYS = {"assays", "assayData"}
DEEPEST = 8

#: What a file holds, by the names that lead to each object.
Objects = Mapping[tuple[str, ...], Any]


@dataclass
class Frame:
    """A data frame. pandas cannot hold those that have a matrix as a column, as sets of spectra do."""

    columns: dict[str, Any]
    row_names: list[str] | None

    @property
    def shape(self) -> tuple[int, int]:
        return len(next(iter(self.columns.values()), ())), len(self.columns)


@dataclass
class Matrix:
    values: Any
    row_names: list[str] | None
    column_names: list[str] | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape


def read_r(request: Request) -> Dataset:
    found = dict(_contents(_load(request), ()))
    tables = {path: item for path, item in found.items() if isinstance(item, Frame | Matrix) and min(item.shape) > 0}
    titles = _titles(tables if request.options.matrix else _likely_data(tables))
    title = request.choose_matrix(titles, USUAL_MATRICES)
    path = titles[title]
    data = tables[path]
    check_shape(data.shape, request.path)
    others = {other: item for other, item in found.items() if other != path}
    if isinstance(data, Frame):
        dataset = _read_frame(data, others, request)
    else:
        dataset = _read_matrix(data, others, bool(ASSAYS & set(path)), request)
    if len(tables) > 1:
        dataset.notes.insert(0, f"object {title!r}")
    return dataset


def _likely_data(tables: Objects) -> Objects:
    """Assays if there are any, and otherwise what has many numbers. The smaller objects describe those."""

    def n_numbers(item: Frame | Matrix) -> int:
        if isinstance(item, Matrix):
            return item.shape[0] * item.shape[1]
        return item.shape[0] * sum(_is_numeric(column) and column.ndim == 1 for column in item.columns.values())

    if assays := {path: item for path, item in tables.items() if isinstance(item, Matrix) and ASSAYS & set(path)}:
        floats = {path: item for path, item in assays.items() if item.values.dtype.kind != "b"}
        return floats or assays
    most = max(map(n_numbers, tables.values()), default=0)
    return {path: item for path, item in tables.items() if 4 * n_numbers(item) >= most}


def _is_numeric(vector: Any) -> bool:
    return hasattr(vector, "dtype") and vector.dtype.kind in "biuf"


def _load(request: Request) -> Any:
    rdata = import_extra("rdata", "r", "An R data file")
    check_bytes(3 * request.path.stat().st_size, request.path)
    constructors: dict[str, Any] = {"factor": _factor, "data.frame": _frame}
    constructors |= dict.fromkeys(("Date", "POSIXct"), _dates)
    with warnings.catch_warnings(action="ignore"):  # about each class that it leaves as plain lists
        parsed = rdata.parser.parse_file(request.path)
        convert = partial(
            rdata.conversion.convert, constructor_dict=constructors, default_encoding=parsed.extra.encoding or "utf-8"
        )
        if parsed.object.info.type.name != "LIST":
            return convert(parsed)
        # A workspace is a chain of named variables. Its functions are of no use, and cannot all be converted.
        variables, link = {}, parsed.object
        while link.info.type.name == "LIST":
            value, rest = link.value
            if value.info.type.name != "CLO":
                variables[convert(link.tag)] = convert(value)
            link = rest
        return variables


def _dates(values: Any, attributes: Mapping[str, Any]) -> np.ndarray:
    """As text, since R stores them as numbers, which would make them features."""
    seconds = _filled(values) * (86_400 if "Date" in attributes["class"] else 1)
    dates = seconds.astype("datetime64[s]").tolist()
    return np.array(as_values("row_names", dates), dtype=object)


def _factor(codes: Any, attributes: Mapping[str, Any]) -> np.ndarray:
    """Codes count from 1. NA is masked, or NaN if the vector has names."""
    places = np.nan_to_num(_filled(codes)).astype(np.intp)
    return np.array([None, *attributes["levels"].tolist()], dtype=object)[places]


def _frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> Frame:
    return Frame({str(name): column for name, column in dict(columns).items()}, _row_names(attributes.get("row.names")))


def _row_names(names: Any) -> list[str] | None:
    """Integers here, or 1, 2, 3… as text, only count the rows."""
    if not isinstance(names, np.ndarray) or names.dtype.kind not in "UO":
        return None
    texts = as_values("row_names", names)
    return None if texts == list(map(str, range(1, len(texts) + 1))) else texts


def _contents(item: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each frame, matrix and vector in an object, with the names that lead to it."""
    if isinstance(item, SimpleNamespace):  # an S4 object
        item = _from_slots(vars(item))
    if isinstance(item, Frame):
        yield path, item
        item = {name: column for name, column in item.columns.items() if getattr(column, "ndim", 1) == 2}
    if isinstance(item, list):
        item = {str(number): part for number, part in enumerate(item[:20], 1)}
    if isinstance(item, Matrix) or getattr(item, "ndim", 0) == 1:
        yield path, item
    elif getattr(item, "ndim", 0) == 2 and _is_numeric(item):
        yield path, _dense(item)
    elif isinstance(item, Mapping) and len(path) < DEEPEST:
        for name, part in item.items():
            yield from _contents(part, (*path, str(name)))


def _from_slots(slots: dict[str, Any]) -> Any:
    if {"i", "p", "x", "Dim"} <= slots.keys() and "uplo" not in slots:  # dgCMatrix
        shape = tuple(map(int, slots["Dim"][::-1]))
        names = slots["Dimnames"].values() if isinstance(slots["Dimnames"], Mapping) else slots["Dimnames"]
        return Matrix(checked_csr(_filled(slots["x"]), slots["i"], slots["p"], shape).T, *map(_row_names, names))
    if {"listData", "nrows"} <= slots.keys():  # Bioconductor's DataFrame
        return Frame(dict(slots["listData"] or {}), _row_names(slots["rownames"]))
    return slots


def _filled(values: Any) -> np.ndarray:
    """NA among whole numbers comes as a mask."""
    return np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else np.asarray(values)


def _dense(array: Any) -> Matrix:
    if isinstance(array, np.ndarray):
        return Matrix(_filled(array), None, None)
    rows, columns = (_row_names(array.coords[axis].values) if axis in array.coords else None for axis in array.dims)
    return Matrix(array.values, rows, columns)


def _titles(paths: Objects) -> dict[str, tuple[str, ...]]:
    """Each object's own name, or where that is not enough, its whole path as R would write it."""
    names = [path[-1] if path else "data" for path in paths]
    return {name if names.count(name) == 1 else "$".join(path): path for name, path in zip(names, paths, strict=True)}


def _cells(vector: Any) -> list[Any]:
    """A vector or a factor, with None or NaN for NA."""
    return vector.tolist() if isinstance(vector, np.ndarray) else np.asarray(vector, dtype=object).tolist()


def _fields(others: Objects, count: int, names: Any) -> dict[str, list[Any]]:
    """The vectors, and the columns of frames, that have a value for each sample."""
    fields: dict[str, list[Any]] = {}
    for path, item in others.items():
        if isinstance(item, Frame) and item.shape[0] == count:
            order: Any = range(count)
            if names and item.row_names and set(names) == set(item.row_names):
                row_of = {name: row for row, name in enumerate(item.row_names)}
                order = [row_of[name] for name in names]
            for name, column in item.columns.items():
                if getattr(column, "ndim", 0) == 1:
                    cells = _cells(column)
                    fields.setdefault(str(name), [cells[row] for row in order])
        elif getattr(item, "shape", None) == (count,) and len(path) <= 2:
            fields.setdefault(path[-1], _cells(item))
    return fields


def _repeats(cells: list[Any]) -> bool:
    return 2 * len(set(cells)) <= len(cells)


def _read_matrix(data: Matrix, others: Objects, is_assay: bool, request: Request) -> Dataset:
    dataset = Dataset(data.values, data.row_names, data.column_names)
    if is_assay or request.options.transpose is not None:
        in_columns = request.options.transpose is not False
    else:
        wanted = {*request.options.sample_values(), *USUAL_FIELDS["labels"], "group"}
        by_row, by_column = (bool(wanted & _fields(others, count, None).keys()) for count in data.shape)
        if not by_row and not by_column and data.row_names is None:  # any vector of classes will have to tell
            by_row, by_column = (any(map(_repeats, _fields(others, count, None).values())) for count in data.shape)
            by_column &= data.shape[0] > data.shape[1]
        in_columns = by_column if by_row != by_column else matrix_has_samples_in_columns(dataset, request)
    if in_columns:
        dataset = Dataset(
            data.values.T, data.column_names, data.row_names, notes=["samples in columns"], transposed=True
        )
    if hasattr(dataset.X, "tocsr"):
        dataset.X = dataset.X.tocsr()
    if is_assay and dataset.row_names is None:  # a SummarizedExperiment keeps the names apart from its assays
        dataset.row_names = getattr(others.get(("colData",)), "row_names", None) if in_columns else None
        dataset.column_names = _row_names(others.get(("NAMES",))) if in_columns else None
    fields = _fields(others, dataset.X.shape[0], dataset.row_names)
    request.take_fields(dataset, fields, fields.__getitem__, USUAL_FIELDS)
    dataset.add_to_sheet(fields)
    return dataset


def _read_frame(frame: Frame, others: Objects, request: Request) -> Dataset:
    import pyarrow as pa

    def as_column(vector: Any) -> Any:
        return pa.array(_filled(vector) if _is_numeric(vector) else as_values("row_names", _cells(vector)))

    columns = {str(name): as_column(v) for name, v in frame.columns.items() if getattr(v, "ndim", 0) == 1}
    index = ["row.names"] if frame.row_names else []
    table = pa.table(dict.fromkeys(index, frame.row_names) | columns)
    grid = ArrowGrid(request.location, table.schema, table.num_rows, lambda size: iter(table.to_batches(size)), index)

    # Flags may also name what lies beside the frame, for its rows or for its columns.
    beside = [_fields(others, count, None) for count in frame.shape]
    own = Columns(table.column_names, table.num_columns, request.location)
    asked = {
        flag: wanted
        for flag in FLAGS.values()
        if (wanted := getattr(request.options, flag)) and not own.find_all(wanted)
    }
    asked = {flag: wanted for flag, wanted in asked.items() if any(wanted in fields for fields in beside)}
    is_by_column = any(wanted not in beside[0] for wanted in asked.values())
    changes = dict.fromkeys(asked) | ({"transpose": True} if is_by_column else {})
    dataset = read_arrow(grid, request.with_options(**changes))
    if asked:
        fields = _fields(others, frame.shape[is_by_column], frame.row_names if not is_by_column else dataset.row_names)
        replace(request, options=ReadOptions(**asked)).take_fields(dataset, fields, fields.__getitem__, {})
    return dataset
