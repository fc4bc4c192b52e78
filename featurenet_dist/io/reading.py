"""Choose a file's reader, then do what is the same for every format: orient, label, match a model's columns."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.io import (
    annotated,
    arff,
    expression_tables,
    matrix_files,
    numpy_files,
    r_files,
    table_formats,
    tenx,
)
from featurenet_dist.io.cells import as_values, listed
from featurenet_dist.io.columns import Columns
from featurenet_dist.io.dataset import FLAGS, SAMPLE_VALUES, Dataset, ReadOptions
from featurenet_dist.io.documents import read_documents
from featurenet_dist.io.idx import is_idx
from featurenet_dist.io.label_files import LabelFiles, column_of, file_of
from featurenet_dist.io.limits import check_shape
from featurenet_dist.io.marks import is_supervised
from featurenet_dist.io.parquet_files import PARQUET, parquet_parts
from featurenet_dist.io.request import Request
from featurenet_dist.io.roles.leaks import copies_of_answer, group_by_individual
from featurenet_dist.io.source import COMPRESSIONS, explaining, format_suffix
from featurenet_dist.io.stream import PENDING, Stream, as_block, as_stream, keep_columns, loaded, width
from featurenet_dist.io.typed_grids import WORKBOOKS
from featurenet_dist.io.word2vec import WORD2VEC, read_word2vec
from featurenet_dist.long_columns import distinct
from featurenet_dist.rows import Block, Rows, as_rows

Reader = Callable[[Request], Dataset]

#: Formats that their libraries read by seeking, so they cannot be inside a .gz.
SEEKING_READERS: dict[str, Reader] = {
    ".npy": numpy_files.read_npy,
    ".npz": numpy_files.read_npz,
    ".mat": matrix_files.read_matlab,
    ".h5ad": annotated.read_h5ad,
    **dict.fromkeys((".h5", ".hdf5"), tenx.read_hdf5),
    **dict.fromkeys(PARQUET, table_formats.read_parquet),
    **dict.fromkeys(WORKBOOKS, table_formats.read_workbook),
}
READERS: dict[str, Reader] = {
    **SEEKING_READERS,
    ".mtx": tenx.read_matrix_market,
    ".arff": arff.read_arff,
    **dict.fromkeys(r_files.R_FILES, r_files.read_r),
    **dict.fromkeys(matrix_files.SVMLIGHT, matrix_files.read_svmlight),
    **dict.fromkeys(WORD2VEC, read_word2vec),
}
NO_OPTIONS = ReadOptions()


def read(
    path: str | Path, options: ReadOptions = NO_OPTIONS, columns: Sequence[str] | None = None, *, lazy: bool = False
) -> Dataset:
    """Read a samples × features matrix with its names and labels.

    Parameters
    ----------
    path : str or Path
        A file or folder in one of the formats that docs/formats.md lists.
    options : ReadOptions
        What the file cannot say about itself.
    columns : sequence of str, optional
        A fitted model's columns. The result then has exactly those, matched by name.
    lazy : bool, default=False
        Leave a large Parquet table or .h5ad matrix in its file, with the rows' names, to be read a block at a time.
        The `sheet` may then lack columns.

    Returns
    -------
    Dataset
        Its `X` has the shape (n_samples, n_features), and `describe()` says how it was read.
    """
    request = new_request(path, options, columns)
    request.lazy = lazy and not options.transpose
    with explaining(path):
        dataset = open_dataset(request)
        if isinstance(dataset.X, Stream):
            dataset.X = dataset.X.stack(path)
    check_shape(dataset.X.shape, path)
    as_rows(dataset.X)  # refuses what is not real numbers
    if options.transpose is None and not dataset.transposed and _labels_fit_columns(dataset, request):
        return read(path, replace(options, transpose=True), columns)
    complete(dataset, dataset.X.shape[0], request)
    if dataset.is_table and columns is None and isinstance(dataset.X, np.ndarray | Rows):
        _leave_out_answers(dataset, options)
    return dataset


def new_request(
    path: str | Path, options: ReadOptions, columns: Sequence[str] | None = None, streamed: bool = False
) -> Request:
    names = None if columns is None else [str(name) for name in columns]
    options = with_own_columns(options, path)
    return Request(str(path), options, names, streamed, LabelFiles(options.encoding, options.decimal))


def with_own_columns(options: ReadOptions, path: str | Path) -> ReadOptions:
    """FILE:COLUMN, where the file is the data itself, names one of its own columns."""
    for role in SAMPLE_VALUES:
        wanted = getattr(options, role)
        if wanted is not None and (file := file_of(wanted)) and Path(path).is_file() and file.samefile(path):
            if (column := column_of(wanted)) is None:
                raise InputError(f"--{role} {wanted} names the data itself. Name one of its columns instead.")
            options = replace(options, **{role: column})  # type: ignore[arg-type]
    return options


def choose_reader(request: Request) -> Reader:
    path, suffix = request.path, format_suffix(request.path)
    if "://" in request.location and suffix != ".zarr" and (suffix in PARQUET or parquet_parts(request.location)):
        return table_formats.read_parquet
    if "://" in request.location or annotated.is_zarr(path):
        return annotated.read_zarr
    if not path.exists():
        raise InputError(f"There is no file {path}. Check its name and folder.")
    if path.is_dir():
        if suffix in PARQUET or parquet_parts(path):
            return table_formats.read_parquet
        return tenx.read_folder if tenx.matrices_in(path) else read_documents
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
    start = next(request.source().chunks(2**16), "")
    if arff.is_arff(start):
        return arff.read_arff
    if matrix_files.is_svmlight(request.source()):
        return matrix_files.read_svmlight
    return expression_tables.find_reader(start) or table_formats.read_text


def open_dataset(request: Request) -> Dataset:
    """What the file itself holds. `X` may be a `Stream`."""
    dataset = choose_reader(request)(request)
    dataset.source = request.location
    if request.options.transpose not in (None, dataset.transposed):
        _transpose(dataset)
    if not dataset.is_table:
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
        dataset.doubts += _doubts_about({label for label in distinct(dataset.labels) if isinstance(label, str)})
    dataset.sheet = {heading: values for heading, values in dataset.sheet.items() if len(values) == n_rows}
    group_by_individual(dataset)


def _leave_out_answers(dataset: Dataset, options: ReadOptions) -> None:
    columns = Columns(dataset.column_names, dataset.X.shape[1], dataset.source)
    copies = set(copies_of_answer(dataset.X, dataset))
    for entry in columns.entries(options.keep):
        copies -= {*columns.find_all(entry), *columns.matching(entry)}
    if copies:
        dataset.doubts += columns.left_out({"the answer under another name: see --keep": copies})
        keep_columns(dataset, [column for column in range(columns.width) if column not in copies])


def _labels_fit_columns(dataset: Dataset, request: Request) -> bool:
    """Whether the labels are for the columns and not for the rows."""
    n_rows, n_columns = dataset.X.shape
    if dataset.labels is not None:
        return len(dataset.labels) == n_columns != n_rows
    if dataset.target is not None:
        return len(dataset.target) == n_columns != n_rows
    if (wanted := request.options.labels or request.options.target) is None:
        return False
    sheet = request.label_files.open(wanted)
    if len(sheet.columns) > 1 and (dataset.row_names is not None or dataset.column_names is not None):
        if sheet.lists_columns([dataset.row_names or ()], dataset.column_names or ()):
            return True
        if dataset.column_names is not None:
            return False
    return sheet.has_line_for_each(n_columns) and not sheet.has_line_for_each(n_rows)


def _transpose(dataset: Dataset) -> None:
    X = loaded(dataset.X, dataset.source).T
    dataset.X = as_block(X) if sp.issparse(X) else np.ascontiguousarray(X)
    if dataset.row_names is None or len(dataset.row_names) == X.shape[1]:  # or they already name the columns
        dataset.row_names, dataset.column_names = dataset.column_names, dataset.row_names
    dataset.transposed = not dataset.transposed
    dataset.notes = [note for note in dataset.notes if not note.endswith(" in columns")]
    if dataset.transposed:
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
    ignored, passed_over = columns.find_listed(options.ignore, "ignore"), columns.not_chosen(options.columns)
    dataset.notes += columns.left_out({"--ignore": ignored, "not chosen by --columns": passed_over - ignored})
    if roles:
        stream = as_stream(dataset.X)
        dataset.X = replace(stream, blocks=_noting_columns(stream.blocks, roles, dataset))
    if taken := ignored | passed_over | set(roles.values()):
        keep_columns(dataset, [column for column in range(columns.width) if column not in taken])


def _noting_columns(blocks: Iterator[Block], roles: dict[str, int], dataset: Dataset) -> Iterator[Block]:
    parts = []
    for block in blocks:
        part = block[:, list(roles.values())]
        parts.append(part.toarray() if sp.issparse(part) else part)
        yield block
    for role, values in zip(roles, np.concatenate(parts).T, strict=True):
        setattr(dataset, role, as_values(role, values))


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
        keep_columns(dataset, columns)


def _repeated(names: Sequence[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _doubts_about(classes: set[str]) -> list[str]:
    """Labels are never changed, but a likely slip is pointed out."""
    spellings: dict[str, list[str]] = {}
    for name in sorted(classes):
        spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), []).append(name)
    doubts = [f"{listed(names)} count as different classes" for names in spellings.values() if len(names) > 1]
    if "None" in classes:
        doubts.insert(0, "'None' counts as a class (an empty cell or NA means unlabelled)")
    return doubts[:3]
