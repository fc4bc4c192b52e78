"""A task as Dask carries it: sent once, and shared by a worker's calls without a copy of its large arrays."""

import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle

from featurenet_dist.tasks import spans

#: In bytes. Dask warns of anything over 10 MB in one message to the scheduler.
LARGEST_INLINE_TASK, LARGEST_PIECE = 20_000, 8 * 10**6
#: Larger arrays travel beside the pickle, each from a multiple of the alignment.
LARGEST_PICKLED_ARRAY, ALIGNMENT = 2**20, 64


def sent(client: Any, task: Callable[..., Any], name: str) -> list[Any]:
    """An argument for `received`. A large one holds a future, which unlike scattered data outlives its worker."""
    arrays: list[memoryview] = []

    def is_pickled(buffer: pickle.PickleBuffer) -> bool:
        is_small = buffer.raw().nbytes <= LARGEST_PICKLED_ARRAY
        if not is_small:
            arrays.append(buffer.raw())
        return is_small

    pickled = cloudpickle.dumps(task, 5, is_pickled)
    if not arrays and len(pickled) <= LARGEST_INLINE_TASK:
        return [pickled, [0], [len(pickled)]]
    pieces: list[Any] = []
    starts, stops, places, end = [], [], [], 0
    for segment in (memoryview(pickled), *arrays):
        first = end + -end % ALIGNMENT
        end = first + len(segment)
        starts.append(first)
        stops.append(end)
        for start, stop in spans(len(segment), LARGEST_PIECE):
            places.append(first + start)
            pieces.append(client.submit(bytes, bytes(segment[start:stop]), key=(f"piece_of_{name}", len(pieces))))
    return [client.submit(_joined, pieces, places, end, key=f"task_of_{name}"), starts, stops]


def received(task: list[Any]) -> Callable[..., Any]:
    content, starts, stops = task
    pickled, *arrays = (memoryview(content)[start:stop] for start, stop in zip(starts, stops, strict=True))
    return pickle.loads(pickled, buffers=arrays)


def _joined(pieces: list[bytes], places: list[int], size: int) -> bytearray:
    content = bytearray(size)
    for piece, place in zip(pieces, places, strict=True):
        content[place : place + len(piece)] = piece
    return content
