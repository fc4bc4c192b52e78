"""Scratch parts and checkpoints: one checksummed object a part, read back without a copy.

An object is a CRC-32C of the rest, the length of a JSON header, the header, then each array on a 64-byte boundary.
"""

import json
import math
import re
import struct
from collections.abc import Collection

import google_crc32c
import numpy as np

from featurenet_dist.errors import StoreError
from featurenet_dist.store.folders import Folder, Location, open_folder
from featurenet_dist.tasks import Arrays

ALIGNMENT = 64
WORD = struct.Struct("<I")


class NamedParts:
    """Named parts under one prefix of a folder."""

    def __init__(self, location: Location | Folder, prefix: str = "") -> None:
        self.folder = location if isinstance(location, Folder) else open_folder(location, writable=True)
        self.prefix = prefix

    def drop(self, folder: str) -> None:
        self.folder.remove(self._key(folder))

    def clear(self, keep: Collection[str] = ()) -> None:
        """Drop every top folder but those in `keep`."""
        for name in self.folder.children(self.prefix):
            if name not in keep and name.removesuffix(".fnpart") not in keep and name != "zarr.json":
                self.folder.remove(f"{self.prefix}/{name}".lstrip("/"))

    def _key(self, name: str) -> str:
        if not all(re.fullmatch(r"[^.\\:][^\\:]*", step) for step in name.split("/")):
            raise ValueError(f"{name!r} cannot name a part. Use a relative path such as graph/links/0.")
        return f"{self.prefix}/{name}".lstrip("/")


class FolderWorkspace(NamedParts):
    """See `tasks.Workspace`. It holds numeric arrays."""

    def put(self, name: str, arrays: Arrays) -> None:
        values = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        if wrong := [key for key, array in values.items() if array.dtype.kind not in "biufc"]:
            raise TypeError(f"A scratch part holds only numbers, which {wrong[0]!r} of {name!r} does not.")
        header = json.dumps([(key, array.dtype.str, array.shape) for key, array in values.items()]).encode()
        pieces: list = [WORD.pack(len(header)), header]
        offset = 2 * WORD.size + len(header)
        for array in values.values():
            pieces += [bytes(-offset % ALIGNMENT), array.reshape(-1).view(np.uint8)]
            offset += -offset % ALIGNMENT + array.nbytes
        checksum = 0
        for piece in pieces:
            checksum = google_crc32c.extend(checksum, piece)
        self.folder.write(self._file(name), WORD.pack(checksum), *pieces)

    def get(self, name: str) -> Arrays:
        content = self._verified(name)
        if content is None:
            self.folder.check_lease()
            raise StoreError(
                f"{self.folder.location}/{self._file(name)} is missing or damaged. "
                "Run the same command again to compute it afresh."
            )
        offset = 2 * WORD.size + WORD.unpack_from(content.data, WORD.size)[0]
        arrays = {}
        for key, dtype, shape in json.loads(content[2 * WORD.size : offset].tobytes()):
            start = offset + -offset % ALIGNMENT
            offset = start + math.prod(shape) * np.dtype(dtype).itemsize
            arrays[key] = content[start:offset].view(dtype).reshape(shape)
        return arrays

    def has(self, name: str) -> bool:
        return self._verified(name) is not None

    def _verified(self, name: str) -> np.ndarray | None:
        content = self.folder.read(self._file(name))
        if content is None or len(content) < 2 * WORD.size:
            return None
        return content if WORD.unpack_from(content.data)[0] == google_crc32c.value(content[WORD.size :]) else None

    def _file(self, name: str) -> str:
        return f"{self._key(name)}.fnpart"
