"""Features as Parquet: one file that this process writes, or a folder with a file from each task."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.marks import annotations_of, plain_list
from featurenet_dist.long_columns import LazyNames
from featurenet_dist.row_stream import Span

if TYPE_CHECKING:
    from featurenet_dist.store.folders import Folder

PART = "part-{:06d}.parquet"


def write_parquet(path: Path, export: Dataset) -> None:
    """Each block is a row group."""
    import pyarrow.parquet as pq

    schema, annotations = _schema(export), annotations_of(export).values()
    with pq.ParquetWriter(path, schema) as writer:
        for block, (start, stop) in export.X:
            writer.write_table(_table(schema, [values[start:stop] for values in annotations], block))


def write_parquet_folder(location: str, export: Dataset) -> None:
    from featurenet_dist.store.folders import open_folder
    from featurenet_dist.store.replacing import SUCCESS

    folder, stream = open_folder(location, writable=True), export.X
    folder.write(SUCCESS, b"")  # workers need something to see, and nobody else sees it before the rest
    # A task reads its own names if they are in a file, and is sent the rest.
    names = export.row_names if isinstance(export.row_names, LazyNames) else None
    held = [values for values in annotations_of(export).values() if values is not names]
    write = partial(_write_part, folder, _schema(export), names, stream.rows_per_block)
    stream.store(write, stream.engine_for(location) is not None, lambda span: [each[slice(*span)] for each in held])
    for name in set(folder.files()) - {SUCCESS, *map(PART.format, range(len(stream.spans)))}:
        folder.delete(name)  # what a worker was writing when it was lost


def _write_part(
    folder: "Folder", schema: Any, names: LazyNames | None, size: int, block: np.ndarray, span: Span, held: list[Any]
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    content = pa.BufferOutputStream()
    pq.write_table(_table(schema, held if names is None else [names.read(*span), *held], block), content)
    folder.write(PART.format(span[0] // size), content.getvalue())


def _schema(export: Dataset) -> Any:
    """Settled beforehand, since a block in which every label is missing would not show their type."""
    import pyarrow as pa

    fields = []
    for heading, values in annotations_of(export).items():
        if isinstance(values, LazyNames):
            values = [""]
        elif isinstance(values, np.ndarray) and values.dtype != object:
            values = values[:1].tolist()
        fields.append((heading, pa.infer_type(values)))
    return pa.schema([*fields, *((name, pa.from_numpy_dtype(export.X.dtype)) for name in export.column_names or ())])


def _table(schema: Any, annotations: Sequence[Any], block: np.ndarray) -> Any:
    import pyarrow as pa

    return pa.table([*map(plain_list, annotations), *block.T], schema=schema)
