"""A run: the rows' names, the graph, the features, the model and the record of which stages are finished."""

import json
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.atomic import replacing
from featurenet_dist.errors import StoreError
from featurenet_dist.store import layout
from featurenet_dist.store.arrays import (
    Node,
    Nodes,
    array_node,
    chunk_rows,
    members_of,
    open_group,
    read_array,
    read_node,
    reading,
    write_chunks,
)
from featurenet_dist.store.folders import OUR_FILES, Folder, LocalFolder, Location, open_folder
from featurenet_dist.store.frames import NAMES, ROW_COLUMNS, check_lengths, read_column, read_names, write_frame
from featurenet_dist.store.layout import as_element, element_group, write_element
from featurenet_dist.store.model_parts import ZarrWorkspace
from featurenet_dist.store.scratch import FolderWorkspace
from featurenet_dist.tasks import Engine, spans

Entries = Callable[[int, int], tuple[np.ndarray, np.ndarray]]

KIND = "run"
GRAPH = "obsp/connectivities"
FEATURES = "obsm/X_featurenet"
SUMMARY = "uns/featurenet"
#: Each stage, in order, with what forgetting it takes out of the run.
OUTPUTS = {"data": [], "graph": [GRAPH], "walk": [], "train": [FEATURES]}


class Run:
    """Holds no state but its location and lease, so a pickled copy on another machine sees and writes the same run."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.location = folder.location
        self.work = FolderWorkspace(folder, "work")
        self.model = ZarrWorkspace(folder, "model")

    def record(self, stage: str) -> dict[str, Any] | None:
        """What `finish` was given, or None if the stage is not finished."""
        return self._records().get(stage)

    def finish(self, stage: str, record: dict[str, Any]) -> None:
        records = self._records() | {stage: record}
        layout.publish(self._folder, KIND, {}, stages=records)
        self._show_settings(records)

    def forget(self, stage: str) -> None:
        """Mark a stage as unfinished, and drop its graph or features."""
        records = self._records()
        was_finished = records.pop(stage, None) is not None
        layout.withdraw(self._folder, KIND, OUTPUTS[stage], stages=records)
        if was_finished:
            self._show_settings(records)

    def write_rows(self, n: int, names: Any = None, labels: Any = None, groups: Any = None, batch: Any = None) -> None:
        columns = {"labels": labels, "groups": groups, "batch": batch}
        check_lengths(n, "rows", {"names": names} | columns)
        self._check_rows(n)
        # The old index stays until it is overwritten, so that a graph never has more rows than `obs`.
        index = members_of(self._root())["obs/_index"]
        old_columns = [f"obs/{name}" for name in ("name", *ROW_COLUMNS)]
        layout.withdraw(self._folder, KIND, old_columns, layout.blank_rows(index if index["shape"] == [n] else None))
        layout.publish(self._folder, KIND, write_frame(self._folder, "obs", n, names, columns))

    def read_rows(self) -> dict[str, Any]:
        """`names`, `labels`, `groups` and `batch`; each is None if the data had none."""
        with self._reading("obs", "rows") as obs:
            stored = obs.attrs["column-order"]
            columns = {name: read_column(obs, name) if name in stored else None for name in ROW_COLUMNS}
            return {"names": read_names(obs)} | columns

    def write_graph(self, indptr: np.ndarray, entries: Entries, engine: Engine) -> None:
        """Store a CSR graph. `entries(start, stop)` gives that range of its indices and of its weights."""
        n, n_entries = len(indptr) - 1, int(indptr[-1])
        self._make_room(GRAPH, n)
        indices, data = (as_element(array_node((n_entries,), np.dtype(kind))) for kind in (np.int32, np.float32))
        nodes = {f"{GRAPH}/indices": indices, f"{GRAPH}/data": data}
        task = partial(_write_entries, self._folder, nodes, entries)
        engine.map(task, spans(n_entries, chunk_rows(indices)), "Storing the graph")
        nodes = nodes | write_element(self._folder, f"{GRAPH}/indptr", np.asarray(indptr, np.int64))
        nodes |= {"obsp": element_group("dict"), GRAPH: element_group("csr_matrix", {"shape": [n, n]})}
        layout.publish(self._folder, KIND, nodes)

    def read_graph(self) -> sp.csr_array:
        with self._reading(GRAPH, "graph") as graph:
            index_type = np.int32 if graph["data"].shape[0] < 2**31 else np.int64  # SciPy wants one type for both
            indices, indptr = (read_array(graph[name], index_type) for name in ("indices", "indptr"))
            return sp.csr_array((read_array(graph["data"]), indices, indptr), shape=tuple(graph.attrs["shape"]))

    def write_features(self, features: np.ndarray) -> None:
        self._make_room(FEATURES, len(features))
        nodes = write_element(self._folder, FEATURES, features)
        layout.publish(self._folder, KIND, {"obsm": element_group("dict")} | nodes)

    def read_features(self) -> np.ndarray:
        with self._reading(FEATURES, "features") as features:
            return read_array(features)

    def clear_work(self, keep: Collection[str] = ()) -> None:
        self.work.clear(keep)

    def clear_model(self, keep: Collection[str] = ()) -> None:
        self.model.clear(keep)

    def _root(self) -> Node:
        return layout.read_root(self._folder, KIND)

    def _records(self) -> dict[str, dict[str, Any]]:
        return layout.mark_of(self._root()).get("stages", {})

    def _show_settings(self, records: dict[str, dict[str, Any]]) -> None:
        """Copy the latest stage's settings to where AnnData shows them. We never read them from there."""
        settings = [records[stage]["settings"] for stage in OUTPUTS if "settings" in records.get(stage, {})]
        text = json.dumps(settings[-1] if settings else {}, default=np.generic.item)
        nodes = write_element(self._folder, f"{SUMMARY}/settings", text)
        nodes |= write_element(self._folder, f"{SUMMARY}/format_version", layout.FORMAT_VERSION)
        if SUMMARY not in members_of(self._root()):
            nodes |= {"uns": element_group("dict"), SUMMARY: element_group("dict")}
            layout.publish(self._folder, KIND, nodes)

    def _check_rows(self, n: int) -> None:
        members = members_of(self._root())
        for path in (GRAPH, FEATURES):
            if node := members.get(path):
                stored = (node.get("shape") or node["attributes"]["shape"])[0]
                if stored != n:
                    raise StoreError(f"{self.location} was made for {stored} rows, not {n}. Name a new run.")

    def _make_room(self, path: str, n: int) -> None:
        members = _complete(self._root())
        if "obs" not in members:
            self.write_rows(n)
        elif (stored := members["obs/_index"]["shape"][0]) != n:
            raise StoreError(f"{self.location} was made for {stored} rows, not {n}. Name a new run.")
        layout.withdraw(self._folder, KIND, [path])

    @contextmanager
    def _reading(self, path: str, noun: str) -> Iterator[Any]:
        root = self._root()
        if path not in _complete(root):
            raise StoreError(f"{self.location} has no {noun} yet. Finish the run with: featurenet embed DATA --run RUN")
        with reading(self.location, path):
            yield open_group(self._folder, "", root)[path]


