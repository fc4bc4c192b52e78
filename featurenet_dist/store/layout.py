"""The AnnData layout that runs and converted matrices share.

The root's consolidated metadata lists what is complete. zarr readers go by that list, so they see neither a
half-written array nor the folders that are not part of the layout.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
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
    write_array,
    write_node,
)
from featurenet_dist.store.folders import Folder
from featurenet_dist.store.lease import LEASES, leased

FORMAT_VERSION = 1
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


def write_element(folder: Folder, path: str, values: Any) -> Nodes:
    return {path: as_element(write_array(folder, path, np.asarray(values)))}


def blank_rows(index: Node | None = None) -> Nodes:
    """A stand-in for `obs`, without which AnnData opens nothing. It has no rows unless it is given an index."""
    table = element_group("dataframe", {"_index": "_index", "column-order": []})
    return {"obs": table, "obs/_index": index or as_element(array_node((0,), np.dtype(object)))}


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
    if mark.get("format_version") != FORMAT_VERSION:
        raise StoreError(
            f"{folder.location} has format version {mark.get('format_version')}, and this FeatureNet reads version "
            f"{FORMAT_VERSION}. Upgrade with: pip install --upgrade featurenet-dist"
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
                mark = {"kind": kind, "format_version": FORMAT_VERSION}
                write_node(held, "", group_node(encoding("anndata") | {MARK: mark}, blank_rows()))
            yield held
    finally:
        if is_new:
            folder.discard_if_empty()


def publish(folder: Folder, kind: str, nodes: Nodes, **mark: Any) -> None:
    """Add `nodes`, whose chunks are stored, to the group, and set entries of its mark, all in one step."""
    for path, node in nodes.items():
        write_node(folder, path, node)
    _rewrite_root(folder, kind, lambda members: members | nodes, mark)


def withdraw(folder: Folder, kind: str, paths: list[str], instead: Nodes | None = None, **mark: Any) -> None:
    """Take `paths` out of the group and set entries of its mark in one step, then delete their files."""
    prefixes = tuple(f"{path}/" for path in paths)

    def remaining(members: Nodes) -> Nodes:
        return {path: node for path, node in members.items() if not f"{path}/".startswith(prefixes)} | (instead or {})

    _rewrite_root(folder, kind, remaining, mark)
    for path in paths:
        folder.remove(path)


def _rewrite_root(folder: Folder, kind: str, change: Callable[[Nodes], Nodes], mark: Mapping[str, Any]) -> None:
    with _publishing:
        root = read_root(folder, kind)
        attributes = root["attributes"] | {MARK: mark_of(root) | dict(mark)}
        changed = group_node(attributes, change(members_of(root)))
        if changed != root:
            write_node(folder, "", changed)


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
