"""Stream data files, or shards of one matrix, into zarr."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io import reading
from featurenet_dist.io.cells import as_values, listed
from featurenet_dist.io.dataset import FLAGS, SAMPLE_VALUES, Dataset, ReadOptions
from featurenet_dist.io.documents import read_documents
from featurenet_dist.io.matrix_files import read_svmlight, svmlight_columns
from featurenet_dist.io.request import Request
from featurenet_dist.io.source import explaining
from featurenet_dist.io.stream import as_stream, width
from featurenet_dist.io.writing import check_destination
from featurenet_dist.progress import track
from featurenet_dist.rows import Block, as_rows


def convert(
    paths: Sequence[str | Path],
    location: str | Path,
    options: ReadOptions = reading.NO_OPTIONS,
    float32: bool = False,
    columns: Sequence[str] | None = None,
) -> Dataset:
    """Stack the rows of `paths`, in that order, in a new zarr group. Return it as a lazy data set.

    Later files are matched to the first one's columns by name. A file of labels covers all the rows.
    `columns` is as for `read`.
    """
    from featurenet_dist.store.matrix import ZarrRows, write_matrix

    if "://" not in str(location):
        check_destination(location, [*paths, *options.sample_values()])
    requests = [reading.new_request(path, options, columns, streamed=True) for path in paths]
    _share_columns(requests)
    with explaining(paths[0]):
        first = reading.open_dataset(requests[0])
    whole = Dataset(None, column_names=first.column_names, supervised=first.supervised, notes=first.notes)
    whole.companions, whole.doubts = first.companions, first.doubts
    whole.source = str(paths[0]) + f" and {len(paths) - 1} more" * (len(paths) > 1)
    held = _fields_of(first)
    # `write_matrix` looks at these lists only after the last block.
    fields: dict[str, list[Any]] = {
        role: [] for role in FLAGS if role in held or (role in SAMPLE_VALUES and getattr(options, role) is not None)
    }

    def blocks() -> Iterator[Block]:
        n_rows, sheets = 0, []
        for request in track(requests, "Converting files", len(requests)):
            with explaining(request.location):
                shard = first if request is requests[0] else _open_like(first, request)
                for block in as_stream(shard.X).blocks:
                    n_rows += len(as_rows(block))
                    yield _as_float32(block, request) if float32 else block
            sheets.append(shard.sheet)
            for role in held:
                fields[role].extend(getattr(shard, role))
        for role in held:
            setattr(whole, role, fields[role] if role == "row_names" else as_values(role, fields[role]))
        shared = [heading for heading in first.sheet if all(heading in sheet for sheet in sheets)]
        whole.add_to_sheet(
            {heading: [cell for sheet in sheets for cell in sheet[heading].tolist()] for heading in shared}
        )
        whole.names_heading = first.names_heading
        reading.complete(whole, n_rows, requests[0])
        for role in fields.keys() - {"row_names"}:
            fields[role][:] = getattr(whole, role).tolist()

    write_matrix(location, blocks(), column_names=first.column_names, **fields)
    whole.X = ZarrRows(location)
    return whole


def _share_columns(requests: Sequence[Request]) -> None:
    """Some formats show only the columns that a shard happens to use."""
    readers = set()
    for request in requests:
        with explaining(request.location):
            readers.add(reading.choose_reader(request))
    if read_documents in readers and len(requests) > 1:
        raise InputError("Folders of documents have different words. Put all the documents in one folder.")
    if readers == {read_svmlight} and requests[0].columns is None:
        with explaining(listed(request.location for request in requests)):
            requests[0].columns = svmlight_columns(request.source() for request in requests)
        for request in requests:
            request.columns = requests[0].columns


def _open_like(first: Dataset, request: Request) -> Dataset:
    if first.names_heading and request.options.names is None and not first.transposed:
        request = request.with_options(names=first.names_heading)  # a short shard may not show that they are names
    shard = reading.open_dataset(request)
    if width(shard.X) != width(first.X) or _fields_of(shard) != _fields_of(first):
        shown = [f"{d.source} has {', '.join([f'{width(d.X)} features', *_fields_of(d)])}" for d in (first, shard)]
        raise InputError(f"{shown[0]}, but {shown[1]}. Give every shard the same columns.")
    if first.column_names is not None:
        reading.match_columns(shard, first.column_names)
    return shard


def _fields_of(dataset: Dataset) -> list[str]:
    return [role for role in FLAGS if getattr(dataset, role) is not None]


def _as_float32(block: Block, request: Request) -> Block:
    try:
        with np.errstate(over="raise"):
            return block.astype(np.float32, copy=False)
    except FloatingPointError:
        raise InputError(f"{request.location} has values too large for float32. Leave out --float32.") from None