@contextmanager
def open_run(location: Location) -> Iterator[Run]:
    """Make or reopen a run, and be its only writer until the block ends."""
    with layout.writing(open_folder(location), KIND) as folder:
        run = Run(folder)
        run._show_settings(run._records())
        yield run


@contextmanager
def replacing_run(location: Location) -> Iterator[Run]:
    """A run to fill afresh. An earlier run in a folder stays whole until the block ends, and users' files stay on."""
    folder = open_folder(location)
    if not (isinstance(folder, LocalFolder) and is_run(location)):
        with open_run(location) as run:
            yield run
        return
    with open_run(location):  # which refuses a run that a job is writing
        pass
    with replacing(folder.location) as aside:
        with open_run(aside) as run:
            yield run
        for file in Path(folder.location).rglob("*"):
            if not file.is_dir() and not OUR_FILES.fullmatch(file.name):
                kept = aside / file.relative_to(folder.location)
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, kept, follow_symlinks=False)


def read_run(location: Location) -> Run:
    """Open a run without taking its lease or changing anything."""
    folder = open_folder(location)
    layout.read_root(folder, KIND)
    return Run(folder)


def is_run(location: Location) -> bool:
    """Whether a run is there, finished or not, and of any format version."""
    return layout.mark_of(read_node(open_folder(location))).get("kind") == KIND


def _complete(root: Node) -> Nodes:
    """The run's members, without the stand-in for `obs`."""
    return {path: node for path, node in members_of(root).items() if path != "obs" or NAMES in node["attributes"]}


def _write_entries(folder: Folder, nodes: Nodes, entries: Entries, span: tuple[int, int]) -> None:
    for (path, node), values in zip(nodes.items(), entries(*span), strict=True):
        if len(values) != span[1] - span[0]:
            raise ValueError(f"Got {len(values)} values for entries {span[0]} to {span[1]} of {path}.")
        write_chunks(folder, path, node, values, span[0])
