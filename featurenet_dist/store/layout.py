"""The AnnData layout that runs and converted matrices share.

The root's consolidated metadata lists what is complete. zarr readers go by that list, so they see neither a
half-written array nor the folders that are not part of the layout. AnnData's own writers are not used: it is
an optional library, and importing it takes longer than a small job.
"""

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from featurenet_dist.errors import StoreError
from featurenet_dist.store.arrays import (
    Node,
    Nodes,
    array_node,
    group_node,
    members_of,
    read_node,
    remove_chunks,
    separator_of,
    write_array,
    write_node,
)
from featurenet_dist.store.folders import Folder
from featurenet_dist.store.lease import LEASES, leased
from featurenet_dist.tasks import Engine

#: The version that each kind of group is written in. All earlier ones can be read.
FORMAT_VERSIONS = {"run": 2, "matrix": 1}
#: The root attribute that marks a group as ours.
MARK = "featurenet"
ENCODING_VERSIONS = {"anndata": "0.1.0", "dict": "0.1.0", "csr_matrix": "0.1.0"}

_publishing = threading.Lock()


def encoding(kind: str) -> dict[str, Any]:
    return {"encoding-type": kind, "encoding-version": ENCODING_VERSIONS.get(kind, "0.2.0")}


def element_group(kind: str, attributes: Mapping[str, Any] | None = None) -> Node:
    return group_node(encoding(kind) | dict(attributes or {}))


def as_element(node: Node) -> Node:
    """Mark an array with the encoding that AnnData expects for it."""
    kinds = ("string-array", "string") if node["data_type"] == "string" else ("array", "numeric-scalar")
    return node | {"attributes": encoding(kinds[not node["shape"]])}


def write_element(folder: Folder, path: str, values: Any, separator: str = ".", engine: Engine | None = None) -> Nodes:
    array = values if hasattr(values, "shape") else np.asarray(values)
    return {path: as_element(write_array(folder, path, array, separator, engine))}


def blank_rows() -> Nodes:
    """A stand-in for `obs`, without which AnnData opens nothing."""
    table = element_group("dataframe", {"_index": "_index", "column-order": []})
    return {"obs": table, "obs/_index": as_element(array_node((0,), np.dtype(object)))}


def mark_of(root: Node | None) -> dict[str, Any]:
    """What we keep in the root's attributes; empty for a group that others wrote."""
    attributes = (root or {}).get("attributes")
    mark = attributes.get(MARK) if isinstance(attributes, dict) else None
    return mark if isinstance(mark, dict) and "kind" in mark else {}


def read_root(folder: Folder, kind: str) -> Node:
    """The root's metadata, provided that it is our `kind` of group, in a format that we can read."""
    root = read_node(folder)
    mark = mark_of(root)
    if root is None or mark.get("kind") != kind:
        folder.check_lease()
        raise StoreError(f"There is no FeatureNet {kind} at {folder.location}. Check the path.")
    if mark.get("format_version") not in range(1, FORMAT_VERSIONS[kind] + 1):
        raise StoreError(
            f"{folder.location} has format version {mark.get('format_version')}, and this FeatureNet reads up to "
            f"version {FORMAT_VERSIONS[kind]}. Upgrade FeatureNet."
        )
    return root


@contextmanager
def writing(folder: Folder, kind: str) -> Iterator[Folder]:
    """Hold the lease on our `kind` of group, which is made if the location is new or empty."""
    _exists(folder, kind)  # before anything is written in what may be somebody else's folder
    is_new = not Path(folder.location).exists()
    try:
        with leased(folder) as held:
            if not _exists(held, kind):
                mark = {"kind": kind, "format_version": FORMAT_VERSIONS[kind]}
                write_node(held, "", group_node(encoding("anndata") | {MARK: mark}, blank_rows()))
            yield held
    finally:
        if is_new:
            folder.discard_if_empty()


def publish(folder: Folder, kind: str, nodes: Nodes, replacing: Collection[str] = (), **mark: Any) -> None:
    """In one step, put `nodes` in place of the members under `replacing`, and set entries of the group's mark.

    The new chunks must be stored by now. The old ones are deleted afterwards, so a reader sees one state or the other.
    """
    for path, node in nodes.items():
        write_node(folder, path, node)
    prefixes = tuple(f"{path}/" for path in replacing)
    with _publishing:
        root = read_root(folder, kind)
        old = {path: node for path, node in members_of(root).items() if f"{path}/".startswith(prefixes)}
        kept = {path: node for path, node in members_of(root).items() if path not in old}
        changed = group_node(root["attributes"] | {MARK: mark_of(root) | mark}, kept | nodes)
        if changed != root:
            write_node(folder, "", changed)
    for path, node in old.items():
        if path not in nodes:
            folder.remove(path)
        elif _chunk_names(node) not in (None, _chunk_names(nodes[path])):
            remove_chunks(folder, path, node)


def _chunk_names(node: Node) -> str | None:
    return separator_of(node) if node["node_type"] == "array" else None


def _exists(folder: Folder, kind: str) -> bool:
    if set(folder.children()) <= {LEASES}:
        return False
    if mark_of(read_node(folder)).get("kind") != kind:
        raise StoreError(
            f"{folder.location} already holds something that is not a FeatureNet {kind}, and was left as it is. "
            "Name a new or empty folder."
        )
    read_root(folder, kind)
    return True
