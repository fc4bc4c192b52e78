"""Export features, graphs and tables of results, whole or not at all."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.atomic import replacing
from featurenet_dist.errors import InputError, import_extra
from featurenet_dist.io.annotated import FEATURES_KEY, write_h5ad
from featurenet_dist.io.dataset import ANNOTATIONS, SAMPLE_VALUES, Dataset
from featurenet_dist.io.marks import annotations_of, escape, feature_names, is_export, plain_list, record_text
from featurenet_dist.io.outputs import (
    EDGES,
    Inputs,
    Kind,
    check_destination,
    header_of,
    read_companion,
    write_companion,
)
from featurenet_dist.io.parquet_files import ParquetTable
from featurenet_dist.io.parquet_output import write_parquet, write_parquet_folder
from featurenet_dist.io.roles import HEADINGS
from featurenet_dist.io.stream import row_ranges
from featurenet_dist.io.text_output import cell_lines, matrix_lines, number_lines
from featurenet_dist.io.word2vec import WORD2VEC, write_word2vec
from featurenet_dist.row_stream import RowStream, StoredRows

#: Up to this many rows are written by one process, so that the output is not cut as finely as the work.
FEW_ROWS = 2**16
SEPARATORS = {".csv": ",", ".tsv": "\t"}


def check_output(path: str | Path, inputs: Inputs = (), supervised: bool = False, force: bool = False) -> None:
    """Before the work: refuse what `write_features` would refuse."""
    suffix = Path(path).suffix.lower()
    if suffix not in RECOGNISERS:
        raise InputError(f"Cannot tell the format of {path}. End its name with {', '.join(RECOGNISERS)}.")
    if supervised and suffix in WORD2VEC:
        raise InputError(
            f"{path} could not show that its features were fitted with labels, so they might be scored as if they "
            "were not. Write a .csv, .parquet, .npy, .zarr or .h5ad file."
        )
    if suffix == ".h5ad":
        import_extra("anndata", "hdf5", "An .h5ad file")
    check_destination(path, inputs, Kind("exported features", RECOGNISERS[suffix], _is_folder(path)), force)


def _is_folder(path: str | Path) -> bool:
    suffix, text = Path(path).suffix.lower(), str(path)
    is_asked_for = "://" in text or text.endswith(("/", os.sep)) or Path(path).is_dir()
    return suffix == ".zarr" or (suffix == ".parquet" and is_asked_for)


def write_features(
    path: str | Path,
    features: np.ndarray | RowStream,
    dataset: Dataset,
    supervised: bool = False,
    *,
    force: bool = False,
) -> None:
    """Write features with their rows' names and labels.

    Parameters
    ----------
    path : str or Path
        Its suffix chooses the format: .csv, .tsv, .parquet, .npy, .zarr, .h5ad, or .emb for word2vec text. A name that
        ends in `.parquet/` is a folder of Parquet files. That and .zarr may be on S3.
    features : ndarray or RowStream of shape (n_samples, n_components)
        A stream is never held whole, except for .h5ad and word2vec text.
    dataset : Dataset
        What `read` gave for the same rows. The files that it came from are never replaced.
    supervised : bool, default=False
        Whether the features were fitted with labels. The file is then marked, so that it is never scored.
    force : bool, default=False
        Replace a file that is not an earlier export.
    """
    supervised = supervised or dataset.supervised  # whatever is made from such features has seen the labels too
    check_output(path, [dataset.source, *dataset.companions], supervised, force)
    names = feature_names(features.shape[1], supervised)
    for heading, values in annotations_of(dataset).items():
        if len(values) != len(features):
            raise InputError(f"There are {len(features)} rows of features but {len(values)} values of {heading}.")
    suffix = Path(path).suffix.lower()
    if not isinstance(features, RowStream):
        features = StoredRows(np.asarray(features))
    elif len(features) <= FEW_ROWS:
        features = StoredRows(features.gather())
    export = replace(dataset, X=features, column_names=names, supervised=supervised)
    if suffix in WORD2VEC:
        write_word2vec(Path(path), replace(export, X=features.gather()))
    elif _is_folder(path):
        from featurenet_dist.store.replacing import replacing_folder

        with replacing_folder(path) as location:
            (_write_zarr if suffix == ".zarr" else write_parquet_folder)(location, export)
    else:
        with replacing(path) as temporary:
            FILE_WRITERS[suffix](temporary, export)


def write_edges(path: str | Path, graph: Any, *, force: bool = False) -> None:
    """Write each link once, as `row<TAB>row<TAB>weight` with rows counted from 0.

    Parameters
    ----------
    path : str or Path
        `PATH.featurenet.json` is written too. It tells this list from anyone else's, so that it may be replaced.
    graph : sparse CSR array of shape (n_samples, n_samples)
        Symmetric, as `graph_` is. A fit's graph that lies in parts is read one part at a time.
    force : bool, default=False
        Replace a file that is not an earlier export.
    """
    check_destination(path, kind=EDGES, force=force)
    with replacing(path) as temporary:
        with temporary.open("wb") as file:
            for start, links in _blocks_of(graph):
                once = links.row + start <= links.col
                file.write(number_lines([links.row[once] + start, links.col[once], links.data[once]], "\t"))
        write_companion(path, temporary, {"kind": "edges", "nodes": graph.shape[0]})


def _blocks_of(graph: Any) -> Iterator[tuple[int, Any]]:
    """The first row and the COO entries of each of a few blocks of rows."""
    first = 0
    for panel in [graph] if sp.issparse(graph) else map(graph.panel, range(graph.parts.count)):
        for start, stop in row_ranges(panel.shape[0], panel.nnz):
            yield first + start, panel[start:stop].tocoo()
        first += panel.shape[0]


def check_table(path: str | Path, kind: Kind, inputs: Inputs = (), force: bool = False) -> None:
    """Before the work: refuse what `write_table` would refuse."""
    if Path(path).suffix.lower() not in SEPARATORS:
        raise InputError(f"Cannot tell the format of {path}. End its name with .csv or .tsv.")
    check_destination(path, inputs, kind, force)


def write_table(path: str | Path, columns: Mapping[str, Sequence[Any]], kind: Kind, force: bool = False) -> None:
    """Write a CSV or TSV file in which no cell can run as a formula. None and NaN become empty cells."""
    write_blocks(path, [columns], kind, force)


def write_blocks(
    path: str | Path, blocks: Iterable[Mapping[str, Sequence[Any]]], kind: Kind, force: bool = False
) -> None:
    """As `write_table`, for a table that comes a few rows at a time."""
    check_table(path, kind, force=force)
    separator = SEPARATORS[Path(path).suffix.lower()]
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        for number, columns in enumerate(blocks):
            rows = chain([] if number else [list(columns)], zip(*columns.values(), strict=True))
            file.writelines(f"{line}\n" for line in cell_lines((map(_cell, row) for row in rows), separator))


def _cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    return escape(value) if isinstance(value, str) else str(value)


def _write_text(path: Path, export: Dataset) -> None:
    annotations, separator = annotations_of(export), SEPARATORS[path.suffix.lower()]
    [header] = cell_lines([[*annotations, *(export.column_names or ())]], separator)
    with path.open("wb") as file:
        file.write(f"{header}\n".encode())
        for block, (start, stop) in export.X:
            columns = [map(_escaped, plain_list(values[start:stop])) for values in annotations.values()]
            starts = cell_lines(zip(*columns, repeat("")), separator) if columns else None
            file.writelines(matrix_lines(block, separator, starts))


def _escaped(cell: Any) -> Any:
    return escape(cell) if isinstance(cell, str) else cell


def _write_npy(path: Path, export: Dataset) -> None:
    """The features, and then one string of JSON, whose length must be known before it."""
    with path.open("wb") as file, tempfile.SpooledTemporaryFile(2**24) as record:
        _write_npy_header(file, export.X.dtype, export.X.shape)
        file.writelines(block.tobytes() for block, _ in export.X)
        for text in record_text(export):
            record.write(text.encode())
        _write_npy_header(file, np.dtype(f"S{record.tell()}"), ())
        record.seek(0)
        shutil.copyfileobj(record, file)


def _write_npy_header(file: Any, dtype: np.dtype, shape: tuple[int, ...]) -> None:
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": tuple(map(int, shape))}
    np.lib.format.write_array_header_1_0(file, header)


def _write_h5ad(path: Path, export: Dataset) -> None:
    write_h5ad(path, replace(export, X=export.X.gather()))


def _write_zarr(location: str, export: Dataset) -> None:
    from featurenet_dist.store.matrix import write_matrix

    annotations = {role: getattr(export, role) for role in SAMPLE_VALUES}
    write_matrix(location, export.X, export.row_names, export.column_names, **annotations)


def _has_our_columns(names: Sequence[str]) -> bool:
    """Exactly ours and in our order, so that an export to which someone has added a column is theirs."""
    annotations = [heading for heading in HEADINGS.values() if heading in names]
    count = len(names) - len(annotations)
    layouts = [[*annotations, *feature_names(count, supervised)] for supervised in (False, True)]
    return count > 0 and list(names) in layouts


def _is_our_text(path: Path) -> bool:
    return _has_our_columns(header_of(path).split(","))


def _is_our_parquet(path: str | Path) -> bool:
    if not Path(path).is_file():
        from featurenet_dist.store.folders import open_folder
        from featurenet_dist.store.replacing import SUCCESS, contents

        if not all(re.fullmatch(rf"part-\d+\.parquet|{SUCCESS}", name) for name in contents(open_folder(path))):
            return False
    schema = ParquetTable(path).stored
    return _has_our_columns(schema.names) and not schema.metadata  # pandas and Spark leave theirs


def _is_our_npy(path: Path) -> bool:
    features = np.lib.format.open_memmap(path, mode="r")
    with path.open("rb") as file:
        file.seek(features.offset + features.nbytes)
        np.lib.format.read_magic(file)
        np.lib.format.read_array_header_1_0(file)
        return file.read(13) == b'{"featurenet"'


def _is_our_h5ad(path: Path) -> bool:
    """One that has been analysed further holds more than this."""
    with import_extra("h5py", "hdf5", "An .h5ad file").File(path) as file:
        members = {f"{name}/{member}" for name in ("obs", "obsm", "obsp", "layers", "uns") for member in file[name]}
        ours = {f"obs/{heading}" for heading in (*HEADINGS.values(), "_index", "featurenet_name")}
        has_data = getattr(file.get("X"), "shape", None) is not None or "X/data" in file
        return not has_data and members - ours == {f"obsm/{FEATURES_KEY}", "uns/featurenet"}


def _is_our_zarr(location: str | Path) -> bool:
    """Only an earlier export, to which nobody has added files."""
    from featurenet_dist.store.folders import OUR_FILES, open_folder
    from featurenet_dist.store.matrix import read_headings
    from featurenet_dist.store.replacing import contents

    files = contents(open_folder(location))
    tops = {file.partition("/")[0] for file in files}
    if tops != {"zarr.json", "X", "obs", "var"} or not all(map(OUR_FILES.fullmatch, files)):
        return False
    column_names, obs_columns = read_headings(location)
    return is_export(column_names) and set(obs_columns) <= {"name", *ANNOTATIONS, HEADINGS["target"]}


def _is_our_word2vec(path: Path) -> bool:
    return "column_names" in (read_companion(path) or {})


RECOGNISERS: dict[str, Callable[[Any], bool]] = {
    ".csv": _is_our_text,
    ".tsv": _is_our_text,
    ".parquet": _is_our_parquet,
    ".npy": _is_our_npy,
    ".zarr": _is_our_zarr,
    ".h5ad": _is_our_h5ad,
    **dict.fromkeys(WORD2VEC, _is_our_word2vec),
}
FILE_WRITERS: dict[str, Callable[[Path, Dataset], None]] = {
    ".csv": _write_text,
    ".tsv": _write_text,
    ".parquet": write_parquet,
    ".npy": _write_npy,
    ".h5ad": _write_h5ad,
}
