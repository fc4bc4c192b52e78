"""Choose a file's reader, then do what is the same for every format: orient, label, match a model's columns."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.io import annotated, matrix_files, numpy_files, table_formats
from featurenet_dist.io.cells import MISSING, as_values, listed
from featurenet_dist.io.dataset import FLAGS, SAMPLE_VALUES, Dataset, ReadOptions
from featurenet_dist.io.documents import read_documents
from featurenet_dist.io.idx import is_idx
from featurenet_dist.io.label_files import LabelFiles
from featurenet_dist.io.limits import check_shape
from featurenet_dist.io.marks import is_supervised
from featurenet_dist.io.request import Request
from featurenet_dist.io.roles import Columns
from featurenet_dist.io.source import COMPRESSIONS, explaining, format_suffix
from featurenet_dist.io.stream import PENDING, Stream, as_block, as_stream, loaded, select_columns, width
from featurenet_dist.io.typed_grids import WORKBOOKS
from featurenet_dist.io.word2vec import WORD2VEC, read_word2vec
from featurenet_dist.rows import Block, as_rows

Reader = Callable[[Request], Dataset]

#: Formats that their libraries read by seeking, so they cannot be inside a .gz.
SEEKING_READERS: dict[str, Reader] = {
    ".npy": numpy_files.read_npy,
    ".npz": numpy_files.read_npz,
    ".mat": matrix_files.read_matlab,
    ".h5ad": annotated.read_h5ad,
    ".parquet": table_formats.read_parquet,
    ".pq": table_formats.read_parquet,
    **dict.fromkeys(WORKBOOKS, table_formats.read_workbook),
}
READERS: dict[str, Reader] = {
    **SEEKING_READERS,
    ".mtx": matrix_files.read_matrix_market,
    **dict.fromkeys(matrix_files.SVMLIGHT, matrix_files.read_svmlight),
    **dict.fromkeys(WORD2VEC, read_word2vec),
}
#: These follow the options on columns and orientation themselves.
TABLE_READERS = (table_formats.read_text, table_formats.read_workbook, table_formats.read_parquet)
NO_OPTIONS = ReadOptions()


def read(path: str | Path, options: ReadOptions = NO_OPTIONS, columns: Sequence[str] | None = None) -> Dataset:
    """Read a samples × features matrix with its names and labels. docs/formats.md lists the formats.

    Given a fitted model's `columns`, the result has exactly those, matched by name.
    """
    request = new_request(path, options, columns)
    with explaining(path):
        dataset = open_dataset(request)
        if isinstance(dataset.X, Stream):
            dataset.X = dataset.X.stack(path)
    check_shape(dataset.X.shape, path)
    as_rows(dataset.X)  # refuses what is not real numbers
    if options.transpose is None and _labels_fit_columns(dataset, request):
        return read(path, replace(options, transpose=True), columns)
    complete(dataset, dataset.X.shape[0], request)
    return dataset


def new_request(
    path: str | Path, options: ReadOptions, columns: Sequence[str] | None = None, streamed: bool = False
) -> Request:
    names = None if columns is None else [str(name) for name in columns]
    return Request(str(path), options, names, streamed, LabelFiles(options.encoding))


def choose_reader(request: Request) -> Reader:
    path, suffix = request.path, format_suffix(request.path)
    if "://" in request.location or annotated.is_zarr(path):
        return annotated.read_zarr
    if not path.exists():
        raise InputError(f"There is no file {path}. Check its name and folder.")
    if path.is_dir():
        return read_documents
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device, which cannot be read twice. Save the data to a file.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
    if suffix in SEEKING_READERS and path.suffix.lower() in COMPRESSIONS:
        raise InputError(f"A {suffix} file cannot be read while it is compressed. Unpack {path} first.")
    if suffix in READERS:
        return READERS[suffix]
    if is_idx(path):
        return matrix_files.read_images
    return matrix_files.read_svmlight if matrix_files.is_svmlight(request.source()) else table_formats.read_text


def open_dataset(request: Request) -> Dataset:
    """What the file itself holds. `X` may be a `Stream`."""
    reader = choose_reader(request)
    dataset = reader(request)
    dataset.source = request.location
    if reader not in TABLE_READERS:
        if request.options.transpose:
            _transpose(dataset)
        _take_columns(dataset, request)
    dataset.supervised |= is_supervised(dataset.column_names)
    if request.columns is not None:
        match_columns(dataset, request.columns)
    return dataset


def complete(dataset: Dataset, n_rows: int, request: Request) -> None:
    """Add the labels that are in other files, and check that there is one of everything for each row."""
    for role in SAMPLE_VALUES:
        if (wanted := getattr(request.options, role)) is not None and getattr(dataset, role) is None:
            setattr(dataset, role, request.label_files.open(wanted, dataset).values_for(dataset, n_rows, role))
    for role in FLAGS:
        if (values := getattr(dataset, role)) is not None and len(values) != n_rows:
            raise InputError(
                f"{dataset.source} has {n_rows} samples but {len(values)} {role.replace('_', ' ')}. "
                "Give one for each sample, or add --transpose if samples are in columns."
            )
    if dataset.labels is not None and dataset.labels.dtype.kind in "OU":
        dataset.notes += _doubts_about({label for label in dataset.labels.tolist() if isinstance(label, str)})


def _labels_fit_columns(dataset: Dataset, request: Request) -> bool:
    """Whether the labels are for the columns and not for the rows."""
    n_rows, n_columns = dataset.X.shape
    if dataset.labels is not None:
        return len(dataset.labels) == n_columns != n_rows
    if request.options.labels is None:
        return False
    table = request.label_files.open(request.options.labels, dataset)
    return table.fits(dataset.column_names, n_columns) and not table.fits(dataset.row_names, n_rows)


def _transpose(dataset: Dataset) -> None:
    X = loaded(dataset.X, dataset.source).T
    dataset.X = as_block(X) if sp.issparse(X) else np.ascontiguousarray(X)
    if dataset.row_names is None or len(dataset.row_names) == X.shape[1]:  # or they already name the columns
        dataset.row_names, dataset.column_names = dataset.column_names, dataset.row_names
    dataset.notes.append("samples in columns")


def _take_columns(dataset: Dataset, request: Request) -> None:
    """Follow `--labels last`, `--ignore 3` and the like in a bare matrix."""
    options, columns = request.options, Columns(dataset.column_names, width(dataset.X), dataset.source)
    if dataset.column_names is not None and len(dataset.column_names) != columns.width:
        raise InputError(f"{dataset.source} has {columns.width} columns but {len(dataset.column_names)} column names.")
    roles = {}
    for role in FLAGS:
        wanted = getattr(options, role.removeprefix("row_"))
        if wanted is not None and getattr(dataset, role) is None and (column := columns.find(wanted)) is not None:
            roles[role] = column
            setattr(dataset, role, PENDING)
            dataset.notes.append(f"{role.removeprefix('row_')} from {columns.title([column])}")
    if ignored := columns.find_listed(options.ignore, "ignore"):
        dataset.notes.append(f"left out {columns.title(ignored)}")
    if roles:
        stream = as_stream(dataset.X)
        dataset.X = replace(stream, blocks=_noting_columns(stream.blocks, roles, dataset))
    if taken := ignored | set(roles.values()):
        _keep_columns(dataset, [column for column in range(columns.width) if column not in taken])


def _noting_columns(blocks: Iterator[Block], roles: dict[str, int], dataset: Dataset) -> Iterator[Block]:
    parts = []
    for block in blocks:
        part = block[:, list(roles.values())]
        parts.append(part.toarray() if sp.issparse(part) else part)
        yield block
    for role, values in zip(roles, np.concatenate(parts).T, strict=True):
        setattr(dataset, role, as_values(role, values))


def _keep_columns(dataset: Dataset, columns: list[int]) -> None:
    dataset.X = select_columns(dataset.X, columns)
    if dataset.column_names is not None:
        dataset.column_names = [dataset.column_names[column] for column in columns]


def match_columns(dataset: Dataset, wanted: Sequence[str]) -> None:
    names = dataset.column_names
    if names is None:
        if width(dataset.X) != len(wanted):
            raise InputError(
                f"{dataset.source} has {width(dataset.X)} unnamed columns, but {len(wanted)} are needed: "
                f"{listed(wanted)}. Add a header, or leave out the others with --ignore."
            )
        dataset.column_names = list(wanted)
        dataset.notes.append("unnamed columns matched by position")
        return
    needed = set(wanted)
    columns = [column for column, name in enumerate(names) if name in needed]
    if [names[column] for column in columns] != list(wanted):
        position = {names[column]: column for column in columns}
        if missing := [name for name in wanted if name not in position]:
            raise InputError(
                f"{dataset.source} lacks {len(missing)} of the needed columns: {listed(missing)}. Add them."
            )
        if repeated := _repeated(wanted) or _repeated([names[column] for column in columns]):
            raise InputError(
                f"Several columns are called {listed(repeated)}, so those of {dataset.source} cannot be matched "
                "by name. Put its columns in the original order."
            )
        columns = [position[name] for name in wanted]
    if len(columns) < len(names):
        dataset.notes.append(f"left out {listed(name for name in names if name not in needed)} (not needed)")
    if columns != list(range(len(names))):
        _keep_columns(dataset, columns)


def _repeated(names: Sequence[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _doubts_about(classes: set[str]) -> list[str]:
    """Labels are never changed, but a likely slip is pointed out."""
    spellings: dict[str, list[str]] = {}
    for name in sorted(classes):
        spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), []).append(name)
    doubts = [f"{listed(names)} count as different classes" for names in spellings.values() if len(names) > 1]
    gaps = sorted(classes & MISSING)
    return doubts[:3] + [f"{listed(gaps)} counts as a class (an empty cell means unlabelled)"] * bool(gaps)
