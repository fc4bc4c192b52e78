"""Matrix Market files, and the folders and HDF5 files of 10x Genomics' Cell Ranger, which hold genes × cells."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError, import_extra
from featurenet_dist.io.annotated import read_h5ad
from featurenet_dist.io.cells import listed
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.feature_types import keep_one_type
from featurenet_dist.io.limits import check_bytes, check_shape
from featurenet_dist.io.numpy_files import checked_csr
from featurenet_dist.io.request import Request
from featurenet_dist.io.source import COMPRESSIONS, Source, format_suffix
from featurenet_dist.io.stream import Stream, as_block, row_ranges
from featurenet_dist.rows import Block

#: The words in the names of the files that list a matrix's cells and its genes. Earlier ones are surer.
CELL_WORDS = ("barcodes", "barcode", "cells", "cell", "colnames", "cols")
GENE_WORDS = ("features", "genes", "feature", "gene", "peaks", "rownames", "rows")
LIST_SUFFIXES = (".tsv", ".txt", ".csv", ".bed", ".mtx_rows", ".mtx_cols")
_COMMON_WORDS = {*CELL_WORDS, *GENE_WORDS, "matrix", "counts", "count", "names", "mtx", "tsv", "txt", "csv", "bed"}


def matrices_in(folder: Path) -> dict[str, Path]:
    """A folder's Matrix Market files, each once though it may lie there both packed and unpacked."""
    paths = sorted((p for p in folder.rglob("*.[mM][tT][xX]*") if format_suffix(p) == ".mtx"), reverse=True)
    visible = (path for path in paths if path.is_file() and not path.name.startswith("."))
    return {re.sub(r"(?i)\.mtx.*", "", path.relative_to(folder).as_posix()): path for path in visible}


def read_folder(request: Request) -> Dataset:
    found = dict(sorted(matrices_in(request.path).items()))
    filtered = [name for name in found if "filtered" in name.lower() and "unfiltered" not in name.lower()]
    if request.options.matrix in found:
        chosen, request = request.options.matrix, request.with_options(matrix=None)
    elif len(found) == 1 or len(filtered) == 1:
        [chosen] = filtered or found
    else:
        raise InputError(
            f"{request.path} holds several matrices: {listed(found, 8)}. Choose one with --matrix, or stack them with "
            "`featurenet convert` and the names of their files."
        )
    dataset = _read_matrix(found[chosen], request)
    dataset.companions.append(str(found[chosen]))
    if len(found) > 1:
        dataset.notes.insert(0, f"matrix {chosen!r} (--matrix can choose {listed(set(found) - {chosen})})")
    return dataset


def read_matrix_market(request: Request) -> Dataset:
    return _read_matrix(request.path, request)


def _read_matrix(path: Path, request: Request) -> Dataset:
    from scipy.io import mminfo, mmread

    source = Source(path)
    source.check_expansion()
    with source.open() as file:
        start = file.read(2**20)
    n_rows, n_columns, n_entries, *_ = mminfo(io.BytesIO(start))
    check_shape((n_rows, n_columns), path)
    check_bytes(28 * n_entries + 8 * n_rows, path)  # as coordinates, then as CSR
    dataset = Dataset(None)
    cells, genes = (_list_beside(path, words, (n_rows, n_columns), dataset) for words in (CELL_WORDS, GENE_WORDS))
    if cells or genes:
        dataset.transposed = (not cells or len(cells) == n_columns) and (not genes or len(genes) == n_rows)
    else:
        dataset.transposed = re.search(rb"(?i)%.*(cell|space)ranger", start[:2000]) is not None
    with source.open() as file:
        # SciPy reads a plain file fastest by its name.
        matrix = mmread(path if path.suffix == ".mtx" else file, spmatrix=False)
    dataset.X = _by_rows(matrix.T if dataset.transposed else matrix)
    if dataset.transposed:
        dataset.notes.append("cells in columns")
    if cells:
        dataset.row_names = [row[0] for row in cells]
    if genes and format_suffix(dataset.companions[-1]) == ".bed":
        dataset.column_names = ["{}:{}-{}".format(*row) for row in genes]
    elif genes:
        dataset.column_names = [row[0] for row in genes]
        if all(len(row) > 2 for row in genes):
            keep_one_type(dataset, [row[2] for row in genes], request, request.options.matrix)
    request.take_fields(dataset, (), str, {})
    return dataset


def _by_rows(matrix: Any) -> Block:
    """Cell Ranger lists entries cell by cell, so its coordinates are already most of a CSR matrix."""
    if not sp.issparse(matrix) or not (matrix.row[:-1] <= matrix.row[1:]).all():
        return as_block(matrix)
    indptr = np.searchsorted(matrix.row, np.arange(matrix.shape[0] + 1, dtype=matrix.row.dtype))
    rows = sp.csr_array((matrix.data, matrix.col, indptr.astype(sp.get_index_dtype(maxval=matrix.nnz))), matrix.shape)
    rows.sum_duplicates()
    return rows


