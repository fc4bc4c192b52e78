"""zarr arrays in a `Folder`: every chunk is stored and has a checksum, so a gap is damage and never zeros.

Chunks are written first. They count once a group's consolidated metadata lists them, which is one atomic write.
"""

import asyncio
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.storage import StorePath

from featurenet_dist.errors import FeatureNetError, StoreError
from featurenet_dist.store.folders import Folder
from featurenet_dist.tasks import Engine, spans

#: The content of one zarr.json.
Node: TypeAlias = dict[str, Any]
#: Nodes by their path below a group.
Nodes: TypeAlias = dict[str, Node]

METADATA = "zarr.json"
CHUNK_BYTES = 8 * 2**20
CHUNKS_READ_AT_ONCE = 4
#: Input is read in blocks that cut across chunks, so its chunks are smaller.
APPENDED_CHUNK_BYTES = 2 * 2**20


class FolderStore(Store):
    """Lets zarr get and set whole objects in a `Folder`. Nothing is listed, as the metadata is consolidated."""

    supports_writes = True
    supports_deletes = supports_listing = False

    def __init__(self, folder: Folder, read_only: bool = True) -> None:
        super().__init__(read_only=read_only)
        self.folder = folder

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FolderStore) and self.folder == other.folder

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if not self.read_only:
            return None  # chunks are written whole, so there is nothing to merge with
        content = await asyncio.to_thread(self.folder.read, key)
        if content is None:
            raise damaged(self.folder.location, f"{key} is missing")
        return prototype.buffer.from_array_like(content)

    async def set(self, key: str, value: Any) -> None:
        await asyncio.to_thread(self.folder.write, key, value.as_numpy_array())

    def _unsupported(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("This store only gets and sets whole objects.")

    exists = delete = get_partial_values = list = list_dir = list_prefix = _unsupported


class ArrayAppender:
    """Stores an array whose length is not known beforehand, holding one chunk of it at a time."""

    def __init__(self, folder: Folder, path: str, dtype: np.dtype, row_shape: tuple[int, ...] = ()) -> None:
        self.folder, self.path, self.length = folder, path, 0
        rows = max(APPENDED_CHUNK_BYTES // (math.prod(row_shape) * dtype.itemsize), 1)
        self._chunk = np.empty((rows, *row_shape), dtype)

    def append(self, values: np.ndarray) -> None:
        while len(values):
            held = self.length % len(self._chunk)
            taken, values = values[: len(self._chunk) - held], values[len(self._chunk) - held :]
            self._chunk[held : held + len(taken)] = taken
            self.length += len(taken)
            if self.length % len(self._chunk) == 0:
                self._store(len(self._chunk))

    def finish(self) -> Node:
        """Store the last chunk, and return the metadata that is still to be written."""
        return self._store(self.length % len(self._chunk))

    def _store(self, held: int) -> Node:
        rows, *row_shape = self._chunk.shape
        node = array_node((self.length, *row_shape), self._chunk.dtype, (min(rows, max(self.length, 1)), *row_shape))
        write_chunks(self.folder, self.path, node, self._chunk[:held], self.length - held)
        return node


def array_node(
    shape: tuple[int, ...], dtype: np.dtype, chunks: tuple[int, ...] | None = None, separator: str = "."
) -> Node:
    """Format 3 metadata, spelled out: asking `zarr.create_array` for it adds 40% to the time of a small array."""
    text = dtype.kind in "OUT"
    if not text and dtype.kind not in "biuf":
        raise TypeError(f"Only real numbers and text can be stored, not {dtype}.")
    chunks = chunks or _even_chunks(shape, 32 if text else dtype.itemsize)
    serializer = {"name": "vlen-utf8"} if text else {"name": "bytes", "configuration": {"endian": "little"}}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [int(size) for size in shape],
        "data_type": "string" if text else dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [int(size) for size in chunks]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": separator}},
        "fill_value": "" if text else dtype.type(0).item(),
        "codecs": [{"configuration": {}} | serializer, {"name": "crc32c"}],
        "attributes": {},
    }


def group_node(attributes: Mapping[str, Any], members: Nodes | None = None) -> Node:
    node = {"zarr_format": 3, "node_type": "group", "attributes": dict(attributes)}
    if members is not None:
        # zarr expects the members of one group to be neighbours in this listing.
        listing = {path: members[path] for path in sorted(members, key=lambda path: (path.count("/"), path))}
        node["consolidated_metadata"] = {"kind": "inline", "must_understand": False, "metadata": listing}
    return node


def members_of(group: Node) -> Nodes:
    return (group.get("consolidated_metadata") or {}).get("metadata", {})


def chunk_rows(node: Node) -> int:
    return node["chunk_grid"]["configuration"]["chunk_shape"][0]


def separator_of(node: Node) -> str:
    """What stands between the numbers in the names of an array's chunks."""
    return node["chunk_key_encoding"]["configuration"]["separator"]


def remove_chunks(folder: Folder, path: str, node: Node) -> None:
    if separator_of(node) == "/":
        folder.remove(f"{path}/c")
        return
    for name in folder.children(path):
        if re.fullmatch(r"c(\.\d+)+", name):
            folder.delete(f"{path}/{name}")


def write_node(folder: Folder, path: str, node: Node) -> None:
    folder.write(f"{path}/{METADATA}".lstrip("/"), json.dumps(node, default=np.generic.item).encode())


def read_node(folder: Folder, path: str = "") -> Node | None:
    key = f"{path}/{METADATA}".lstrip("/")
    content = folder.read(key)
    if content is None:
        return None
    with reading(folder.location, key):
        return dict(json.loads(content.tobytes()))


def write_chunks(folder: Folder, path: str, node: Node, values: np.ndarray, start: int = 0) -> None:
    """Store whole chunks of rows from `start` on. One writer owns each chunk."""
    store = StorePath(FolderStore(folder, read_only=False), path)
    array = zarr.Array.from_dict(store, node).with_config({"write_empty_chunks": True})
    if values.ndim == 0:
        array[()] = values
    elif values.size:
        for first, last in spans(len(values), chunk_rows(node)):
            array[start + first : start + last] = values[first:last]


def write_array(folder: Folder, path: str, values: Any, separator: str = ".", engine: Engine | None = None) -> Node:
    """Store an array's chunks, and return the metadata that is still to be written.

    `values` needs only a shape, a type and slices of rows. With an `engine`, each chunk is a task.
    """
    node = array_node(values.shape, np.dtype(values.dtype), separator=separator)
    if not values.shape:
        write_chunks(folder, path, node, np.asarray(values, _stored_type(values)))
        return node
    task, chunks = partial(_write_span, folder, path, node, values), spans(values.shape[0], chunk_rows(node))
    if engine is None or len(chunks) < 2:
        for span in chunks:
            task(span)
    else:
        engine.map(task, chunks, "Storing")
    return node


def _write_span(folder: Folder, path: str, node: Node, values: Any, span: tuple[int, int]) -> None:
    write_chunks(folder, path, node, np.asarray(values[slice(*span)], _stored_type(values)), span[0])


def _stored_type(values: Any) -> np.dtype:
    return np.dtypes.StringDType() if np.dtype(values.dtype).kind in "OUT" else np.dtype(values.dtype)


def open_group(folder: Folder, path: str, node: Node) -> zarr.Group:
    with reading(folder.location, f"{path}/{METADATA}".lstrip("/")):
        # zarr rearranges the metadata that it is given.
        return zarr.Group(zarr.AsyncGroup.from_dict(StorePath(FolderStore(folder), path), json.loads(json.dumps(node))))


def read_array(array: Any, dtype: Any = None) -> np.ndarray:
    """A whole zarr array, with little memory beside the result. Text comes as Python strings."""
    values = np.empty(array.shape, dtype or (object if array.dtype.kind in "OUT" else array.dtype))
    if values.ndim == 0:
        values[...] = array[()]
    elif values.size:
        for start, stop in spans(len(values), CHUNKS_READ_AT_ONCE * array.chunks[0]):
            values[start:stop] = array[start:stop]
    return values


@contextmanager
def reading(location: str, what: str) -> Iterator[None]:
    """Report a failed checksum, or anything else that cannot be decoded, as damage."""
    try:
        yield
    except FeatureNetError:
        raise
    except (ValueError, TypeError, LookupError, RuntimeError, AssertionError) as error:
        raise damaged(location, f"{what} cannot be decoded: {error}") from error


def damaged(location: str, detail: str) -> StoreError:
    return StoreError(f"{location} is damaged ({detail}). Restore it from a copy, or make it again.")


def _even_chunks(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """Chunks of whole rows. They are equal in size because zarr pads the last one."""
    if not shape:
        return ()
    rows, *others = (max(size, 1) for size in shape)
    n_chunks = math.ceil(rows * math.prod(others) * itemsize / CHUNK_BYTES)
    return (math.ceil(rows / n_chunks), *others)
