"""Export features, graphs and tables of results, whole or not at all."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from featurenet_dist.atomic import replacing
from featurenet_dist.errors import InputError, import_extra
from featurenet_dist.io.annotated import FEATURES_KEY, write_h5ad
from featurenet_dist.io.dataset import ANNOTATIONS, SAMPLE_VALUES, Dataset
from featurenet_dist.io.marks import as_record, escape, feature_names, is_export
from featurenet_dist.io.outputs import (
    EDGES,
    Inputs,
    Kind,
    check_destination,
    header_of,
    read_companion,
    write_companion,
)
from featurenet_dist.io.roles import HEADINGS
from featurenet_dist.io.stream import row_ranges
from featurenet_dist.io.text_output import cell_lines, matrix_lines, number_lines
from featurenet_dist.io.word2vec import WORD2VEC, write_word2vec

SEPARATORS = {".csv": ",", ".tsv": "\t"}


def check_output(path: str | Path, inputs: Inputs = (), supervised: bool = False, force: bool = False) -> None:
    """Before the work: refuse what `write_features` would refuse."""
    suffix = Path(path).suffix.lower()
    if suffix not in (*WRITERS, *WORD2VEC):
        raise InputError(f"Cannot tell the format of {path}. End its name with {', '.join([*WRITERS, *WORD2VEC])}.")
    if supervised and suffix in WORD2VEC:
        raise InputError(
            f"{path} could not show that its features were fitted with labels, so they might be scored as if they "
            "were not. Write a .csv, .parquet, .npy, .zarr or .h5ad file."
        )
    if suffix == ".h5ad":
        import_extra("anndata", "hdf5", "An .h5ad file")
    check_destination(path, inputs, Kind("exported features", RECOGNISERS[suffix]), force)


def write_features(
    path: str | Path, features: np.ndarray, dataset: Dataset, supervised: bool = False, *, force: bool = False
) -> None:
    """Write features with their rows' names and labels.

    Parameters
    ----------
    path : str or Path
        Its suffix chooses the format: .csv, .tsv, .parquet, .npy, .zarr, .h5ad, or .emb for word2vec text.
    features : ndarray of shape (n_samples, n_components)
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
    export = replace(dataset, X=np.ascontiguousarray(features), column_names=names, supervised=supervised)
    for role, heading in HEADINGS.items():
        if (values := getattr(export, role)) is not None and len(values) != len(features):
            raise InputError(f"There are {len(features)} rows of features but {len(values)} values of {heading}.")
    if (suffix := Path(path).suffix.lower()) in WORD2VEC:
        write_word2vec(Path(path), export)
    else:
        with replacing(path) as temporary:
            WRITERS[suffix](temporary, export)


def write_edges(path: str | Path, graph: Any, *, force: bool = False) -> None:
    """Write each link once, as `row<TAB>row<TAB>weight` with rows counted from 0.

    Parameters
    ----------
    path : str or Path
        `PATH.featurenet.json` is written too. It tells this list from anyone else's, so that it may be replaced.
    graph : sparse CSR array of shape (n_samples, n_samples)
        Symmetric, as `graph_` is.
    force : bool, default=False
        Replace a file that is not an earlier export.
    """
    check_destination(path, kind=EDGES, force=force)
    with replacing(path) as temporary:
        with temporary.open("wb") as file:
            for start, stop in row_ranges(graph.shape[0], graph.nnz):
                links = graph[start:stop].tocoo()
                once = links.row + start <= links.col
                file.write(number_lines([links.row[once] + start, links.col[once], links.data[once]], "\t"))
        write_companion(path, temporary, {"kind": "edges", "nodes": graph.shape[0]})


def check_table(path: str | Path, kind: Kind, inputs: Inputs = (), force: bool = False) -> None:
    """Before the work: refuse what `write_table` would refuse."""
    if Path(path).suffix.lower() not in SEPARATORS:
        raise InputError(f"Cannot tell the format of {path}. End its name with .csv or .tsv.")
    check_destination(path, inputs, kind, force)


def write_table(path: str | Path, columns: Mapping[str, Sequence[Any]], kind: Kind, force: bool = False) -> None:
    """Write a CSV or TSV file in which no cell can run as a formula. None and NaN become empty cells."""
    check_table(path, kind, force=force)
    rows = zip(*([_cell(value) for value in (heading, *values)] for heading, values in columns.items()), strict=True)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{line}\n" for line in cell_lines(rows, SEPARATORS[Path(path).suffix.lower()]))


