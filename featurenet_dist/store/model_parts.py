"""A fitted model's parts: one zarr group a part, which any zarr reader can open."""

from pathlib import PurePosixPath

import numpy as np

from featurenet_dist.errors import StoreError
from featurenet_dist.store.arrays import (
    METADATA,
    damaged,
    group_node,
    members_of,
    open_group,
    read_array,
    read_node,
    reading,
    write_array,
    write_node,
)
from featurenet_dist.store.scratch import NamedParts
from featurenet_dist.tasks import Arrays


class ZarrWorkspace(NamedParts):
    """See `tasks.Workspace`. It also holds text, which is read back as arrays of Python strings."""

    def put(self, name: str, arrays: Arrays) -> None:
        path = self._key(name)
        for parent in map(str, PurePosixPath(path).parents[:-1]):
            if not self.folder.exists(f"{parent}/{METADATA}"):
                write_node(self.folder, parent, group_node({}))
        members = {}
        for key, array in arrays.items():
            members[key] = write_array(self.folder, self._key(f"{name}/{key}"), np.asarray(array))
            write_node(self.folder, f"{path}/{key}", members[key])
        write_node(self.folder, path, group_node({}, members))

    def get(self, name: str) -> Arrays:
        path = self._key(name)
        node = read_node(self.folder, path)
        if node is None or not node.get("consolidated_metadata"):
            raise damaged(self.folder.location, f"{path} is missing")
        group = open_group(self.folder, path, node)
        with reading(self.folder.location, path):
            return {key: read_array(group[key]) for key in members_of(node)}

    def has(self, name: str) -> bool:
        try:
            self.get(name)
        except StoreError as error:
            if isinstance(error.__cause__, OSError):  # the store is out of reach, which says nothing of the part
                raise
            return False
        return True