def _words(path: Path) -> list[str]:
    name = path.stem if path.suffix.lower() in COMPRESSIONS else path.name
    return re.findall(r"[a-z]+|\d+", name.lower().replace("cells_x_genes", ""))


def _list_beside(matrix: Path, words: Sequence[str], shape: tuple[int, int], dataset: Dataset) -> list[list[str]]:
    """The lines of the file that lists a matrix's cells or genes: its own, or one that several matrices share."""

    def identity(path: Path) -> list[str]:
        return [word for word in _words(path) if word not in _COMMON_WORDS]

    def kind(path: Path) -> str | None:  # as in "raw_feature_bc_barcodes", the last such word tells
        return next((word for word in reversed(_words(path)) if word in (*CELL_WORDS, *GENE_WORDS)), None)

    neighbours = sorted(path for path in matrix.parent.iterdir() if path.is_file() and not path.name.startswith("."))
    own = identity(matrix)
    of_others = [identity(path) for path in neighbours if format_suffix(path) == ".mtx" and identity(path) != own]
    lists = [path for path in neighbours if format_suffix(path) in LIST_SUFFIXES and kind(path) in words]
    lists = [path for path in lists if identity(path) not in of_others or not identity(path)]
    lists.sort(key=lambda path: (identity(path) != own, -len({*identity(path)} & {*own}), words.index(kind(path))))
    for path in lists:
        lines = [text.replace('"', "") for _, text in Source(path).lines()]
        separator = "," if format_suffix(path) == ".csv" else "\t"
        rows = [[cell.strip() for cell in text.split(separator)] for text in lines]
        if len(rows) not in shape and len(rows) - 1 in shape:
            header, *rows = rows
            if not header[0] and len(header) > 1 and all(row[0].isdecimal() for row in rows):  # R's row numbers
                rows = [row[1:] for row in rows]
        if len(rows) in shape:
            dataset.companions.append(str(path))
            return rows
        if identity(path) == own and kind(path) in words[: 1 if words is CELL_WORDS else 2]:
            raise InputError(
                f"{path} has {len(rows)} lines, but {matrix} is {shape[0]} × {shape[1]}. Fetch both again."
            )
    return []


def read_hdf5(request: Request) -> Dataset:
    """Version 3 has one group, `matrix`. Earlier versions have one for each genome."""
    h5py = import_extra("h5py", "hdf5", "An .h5 file")
    with h5py.File(request.path) as file:
        if "obs" in file and "var" in file:
            return read_h5ad(request)
        groups = [
            name for name, item in file.items() if isinstance(item, h5py.Group) and {"barcodes", "indptr"} <= set(item)
        ]
        if not groups:
            raise InputError(
                f"{request.path} is neither Cell Ranger's matrix nor AnnData: it holds {listed(file)}. "
                "Save the matrix as .h5ad, .npy or Parquet."
            )
        name = groups[0] if len(groups) == 1 else request.choose_matrix(groups)
        group = file[name]
        n_genes, n_cells = map(int, group["shape"][()])
        check_shape((n_cells, n_genes), request.path)
        dataset = Dataset(None, _texts(group["barcodes"]), notes=["cells in columns"], transposed=True)
        dataset.column_names = _texts(group["features/id" if "features" in group else "genes"])
        types = _texts(group["features/feature_type"]) if "features/feature_type" in group else []
        indptr, n_bytes = group["indptr"][()].astype(np.int64), group["data"].nbytes + 4 * group["data"].size

    def blocks(spans: list[tuple[int, int]]) -> Iterator[Block]:
        with h5py.File(request.path) as file:
            data, indices = file[name]["data"], file[name]["indices"].astype(np.int32)
            for start, stop in spans:
                entries, offsets = slice(indptr[start], indptr[stop]), indptr[start : stop + 1] - indptr[start]
                yield checked_csr(data[entries], indices[entries], offsets, (stop - start, n_genes))

    if request.streamed or len(Counter(types)) > 1:
        dataset.X = Stream(blocks(row_ranges(n_cells, int(indptr[-1]))), n_genes, n_bytes)
    else:
        check_bytes(n_bytes, request.path)
        [dataset.X] = blocks([(0, n_cells)])
    if types:
        keep_one_type(dataset, types, request, request.options.matrix)
    request.take_fields(dataset, (), str, {})
    return dataset


def _texts(item: Any) -> list[str]:
    return [text.decode(errors="backslashreplace") for text in item[()].tolist()]
