"""Input matrices in zarr: ours, plain 2-D arrays, and AnnData groups with a dense or CSR `X`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp
import zarr

from featurenet_dist.errors import InputError, StoreError
from featurenet_dist.row_stream import RowStream, Span
from featurenet_dist.rows import Block, Rows, csr_rows
from featurenet_dist.store import layout
from featurenet_dist.store.arrays import (
    METADATA,
    ArrayAppender,
    Node,
    Nodes,
    array_node,
    members_of,
    open_group,
    read_node,
    reading,
    write_chunks,
)
from featurenet_dist.store.folders import Folder, Location, open_folder
from featurenet_dist.store.frames import (
    ROW_COLUMNS,
    StoredNames,
    check_lengths,
    has_many_names,
    read_column,
    read_names,
    write_frame,
)
from featurenet_dist.store.layout import as_element, element_group

KIND = "matrix"
#: Not plain "target", which in others' tables may be a class or a gene.
TARGET_COLUMN = "target_value"


class ZarrRows(Rows):
    """A missing or damaged chunk of a matrix that we wrote is an error. Others' arrays may omit chunks of zeros."""

    portable = True
    location: str

    def __init__(self, location: Location) -> None:
        self._folder = open_folder(location)
        self.location = self._folder.location
        with reading(self.location, "X"):
            self.sparse = isinstance(self._X, zarr.Group)
            values = self._X["data"] if self.sparse else self._X
            shape = self._X.attrs["shape"] if self.sparse else values.shape
        if len(shape) != 2:
            raise InputError(f"{self.location} has shape {tuple(shape)}. Give a 2-D matrix of samples × features.")
        self.shape, self.dtype, self.n_stored = (int(shape[0]), int(shape[1])), np.dtype(values.dtype), int(values.size)

    def read(self, start: int, stop: int) -> Block:
        start, stop, _ = slice(start, stop).indices(len(self))
        with reading(self.location, f"rows {start} to {stop}"):
            return csr_rows(self._X, start, stop, self.shape[1]) if self.sparse else self._X[start:stop]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_X"}

    @cached_property
    def _X(self) -> Any:
        root = _open(self._folder)
        if isinstance(root, zarr.Array):
            return root
        is_element = root.attrs.get("encoding-type", "anndata") not in ("anndata", "raw", "dict")  # such as a layer
        if not is_element and "X" not in root:
            raise InputError(f"{self.location} is a zarr group with no matrix X. Give the path of a 2-D array in it.")
        X = root if is_element else root["X"]
        if isinstance(X, zarr.Group) and (kind := X.attrs.get("encoding-type")) != "csr_matrix":
            raise InputError(
                f"X in {self.location} is stored as {kind or 'a plain group'}, which cannot be read by rows. "
                "Save it after: adata.X = adata.X.tocsr()"
            )
        return X


def read_annotations(location: Location, columns: Iterable[str] | None = (), lazy: bool = False) -> dict[str, Any]:
    """`row_names`, `column_names`, `labels`, `groups` and `batch`, each None if absent.

    `obs_columns` names all the columns of `obs`, and `obs` holds those of `columns` that are among them, or
    all if it is None. If `lazy`, very many row names stay in the store.
    """
    folder = open_folder(location)
    root = _open(folder)
    with reading(folder.location, "obs or var"):
        obs, (column_names, known) = _table(root, "obs"), _headings(root)
        wanted = [name for name in dict.fromkeys(known if columns is None else columns) if name in known]
        values = {name: read_column(obs, name) for name in {*wanted, *ROW_COLUMNS} if name in known}
        row_names: Sequence[str] | None = None
        if obs is not None:
            is_lazy = lazy and has_many_names(obs)
            row_names = StoredNames(folder.location, partial(_obs, folder)) if is_lazy else read_names(obs)
        return {
            "row_names": row_names,
            "column_names": column_names,
            **{name: values.get(name) for name in ROW_COLUMNS},
            "obs_columns": known,
            "obs": {name: values[name] for name in wanted},
        }


def read_headings(location: Location) -> tuple[list[str] | None, list[str]]:
    """The names of the matrix's columns, and of those of `obs`."""
    root = _open(open_folder(location))
    with reading(str(location), "obs or var"):
        return _headings(root)


def _headings(root: Any) -> tuple[list[str] | None, list[str]]:
    obs, var = (_table(root, name) for name in ("obs", "var"))
    return None if var is None else read_names(var), [] if obs is None else list(obs.attrs["column-order"])


def other_matrices(location: Location) -> dict[str, str]:
    """The path of each of an AnnData group's layers and embeddings, and of its raw matrix, by name."""
    root = _open(open_folder(location))
    if not isinstance(root, zarr.Group):
        return {}
    slots: dict[str, Any] = {slot: root[slot] for slot in ("obsm", "layers") if slot in root}
    found = {name: f"{slot}/{name}" for slot, members in slots.items() for name in members}
    return found | ({"raw": "raw"} if "raw/X" in root else {})


def read_element(location: Location, path: str) -> np.ndarray | None:
    """A column or a single value of an AnnData group, such as `var/feature_types`, or None if it is absent."""
    root = _open(open_folder(location))
    if not isinstance(root, zarr.Group) or path not in root:
        return None
    with reading(str(location), path):
        return read_column(root, path)