def _cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    return escape(value) if isinstance(value, str) else str(value)


def _annotations(export: Dataset) -> dict[str, list[Any]]:
    record = as_record(export)
    return {heading: record[role] for role, heading in HEADINGS.items() if role in record}


def _write_text(path: Path, export: Dataset) -> None:
    annotations = _annotations(export)
    columns = [[escape(cell) if isinstance(cell, str) else cell for cell in cells] for cells in annotations.values()]
    separator = SEPARATORS[path.suffix.lower()]
    [header] = cell_lines([[*annotations, *(export.column_names or ())]], separator)
    starts = cell_lines(zip(*columns, repeat("")), separator) if columns else None
    with path.open("wb") as file:
        file.write(f"{header}\n".encode())
        file.writelines(matrix_lines(export.X, separator, starts))


def _write_parquet(path: Path, export: Dataset) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table(_annotations(export) | dict(zip(export.column_names or (), export.X.T, strict=True))), path)


def _write_npy(path: Path, export: Dataset) -> None:
    with path.open("wb") as file:
        np.save(file, export.X)
        np.save(file, np.array(json.dumps(as_record(export)).encode()))


def _write_zarr(path: Path, export: Dataset) -> None:
    from featurenet_dist.store.matrix import write_matrix

    annotations = {role: getattr(export, role) for role in SAMPLE_VALUES}
    write_matrix(path, [export.X], export.row_names, export.column_names, **annotations)


def _has_our_columns(names: Sequence[str]) -> bool:
    """Exactly ours and in our order, so that an export to which someone has added a column is theirs."""
    annotations = [heading for heading in HEADINGS.values() if heading in names]
    count = len(names) - len(annotations)
    layouts = [[*annotations, *feature_names(count, supervised)] for supervised in (False, True)]
    return count > 0 and list(names) in layouts


def _is_our_text(path: Path) -> bool:
    return _has_our_columns(header_of(path).split(","))


def _is_our_parquet(path: Path) -> bool:
    import pyarrow.parquet as pq

    schema = pq.read_schema(path)
    return _has_our_columns(schema.names) and not schema.metadata  # pandas and Spark leave theirs


def _is_our_npy(path: Path) -> bool:
    features = np.lib.format.open_memmap(path, mode="r")
    with path.open("rb") as file:
        file.seek(features.offset + features.nbytes)
        return bytes(np.lib.format.read_array(file).tobytes()).startswith(b'{"featurenet"')


def _is_our_h5ad(path: Path) -> bool:
    """One that has been analysed further holds more than this."""
    with import_extra("h5py", "hdf5", "An .h5ad file").File(path) as file:
        members = {f"{name}/{member}" for name in ("obs", "obsm", "obsp", "layers", "uns") for member in file[name]}
        ours = {f"obs/{heading}" for heading in (*HEADINGS.values(), "_index", "featurenet_name")}
        has_data = getattr(file.get("X"), "shape", None) is not None or "X/data" in file
        return not has_data and members - ours == {f"obsm/{FEATURES_KEY}", "uns/featurenet"}


def _is_our_zarr(folder: Path) -> bool:
    """Only an earlier export, to which nobody has added files."""
    from featurenet_dist.store.folders import OUR_FILES
    from featurenet_dist.store.matrix import read_annotations

    files = [file for file in folder.rglob("*") if not file.is_dir()]
    tops = {file.relative_to(folder).parts[0] for file in files}
    if tops != {"zarr.json", "X", "obs", "var"} or not all(OUR_FILES.fullmatch(file.name) for file in files):
        return False
    found = read_annotations(folder)
    return is_export(found["column_names"]) and set(found["obs_columns"]) <= {"name", *ANNOTATIONS, HEADINGS["target"]}


def _is_our_word2vec(path: Path) -> bool:
    return "column_names" in (read_companion(path) or {})


RECOGNISERS: dict[str, Callable[[Path], bool]] = {
    ".csv": _is_our_text,
    ".tsv": _is_our_text,
    ".parquet": _is_our_parquet,
    ".npy": _is_our_npy,
    ".zarr": _is_our_zarr,
    ".h5ad": _is_our_h5ad,
    **dict.fromkeys(WORD2VEC, _is_our_word2vec),
}
WRITERS: dict[str, Callable[[Path, Dataset], None]] = {
    ".csv": _write_text,
    ".tsv": _write_text,
    ".parquet": _write_parquet,
    ".npy": _write_npy,
    ".zarr": _write_zarr,
    ".h5ad": write_h5ad,
}
