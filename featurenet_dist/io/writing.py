"""Export features and graphs, whole or not at all, and never over an input."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from featurenet_dist.atomic import replacing
from featurenet_dist.errors import FeatureNetError, InputError, import_extra
from featurenet_dist.io.annotated import is_zarr, write_h5ad
from featurenet_dist.io.dataset import ANNOTATIONS, Dataset
from featurenet_dist.io.label_files import file_of
from featurenet_dist.io.marks import as_record, escape, feature_names, is_export
from featurenet_dist.io.roles import HEADINGS
from featurenet_dist.io.stream import row_ranges
from featurenet_dist.io.text_output import cell_lines, matrix_lines, number_lines
from featurenet_dist.io.word2vec import WORD2VEC, write_word2vec

Inputs = Iterable[str | Path | None]


def check_destination(path: str | Path, inputs: Inputs = ()) -> None:
    """Before the work: refuse an output of any format that could not be written, or that would harm an input.

    Entries of `inputs` that name nothing on disk are skipped, so `--labels` can be passed as it is.
    """
    target = Path(path).resolve()
    for given in filter(None, inputs):
        source = (file_of(str(given)) or Path(given)).resolve()
        is_same = target == source or (target.exists() and source.exists() and target.samefile(source))
        is_inside = target.is_relative_to(source) and (target.exists() or is_zarr(source))
        if is_same or is_inside or (source.exists() and source.is_relative_to(target)):
            raise InputError(f"Writing {path} would change the input {given}. Choose another name for the output.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {target.parent}. Make it first.")
    if not os.access(target if target.is_char_device() else target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {target.parent} is read-only. Choose another.")
    if target.is_dir() and Path(path).suffix.lower() != ".zarr":
        raise InputError(f"{path} is a folder. Give the output a file's name.")


def check_output(path: str | Path, inputs: Inputs = (), supervised: bool = False) -> None:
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
    check_destination(path, inputs)
    if suffix == ".zarr" and Path(path).exists() and not _may_replace(Path(path)):
        raise InputError(f"{path} holds something other than exported features. Remove it, or choose another name.")


def write_features(path: str | Path, features: np.ndarray, dataset: Dataset, supervised: bool = False) -> None:
    """Write `features` with the names and labels of `dataset`'s rows, in the format that the suffix names."""
    supervised = supervised or dataset.supervised  # whatever is made from such features has seen the labels too
    check_output(path, [dataset.source, *dataset.companions], supervised)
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


def write_edges(path: str | Path, graph: Any) -> None:
    """Write each link of a symmetric CSR graph once, as `row<TAB>row<TAB>weight` with rows counted from 0."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        for start, stop in row_ranges(graph.shape[0], graph.nnz):
            links = graph[start:stop].tocoo()
            once = links.row + start <= links.col
            file.write(number_lines([links.row[once] + start, links.col[once], links.data[once]], "\t"))


def _annotations(export: Dataset) -> dict[str, list[Any]]:
    record = as_record(export)
    return {heading: record[role] for role, heading in HEADINGS.items() if role in record}


def _write_text(path: Path, export: Dataset) -> None:
    annotations = _annotations(export)
    columns = [[escape(cell) if isinstance(cell, str) else cell for cell in cells] for cells in annotations.values()]
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    [header] = cell_lines([[*annotations, *(export.column_names or ())]], separator)
    starts = cell_lines(zip(*columns, repeat("")), separator) if columns else None
    with path.open("wb") as file:
        file.write(f"{header}\n".encode())
        file.writelines(matrix_lines(export.X, separator, starts))


def _write_parquet(path: Path, export: Dataset) -> None:
    import pyarrow as pa
    from pyarrow.parquet import write_table

    write_table(pa.table(_annotations(export) | dict(zip(export.column_names or (), export.X.T, strict=True))), path)


def _write_npy(path: Path, export: Dataset) -> None:
    with path.open("wb") as file:
        np.save(file, export.X)
        np.save(file, np.array(json.dumps(as_record(export)).encode()))


def _write_zarr(path: Path, export: Dataset) -> None:
    from featurenet_dist.store.matrix import write_matrix

    annotations = {role: getattr(export, role) for role in ANNOTATIONS}
    write_matrix(path, [export.X], export.row_names, export.column_names, **annotations)


def _may_replace(folder: Path) -> bool:
    """Only an earlier export, to which nobody has added files."""
    from featurenet_dist.store.folders import OUR_FILES
    from featurenet_dist.store.matrix import read_annotations

    if not folder.is_dir() or not (files := [file for file in folder.rglob("*") if not file.is_dir()]):
        return folder.is_dir()
    tops = {file.relative_to(folder).parts[0] for file in files}
    if tops != {"zarr.json", "X", "obs", "var"} or not all(OUR_FILES.fullmatch(file.name) for file in files):
        return False
    with suppress(FeatureNetError):
        return is_export(read_annotations(folder)["column_names"])
    return False


WRITERS: dict[str, Callable[[Path, Dataset], None]] = {
    ".csv": _write_text,
    ".tsv": _write_text,
    ".parquet": _write_parquet,
    ".npy": _write_npy,
    ".zarr": _write_zarr,
    ".h5ad": write_h5ad,
}