def write_matrix(
    location: Location,
    blocks: Iterable[Block] | RowStream,
    row_names: Sequence[str] | None = None,
    column_names: Sequence[str] | None = None,
    labels: Any = None,
    groups: Any = None,
    batch: Any = None,
    target: Any = None,
) -> tuple[int, int]:
    """Stream blocks of rows into a new AnnData-layout group, whole or not at all, and return its shape.

    The first block decides the type, and between dense and CSR. Names and labels are looked at only after the last
    block, so they may be lists that grow while the blocks are made. A `RowStream` is written by its engine's tasks.
    """
    with layout.writing(open_folder(location), KIND) as folder:
        if "X" in members_of(layout.read_root(folder, KIND)):
            raise StoreError(f"{folder.location} already holds a matrix. Remove it, or name a new location.")
        try:
            for path in ("X", "obs", "var"):
                folder.remove(path)  # what a killed attempt left
            engine = None
            if isinstance(blocks, RowStream):
                engine = blocks.engine_for(folder.location)
                nodes, (n_rows, n_columns) = _write_stream(folder, blocks, engine is not None), blocks.shape
            else:
                nodes, (n_rows, n_columns) = _write_blocks(folder, iter(blocks))
            columns = {"labels": labels, "groups": groups, "batch": batch, TARGET_COLUMN: target}
            check_lengths(n_rows, "rows", {"row names": row_names} | columns)
            check_lengths(n_columns, "columns", {"column names": column_names})
            nodes |= write_frame(folder, "obs", n_rows, row_names, columns, engine=engine)
            nodes |= write_frame(folder, "var", n_columns, column_names, {})
            layout.publish(folder, KIND, nodes)
        except BaseException:
            with suppress(StoreError):
                for path in ("X", "obs", "var"):
                    folder.remove(path)
                folder.delete(METADATA)  # last, as it marks the rest as ours
            raise
    return n_rows, n_columns


def _write_stream(folder: Folder, stream: RowStream, in_tasks: bool) -> Nodes:
    """Each block is a chunk."""
    n_rows, n_columns = stream.shape
    node = array_node(stream.shape, stream.dtype, (min(stream.rows_per_block, max(n_rows, 1)), n_columns))
    stream.store(partial(_write_chunk, folder, node), in_tasks)
    return {"X": as_element(node)}


def _write_chunk(folder: Folder, node: Node, block: np.ndarray, span: Span, given: None) -> None:
    write_chunks(folder, "X", node, block, span[0])


def _write_blocks(folder: Folder, blocks: Iterator[Block]) -> tuple[Nodes, tuple[int, int]]:
    first = next(blocks, None)
    if first is None or first.ndim != 2 or first.shape[1] == 0:
        raise InputError("There is no matrix to store. Give at least one block of samples × features.")
    sparse, dtype, n_rows, n_columns = sp.issparse(first), first.dtype, 0, first.shape[1]
    if sparse:
        types = {"X/data": dtype, "X/indices": np.int32 if n_columns < 2**31 else np.int64, "X/indptr": np.int64}
        arrays = [ArrayAppender(folder, path, np.dtype(kind)) for path, kind in types.items()]
        data, indices, indptr = arrays
        indptr.append(np.zeros(1, np.int64))
    else:
        arrays = [ArrayAppender(folder, "X", dtype, (n_columns,))]
    blocks = chain([first], blocks)
    del first
    for block in blocks:
        if block.shape[1:] != (n_columns,) or not np.can_cast(block.dtype, dtype):
            raise InputError(
                f"The rows from {n_rows + 1} on have {block.shape[-1]} columns of {block.dtype}, but earlier rows have "
                f"{n_columns} of {dtype}. Give every part the same columns and type."
            )
        if sparse:
            block = sp.csr_array(block)
            indptr.append(block.indptr[1:].astype(np.int64) + data.length)
            indices.append(block.indices[: block.nnz])
            data.append(block.data[: block.nnz])
        else:
            arrays[0].append(block.toarray() if sp.issparse(block) else block)
        n_rows += block.shape[0]
    nodes = {array.path: as_element(array.finish()) for array in arrays}
    if sparse:
        nodes["X"] = element_group("csr_matrix", {"shape": [n_rows, n_columns]})
    return nodes, (n_rows, n_columns)


def _open(folder: Folder) -> Any:
    root = read_node(folder)
    if layout.mark_of(root).get("kind") == "run":
        raise InputError(f"{folder.location} is a run, which does not hold the data. Give the data file instead.")
    if layout.mark_of(root):
        root = layout.read_root(folder, KIND)
        if "X" not in members_of(root):
            raise StoreError(f"{folder.location} was never finished. Run featurenet convert again.")
        return open_group(folder, "", root)
    if root is None and not (folder.exists(".zarray") or folder.exists(".zgroup")):
        raise InputError(f"There is no zarr array or group at {folder.location}. Check the path, on every machine.")
    with reading(folder.location, "its metadata"):
        return zarr.open(store=folder.location, mode="r")


def _obs(folder: Folder) -> Any:
    return _table(_open(folder), "obs")


def _table(root: Any, name: str) -> Any:
    table = root.get(name) if isinstance(root, zarr.Group) else None
    return table if isinstance(table, zarr.Group) and "_index" in table.attrs else None
